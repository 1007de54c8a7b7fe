"""A scan as a partition to look at, and as a lazy Dask DataFrame."""

import atexit
import logging
import shutil
import tempfile
from collections import Counter
from copy import copy
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from dscan.cluster.connect import ClusterSetup
from dscan.cluster.remote import resources
from dscan.cluster.work import Limits
from dscan.engine import Hits, PairSource, Pass, Task
from dscan.fs import LocalFolder
from dscan.jobs.job import Job
from dscan.jobs.request import Request, Session
from dscan.messages.display import Facts, Summarised, counted
from dscan.messages.progress import Reporter
from dscan.results.arrow import decoded
from dscan.results.schema import dask_dtype
from dscan.study import Loci, Stores
from dscan.study.pairs import Reach, count_pairs, reaches
from dscan.tiles import Rectangle
from dscan.tiles.subsets import partition

if TYPE_CHECKING:
    import dask.dataframe
    import pandas

logger = logging.getLogger(__name__)


class _Scan:
    """What every partition needs. It is one key of the graph, so a worker gets it once."""

    def __init__(self, source: PairSource, hits: Hits, limits: Limits) -> None:
        self.source, self.hits, self._limits = source, hits, limits

    def run(self, tiles: Rectangle | None) -> "pandas.DataFrame":
        batches: list[pa.RecordBatch] = []
        if tiles:
            own = Pass("scan", source := copy(self.source), self.hits)
            for warning in own.open(resources(self._limits)).offer.warnings:
                logger.warning("%s", warning)
            while tiles:
                panel, tiles = tiles.split_rows(source.budget.height)
                batches += map(decoded, self.hits.rows(Task(own, panel), Counter()))
            # Nothing tells a worker which partition is its last.
            if source.budget.gives_back:
                source.close()
        table = pa.Table.from_batches(batches, self.hits.table.schema)
        return table.to_pandas(types_mapper=dask_dtype)


class Plan(Summarised):
    """A scan that is cut into partitions and has not run, from `dscan.plan`."""

    def __init__(
        self, request: Request, partitions: int, setup: ClusterSetup, report: Reporter
    ) -> None:
        # The DataFrame may outlive the plan, and so must a store that was imported for it.
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="dscan-"), True)
        session = Session(setup, report, dry_run=False)
        job = Job(replace(request, output=LocalFolder(Path(folder, "plan"))), session)
        job.is_shared = False
        with job.opened(), setup.opening(uses_gpus=False) as session.runner:
            job.choose()
            job.plan()
        source, hits, self._manifest = job.passes[-1].source, job.passes[-1].fold, job.manifest
        assert isinstance(source, PairSource)
        assert isinstance(source.variants, dict)
        assert isinstance(hits, Hits)
        self._scan = _Scan(source, hits, setup.limits)
        self._parts = partition(source.grid.all(), partitions)
        self._rows = job.analysis.describe(job.manifest, job.state)
        self.pairs_tested = job.manifest.pairs_tested
        stores, rows = source.addresses.open(), source.variants["row"]
        loci = Loci.of(stores, rows, source.variants["rank"], source.variants.get("record", rows))
        ends = np.cumsum([0, *source.section_sizes])
        sections = [np.arange(*own) for own in pairwise(ends)]
        reached = list(reaches(source.rules, loci, sections, source.block_size))
        self._described = [_describe(part, source, reached, stores) for part in self._parts]

    @property
    def partitions(self) -> "pandas.DataFrame":
        """A row for each partition of `to_dask`: its reference variants (a) and partners (b)."""
        import pandas

        return pandas.DataFrame(self._described)

    def to_dask(self) -> "dask.dataframe.DataFrame":
        """The hits as a lazy Dask DataFrame. Computing it runs the scan, and writes nothing."""
        from dask.dataframe import from_delayed

        name, run = f"dscan-{self._manifest.id}", delayed(_Scan.run)
        scan = delayed(self._scan, name=f"{name}-variants", traverse=False)
        parts = (delayed(p, f"{name}-tiles-{n}", traverse=False) for n, p in enumerate(self._parts))
        tasks = [run(scan, part, dask_key_name=f"{name}-scan-{n}") for n, part in enumerate(parts)]
        frame: dask.dataframe.DataFrame = from_delayed(
            tasks, self._scan.run(None), verify_meta=False
        )
        return frame

    def facts(self) -> tuple[str, Facts]:
        grid = self._manifest.grid
        tiles = f"{counted(grid['tiles'], 'tile')} of {grid['block_size']:,} squared"
        rows = [*self._rows, ("Pairs", f"{self.pairs_tested:,}, in {tiles}")]
        return f"dscan {self._manifest.scan} plan", [*rows, ("Partitions", f"{len(self._parts):,}")]

    def __repr__(self) -> str:
        parts = counted(len(self._parts), "partition")
        return f"<dscan.Plan: {self._manifest.scan}, {self.pairs_tested:,} pairs, {parts}>"


def _describe(
    part: Rectangle, source: PairSource, reached: list[Reach], stores: Stores
) -> dict[str, Any]:
    pairs, runs, block_size = 0, part.rows(), source.block_size
    for region_pair, block, start, stop in runs:
        first, spans = reached[region_pair]
        mine = spans[max(0, block * block_size - first) : (block + 1) * block_size - first]
        pairs += count_pairs(np.clip(mine, start * block_size, stop * block_size))
    described: dict[str, Any] = {"first_region_pair": runs[0][0], "last_region_pair": runs[-1][0]}
    for side, blocks in (("a", part.references), ("b", part.partners)):
        firsts, lasts = (
            source.variants_of(block)["row"] for block in (blocks.start, blocks.stop - 1)
        )
        for end, row in (("first", firsts[0]), ("last", lasts[-1])):
            described[f"{end}_index_{side}"] = int(stores.index(row))
            described[f"{end}_chrom_{side}"] = stores.contigs[stores.contig[row]]
            described[f"{end}_pos_{side}"] = int(stores.position[row])
    return described | {"tiles": len(part), "pairs": pairs}
