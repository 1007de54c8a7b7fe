"""Counting each variant's calls, on the workers, before any pair is planned."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.calls import Bits, count
from dscan.store.layout import plane_chunk
from dscan.store.reader import StoreReader
from dscan.tiles import Grid, Ranges, Rectangle, Tile

Counts = dict[str, NDArray[np.int32]]

GENOTYPE_PLANES = ("het", "hom_alt", "missing")


class Census(NamedTuple):
    """Counts of calls for some variants of a store, among the samples of a scan."""

    rows: NDArray[np.int64]
    counts: Counts
    """`het`, `hom_alt` and `missing` with each group's name after them, such as `het_case`; and
    `haploid`, `haploid_alt` and `phased` for all groups together."""
    diploid: Bits
    haploid: Bits
    """The samples with at least one call of that ploidy."""

    def genotypes(self, group: str, size: int) -> NDArray[np.int32]:
        """[genotype, variant] for a group of `size` samples."""
        het, hom_alt, missing = (self.counts[f"{plane}_{group}"] for plane in GENOTYPE_PLANES)
        return np.stack([size - het - hom_alt - missing, het, hom_alt])


def join(pieces: Iterable[Census]) -> Census:
    ordered = sorted(pieces, key=lambda piece: int(piece.rows[0]))
    return Census(
        np.concatenate([piece.rows for piece in ordered]),
        {name: np.concatenate([p.counts[name] for p in ordered]) for name in ordered[0].counts},
        np.bitwise_or.reduce([piece.diploid for piece in ordered]),
        np.bitwise_or.reduce([piece.haploid for piece in ordered]),
    )


@dataclass(frozen=True, eq=False)
class CensusWork:
    """The work of counting. Its tiles are steps of variants: one grid row for each range."""

    store: Path
    fingerprint: str
    samples: int
    ranges: tuple[range, ...]
    groups: dict[str, Bits]

    @property
    def step(self) -> int:
        """Whole chunks, and about 4 MiB of a plane."""
        chunk = plane_chunk(self.samples)
        return chunk * max(1, min(16, (32 << 20) // (chunk * self.samples)))

    def tiles(self) -> Rectangle:
        rows = [
            (place, 0, wanted.start // self.step, -(-wanted.stop // self.step))
            for place, wanted in enumerate(self.ranges)
        ]
        return Grid(rows).without(Ranges())

    def set_up(self, threads: int, memory: int) -> int:
        return 1

    def tear_down(self) -> None:
        pass

    def run(self, tiles: Iterable[Tile]) -> Census:
        store = StoreReader(self.store, self.fingerprint)
        total = None
        for place, _, step in tiles:
            wanted = self.ranges[place]
            first, stop = step * self.step, (step + 1) * self.step
            piece = self._count(store, np.arange(max(wanted.start, first), min(wanted.stop, stop)))
            total = piece if total is None else join([total, piece])
        store.check_unchanged()
        assert total is not None
        return total

    def _count(self, store: StoreReader, rows: NDArray[np.int64]) -> Census:
        calls = store.calls((*GENOTYPE_PLANES, "haploid", "phased"), rows)
        everyone = np.bitwise_or.reduce(list(self.groups.values()))
        if "haploid" in calls and "hom_alt" in calls:
            calls["haploid_alt"] = calls["haploid"] & calls["hom_alt"]

        def tally(plane: str, samples: Bits) -> NDArray[np.int32]:
            return (
                count(calls[plane] & samples) if plane in calls else np.zeros(len(rows), np.int32)
            )

        counts = {
            f"{plane}_{group}": tally(plane, samples)
            for group, samples in self.groups.items()
            for plane in GENOTYPE_PLANES
        } | {plane: tally(plane, everyone) for plane in ("haploid", "haploid_alt", "phased")}
        none = np.zeros((1, len(everyone)), np.uint8)
        haploid = calls.get("haploid", none)
        never_diploid = np.bitwise_and.reduce(haploid | calls.get("missing", none))
        return Census(
            rows, counts, everyone & ~never_diploid, everyone & np.bitwise_or.reduce(haploid)
        )
