"""Running one pass on the workers, and handing its finished tasks to a log."""

from contextlib import closing, suppress

from dscan.cluster.work import Finished
from dscan.engine import Pass
from dscan.jobs.session import Session
from dscan.messages.errors import DscanError
from dscan.messages.progress import Progress
from dscan.results.pass_logs import Outcome, PassLog


def run_pass(
    session: Session, pass_: Pass, log: PassLog, done_before: int = 0, stage_total: int = 0
) -> None:
    """Run the tiles that `log` lacks. Whatever stops it, the finished tasks are committed.

    Where a stage has several passes, `done_before` and `stage_total` place this one among them.
    """

    def report() -> None:
        """Tell the user's reporter how far the stage has come."""
        done = done_before + log.done
        total = stage_total or pass_.source.total
        session.report(Progress(stage=pass_.stage, done=done, total=total, hits=log.hits))

    try:
        report()
        for tiles in filter(None, pass_.source.remaining_tiles(log.tiles)):
            steps = session.runner().run(pass_, tiles, pass_.most_tiles_out, pass_.in_order)
            with closing(steps):
                for finished in steps:
                    for task in finished:
                        log.add(_to_outcome(task))
                    log.commit_if_due()
                    report()
    except BaseException:
        with suppress(DscanError, OSError):
            log.flush()
        raise
    log.flush()
    if len(log.tiles) != pass_.tile_count:
        raise DscanError(f"The log of the {pass_.stage} lacks tiles. Run the same command again.")


def _to_outcome(task: Finished) -> Outcome:
    """Describe a finished task for the log."""
    worker = task.worker, task.offer.device, task.offer.threads
    return Outcome(task.tiles, task.result.done, task.result.state, worker, task.seconds)
