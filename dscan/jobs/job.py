"""One job, from the checks on its output to its last commit."""

import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dscan.engine.passes import check_memory
from dscan.fs import Folder, writing
from dscan.jobs import identity
from dscan.jobs.analysis import Analysis, Fingerprints, JobPlan
from dscan.jobs.context import Context
from dscan.jobs.decision import Action, Difference, EarlierFacts, Intent, decide
from dscan.jobs.execution import Execution
from dscan.jobs.file_output import FileOutput
from dscan.jobs.output import MemoryOutput, Output, ResultOutput
from dscan.jobs.request import Request, paths_read_by
from dscan.jobs.session import Session
from dscan.jobs.workspace import EarlierRun, Workspace
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.results.commit import Committer, taken_over
from dscan.results.leftovers import remove_leftovers
from dscan.results.log import State
from dscan.results.manifest import INTERNAL, MANIFEST, Manifest, Raced, Unidentified

logger = logging.getLogger(__name__)

_OLD_RULES = (
    "%s keeps the rules and columns of the earlier dscan that made it, some of which mislead: "
    "see CHANGELOG.md. For today's, give --overwrite."
)


@dataclass(frozen=True)
class JobAttempt:
    """A job under one decision. If the earlier run proves to be another job, a new one begins."""

    action: Action
    analysis: Analysis[Any]
    difference: str | None = None
    """How the job that it replaces differs, in words."""

    @property
    def workspace(self) -> Workspace:
        """Return the job's files under this attempt's id."""
        return self.analysis.context.workspace

    @property
    def earlier(self) -> EarlierRun | None:
        """Return the run that it continues or leaves alone, if there is one."""
        return self.workspace.earlier

    @property
    def state(self) -> State:
        """Return what was done before this run."""
        return self.analysis.context.earlier_state


class PlannedJob(NamedTuple):
    """What `Job.plan` gives, and the later steps need."""

    plan: JobPlan
    manifest: Manifest


class Job:
    """The driver calls `choose`, `plan`, `check_workers`, `save` and `finish`, in this order."""

    def __init__(
        self, request: Request, session: Session, output: Output, stack: ExitStack
    ) -> None:
        """Find any earlier run at the output, and refuse it if it had other options."""
        self.request = request
        self.session = session
        self.output = output
        self._stack = stack
        self._fingerprints: Fingerprints = {}
        self._is_saved = False
        self._has_overwritten = False
        self._has_only_fresh_tables = False
        with self.explaining_errors():
            self.attempt = self._first_attempt()

    @property
    def is_complete(self) -> bool:
        """Tell whether an earlier run has left nothing to do."""
        return self.attempt.action is Action.LEAVE

    @cached_property
    def has_files_to_import(self) -> bool:
        """Tell whether any of the job's genotypes is not a store."""
        sources = [self.session.source_at(input) for input in self.request.genotype_inputs]
        return any(sources)

    @cached_property
    def _paths_read(self) -> list[Folder]:
        """Return all stores, results and files that the job reads."""
        genotypes, others = paths_read_by(self.request, self.session)
        return genotypes + others

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Make errors say which job they are about, and blame a rival run if that is the cause."""
        with _labelling_errors(self.request):
            try:
                with _writing_output(self.request):
                    yield
            except DscanError as error:
                # A rival removes this run's files, which fails it in one way or another.
                is_refusal = isinstance(error, InputError | Raced) and not isinstance(
                    error, Damaged
                )
                if not is_refusal and self.output.is_replaced_by_rival():
                    raise taken_over(self.output.folder) from error
                if self._has_overwritten and not isinstance(error, InputError | Raced):
                    advice = "To continue from what was saved, leave out --overwrite."
                    raise type(error)(f"{error} {advice}") from error
                raise

    def choose(self) -> None:
        """Import the inputs, read the side files, and compare them with the earlier run's."""
        self._check_saved()
        is_untouched = self.output.has_unchanged_inputs(self.attempt.state, self._paths_read)
        if self.is_complete and is_untouched:
            # With no import left, comparing the genotypes would mean importing them again.
            return
        if not self.is_complete or self.has_files_to_import:
            internal = self.output.folder / INTERNAL
            self._stack.enter_context(internal.prepared(will_create=not self.is_complete))
        self._fingerprints = self.attempt.analysis.choose()
        earlier = self.attempt.earlier
        if earlier and (how := identity.input_difference(earlier.manifest, self._fingerprints)):
            self._start_over(earlier, Difference.REQUEST, how)

    def plan(self) -> PlannedJob:
        """Count the variants, cut the work into tiles, and compare those with the earlier run's."""
        planned = self._plan_attempt()
        if earlier := self.attempt.earlier:
            oldest_format = self.attempt.analysis.oldest_format
            if how := identity.rule_difference(earlier.manifest, planned.manifest, oldest_format):
                self._start_over(earlier, Difference.RULES, how)
                planned = self._plan_attempt()
        if memory := self.session.setup.options.memory:
            check_memory(planned.plan.passes, memory)
        workspace = self.attempt.workspace
        summary = self.attempt.analysis.summary
        if summary.extents and workspace.names.extents in planned.manifest.tables:
            with workspace.writing_table(workspace.names.extents) as file:
                file.write(json.dumps(summary.extents.to_json()).encode())
        for warning in summary.warnings:
            logger.warning("%s", warning)
        return planned

    def check_workers(self, planned: PlannedJob) -> None:
        """Find too little memory, or no working GPU, while nothing has been replaced."""
        passes = planned.plan.passes
        if self.attempt.workspace.is_new and passes and self.output.is_result:
            runner = self.session.runner()
            if runner.may_be_unfit or self.output.folder.exists(MANIFEST):
                runner.check(passes[-1])

    def allow_replacing_later(self) -> None:
        """Let the same command go on without --overwrite, if it has yet to replace the output."""
        if self.request.overwrite and not self._has_overwritten:
            self.output.allow_replacing_later()

    def save(self, planned: PlannedJob, stores_in_use: set[Folder], is_queued: bool) -> None:
        """Make the output's folder this job's. From here on, a later run can continue it."""
        output = self.output
        workspace = self.attempt.workspace
        output.before_saving()
        workspace.make_folders()
        output.inputs.new.clear()
        self._is_saved = True
        if workspace.is_new:
            replaces = self.attempt.action is Action.REPLACE
            output.install(workspace, planned.manifest, replaces)
            self._has_overwritten = self.request.overwrite and output.is_result
            if self.attempt.difference:
                logger.info("An earlier run is not continued: %s.", self.attempt.difference)
            if replaces:
                output.private.discard_unused(output.folder, workspace.names.id, stores_in_use)
        if output.is_result and self.request.analysis.has_private_folder:
            output.private.save_sample_data(workspace.names.id, workspace.sample_data)
        workspace.sample_data.clear()
        workspace.publish_tables()
        if workspace.is_new and is_queued:
            # That leaves a table which can be read while the job waits for its turn.
            self._take_over(planned)
        self._has_only_fresh_tables = workspace.is_new and not is_queued

    def finish(self, planned: PlannedJob | None) -> Any:
        """Do what is left, and return the user's value. A complete job was never `planned`."""
        output = self.output
        if earlier := self.attempt.earlier:
            # It is the same job, so an interrupted --overwrite has nothing left to replace.
            note = earlier.manifest.names.replacing_note(self.request.key)
            with suppress(OSError):
                if output.folder.exists(note):
                    output.folder.remove(note)
        if planned:
            state, findings = self._run(planned)
        else:
            assert earlier
            remove_leftovers(output.folder, *earlier, has_run=False)
            logger.info("%s is already complete.", self.request.output)
            if earlier.manifest.format_version == 1:
                logger.warning(_OLD_RULES, self.request.output)
            state = earlier.state
            findings = state.summary
        output.private.discard_checkpoints()
        try:
            return self.attempt.analysis.open(findings)
        finally:
            # A rival's result, which may be unfinished or another job's, is not given as this one.
            output.check_not_superseded(self.attempt.workspace.names, state)

    def discard_unused_work(self, is_refused: bool) -> None:
        """Delete the imports and the checkpoints that this run has made for nothing, as it ends."""
        if is_refused and not self._is_saved:
            with suppress(OSError):
                self.output.private.discard_checkpoints(keep_earlier=True)
        inputs = self.output.inputs
        is_unused = (is_refused or self.is_complete) and inputs.new
        # A rival with the same input has the same store, but never a dry run's.
        if self.session.dry_run or (is_unused and not self.output.is_replaced_by_rival()):
            inputs.discard_new()

    def _run(self, planned: PlannedJob) -> tuple[State, dict[str, Any]]:
        """Run the analysis to its end, and return the log's last record and the findings."""
        if self.attempt.earlier:
            logger.info("Continuing %s.", self.request.output)
        elif self.request.label:
            logger.info("Starting on %s.", self.request.output)
        committer = self._take_over(planned)
        execution = Execution(planned.manifest, planned.plan.passes, self.session, committer)
        try:
            findings = self.attempt.analysis.run(execution)
            self.output.complete(committer, findings)
        except Exception:
            if committer.is_superseded():
                raise taken_over(self.output.folder) from None
            raise
        return committer.state, findings

    def _take_over(self, planned: PlannedJob) -> Committer:
        """Write a record that stops any other run of this job, and return the log's writer."""
        earlier = self.attempt.earlier
        table = planned.plan.table
        return Committer(
            self.output.folder,
            earlier.manifest if earlier else planned.manifest,
            self.attempt.workspace.tables,
            table.schema if table else None,
            self._has_only_fresh_tables,
        )

    def _plan_attempt(self) -> PlannedJob:
        """Ask the analysis for its passes, and make the manifest of those."""
        analysis = self.attempt.analysis
        plan = analysis.plan()
        self.attempt.workspace.forget_earlier()
        manifest = identity.make_manifest(analysis, plan, self._fingerprints, self._paths_read)
        return PlannedJob(plan, manifest)

    def _check_saved(self) -> None:
        """Take a complete job for unfinished if a file that gives its value is damaged."""
        earlier = self.attempt.earlier
        if earlier and self.is_complete:
            try:
                self.attempt.analysis.check_saved(earlier.state.summary)
            except Damaged as error:
                logger.warning("%s What it held is done again.", error.fault)
                unfinished = EarlierRun(earlier.manifest, replace(earlier.state, complete=False))
                self.attempt = self._decide(unfinished)

    @property
    def _intent(self) -> Intent:
        """Return what the request allows."""
        return Intent(
            overwrite=self.request.overwrite,
            replace_other=self.request.replace_other,
            has_hidden_log=not self.output.is_result,
        )

    def _first_attempt(self) -> JobAttempt:
        """Decide what to do from the manifest at the output and the options alone."""
        action = decide(None, self._intent)
        try:
            # What will be replaced in any case need not be readable.
            manifest = None if action is Action.REPLACE else self.output.earlier_manifest()
        except Unidentified:
            action = decide(EarlierFacts(difference=Difference.REQUEST), self._intent)
            if action is Action.REFUSE:
                raise
            manifest = None
        if manifest is None:
            return self._new_attempt(action)
        name = self.request.analysis.name
        if how := identity.option_difference(manifest, name, self.request.options):
            return self._decide(EarlierRun(manifest, State()), Difference.REQUEST, how)
        return self._decide(EarlierRun(manifest, self.output.earlier_state(manifest)))

    def _start_over(self, earlier: EarlierRun, difference: Difference, how: str) -> None:
        """Refuse an earlier run that proves to differ, or else choose again without it."""
        self.attempt = self._decide(earlier, difference, how)
        self._fingerprints = self.attempt.analysis.choose()

    def _decide(
        self, earlier: EarlierRun, difference: Difference = Difference.NONE, how: str | None = None
    ) -> JobAttempt:
        """Return the attempt that `decide` calls for, or raise the refusal that says `how`."""
        folder = self.output.folder
        manifest, state = earlier
        facts = EarlierFacts(
            difference=difference,
            is_complete=state.complete,
            has_progress=bool(state.tiles or state.passes or state.hits),
            is_marked_for_replacing=folder.exists(manifest.names.replacing_note(self.request.key)),
        )
        action = decide(facts, self._intent)
        if action is Action.REFUSE:
            raise InputError(
                f"{folder} holds the result of a different job: {how}. "
                "Choose another output path, or replace it with --overwrite."
            )
        return self._new_attempt(action, None if action is Action.REPLACE else earlier, how)

    def _new_attempt(
        self, action: Action, earlier: EarlierRun | None = None, how: str | None = None
    ) -> JobAttempt:
        """Check the output, and make the analysis with its context."""
        request = self.request
        output = self.output
        output.check(earlier.state if earlier else State())
        workspace = Workspace(
            output.folder,
            self._stack,
            earlier=earlier,
            is_shared=output.is_result,
            is_dry_run=self.session.dry_run,
        )
        context = Context(
            paths=request.paths,
            output=request.output,
            files=output.files,
            is_in_job_file=bool(request.label),
            session=self.session,
            workspace=workspace,
            inputs=output.inputs,
            private=output.private.folder,
        )
        return JobAttempt(action, request.analysis(request.options, context), how)


@contextmanager
def open_job(request: Request, session: Session) -> Iterator[Job]:
    """Check a request's output and give its job. At the end, remove what was made for nothing."""
    with ExitStack() as stack:
        with _labelling_errors(request), _writing_output(request):
            output = _open_output(request, session, stack)
        job = Job(request, session, output, stack)
        is_refused = False
        try:
            yield job
        except InputError:
            is_refused = True
            raise
        finally:
            job.discard_unused_work(is_refused)


def _open_output(request: Request, session: Session, stack: ExitStack) -> Output:
    """Open the kind of output that a request has: a result, files, or a value in Python."""
    if request.analysis.result_class:
        return ResultOutput(request, session, stack)
    assert request.output is None or isinstance(request.output, Path)
    if files := request.analysis.files(request.output, request.options):
        return FileOutput(files, request, session, stack)
    return MemoryOutput(session, stack)


def _writing_output(request: Request) -> AbstractContextManager[None]:
    """Return a context that turns a failure of storage into an error that names the output."""
    return writing(request.output or "in the temporary folder")


@contextmanager
def _labelling_errors(request: Request) -> Iterator[None]:
    """Begin the message of any error with the job's place in its job file."""
    try:
        yield
    except DscanError as error:
        if request.label:
            raise type(error)(f"{request.label}: {error}") from error
        raise
