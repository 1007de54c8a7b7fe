"""A job that counts the LD of every pair for a picture, and keeps none of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dscan.analyses.blocks import BlockSearch
from dscan.analyses.ld.analysis import ld_pairs
from dscan.arrays import Columns, Flags, Floats, Ints, pack
from dscan.cluster.connect import ClusterSetup
from dscan.engine import Fold, Pairs, PairSource, Pass, Task
from dscan.engine.scanner import Side
from dscan.figures.content.region import no_blocks
from dscan.figures.content.scene import PairReducer
from dscan.figures.content.thinning import offsets_to_keep
from dscan.figures.genome import BatchSide, PairBatch
from dscan.fs import Folder
from dscan.jobs import PairAnalysis
from dscan.jobs.driver import run_jobs
from dscan.jobs.request import Request
from dscan.kernels import GenotypePacking, Screen
from dscan.messages.progress import Progress, Reporter
from dscan.native import native
from dscan.options import BlockOptions, ClusterOptions, LdOptions
from dscan.results.records import Json
from dscan.stats import linkage
from dscan.study import Loci, Selection, Stores, Study

T = TypeVar("T")


class PairsToCount(NamedTuple):
    """The pairs that `options` choose in the genotypes at `path`."""

    path: Folder
    options: LdOptions
    samples: Flags | None = None
    """If given, only these samples count."""
    rows: Ints | None = None
    """If given, only these variants are paired."""


@dataclass(eq=False)
class _ReducerFold(Fold[Pairs]):
    """Gives the LD of each task's pairs to a picture's reducer, and joins what that returns."""

    reducer: PairReducer
    method: str
    statistic: str

    def screen(self, packing: int) -> Screen:
        # The second packing is for pairs across contigs, which have no phase.
        return Screen("r2_genotype" if packing else f"r2_{self.method}", 0.0)

    def run(self, task: Task[Pairs]) -> Columns:
        return self.reducer(self._batches(task))

    def _batches(self, task: Task[Pairs]) -> Iterator[PairBatch]:
        """Yield the task's pairs, with their r2 and the statistic that is drawn."""
        assert isinstance(task.source, PairSource)
        stores = task.source.stores
        for pairs in task:
            r2, dprime = self._r2_and_dprime(pairs)
            value = r2 if self.statistic == "r2" else dprime
            yield PairBatch(_batch_side(stores, pairs.a), _batch_side(stores, pairs.b), value, r2)

    def _r2_and_dprime(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Return each pair's r2 and |D'|. The method `genotype` has no D', so that is NaN."""
        if self.method == "genotype" or pairs.packing:
            r2 = linkage.from_genotypes(pairs.counts[:, 0])["r2"]
            return r2, np.full_like(r2, np.nan)
        if self.method == "haplotype":
            figures = linkage.from_haplotypes(pairs.counts[:, 0])
            return figures["r2"], np.abs(figures["dprime"])
        estimates = np.empty((2, len(pairs.counts)))
        native.likeliest_linkage(np.ascontiguousarray(pairs.counts), estimates)
        return estimates[0], estimates[1]

    def merge(self, states: Sequence[Columns]) -> Columns:
        merged = {}
        for name in states[0]:
            combine = np.fmax if name.startswith("max") else np.add
            merged[name] = reduce(combine, (state[name] for state in states))
        return merged


def _batch_side(stores: Stores, side: Side) -> BatchSide:
    """Return the contig, position and index of each variant on one side of some pairs."""
    loci = side.block.loci
    contigs, positions, indexes = (
        column[side.block.used].take(side.places)
        for column in (loci.contig, loci.position, stores.index(loci.row))
    )
    return BatchSide(stores.contigs, contigs, positions, indexes)


class _PictureAnalysis(PairAnalysis[LdOptions]):
    """An analysis without planned passes, within which a picture runs those that it needs."""

    name = "plot"
    options_class = LdOptions
    last_selection: Selection

    def plan(self) -> list[Pass]:
        return []

    def select(self, *arguments: Any, **keywords: Any) -> Selection:
        self.last_selection = super().select(*arguments, **keywords)
        return self.last_selection

    def open(self, summary: Json) -> Any:
        return summary["value"]


class PairCounter:
    """The variants that pass a picture's filters, and the passes over their pairs."""

    def __init__(
        self,
        analysis: _PictureAnalysis,
        study: Study,
        options: LdOptions,
        statistic: str,
        report: Reporter,
    ) -> None:
        self._source, self.method = ld_pairs(analysis, study, options)
        if self.method == "genotype" and statistic == "dprime":
            # Genotypes without phase have a D' only by estimate.
            options = replace(options, method="ml")
            self._source, self.method = ld_pairs(analysis, study, options)
        self.study = study
        self._analysis = analysis
        self._options = options
        self._statistic = statistic
        self._report = report
        selection = analysis.last_selection
        self.rows = selection.rows[selection.listed]
        self._maf = selection.maf[selection.listed]

    def thinned(self, must_keep: Sequence[int] = ()) -> "PairCounter":
        """Return a counter of evenly spaced variants if there are too many pairs, or else this.

        The variants at the offsets `must_keep` are among them.
        """
        kept = offsets_to_keep(len(self.rows), self._source.total, must_keep)
        if len(kept) == len(self.rows):
            return self
        options = self._options
        if options.window_variants:
            # The window now counts only the variants that are kept.
            window = options.window_variants * (len(kept) - 2) // len(self.rows)
            options = replace(options, window_variants=max(1, window))
        study = self.study.only(self.rows[kept])
        return PairCounter(self._analysis, study, options, self._statistic, self._report)

    def over_pairs(self, reducer: PairReducer) -> Columns:
        """Count every pair, and return what `reducer` makes of them all."""
        self._report(Progress(stage="plot", done=0, total=self._source.total))
        fold = _ReducerFold(reducer, self.method, self._statistic)
        return self._analysis.job.compute(Pass("plot", self._source, fold))

    def find_blocks(self) -> Ints:
        """Find haplotype blocks as `ld-blocks` does, as [block, offset of first or last]."""
        defaults = BlockOptions()
        common = np.flatnonzero(self._maf >= defaults.maf)
        if len(common) < 2:
            return no_blocks()
        stores = self.study.stores
        loci = Loci.of(stores, self.rows[common], common, self.rows[common])
        packing = GenotypePacking((pack(self.study.samples),))
        search = BlockSearch(stores, loci, packing, defaults.window_kb)
        blocks: Ints = common[search.blocks(self._analysis.job.compute)]
        return blocks


def with_pair_counter(
    use: Callable[[PairCounter], T], pairs: PairsToCount, statistic: str, report: Reporter
) -> T:
    """Start a job on this machine's cores, and return what `use` makes with its pair counter."""

    class _ThisPicture(_PictureAnalysis):
        def run(self, passes: list[Pass]) -> Json:
            study = self.study
            if pairs.samples is not None:
                study = study.narrowed(pairs.samples)
            if pairs.rows is not None:
                study = study.only(pairs.rows)
            return {"value": use(PairCounter(self, study, self.options, statistic, report))}

    request = Request(
        analysis=_ThisPicture, paths=(pairs.path,), output=None, options=pairs.options
    )
    value: T = run_jobs([request], ClusterSetup(None, ClusterOptions(gpus="none")), report)[0]
    return value
