"""Runs a scan: counts the variants, fixes the grid, and commits tiles until all are done."""

import hashlib
import logging
from contextlib import closing, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import dask
import numpy
import pyarrow

from dscan.cluster.feeder import feed
from dscan.errors import DscanError
from dscan.options import ScanOptions
from dscan.outputs import unique
from dscan.progress import Progress, Reporter
from dscan.results.commit import Committer, Outcome
from dscan.results.folder import Folder
from dscan.results.manifest import Manifest, Names, different_job, install, option_difference
from dscan.scans import pairs
from dscan.scans.census import Census, CensusWork, join
from dscan.scans.design import Scan
from dscan.scans.task import TileWork
from dscan.scans.variant_table import VariantTable, write_variants
from dscan.store.reader import StoreReader
from dscan.tiles import Grid, Ranges
from dscan.version import __version__

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

# These say how to read the samples' groups, which are compared by their fingerprint instead.
_NOT_COMPARED = {"pheno", "pheno_name", "case_value", "control_value"}


def check_same_options(folder: Folder, manifest: Manifest, name: str, options: ScanOptions) -> None:
    if manifest.scan != name:
        raise different_job(folder, f"that was `dscan {manifest.scan}`")
    now = {key: value for key, value in asdict(options).items() if key not in _NOT_COMPARED}
    # An option that is newer than the result had its default there.
    if difference := option_difference(asdict(type(options)()) | manifest.options, now):
        raise different_job(folder, difference)


def check_same_input(folder: Folder, manifest: Manifest, store: StoreReader, scan: Scan) -> None:
    if manifest.input["fingerprint"] != store.fingerprint:
        raise different_job(folder, "its genotypes were not these")
    if manifest.input["samples_fingerprint"] != _samples_fingerprint(scan):
        raise different_job(folder, "its cases and controls were not these")


def _samples_fingerprint(scan: Scan) -> str:
    return hashlib.sha256(b"".join(group.tobytes() for group in scan.groups.values())).hexdigest()


def take_census(client: "Client", store: StoreReader, scan: Scan, report: Reporter) -> Census:
    work = CensusWork(
        store.path, store.fingerprint, store.n_samples, scan.scope.counted, scan.groups
    )
    pieces: list[Census] = []
    done, total = 0, sum(map(len, work.ranges))
    with closing(feed(client, work, work.tiles())) as steps:
        for finished in steps:
            pieces += [task.value for task in finished]
            done += sum(len(task.value.rows) for task in finished)
            report(Progress(stage="count", done=done, total=total))
    return join(pieces)


class Job:
    """A scan that is planned down to its tiles."""

    def __init__(
        self,
        folder: Folder,
        store: StoreReader,
        scan: Scan,
        census: Census,
        earlier: Manifest | None,
    ) -> None:
        self._folder, self._store, self._scan, self._census = folder, store, scan, census
        self._design = design = scan.design(census)
        bits = sum(design.packing.sizes) * (design.packing.levels - 1)
        block_size = earlier.grid["block_size"] if earlier else pairs.block_size_for(bits)
        loci = design.selection.loci()
        spans = design.rule.spans(loci, loci)
        self.pairs_tested = pairs.count_pairs(spans)
        self.grid: Grid = pairs.make_grid(spans, block_size)
        self.work = TileWork(
            scan=scan.name,
            folder=folder,
            names=earlier.names if earlier else Names(unique()),
            store=store.path,
            fingerprint=store.fingerprint,
            rules=(design.rule,),
            packing=design.packing,
            measure=design.measure,
            block_size=block_size,
        )
        if earlier and (earlier.grid, earlier.pairs_tested) != (
            self._describe_grid(),
            self.pairs_tested,
        ):
            raise different_job(
                folder, f"dscan {earlier.versions['dscan']} cut it into other tiles"
            )
        for warning in design.study["warnings"]:
            logger.warning("%s", warning)

    @classmethod
    def resume(cls, folder: Folder, store: StoreReader, scan: Scan, manifest: Manifest) -> "Job":
        with closing(VariantTable(folder, manifest.names)) as variants:
            return cls(folder, store, scan, variants.census(), manifest)

    def save(self, options: ScanOptions, input_path: str, overwrite: bool) -> Manifest:
        folder, names, design = self._folder, self.work.names, self._design
        manifest = Manifest(
            id=names.id,
            scan=self._scan.name,
            options=asdict(options),
            input={
                "path": input_path,
                "fingerprint": self._store.fingerprint,
                "samples_fingerprint": _samples_fingerprint(self._scan),
            },
            figures=list(design.measure.figures),
            grid=self._describe_grid(),
            pairs_tested=self.pairs_tested,
            study={
                "variants": design.selection.summary(),
                **design.study,
                "import_notes": self._store.description["notes"],
            },
            versions={"dscan": __version__}
            | {m.__name__: m.__version__ for m in (dask, numpy, pyarrow)},
        )
        try:
            folder.make(names.log)
            folder.make(names.work)
            write_variants(folder, names, self._census, design, self.work.block_size)
            install(folder, manifest, overwrite)
        except Exception:
            folder.remove(names.home)
            raise
        return manifest

    def _describe_grid(self) -> dict[str, Any]:
        return {
            "block_size": self.work.block_size,
            "tiles": len(self.grid),
            "digest": self.grid.digest(),
        }


def scan_tiles(
    client: "Client", work: TileWork, grid: Grid, manifest: Manifest, report: Reporter
) -> None:
    """Scan the tiles that the result lacks. Whatever stops this, finished tasks are kept."""
    committer = Committer(work.folder, manifest)
    done, hits = committer.state.pairs_done, committer.state.hits
    report(Progress(stage="scan", done=done, total=manifest.pairs_tested, hits=hits))
    try:
        with closing(feed(client, work, grid.without(Ranges(committer.state.tiles)))) as steps:
            for finished in steps:
                for task in finished:
                    committer.add(
                        Outcome(
                            tiles=task.tiles.numbers,
                            **task.value._asdict(),
                            worker=task.worker,
                            threads=task.threads,
                            seconds=task.seconds,
                        )
                    )
                    done, hits = done + task.value.pairs, hits + task.value.delivery.hits
                committer.commit_if_due()
                report(Progress(stage="scan", done=done, total=manifest.pairs_tested, hits=hits))
        committer.complete(len(grid))
    except BaseException as error:
        # A run that takes over removes this one's files, which fails it in one way or another.
        if isinstance(error, Exception) and committer.is_superseded():
            raise committer.taken_over() from None
        with suppress(DscanError, OSError):
            committer.flush()
        raise
