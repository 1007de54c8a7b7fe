"""The two passes over a store: counting its variants, and scanning tiles until all are done."""

from contextlib import closing, suppress

from dscan.cluster.connect import Cluster
from dscan.cluster.feeder import feed
from dscan.errors import DscanError
from dscan.progress import Progress, Reporter
from dscan.results.commit import Committer, Outcome
from dscan.scans.access import Access
from dscan.scans.census import Census, CensusWork, Tally
from dscan.scans.design import Scan
from dscan.scans.job import Job
from dscan.scans.work import TileWork
from dscan.tiles import Ranges


def take_census(cluster: Cluster, access: Access, scan: Scan, report: Reporter) -> Census:
    work = CensusWork(
        access, scan.scope.stores.n_samples, scan.counted, scan.groups, scan.hwe_samples
    )
    tally, total = Tally(), sum(map(len, work.ranges))
    with closing(feed(cluster, work, work.tiles())) as steps:
        for finished in steps:
            for task in finished:
                tally.add(task.value)
            report(Progress(stage="count", done=tally.variants, total=total))
    return tally.census()


def scan_tiles(cluster: Cluster, job: Job, work: TileWork, report: Reporter) -> None:
    """Scan the tiles that the result lacks. Whatever stops this, finished tasks are kept."""
    committer, total = Committer(work.folder, job.manifest), job.manifest.pairs_tested
    done, hits = committer.state.pairs_done, committer.state.hits
    report(Progress(stage="scan", done=done, total=total, hits=hits))
    tiles = job.grid.without(Ranges(committer.state.tiles))
    try:
        steps = feed(
            cluster, work, tiles, lambda task: task.delivery.stretch, lambda: committer.floor.value
        )
        with closing(steps):
            for finished in steps:
                for task in finished:
                    committer.add(
                        Outcome(
                            tiles=task.tiles.numbers,
                            **task.value._asdict(),
                            worker=task.worker,
                            device=task.offer.device,
                            threads=task.offer.threads,
                            seconds=task.seconds,
                        )
                    )
                    done, hits = done + task.value.pairs, hits + task.value.delivery.hits
                hits = min(hits, job.tiles.top or hits)
                committer.commit_if_due()
                report(Progress(stage="scan", done=done, total=total, hits=hits))
        committer.complete(len(job.grid))
    except BaseException as error:
        # A run that takes over removes this one's files, which fails it in one way or another.
        if isinstance(error, Exception) and committer.is_superseded():
            raise committer.taken_over() from None
        with suppress(DscanError, OSError):
            committer.flush()
        raise
