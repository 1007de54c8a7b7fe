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
class Index:
    path: Path
    contigs: list[str]
    """Empty for a BCF, whose header names them."""
    bins: list[dict[int, list[bgzf.Span]]]
    """For each contig."""
    shift: int
    depth: int

    def spans(self, regions: Sequence[Region]) -> list[bgzf.Span]:
        """In order and apart. They hold the regions' records, and perhaps others."""
        found = []
        for name, bins in zip(self.contigs, self.bins, strict=True):
            for bounds in filter(None, (bounds_on(name, region) for region in regions)):
                wanted = [spans for number, spans in bins.items() if self._meets(number, *bounds)]
                found += [span for spans in wanted for span in spans]
        merged: list[bgzf.Span] = []
        for start, stop in sorted(found):
            if merged and start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(stop, merged[-1][1])
            else:
                merged.append((start, stop))
        return merged

    def _meets(self, number: int, low: int, high: int) -> bool:
        """Bins are numbered level by level, and each level cuts the one above into eight."""
        width = 1 << self.shift + 3 * self.depth
        for level in range(self.depth + 1):
            if number < 8**level:
                return number * width <= high and low <= (number + 1) * width
            number, width = number - 8**level, width // 8
        return False


def bounds_on(contig: str, region: Region) -> tuple[int, int] | None:
    """The positions of `contig` that `region` takes, if it takes any."""
    if contig == str(region):
        return 0, MAX_POSITION
    return (region.bounds or (0, MAX_POSITION)) if same_contig(contig, region.contig) else None


def span_on(contig: str, regions: Sequence[Region]) -> tuple[int, int] | None:
    """From the first to the last position of `contig` that any of `regions` takes."""
    found = [bounds for region in regions if (bounds := bounds_on(contig, region))]
    return (min(low for low, _ in found), max(high for _, high in found)) if found else None


def index_files(path: Path) -> list[Path]:
    return [found for suffix in ("csi", "tbi") if (found := Path(f"{path}.{suffix}")).is_file()]


def find_index(path: Path) -> Index | None:
    """The index beside `path`, unless it is damaged, too large or was made for other content."""
    for candidate in index_files(path):
        try:
            index = _parse(candidate)
        except (OSError, EOFError, ValueError, struct.error, zlib.error):
            continue
        stops = [stop for bins in index.bins for spans in bins.values() for _, stop in spans]
        # Copying changes the files' times, but a stale index seldom ends where the file does.
        is_inside = stops and max(stops) >> 16 <= path.stat().st_size
        with open_file(path) as file:
            if is_inside and bgzf.ends_at(file, max(stops)):
                return index
    return None


def _parse(path: Path) -> Index:
    with gzip.open(path) as file:
        content = file.read(MAX_INDEX_BYTES + 1)
    if len(content) > MAX_INDEX_BYTES:
        raise ValueError("too large")
    stream = BytesIO(content)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    magic = stream.read(4)
    is_tabix = magic == b"TBI\1"
    if is_tabix:
        shift, depth, (count, *_, length) = 14, 5, take("8I")
        names = stream.read(length)
    elif magic == b"CSI\1":
        shift, depth, length = take("3I")
        names = stream.read(length)[_TABIX_FIELDS:]
        (count,) = take("I")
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
        for _ in range(take("I")[0]):
            number, *_, chunks = take("2I" if is_tabix else "IQI")
            offsets = take(f"{2 * chunks}Q")
            if number == limit + 1:
                continue
            spans = list(zip(offsets[::2], offsets[1::2], strict=True))
            if number >= limit or any(start >= stop for start, stop in spans):
                raise ValueError("not an index")
            bins[-1][number] = spans
        if is_tabix:
            stream.read(8 * take("I")[0])
    return Index(path, contigs, bins, shift, depth)
