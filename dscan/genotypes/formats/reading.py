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
class ReadContext:
    """The options and resources of an import, and where a reader reports to."""

    options: ImportOptions
    pool: Pool
    memory: int
    notes: Counter[str]
    """Counts of unusual cases, by their description. The pool's threads must not touch it."""
    advance: Callable[[float], None]
    """Takes the share of this input that has been read."""
    default_contig: str
    """The contig for formats that name none: the input's number, from 1."""
    skipped_contigs: dict[str, None]
    """The contigs that the reader passed over, to list if a region finds nothing."""

    def lines(self, path: Path, share: float = 1) -> Iterator[tuple[int, bytes]]:
        """Yield a file's lines that are not blank, numbered from 1, and report the progress.

        Reading them all counts as `share` of the work on this input.
        """
        size = path.stat().st_size
        reported = 0
        with decompressed(path) as (stream, file):
            for numbered in raw_lines(stream):
                yield numbered
                if file.tell() != reported:
                    reported = file.tell()
                    self.advance(share * reported / size)

    @property
    def regions(self) -> list[Region]:
        """Return the regions that --region asks for."""
        return [Region.parse(text) for text in as_list(self.options.region)]

    @property
    def keeps_half_calls(self) -> bool:
        """Tell whether a call with one known allele is read as haploid, and not as missing."""
        return self.options.half_calls == "haploid"


def batch_rows(samples: int) -> int:
    """Return how many variants to decode at once, where each call takes a few bytes."""
    return max(1, min(BATCH_CALLS // samples, 8192))


def check_sample_count(origin: object, count: int) -> None:
    """Refuse an input, named `origin` in the error, that has more samples than dscan takes."""
    if count > MAX_SAMPLES:
        raise InputError(
            f"{origin} has more than {MAX_SAMPLES:,} samples, which is dscan's limit. "
            "Give a file with fewer."
        )


def import_extra(module: str, extra: str, path: Path) -> Any:
    """Import an optional module, or say which of dscan's extras reading `path` needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs {module}, from dscan's {extra} extra. "
            f"In a clone of dscan, run: pip install '.[{extra}]'"
        ) from error
