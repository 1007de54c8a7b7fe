"""What the cells of a table of genotypes mean."""

import re
from collections.abc import Iterable
from struct import pack
from typing import Any

import numpy as np

from dscan.arrays import Array, Flags
from dscan.genotypes.formats import dosages
from dscan.options import ReadOptions

MISSING, MINUS_ONE, UNCERTAIN = range(3, 6)
"""The codes of `CountCoding` beside 0, 1 and 2."""
DOSAGE = 8
"""Added to the code of a count that was rounded."""
UNKNOWN_LETTERS = b"N0-.?"

_MISSING_WORDS = {b"", b"na", b"n/a", b"#n/a", b"nan", b".", b"?", b"-", b"9", b"-9"}
_IUPAC = {b"R": b"AG", b"Y": b"CT", b"S": b"CG", b"W": b"AT", b"K": b"GT", b"M": b"AC"}
_PAIR = re.compile(rb"([ACGTUIDBN0.?+-])[/|:_ ]?([ACGTUIDBN0.?+-])")
_AS_IN_VCF = re.compile(rb"[01.][/|][01.]")
_MOST_REMEMBERED = 1 << 17


class CellCoding(dict[bytes, bytes]):
    """A cache of the code for each cell's text. A cell that is no genotype raises KeyError."""

    dtype: Any = np.uint8
    advice: str
    """What to tell the user about a cell that is no genotype."""

    def __init__(self) -> None:
        values = [self.encode(bytes([byte])) for byte in range(256)]
        blank = bytes(len(self[b"0"]))
        self.is_character: Flags = np.array([value is not None for value in values])
        """Whether each byte is a genotype when it is a cell by itself."""
        self.characters: Array = self.array([value or blank for value in values])
        """The code of each such byte."""

    def encode(self, cell: bytes) -> bytes | None:
        """Return the code of a cell, as bytes, or None if it is no genotype in this coding."""
        raise NotImplementedError

    def array(self, values: list[bytes]) -> Array:
        """Join the codes of a row's cells into an array."""
        return np.frombuffer(b"".join(values), self.dtype)

    def __missing__(self, cell: bytes) -> bytes:
        value = self.encode(cell.strip().strip(b'"'))
        if value is None:
            raise KeyError(cell)
        if len(self) < _MOST_REMEMBERED:
            self[cell] = value
        return value


class CountCoding(CellCoding):
    """Counts of ALT, written as numbers from `none`, for no copy, to `both`, for two.

    Fractions are dosages, if the coding `has_dosages`.
    """

    def __init__(
        self, options: ReadOptions, none: float = 0, both: float = 2, has_dosages: bool = False
    ) -> None:
        if options.coding:
            none, _, both = map(float, options.coding.split("/"))
        self._none = none
        self._unit = (both - none) / 2
        self._tolerance = dosages.tolerance(options)
        self._has_dosages = (
            has_dosages or bool(options.coding) or options.hard_call_threshold is not None
        )
        low, high = sorted((none, both))
        self.advice = (
            f"Write {low:g}, {(low + high) / 2:g}, {high:g} or NA, and remove columns that are not "
            "genotypes. If the table holds dosages or has another coding, say which with --coding."
        )
        super().__init__()

    def encode(self, cell: bytes) -> bytes | None:
        """Return the code of a number: the copies of ALT, or a code for missing or rounded."""
        number = as_float(cell)
        if cell.lower() in _MISSING_WORDS or number in (9, -9):
            return bytes([MISSING])
        if _AS_IN_VCF.fullmatch(cell):
            return bytes([MISSING if b"." in cell else cell.count(b"1")])
        if number is None:
            return None
        copies = (number - self._none) / self._unit
        if copies in (0, 1, 2):
            return bytes([int(copies)])
        if number == -1:
            return bytes([MINUS_ONE])
        if not (self._has_dosages and -self._tolerance <= copies <= 2 + self._tolerance):
            return None
        is_certain = abs(copies - round(copies)) <= self._tolerance
        return bytes([DOSAGE + round(copies) if is_certain else UNCERTAIN])


class LetterCoding(CellCoding):
    """A call's two alleles, as AG or A/G, or as one letter of IUPAC's."""

    advice = "Write two bases such as AG, one letter such as A or R, or NN."

    def __init__(self, others: dict[bytes, bytes] | None = None) -> None:
        self._singles = _IUPAC | (others or {})
        super().__init__()

    def encode(self, cell: bytes) -> bytes | None:
        """Return the two letters of a call, with N for a missing allele."""
        text = cell.upper()
        if text in self._singles:
            return self._singles[text]
        if text != b"-" and text.lower() in _MISSING_WORDS:
            return b"NN"
        pair = _PAIR.fullmatch(text * 2 if len(text) == 1 and text not in b"BID" else text)
        return pair and pair[1] + pair[2]

    def array(self, values: list[bytes]) -> Array:
        """Join the codes of a row's cells into a [call, copy] array."""
        return super().array(values).reshape(-1, 2)


class BaseCoding(CellCoding):
    """One allele of a call that takes two columns."""

    advice = "Write one base, or N."

    def encode(self, cell: bytes) -> bytes | None:
        """Return the letter of a cell that holds one allele."""
        pair = _LETTERS.encode(cell)
        return pair[:1] if pair and pair[0] == pair[1] else None


class ProbabilityCoding(CellCoding):
    """One genotype's probability, as in a .gen."""

    dtype = np.float32
    advice = "Write three probabilities from 0 to 1 for each sample."

    def encode(self, cell: bytes) -> bytes | None:
        """Return a probability as the bytes of a float32. A missing one is 0."""
        number = 0 if cell.lower() in (b"na", b"nan", b".") else as_float(cell)
        return pack("f", number) if number is not None and 0 <= number <= 1.01 else None


def as_float(cell: bytes) -> float | None:
    """Parse a number, which may have a decimal comma. Returns None if it is none."""
    try:
        return float(cell.replace(b",", b".").replace("\N{MINUS SIGN}".encode(), b"-"))
    except ValueError:
        return None


def is_missing(cell: bytes) -> bool:
    """Tell whether a cell is empty or holds a word for a missing call, such as NA."""
    return cell.strip().strip(b'"').lower() in _MISSING_WORDS


def is_number(cell: bytes) -> bool:
    """Tell whether a cell could be a genotype in any coding by numbers, or a missing one."""
    text = cell.strip().strip(b'"')
    number = as_float(text)
    if number is None or is_missing(text):
        return is_missing(text) or bool(_AS_IN_VCF.fullmatch(text))
    return -1 <= number <= 2 or abs(number) == 9


def is_letters(cell: bytes) -> bool:
    """Tell whether a cell is a genotype in letters. A small letter alone is likelier a name."""
    text = cell.strip().strip(b'"')
    is_name = len(text) == 1 and text.islower()
    return not (is_number(cell) or is_name) and _LETTERS.encode(text) is not None


def has_letters(cells: Iterable[bytes]) -> bool:
    """Tell whether more of the cells are genotypes in letters than are numbers."""
    return sum(is_letters(cell) - (as_float(cell) is not None) for cell in cells) > 0


_LETTERS = LetterCoding()
