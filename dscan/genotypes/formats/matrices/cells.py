"""What the cells of a table of genotypes mean."""

import re
from collections.abc import Callable
from functools import partial
from struct import pack

import numpy as np
from numpy.typing import DTypeLike

from dscan.genotypes.formats import dosages
from dscan.options import ReadOptions
from dscan.tables.cells import MISSING_WORDS, as_number

MISSING, PARTLY_KNOWN, MINUS_ONE, UNCERTAIN = range(3, 7)
"""The codes of counts beside 0, 1 and 2."""
DOSAGE = 8
"""Added to the code of a count that was rounded."""
UNKNOWN_LETTERS = b"N0-.?"
BESIDE_GAP = b"*"
"""Stands for the allele that a heterozygote has beside a deletion, until its site shows which."""
CROSS_CODES = {"A": 0, "H": 1, "B": 2, "C": PARTLY_KNOWN, "D": PARTLY_KNOWN, "N": MISSING}
"""The calls of a cross. R/qtl's C is anything but A, and D anything but B."""

_SCALES = {"0/1/2": (0, 2), "-1/0/1": (-1, 1), "0/0.5/1": (0, 1)}
_IUPAC = {"R": b"AG", "Y": b"CT", "S": b"CG", "W": b"AT", "K": b"GT", "M": b"AC"}
_ALL_IUPAC = _IUPAC | dict.fromkeys("BDHV", b"NN")
_TASSEL = _ALL_IUPAC | {"X": b"NN", "Z": b"NN", "0": BESIDE_GAP + b"-"}
_PAIR = re.compile(r"([ACGTUIDBN0.?+-])[/|:_ ]?([ACGTUIDBN0.?+-])")
_AS_IN_VCF = re.compile(r"[01.][/|][01.]")
_POLYPLOID = re.compile(r"[ACGTB]{3,8}|[ACGTB\d]([/|][ACGTB\d]){2,7}", re.IGNORECASE)
_MOST_REMEMBERED = 1 << 17


class CellCoding(dict[str, bytes]):
    """A cache of the bytes that `encode` gives for each cell. Its None, for no call, is a KeyError.

    `advice` is what to tell the user about such a cell.
    """

    def __init__(
        self, encode: Callable[[str], bytes | None], advice: str, dtype: DTypeLike = np.uint8
    ) -> None:
        self.encode = encode
        self.advice = advice
        self.dtype = dtype
        values = [encode(chr(byte)) for byte in range(128)]
        self.is_character = np.array([value is not None for value in values])
        """Whether each ASCII character is a genotype when it is a cell by itself."""
        self.characters = np.frombuffer(b"".join(value or self["."] for value in values), dtype)
        """The code of each such character."""

    def __missing__(self, cell: str) -> bytes:
        value = self.encode(cell.strip())
        if value is None:
            raise KeyError(cell)
        if len(self) < _MOST_REMEMBERED:
            self[cell] = value
        return value


def count_coding(options: ReadOptions, scale: tuple[int, int] | None) -> CellCoding:
    """Return the coding of counts of ALT. A `scale` has the dosages of no copy and of two."""
    scale = _SCALES.get(options.coding or "", scale)
    has_dosages = scale or options.hard_call_threshold is not None
    none, both = scale or (0, 2)
    tolerance = dosages.tolerance(options)

    def encode(cell: str) -> bytes | None:
        """Return the code of a number: the copies of ALT, or a code for missing or rounded."""
        number = as_number(cell)
        if number is None and _AS_IN_VCF.fullmatch(cell):
            return bytes([MISSING if "." in cell else cell.count("1")])
        if number is None or number in (9, -9):
            return bytes([MISSING]) if number or is_missing(cell) else None
        copies = 2 * (number - none) / (both - none)
        if copies in (0, 1, 2):
            return bytes([int(copies)])
        if number == -1:
            return bytes([MINUS_ONE])
        if not (has_dosages and -tolerance <= copies <= 2 + tolerance):
            return None
        is_certain = abs(copies - round(copies)) <= tolerance
        return bytes([DOSAGE + round(copies) if is_certain else UNCERTAIN])

    advice = (
        f"Write {none}, {(none + both) / 2:g}, {both} or NA, and remove columns that are not "
        "genotypes. If the table holds dosages or has another coding, say which with --coding."
    )
    return CellCoding(encode, advice)


def _encode_cross(cell: str) -> bytes | None:
    """Return the copies of parent B's allele, or a code for a missing or partly known call."""
    code = MISSING if is_missing(cell) else CROSS_CODES.get(cell.upper())
    return None if code is None else bytes([code])


def _encode_letters(cell: str, singles: dict[str, bytes] = _IUPAC) -> bytes | None:
    """Return the two letters of a call such as AG, A/G or one of the `singles`; N if missing."""
    text = cell.upper()
    if text in singles:
        return singles[text]
    if text != "-" and is_missing(text):
        return b"NN"
    pair = _PAIR.fullmatch(text * 2 if len(text) == 1 and text not in "BID" else text)
    return (pair[1] + pair[2]).encode() if pair else None


def _encode_allele(cell: str) -> bytes | None:
    """Return the letter of a cell that holds one allele of a call."""
    pair = _encode_letters(cell)
    return pair[:1] if pair and pair[0] == pair[1] else None


def encode_probability(cell: str) -> bytes | None:
    """Return a genotype's probability as the bytes of a float32. A missing one is 0."""
    number = 0 if cell.lower() in ("na", "nan", ".") else as_number(cell)
    return pack("f", number) if number is not None and 0 <= number <= 1.01 else None


def is_missing(cell: str) -> bool:
    """Tell whether a cell is empty or holds a word for a missing call, such as NA."""
    return cell.lower() in MISSING_WORDS or cell in ("9", "-9")


def is_count(cell: str) -> bool:
    """Tell whether a cell could be a call in any coding by numbers, or a missing one."""
    number = as_number(cell)
    if number is None:
        return is_missing(cell) or bool(_AS_IN_VCF.fullmatch(cell))
    return -1 <= number <= 2 or abs(number) == 9


def is_letters(cell: str) -> bool:
    """Tell whether a cell is a call in letters, or missing. One small letter is likelier a name."""
    if is_count(cell):
        return is_missing(cell) or cell == "0/0"
    is_name = len(cell) == 1 and cell.islower()
    return not is_name and (cell in CROSS_CODES or _encode_letters(cell) is not None)


def is_of_cross(cell: str) -> bool:
    """Tell whether a cell could be a call of a cross, or a missing one."""
    return cell.upper() in CROSS_CODES or is_missing(cell)


def is_polyploid(cell: str) -> bool:
    """Tell whether a cell could be a call of more than two alleles, such as AAAG or 3."""
    return 2.5 <= (as_number(cell) or 0) <= 8 or bool(_POLYPLOID.fullmatch(cell))


_WRITE_BASES = "Write two bases such as AG, one letter such as R, or NN. A cross is --coding A/H/B."
_TWO_BYTES = np.dtype((np.uint8, 2))
LETTERS = CellCoding(_encode_letters, _WRITE_BASES, _TWO_BYTES)
BASES = CellCoding(partial(_encode_letters, singles=_ALL_IUPAC), _WRITE_BASES, _TWO_BYTES)
TASSEL_LETTERS = CellCoding(partial(_encode_letters, singles=_TASSEL), _WRITE_BASES, _TWO_BYTES)
ALLELES = CellCoding(_encode_allele, "Write one base, or N.")
CROSS = CellCoding(_encode_cross, "Write A, H, B or NA. For bases, give --coding bases.")
