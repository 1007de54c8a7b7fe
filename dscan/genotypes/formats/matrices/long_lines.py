"""Judges a file with very long lines by their starts, since splitting them whole is costly."""

from contextlib import closing
from itertools import islice
from pathlib import Path

from dscan.fs.streams import line_starts
from dscan.genotypes.formats.matrices.layouts import TOP_LINES
from dscan.genotypes.formats.matrices.matrix import is_filler

START_BYTES = 1 << 20
_SEPARATORS = b' \t,;"'
# Of numbers, of bases and IUPAC's letters, and of missing calls.
_IN_GENOTYPES = b"0123456789E.+-/|:_?#ACGTURYSWKMIDBN"


def top_starts(path: Path) -> list[bytes]:
    """Return the starts of the first lines, or nothing if none of those lines is long."""
    with closing(line_starts(path, START_BYTES)) as starts:
        filled = (start for start in starts if len(start) == START_BYTES or not is_filler(start))
        top = list(islice(filled, TOP_LINES))
    return top if START_BYTES in map(len, top) else []


def is_one_long_cell(start: bytes) -> bool:
    """Tell whether the start of a long line has no separator at all."""
    return len(start.translate(None, _SEPARATORS)) == START_BYTES


def could_be_genotypes(start: bytes) -> bool:
    """Tell whether most of a line's characters are those with which genotypes are written."""
    characters = start.upper().translate(None, _SEPARATORS)
    return 4 * len(characters.translate(None, _IN_GENOTYPES)) < len(characters)
