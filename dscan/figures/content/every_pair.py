"""Counting the LD of every pair for a picture, without keeping any of them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from dscan.analyses.blocks import BlockSearch
from dscan.analyses.ld.pairs import ld_pairs
from dscan.analyses.ld.result import LdSummary
from dscan.analyses.ld.significance import FarPairRule, Places, carriers_p
from dscan.arrays import Columns, Flags, Floats, Ints, pack
from dscan.cluster.connect import ClusterSetup
from dscan.engine import PairFold, Pairs, Pass, Side, Task
from dscan.engine.pair_reader import reader_of
from dscan.figures.content.region import no_blocks
from dscan.figures.content.scene import PairReducer
from dscan.figures.content.thinning import offsets_to_keep
from dscan.figures.genome import BatchSide, PairBatch
from dscan.fs import Folder
from dscan.jobs import JobPlan, PairAnalysis
from dscan.jobs.scratch import scratch_context
from dscan.jobs.session import Session
from dscan.kernels import GenotypePacking, Screen
from dscan.machine.cores import core_count
from dscan.machine.threads import slicing_on
from dscan.messages.progress import Progress, Reporter
from dscan.native import native
from dscan.options import BlockOptions, ClusterOptions, LdOptions
from dscan.stats import linkage
from dscan.study import Loci, Stores, Study

logger = logging.getLogger(__name__)


class PairsToCount(NamedTuple):
    """The pairs that `options` choose in the genotypes at `path`."""

    path: Folder
    options: LdOptions
    samples: Flags | None = None
    """If given, only these samples count."""
    rows: Ints | None = None
    """If given, only these variants are paired."""
    far_pairs: FarPairRule | None = None
    """If given, the pairs that it does not show have no value."""


@dataclass(eq=False)
class _ReducerFold(PairFold):
    """Gives the LD of each task's pairs to a picture's reducer, and joins what that returns."""

    reducer: PairReducer
    method: str
    statistic: str
    far_pairs: FarPairRule | None

    def screen(self, packing: int) -> Screen:
        # The second packing is for pairs across contigs, which have no phase.
        return Screen("r2_genotype" if packing else f"r2_{self.method}", 0.0)

    def run(self, task: Task[Pairs]) -> Columns:
        return self.reducer(self._batches(task))

    def _batches(self, task: Task[Pairs]) -> Iterator[PairBatch]:
        """Yield the task's pairs, with their r2 and the statistic that is drawn."""
        stores = reader_of(task).loader.stores
        for pairs in task:
            r2, dprime = self._r2_and_dprime(pairs)
            value = r2 if self.statistic == "r2" else dprime
            a = _batch_side(stores, pairs.a)
            b = _batch_side(stores, pairs.b)
            if rule := self.far_pairs:
                is_far = rule.is_far(
                    *(Places(side.contig_names, side.contigs, side.positions) for side in (a, b))
                )
                far = np.flatnonzero(is_far & ~np.isnan(value))
                if len(far):
                    p = carriers_p(pairs.counts[far, 0], rule.is_inbred)
                    value[far[p >= rule.significant_p]] = np.nan
            yield PairBatch(a, b, value, r2)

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
        """Join the states' arrays by their highest values if named `max...`, else by their sum."""
        merged = {}
        for name in states[0]:
            combine = np.fmax if name.startswith("max") else np.add
            merged[name] = reduce(combine, (state[name] for state in states))
        return merged


def _batch_side(stores: Stores, side: Side) -> BatchSide:
    """Return the contig, position and index of each variant on one side of some pairs."""
    loci = side.block.loci
    contigs, positions, indexes = (
        column.take(side.offsets) for column in (loci.contig, loci.position, stores.index(loci.row))
    )
    return BatchSide(stores.contigs, contigs, positions, indexes)


class _PictureAnalysis(PairAnalysis[LdOptions]):
    """An analysis that only chooses a study. A `PairCounter` runs the passes that it needs."""

    name = "plot"
    options_class = LdOptions
    summary_class = LdSummary

    def plan(self) -> JobPlan:
        return JobPlan([])


class PairCounter:
    """The variants that pass a picture's filters, and the passes over their pairs."""

    def __init__(
        self,
        analysis: _PictureAnalysis,
        study: Study,
        options: LdOptions,
        statistic: str,
        far_pairs: FarPairRule | None,
    ) -> None:
        pairs = ld_pairs(analysis, study, options)
        if pairs.method == "genotype" and statistic == "dprime":
            # Genotypes without phase have a D' only by estimate.
            options = replace(options, method="ml")
            pairs = ld_pairs(analysis, study, options)
        selection = pairs.selection
        self.study = study
        self.method = pairs.method
        self.rows = selection.rows[selection.paired]
        self._maf = selection.maf[selection.paired]
        self._spec = pairs.spec
        self._analysis = analysis
        self._options = options
        self._statistic = statistic
        self._far_pairs = far_pairs

    def thinned(self, must_keep: Sequence[int] = ()) -> "PairCounter":
        """Return a counter of evenly spaced variants if there are too many pairs, or else this.

        The variants at the offsets `must_keep` are among them.
        """
        kept = offsets_to_keep(len(self.rows), self._spec.total, must_keep)
        if len(kept) == len(self.rows):
            return self
        options = self._options
        if options.window_variants:
            # The window now counts only the variants that are kept.
            window = options.window_variants * (len(kept) - 2) // len(self.rows)
            options = replace(options, window_variants=max(1, window))
        study = self.study.only(self.rows[kept])
        return PairCounter(self._analysis, study, options, self._statistic, self._far_pairs)

    def over_pairs(self, reducer: PairReducer) -> Columns:
        """Count every pair, and return what `reducer` makes of them all."""
        context = self._analysis.context
        # The first task may take a while, and the bar is to show at once.
        context.session.report(Progress(stage="plot", done=0, total=self._spec.total))
        fold = _ReducerFold(reducer, self.method, self._statistic, self._far_pairs)
        return context.compute(Pass("plot", self._spec, fold))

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
        blocks: Ints = common[search.blocks(self._analysis.context.compute)]
        return blocks


@contextmanager
def open_pair_counter(
    pairs: PairsToCount, statistic: str, report: Reporter
) -> Iterator[PairCounter]:
    """Open or import the genotypes, and give a counter of their pairs on this machine's cores."""
    setup = ClusterSetup(None, ClusterOptions(gpus="none"))
    session = Session(setup, report, dry_run=False)
    with (
        slicing_on(core_count()),
        setup.opening() as session.runner,
        scratch_context(session) as context,
    ):
        analysis = _PictureAnalysis(pairs.options, replace(context, paths=(pairs.path,)))
        analysis.choose()
        study = analysis.study
        if pairs.samples is not None:
            study = study.narrowed(pairs.samples)
        if pairs.rows is not None:
            study = study.only(pairs.rows)
        counter = PairCounter(analysis, study, pairs.options, statistic, pairs.far_pairs)
        for warning in analysis.summary.warnings:
            logger.warning("%s", warning)
        yield counter
