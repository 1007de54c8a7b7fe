"""A context outside any job, for imports and passes whose work is not kept."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dscan.cluster.connect import ClusterSetup
from dscan.jobs.context import Context
from dscan.jobs.output import MemoryOutput
from dscan.jobs.session import Session
from dscan.jobs.workspace import Workspace
from dscan.messages.meter import reporter
from dscan.options import ClusterOptions


@contextmanager
def scratch_context(session: Session | None = None) -> Iterator[Context]:
    """Give a context whose files go at the end. It runs on `session`, or else on the cores."""
    with ExitStack() as stack:
        if session is None:
            setup = ClusterSetup(None, ClusterOptions(gpus="none"))
            session = Session(setup, stack.enter_context(reporter(None)), dry_run=False)
            session.runner = stack.enter_context(setup.opening(may_be_idle=True))
        output = MemoryOutput(session, stack)
        yield Context(
            session=session,
            workspace=Workspace(output.folder, stack),
            inputs=output.inputs,
            private=output.private.folder,
        )
