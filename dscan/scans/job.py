"""A scan that is planned down to its tiles, and how it is told from any other."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import dask
import numpy
import pyarrow

from dscan.options import ScanOptions
from dscan.outputs import unique
from dscan.results.manifest import Manifest, different_job, option_difference
from dscan.scans import pairs
from dscan.scans.census import Census
from dscan.scans.design import Design, Scan
from dscan.scans.epistasis import EpistasisScan
from dscan.scans.ld import LdScan
from dscan.scans.task import TileJob
from dscan.storage import Folder
from dscan.store.reader import StoreReader
from dscan.tiles import Grid
from dscan.version import __version__

logger = logging.getLogger(__name__)

SCANS: dict[str, Callable[[StoreReader, Any], Scan]] = {"epistasis": EpistasisScan, "ld": LdScan}

# These say how to read the samples' groups, which are compared by their fingerprint instead.
_NOT_COMPARED = {"pheno", "pheno_name", "case_value", "control_value"}


@dataclass(frozen=True)
class Job:
    """It holds nothing for each variant, so a long queue of jobs is small."""

    manifest: Manifest
    grid: Grid
    tiles: TileJob


def make_job(
    store: StoreReader,
    scan: Scan,
    options: ScanOptions,
    input_path: str,
    census: Census,
    earlier: Manifest | None = None,
) -> tuple[Job, Design]:
    """A new job, or the `earlier` one as this version of dscan would plan it."""
    design = scan.design(census)
    bits = sum(design.packing.sizes) * (design.packing.levels - 1)
    block_size = earlier.grid["block_size"] if earlier else pairs.block_size_for(bits)
    spans = design.selection.spans(design.rule)
    grid = pairs.make_grid(spans, block_size)
    manifest = Manifest(
        id=earlier.id if earlier else unique(),
        scan=scan.name,
        options=asdict(options),
        input={
            "path": input_path,
            "fingerprint": store.fingerprint,
            "samples_fingerprint": _samples_fingerprint(scan),
        },
        figures=list(design.measure.figures),
        grid={"block_size": block_size, "tiles": len(grid), "digest": grid.digest()},
        pairs_tested=pairs.count_pairs(spans),
        study={
            "variants": design.selection.summary(),
            **design.study,
            "import_notes": store.description["notes"],
        },
        versions={"dscan": __version__}
        | {module.__name__: module.__version__ for module in (dask, numpy, pyarrow)},
    )
    tiles = TileJob(
        id=manifest.id,
        scan=scan.name,
        rules=(design.rule,),
        packing=design.packing,
        measure=design.measure,
        block_size=block_size,
        blocks=-(-len(spans) // block_size),
        store_samples=store.n_samples,
    )
    for warning in design.study["warnings"]:
        logger.warning("%s", warning)
    return Job(manifest, grid, tiles), design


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


def check_same_tiles(folder: Folder, earlier: Manifest, now: Manifest) -> None:
    if (earlier.grid, earlier.pairs_tested) != (now.grid, now.pairs_tested):
        raise different_job(folder, f"dscan {earlier.versions['dscan']} cut it into other tiles")


def _samples_fingerprint(scan: Scan) -> str:
    return hashlib.sha256(b"".join(group.tobytes() for group in scan.groups.values())).hexdigest()
