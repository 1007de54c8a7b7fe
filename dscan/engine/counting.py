"""The pass that counts each variant's calls, before any pair is planned."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dscan.arrays import Array, Bits, Columns, Counts, Ints, count
from dscan.cluster.work import Offer
from dscan.engine.addresses import Addresses
from dscan.engine.folds import Collect
from dscan.engine.passes import Fold, Reader, Source, Task
from dscan.genotypes.store.layout import plane_chunk
from dscan.kernels.packing import count_among
from dscan.machine.memory import Budget, Needs
from dscan.machine.resources import Resources
from dscan.machine.threads import by_slices
from dscan.stats.equilibrium import hardy_weinberg_p
from dscan.study import VariantCounts
from dscan.tiles import Grid

GENOTYPE_PLANES = ("het", "hom_alt", "missing")

_PLOIDIES = ("diploid_samples", "haploid_samples")
_RANGES_IN_A_TASK = 64


class CountFold(Collect):
    """Its state has a `row` and counts for each variant, and the samples of each ploidy."""

    def run(self, task: Task[Columns]) -> Columns:
        """Gather a task's counts, and test each variant for Hardy-Weinberg equilibrium."""
        state = super().run(task)
        genotypes = np.stack([state.pop(f"hwe_{alt_alleles}") for alt_alleles in range(3)])
        state["hwe_p"] = hardy_weinberg_p(genotypes)
        return state

    def merge(self, states: Sequence[Columns]) -> Columns:
        """Join the variants' counts, and unite the samples of each ploidy."""
        state = super().merge(states)
        for name in _PLOIDIES:
            state[name] = np.bitwise_or.reduce(state[name], keepdims=True)
        return state


def to_variant_counts(state: Columns) -> VariantCounts:
    """Convert the state of a counting pass, whose variants may be in any order."""
    diploid, haploid = (state[name][0] for name in _PLOIDIES)
    counts = {name: column for name, column in state.items() if name not in _PLOIDIES}
    if np.any(np.diff(counts["row"]) < 0):
        order = np.argsort(counts["row"], kind="stable")

        def sort_slice(part: slice) -> list[Array]:
            return [column.take(order[part], 0) for column in counts.values()]

        counts = dict(zip(counts, by_slices(sort_slice, len(order)), strict=True))
    return VariantCounts(counts.pop("row"), counts, diploid, haploid)


@dataclass(frozen=True, kw_only=True, eq=False)
class CountSource(Source[Columns]):
    """Its tiles are runs of `step` variants, with a row of the grid for each of `ranges`."""

    addresses: Addresses
    samples: int
    ranges: Sequence[range]
    groups: dict[str, Bits]
    hwe_samples: Bits
    figures: Callable[[Bits], Columns] | None = None
    """Gives more columns, from genotypes as `Stores.planes` has them."""

    @property
    def step(self) -> int:
        """Return the variants in a tile: whole chunks, and about 4 MiB of a plane."""
        chunk = plane_chunk(self.samples)
        return chunk * max(1, min(16, (32 << 20) // (chunk * self.samples)))

    @cached_property
    def grid(self) -> Grid:
        """Return the tiles, with a row for each range of variants."""
        step = self.step
        spans = [(rows.start // step, -(-rows.stop // step)) for rows in self.ranges]
        return Grid([(number, 0, start, stop) for number, (start, stop) in enumerate(spans)])

    @cached_property
    def total(self) -> int:
        return sum(map(len, self.ranges))

    def needs(self, fold: Fold[Columns]) -> Needs:
        # Six planes of a tile, and their chunks while they are decoded.
        return Needs(thread=48 << 20)

    def open(self, fold: Fold[Columns], resources: Resources) -> Reader[Columns]:
        """Open the stores on a worker, with as many threads as its memory allows."""
        needs = self.needs(fold)
        # If memory is too small, it is for the next pass to say how much it needs, which is more.
        return _CountReader(self, needs.fit(resources.threads, max(resources.memory, needs.least)))


class _CountReader(Reader[Columns]):
    def __init__(self, source: CountSource, budget: Budget) -> None:
        self.budget = budget
        self.offer = Offer(threads=budget.threads, height=_RANGES_IN_A_TASK)
        self._source = source
        self._stores = source.addresses.open()
        self._everyone = np.bitwise_or.reduce(list(source.groups.values()))

    def batches(self, task: Task[Columns]) -> Iterator[Columns]:
        """Yield the counts of each tile's variants."""
        step = self._source.step
        # The last tile's arrays are used again, since fresh ones cost time in page faults.
        spare: list[Bits] = []

        def allocate(shape: tuple[int, ...]) -> Bits:
            return spare.pop() if spare and spare[-1].shape == shape else np.empty(shape, np.uint8)

        for range_number, _, tile in task.tiles:
            task.checkpoint()
            wanted = self._source.ranges[range_number]
            rows = np.arange(max(wanted.start, tile * step), min(wanted.stop, (tile + 1) * step))
            planes = self._stores.calls((*GENOTYPE_PLANES, "haploid", "phased"), rows, allocate)
            spare[:] = planes.values()
            yield self._count_calls(rows, planes) | self._other_columns(rows, planes)
            task.done += len(rows)
        self._stores.check_unchanged()

    def _count_calls(self, rows: Ints, planes: dict[str, Bits]) -> Columns:
        """Count each variant's calls in each group, and its genotypes for Hardy-Weinberg's test."""
        if "haploid" in planes and "hom_alt" in planes:
            planes = planes | {"haploid_alt": planes["haploid"] & planes["hom_alt"]}
        # The samples of the Hardy-Weinberg test are mostly those of a group.
        known: dict[tuple[str, bytes], Counts] = {}

        def count_plane(plane: str, samples: Bits) -> Counts:
            """Count each variant's set bits in one plane, among these samples."""
            if plane not in planes:
                return np.zeros(len(rows), np.int32)
            key = (plane, samples.tobytes())
            if key not in known:
                known[key] = count_among(planes[plane], samples)
            return known[key]

        counts: Columns = {
            f"{plane}_{group}": count_plane(plane, samples)
            for group, samples in self._source.groups.items()
            for plane in GENOTYPE_PLANES
        }
        for plane in ("haploid", "haploid_alt", "phased"):
            counts[plane] = count_plane(plane, self._everyone)
        tested = self._source.hwe_samples
        het, hom_alt, missing, haploid, haploid_alt = (
            count_plane(plane, tested) for plane in (*GENOTYPE_PLANES, "haploid", "haploid_alt")
        )
        counts["hwe_1"] = het
        counts["hwe_2"] = hom_alt - haploid_alt
        counts["hwe_0"] = count(tested) - missing - haploid - het - counts["hwe_2"]
        return counts

    def _other_columns(self, rows: Ints, planes: dict[str, Bits]) -> Columns:
        """Return the samples of each ploidy, the source's own `figures`, and the rows."""
        no_bits = np.zeros((1, len(self._everyone)), np.uint8)
        haploid = planes.get("haploid", no_bits)
        never_diploid = np.bitwise_and.reduce(haploid | planes.get("missing", no_bits))
        columns: Columns = {
            "diploid_samples": (self._everyone & ~never_diploid)[None],
            "haploid_samples": (self._everyone & np.bitwise_or.reduce(haploid))[None],
        }
        if self._source.figures:
            empty_plane = no_bits.repeat(len(rows), 0)
            genotypes = np.stack([planes.get(name, empty_plane) for name in GENOTYPE_PLANES])
            columns |= self._source.figures(genotypes)
        return columns | {"row": rows}
