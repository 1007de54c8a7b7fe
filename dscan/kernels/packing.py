"""Which samples a scan counts, in which groups, and as genotypes or as haplotypes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from dscan.arrays import Bits, Counts, count
from dscan.kernels.rounding import WORD, RoundedTrait
from dscan.native import native


@dataclass(frozen=True)
class GroupedCalls:
    """Calls that are packed in the host's memory, for one or two groups of samples.

    A call has a level: 0 or 1 for a haplotype, 0 to 2 for a genotype. Each group is an array of
    [plane, variant, byte], low bit first, with a plane for each level above 0 and a last plane for
    missing calls. A sample is set in at most one plane. Bits that are no sample's are clear, and
    may lie anywhere: `sizes` gives the number of samples.
    """

    groups: tuple[Bits, ...]
    sizes: tuple[int, ...]
    weights: Counts | None = None
    """With a trait: its `RoundedTrait.facts`, and then the rounded value of each word's samples."""


class CallPart(IntEnum):
    """Which part of a sample's call is counted. pack.cu has the same numbers."""

    GENOTYPE = 0
    FIRST_HAPLOTYPE = 1
    SECOND_HAPLOTYPE = 2
    ONLY_HAPLOTYPE = 3


GroupParts = tuple[tuple[tuple[CallPart, Bits], ...], ...]
"""For each group: the parts of calls that it counts, each with a mask of the store's samples."""


class Packing(Protocol):
    """A choice of samples, their groups, and the levels at which their calls are counted."""

    planes: ClassVar[tuple[str, ...]]
    """The store's planes that it needs."""
    levels: ClassVar[int]

    @property
    def trait(self) -> RoundedTrait | None:
        """Return the trait that kernels also add up over each cell's samples, if any."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """Return the number of genotypes or haplotypes in each group."""

    @property
    def parts(self) -> GroupParts:
        """Describe the packing for a kernel that packs calls itself."""

    def block(self, calls: Mapping[str, Bits], variants: int) -> GroupedCalls:
        """Pack a block's planes on the host. `calls` may lack planes that have no bit set."""


def count_among(bits: Bits, samples: Bits) -> Counts:
    """Count the set bits of each row among those of the mask `samples`."""
    counts = np.empty(len(bits), np.int32)
    native.count_among(np.ascontiguousarray(bits), samples, counts)
    return counts


def select(bits: Bits, samples: Bits) -> Bits:
    """Keep only the bits of the mask `samples`, without gaps. Rows are padded to whole bytes."""
    width = (int(count(samples)) + 7) // 8
    out = np.empty((len(bits), width), np.uint8)
    native.select_bits(np.ascontiguousarray(bits), samples, out)
    return out


@dataclass(frozen=True, eq=False)
class GenotypePacking:
    """A level for each genotype, in each group of samples."""

    groups: tuple[Bits, ...]
    trait: RoundedTrait | None = None
    """If set, there is only one group."""
    planes: ClassVar[tuple[str, ...]] = ("het", "hom_alt", "missing")
    levels: ClassVar[int] = 3

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(int(count(samples)) for samples in self.groups)

    @property
    def parts(self) -> GroupParts:
        return tuple(((CallPart.GENOTYPE, samples),) for samples in self.groups)

    def block(self, calls: Mapping[str, Bits], variants: int) -> GroupedCalls:
        """Pack each group's samples, or with a trait all samples in order of its value."""
        if self.trait:
            return self._block_by_trait(calls, variants)
        groups = []
        for samples, size in zip(self.groups, self.sizes, strict=True):
            group = np.zeros((self.levels, variants, (size + 7) // 8), np.uint8)
            for plane, out in zip(self.planes, group, strict=True):
                if plane in calls:
                    native.select_bits(np.ascontiguousarray(calls[plane]), samples, out)
            groups.append(group)
        return GroupedCalls(tuple(groups), self.sizes)

    def _block_by_trait(self, calls: Mapping[str, Bits], variants: int) -> GroupedCalls:
        """Pack the samples so that those of one word have the same rounded trait."""
        order, weights = self._trait_layout
        group = np.zeros((self.levels, variants, len(order) // 8), np.uint8)
        for plane, out in zip(self.planes, group, strict=True):
            if plane in calls:
                native.permute_bits(np.ascontiguousarray(calls[plane]), order, out)
        return GroupedCalls((group,), self.sizes, weights)

    @cached_property
    def _trait_layout(self) -> tuple[Counts, Counts]:
        """Return the sample at each packed bit, and the `weights` of a `GroupedCalls`."""
        assert self.trait
        order, weights = self.trait.layout(WORD)
        return order, np.append(self.trait.facts, weights)


@dataclass(frozen=True, eq=False)
class HaplotypePacking:
    """A bit for each haplotype: two for a sample with diploid calls, one for one with haploid.

    A sample with both has three, and its calls of the other ploidy are missing there. That is
    what leaves it out of a pair whose two calls differ in ploidy.
    """

    diploid: Bits
    haploid: Bits
    trait: ClassVar[None] = None
    planes: ClassVar[tuple[str, ...]] = ("het", "hom_alt", "missing", "haploid", "alt_first")
    levels: ClassVar[int] = 2

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (2 * int(count(self.diploid)) + int(count(self.haploid)),)

    @property
    def parts(self) -> GroupParts:
        """Describe the one group: first haplotypes, second haplotypes, then haploid calls."""
        first = CallPart.FIRST_HAPLOTYPE, self.diploid
        second = CallPart.SECOND_HAPLOTYPE, self.diploid
        return ((first, second, (CallPart.ONLY_HAPLOTYPE, self.haploid)),)

    def block(self, calls: Mapping[str, Bits], variants: int) -> GroupedCalls:
        """Split the calls into haplotypes, and pack a plane of ALT and one of missing calls."""
        zeros = np.zeros((variants, len(self.diploid)), np.uint8)
        het, hom_alt, missing, haploid, first = (calls.get(name, zeros) for name in self.planes)
        both = hom_alt
        not_diploid = missing
        if "haploid" in calls:
            both = hom_alt & ~haploid
            not_diploid = missing | haploid
        alt = [select(both | first, self.diploid), select(both | (het ^ first), self.diploid)]
        if self.haploid.any():
            alt.append(select(hom_alt & haploid, self.haploid))
        group = np.zeros((2, variants, sum(piece.shape[1] for piece in alt)), np.uint8)
        np.concatenate(alt, axis=1, out=group[0])
        if not_diploid is not zeros or self.haploid.any():
            uncalled = [select(not_diploid, self.diploid)] * 2
            if self.haploid.any():
                uncalled.append(select(~haploid, self.haploid))
            np.concatenate(uncalled, axis=1, out=group[1])
        return GroupedCalls((group,), self.sizes)
