"""The pass that counts each variant's calls, before any pair is planned."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dscan.arrays import Bits, Columns, Counts, Ints, count
from dscan.cluster.work import Offer
from dscan.engine.addresses import Addresses
from dscan.engine.folds import Collect
from dscan.engine.passes import Fold, Source, Task
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels.packing import count_among
from dscan.machine.memory import Needs
from dscan.machine.resources import Resources
from dscan.machine.threads import by_slices
from dscan.stats.equilibrium import hardy_weinberg_p
from dscan.study import VariantCounts
from dscan.tiles import Grid

GENOTYPE_PLANES = ("het", "hom_alt", "missing")

_RANGES_IN_A_TASK = 64


class CountFold(Collect):
    """Its state has a `row` and counts for each variant, and a row of each ploidy's samples."""

    def merge(self, states: Sequence[Columns]) -> Columns:
        state = super().merge(states)
        for name in ("diploid_samples", "haploid_samples"):
            state[name] = np.bitwise_or.reduce(state[name], keepdims=True)
        return state

    def run(self, task: Task[Columns]) -> Columns:
        state: Columns = super().run(task)
        state["hwe_p"] = hardy_weinberg_p(np.stack([state.pop(f"hwe_{n}") for n in range(3)]))
        return state

    def counts(self, state: Columns) -> VariantCounts:
        (diploid,), (haploid,) = state.pop("diploid_samples"), state.pop("haploid_samples")
        if np.any(np.diff(state["row"]) < 0):
            order = np.argsort(state["row"], kind="stable")
            columns = by_slices(
                lambda some: [c.take(order[some], 0) for c in state.values()], len(order)
            )
            state = dict(zip(state, columns, strict=True))
        return VariantCounts(state.pop("row"), state, diploid, haploid)


class CountSource(Source[Columns]):
    """Its tiles are steps of variants, with a row of the grid for each of `ranges`."""

    def __init__(
        self,
        addresses: Addresses,
        samples: int,
        ranges: Sequence[range],
        groups: dict[str, Bits],
        hwe_samples: Bits,
        figures: Callable[[Bits], Columns] | None = None,
    ) -> None:
        """`figures` gives more columns, from genotypes as `Stores.planes` has them."""
        self._figures = figures
        self.addresses, self.samples, self.ranges = addresses, samples, ranges
        self.groups, self._hwe_samples, chunk = groups, hwe_samples, plane_chunk(samples)
        # Whole chunks, and about 4 MiB of a plane.
        self.step = step = chunk * max(1, min(16, (32 << 20) // (chunk * samples)))
        rows = [(n, 0, one.start // step, -(-one.stop // step)) for n, one in enumerate(ranges)]
        self.grid, self.total = Grid(rows), sum(map(len, ranges))

    def needs(self, fold: Fold[Any]) -> Needs:
        # Six planes of a step, and their chunks while they are decoded.
        return Needs(thread=48 << 20)

    def open(self, fold: Fold[Columns], resources: Resources) -> Offer:
        self._stores, needs = self.addresses.open(), self.needs(fold)
        # If memory is too small, it is for the next pass to say how much it needs, which is more.
        self.budget = needs.fit(resources.threads, max(resources.memory, needs.least))
        return Offer(threads=self.budget.threads, height=_RANGES_IN_A_TASK)

    def batches(self, task: Task[Columns]) -> Iterator[Columns]:
        spare: list[Bits] = []
        for place, _, step in task.tiles:
            task.checkpoint()
            wanted, first = self.ranges[place], step * self.step
            rows = np.arange(max(wanted.start, first), min(wanted.stop, first + self.step))
            yield self._count(rows, spare)
            task.done += len(rows)
        self._stores.check_unchanged()

    def _count(self, rows: Ints, spare: list[Bits]) -> Columns:
        """`spare` has the arrays of the last step, since fresh ones cost time in page faults."""
        store, groups = self._stores, self.groups

        def empty(shape: tuple[int, ...]) -> Bits:
            return spare.pop() if spare and spare[-1].shape == shape else np.empty(shape, np.uint8)

        calls = store.calls((*GENOTYPE_PLANES, "haploid", "phased"), rows, empty)
        spare[:] = calls.values()
        everyone = np.bitwise_or.reduce(list(groups.values()))
        if "haploid" in calls and "hom_alt" in calls:
            calls["haploid_alt"] = calls["haploid"] & calls["hom_alt"]

        known: dict[tuple[str, bytes], Counts] = {}

        def tally(plane: str, samples: Bits) -> Counts:
            if plane not in calls:
                return np.zeros(len(rows), np.int32)
            # The samples of the Hardy-Weinberg test are mostly those of a group.
            if (key := (plane, samples.tobytes())) not in known:
                known[key] = count_among(calls[plane], samples)
            return known[key]

        counts: Columns = {
            f"{plane}_{group}": tally(plane, samples)
            for group, samples in groups.items()
            for plane in GENOTYPE_PLANES
        } | {plane: tally(plane, everyone) for plane in ("haploid", "haploid_alt", "phased")}
        tested = self._hwe_samples
        het, hom_alt, missing, single, single_alt = (
            tally(plane, tested) for plane in (*GENOTYPE_PLANES, "haploid", "haploid_alt")
        )
        counts["hwe_1"], counts["hwe_2"] = het, hom_alt - single_alt
        counts["hwe_0"] = count(tested) - missing - single - het - counts["hwe_2"]
        none = np.zeros((1, len(everyone)), np.uint8)
        haploid = calls.get("haploid", none)
        never_diploid = np.bitwise_and.reduce(haploid | calls.get("missing", none))
        counts["diploid_samples"] = (everyone & ~never_diploid)[None]
        counts["haploid_samples"] = (everyone & np.bitwise_or.reduce(haploid))[None]
        if self._figures:
            planes = [calls.get(plane, none.repeat(len(rows), 0)) for plane in GENOTYPE_PLANES]
            counts |= self._figures(np.stack(planes))
        return counts | {"row": rows}
