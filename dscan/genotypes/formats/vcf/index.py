"""Tabix and CSI indexes, which say where in a BGZF file a region's records lie."""

import gzip
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from dscan.fs import bgzf
from dscan.fs.streams import decode, open_file
from dscan.genotypes.calls import same_contig
from dscan.options import Region
from dscan.options.limits import MAX_INDEX_BYTES, MAX_INDEX_CONTIGS, MAX_POSITION

_TABIX_FIELDS = 28


@dataclass(frozen=True)
class VcfIndex:
    """A parsed tabix or CSI index."""

    path: Path
    contigs: list[str]
    """Empty for a BCF, whose header names them."""
    bins: list[dict[int, list[bgzf.Span]]]
    """For each contig, the spans of the file that hold the records of each bin."""
    shift: int
    """The smallest bins cover 2^shift positions."""
    depth: int
    """The number of levels of bins below the one that covers a whole contig."""

    def spans(self, regions: Sequence[Region]) -> list[bgzf.Span]:
        """Return the spans of the file that hold the regions' records, and perhaps others.

        They are in order, and do not overlap.
        """
        unmerged = []
        for name, bins in zip(self.contigs, self.bins, strict=True):
            for bounds in filter(None, (bounds_on(name, region) for region in regions)):
                wanted = [
                    spans for number, spans in bins.items() if self._bin_overlaps(number, *bounds)
                ]
                unmerged += [span for spans in wanted for span in spans]
        merged: list[bgzf.Span] = []
        for start, stop in sorted(unmerged):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(stop, merged[-1][1])
            else:
                merged.append((start, stop))
        return merged

    def _bin_overlaps(self, number: int, low: int, high: int) -> bool:
        """Tell whether the bin with this number overlaps the positions from `low` to `high`.

        Bins are numbered level by level, and each level cuts the one above into eight.
        """
        width = 1 << self.shift + 3 * self.depth
        for level in range(self.depth + 1):
            if number < 8**level:
                return number * width <= high and low <= (number + 1) * width
            number -= 8**level
            width //= 8
        return False


def bounds_on(contig: str, region: Region) -> tuple[int, int] | None:
    """Return the first and last position of `contig` that `region` covers; None if on another."""
    if contig == str(region):
        return 0, MAX_POSITION
    return (region.bounds or (0, MAX_POSITION)) if same_contig(contig, region.contig) else None


def span_on(contig: str, regions: Sequence[Region]) -> tuple[int, int] | None:
    """Return the first and last position of `contig` that any of `regions` covers, if any does."""
    covered = [bounds for region in regions if (bounds := bounds_on(contig, region))]
    if not covered:
        return None
    return min(low for low, _ in covered), max(high for _, high in covered)


def index_files(path: Path) -> list[Path]:
    """Return the .csi and .tbi files that exist beside `path`."""
    candidates = Path(f"{path}.csi"), Path(f"{path}.tbi")
    return [candidate for candidate in candidates if candidate.is_file()]


def find_index(path: Path) -> VcfIndex | None:
    """Load the index beside `path`, unless it is damaged, too large or made for other content."""
    for candidate in index_files(path):
        try:
            index = _parse_index(candidate)
        except (OSError, EOFError, ValueError, struct.error, zlib.error):
            continue
        stops = [stop for bins in index.bins for spans in bins.values() for _, stop in spans]
        # Copying changes the files' times, but a stale index seldom ends where the file does.
        is_inside = stops and max(stops) >> 16 <= path.stat().st_size
        with open_file(path) as file:
            if is_inside and bgzf.ends_at(file, max(stops)):
                return index
    return None


def _parse_index(path: Path) -> VcfIndex:
    """Parse a .tbi or .csi file. Raises ValueError if it is neither, or too large."""
    with gzip.open(path) as file:
        content = file.read(MAX_INDEX_BYTES + 1)
    if len(content) > MAX_INDEX_BYTES:
        raise ValueError("too large")
    stream = BytesIO(content)

    def unpack_next(layout: str) -> tuple[Any, ...]:
        """Read the next little-endian values of this `struct` layout from the index."""
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    magic = stream.read(4)
    is_tabix = magic == b"TBI\1"
    if is_tabix:
        shift = 14
        depth = 5
        count, *_, length = unpack_next("8I")
        names = stream.read(length)
    elif magic == b"CSI\1":
        shift, depth, length = unpack_next("3I")
        names = stream.read(length)[_TABIX_FIELDS:]
        (count,) = unpack_next("I")
    else:
        raise ValueError("not an index")
    contigs = decode(names).split("\0")[:-1]
    if shift + 3 * depth > 64 or count > MAX_INDEX_CONTIGS or (contigs and len(contigs) != count):
        raise ValueError("not an index")
    # The bin numbered one above this holds statistics.
    limit = (8 ** (depth + 1) - 1) // 7
    bins: list[dict[int, list[bgzf.Span]]] = []
    for _ in range(count):
        bins.append({})
        for _ in range(unpack_next("I")[0]):
            number, *_, chunks = unpack_next("2I" if is_tabix else "IQI")
            offsets = unpack_next(f"{2 * chunks}Q")
            if number == limit + 1:
                continue
            spans = list(zip(offsets[::2], offsets[1::2], strict=True))
            if number >= limit or any(start >= stop for start, stop in spans):
                raise ValueError("not an index")
            bins[-1][number] = spans
        if is_tabix:
            stream.read(8 * unpack_next("I")[0])
    return VcfIndex(path, contigs, bins, shift, depth)
