"""A job that goes over the LD of every pair for a picture, and keeps none."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from dscan.analyses.ld.analysis import ld_pairs
from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.cluster.connect import ClusterSetup
from dscan.engine import Fold, Pairs, PairSource, Pass, Task
from dscan.engine.scanner import Side
from dscan.fs import Folder
from dscan.jobs import PairAnalysis
from dscan.jobs.driver import run_jobs
from dscan.jobs.request import Request
from dscan.kernels import Screen
from dscan.messages.meter import reporter
from dscan.native import native
from dscan.options import ClusterOptions, LdOptions
from dscan.plots.genome import Hits, Loci
from dscan.results.summary import Info
from dscan.stats import linkage
from dscan.study import Selection, Study

Function = Callable[[Iterable[Hits]], Columns]


class Planned(NamedTuple):
    """The job, once it knows its variants."""

    study: Study
    rows: Ints
    maf: Floats
    method: str
    reduce: Callable[[Function], Columns]
    """As in plots/scene.py."""
    run: Callable[[Pass], Columns]


@dataclass(eq=False)
class _Reduce(Fold[Pairs]):
    function: Function
    method: str
    statistic: str

    def screen(self, packing: int) -> Screen:
        return Screen("r2_genotype" if packing else f"r2_{self.method}", 0.0)

    def run(self, task: Task[Pairs]) -> Columns:
        assert isinstance(task.source, PairSource)
        stores = task.source.stores

        def loci(side: Side) -> Loci:
            own = side.block.loci
            columns = own.contig, own.position, stores.index(own.row)
            return Loci(
                stores.contigs, *(column[side.block.used].take(side.places) for column in columns)
            )

        def hits() -> Iterator[Hits]:
            for pairs in task:
                r2, dprime = self._figures(pairs)
                yield Hits(
                    loci(pairs.a), loci(pairs.b), r2 if self.statistic == "r2" else dprime, r2
                )

        return self.function(hits())

    def _figures(self, pairs: Pairs) -> tuple[Floats, Floats]:
        if self.method == "genotype" or pairs.packing:
            r2 = linkage.from_genotypes(pairs.counts[:, 0])["r2"]
            return r2, np.nan * r2
        if self.method == "haplotype":
            figures = linkage.from_haplotypes(pairs.counts[:, 0])
            return figures["r2"], np.abs(figures["dprime"])
        native.likeliest_linkage(
            np.ascontiguousarray(pairs.counts), found := np.empty((2, len(pairs.counts)))
        )
        return found[0], found[1]

    def merge(self, states: Sequence[Columns]) -> Columns:
        return {
            name: reduce(
                np.fmax if name.startswith("max") else np.add, (one[name] for one in states)
            )
            for name in states[0]
        }


def with_every_pair(
    use: Callable[[Planned], Any],
    path: Folder,
    options: LdOptions,
    statistic: str,
    samples: Flags | None = None,
    rows: Ints | None = None,
) -> Any:
    """What `use` returns. The pairs are those of `options`, among any `samples` and `rows`."""

    class Picture(PairAnalysis[LdOptions]):
        name, options_class = "plot", LdOptions

        def plan(self) -> list[Pass]:
            study = self.study if samples is None else self.study.narrowed(samples)
            self.study = study = study if rows is None else study.only(rows)
            self._source, self._method = ld_pairs(self, study, self.options)
            # Genotypes without phase have a D' only by estimate.
            if self._method == "genotype" and statistic == "dprime":
                self._source, self._method = ld_pairs(
                    self, study, replace(self.options, method="ml")
                )
            self._maf = self._selection.maf[self._selection.listed]
            return []

        def select(self, *arguments: Any, **named: Any) -> Selection:
            self._selection = super().select(*arguments, **named)
            return self._selection

        def run(self, passes: list[Pass]) -> Info:
            source, method = self._source, self._method
            assert isinstance(source.variants, dict)

            def over_pairs(function: Function) -> Columns:
                return self.job.compute(Pass("plot", source, _Reduce(function, method, statistic)))

            return {
                "value": use(
                    Planned(
                        self.study,
                        source.variants["row"],
                        self._maf,
                        method,
                        over_pairs,
                        self.job.compute,
                    )
                )
            }

        def open(self, summary: Info) -> Any:
            return summary["value"]

    request = Request(analysis=Picture, paths=(path,), output=None, options=options)
    with reporter(None) as report:
        return run_jobs([request], ClusterSetup(None, ClusterOptions(gpus="none")), report)[0]
