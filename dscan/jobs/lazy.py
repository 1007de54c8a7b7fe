"""A scan as partitions to look at, and as a lazy Dask DataFrame."""

import atexit
import logging
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from dscan.arrow import decoded
from dscan.cluster.connect import ClusterSetup
from dscan.cluster.remote import resources
from dscan.cluster.work import Limits
from dscan.engine import Hits, PairSpec, Task
from dscan.jobs.job import Job
from dscan.jobs.output import MemoryOutput
from dscan.jobs.request import Request
from dscan.jobs.session import Session
from dscan.messages.display import Facts, Summarised, counted
from dscan.messages.progress import Reporter
from dscan.results.log import State
from dscan.results.schema import dask_dtype
from dscan.study import Loci, Stores
from dscan.study.pairs import Reach, count_pairs, reaches
from dscan.tiles import Rectangle
from dscan.tiles.subsets import partition

if TYPE_CHECKING:
    import dask.dataframe
    import pandas

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _LazyScan:
    """What every partition needs. It is one key of the graph, so a worker gets it once."""

    spec: PairSpec
    hits: Hits
    limits: Limits

    def run(self, tiles: Rectangle | None) -> "pandas.DataFrame":
        """Scan one partition's tiles, and return its hits. Without tiles, return the columns."""
        batches: list[pa.RecordBatch] = []
        if tiles:
            reader = self.spec.open(self.hits, resources(self.limits))
            for warning in reader.offer.warnings:
                logger.warning("%s", warning)
            while tiles:
                panel, tiles = tiles.split_rows(reader.budget.height)
                batches += map(decoded, self.hits.rows(Task(reader, panel), Counter()))
            # Nothing tells a worker which partition is its last.
            if reader.budget.gives_back:
                reader.close()
        table = pa.Table.from_batches(batches, self.hits.table.schema)
        return table.to_pandas(types_mapper=dask_dtype)


class Plan(Summarised):
    """A scan that is cut into partitions and has not run, from `dscan.plan`."""

    def __init__(
        self, request: Request, partitions: int, setup: ClusterSetup, report: Reporter
    ) -> None:
        # The DataFrame may outlive the plan, and so must a store that was imported for it.
        folder = tempfile.mkdtemp(prefix="dscan-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        session = Session(setup, report, dry_run=False)
        with ExitStack() as stack:
            job = Job(request, session, MemoryOutput(session, stack, Path(folder)), stack)
            session.runner = stack.enter_context(setup.opening(uses_gpus=False))
            job.choose()
            job_plan, self._manifest = job.plan()
        spec = job_plan.passes[-1].source
        hits = job_plan.passes[-1].fold
        assert isinstance(spec, PairSpec)
        assert isinstance(hits, Hits)
        self.pairs_tested = self._manifest.pairs_tested
        self._scan = _LazyScan(spec, hits, setup.limits)
        self._parts = partition(spec.grid.all(), partitions)
        self._rows = job.attempt.analysis.describe(self._manifest, State())
        stores = spec.addresses.open()
        reached = _find_reaches(spec, stores)
        self._described = [_describe_partition(part, spec, reached, stores) for part in self._parts]

    @property
    def partitions(self) -> "pandas.DataFrame":
        """Return a row for each partition of `to_dask`: its variants (a) and their partners (b)."""
        import pandas

        return pandas.DataFrame(self._described)

    def to_dask(self) -> "dask.dataframe.DataFrame":
        """Return the hits as a lazy Dask DataFrame. Computing it scans, and writes nothing."""
        from dask.dataframe import from_delayed

        name = f"dscan-{self._manifest.id}"
        scan = delayed(self._scan, name=f"{name}-variants", traverse=False)
        tasks = []
        for number, part in enumerate(self._parts):
            tiles = delayed(part, f"{name}-tiles-{number}", traverse=False)
            tasks.append(delayed(_LazyScan.run)(scan, tiles, dask_key_name=f"{name}-scan-{number}"))
        frame: dask.dataframe.DataFrame = from_delayed(
            tasks, self._scan.run(None), verify_meta=False
        )
        return frame

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the plan's summary."""
        grid = self._manifest.grid
        tiles = f"{counted(grid['tiles'], 'tile')} of {grid['block_size']:,} squared"
        rows = [*self._rows, ("Pairs", f"{self.pairs_tested:,}, in {tiles}")]
        return f"dscan {self._manifest.scan} plan", [*rows, ("Partitions", f"{len(self._parts):,}")]

    def __repr__(self) -> str:
        parts = counted(len(self._parts), "partition")
        return f"<dscan.Plan: {self._manifest.scan}, {self.pairs_tested:,} pairs, {parts}>"


def _find_reaches(spec: PairSpec, stores: Stores) -> list[Reach]:
    """Return each rule's range of partners for each variant of a scan."""
    rows = spec.columns["row"]
    loci = Loci.of(stores, rows, spec.columns["rank"], spec.columns.get("record", rows))
    edges = np.cumsum([0, *spec.layout.section_sizes])
    sections = [np.arange(start, stop) for start, stop in pairwise(edges)]
    return list(reaches(spec.rules, loci, sections, spec.layout.block_size))


def _describe_partition(
    part: Rectangle, spec: PairSpec, reached: list[Reach], stores: Stores
) -> dict[str, Any]:
    """Return a partition's row of `Plan.partitions`: its ends, its tiles and its pairs."""
    runs = part.rows()
    block_size = spec.layout.block_size
    pairs = 0
    for region_pair, block, start, stop in runs:
        first, spans = reached[region_pair]
        of_block = spans[max(0, block * block_size - first) : (block + 1) * block_size - first]
        pairs += count_pairs(np.clip(of_block, start * block_size, stop * block_size))
    described: dict[str, Any] = {"first_region_pair": runs[0][0], "last_region_pair": runs[-1][0]}
    starts = spec.layout.block_starts
    for side, blocks in (("a", part.references), ("b", part.partners)):
        for end, offset in (("first", starts[blocks.start]), ("last", starts[blocks.stop] - 1)):
            row = spec.columns["row"][offset]
            described[f"{end}_index_{side}"] = int(stores.index(row))
            described[f"{end}_chrom_{side}"] = stores.contigs[stores.contig[row]]
            described[f"{end}_pos_{side}"] = int(stores.position[row])
    return described | {"tiles": len(part), "pairs": pairs}
