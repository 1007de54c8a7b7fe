"""What every reader is given."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from dscan.fs.streams import decompressed, raw_lines
from dscan.machine.threads import Pool
from dscan.messages.errors import InputError
from dscan.options import ImportOptions, Region, as_list
from dscan.options.limits import MAX_SAMPLES

BATCH_CALLS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Reading:
    options: ImportOptions
    pool: Pool
    memory: int
    notes: Counter[str]
    """How often each awkward case was met. Not for the pool's threads."""
    advance: Callable[[float], None]
    """Takes the share of this input that has been read."""
    contig: str
    """For formats that name none: the input's number, from 1."""
    contigs_passed: dict[str, None]
    """Contigs that an index let the reader pass over, to list if the region finds nothing."""
    is_format_1: bool = False
    """Whether a .pgen's stored calls count, as they did for results of that format."""

    def lines(self, path: Path, share: float = 1) -> Iterator[tuple[int, bytes]]:
        """Those that are not blank, numbered from 1. Reading them is `share` of the work."""
        size, told = path.stat().st_size, 0
        with decompressed(path) as (stream, file):
            for numbered in raw_lines(stream):
                yield numbered
                if file.tell() != told:
                    self.advance(share * (told := file.tell()) / size)

    @property
    def regions(self) -> list[Region]:
        return [Region.parse(text) for text in as_list(self.options.region)]

    @property
    def keeps_half_calls(self) -> bool:
        return self.options.half_calls == "haploid"


def batch_rows(samples: int) -> int:
    """How many variants to decode at once, where each call takes a few bytes."""
    return max(1, min(BATCH_CALLS // samples, 8192))


def check_sample_count(place: object, count: int) -> None:
    if count > MAX_SAMPLES:
        raise InputError(
            f"{place} has more than {MAX_SAMPLES:,} samples, which is dscan's limit. "
            "Give a file with fewer."
        )


def require(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs {module}, from dscan's {extra} extra. "
            f"In a clone of dscan, run: pip install '.[{extra}]'"
        ) from error
