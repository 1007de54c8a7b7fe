"""One column of a table of samples: its numbers, words or categories, and the checks of them."""

import re
from collections.abc import Sequence, Set
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np

from dscan.arrays import Flags, Floats, Ints
from dscan.arrow import distinct
from dscan.messages.display import counted, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_QUANTITY
from dscan.tables.cells import MISSING_WORDS, as_number
from dscan.tables.piece import Piece

PLINK_CODE = -9
# UK Biobank has -1, -3, -7, -10 and a few more, of which a field uses up to four.
_MOST_CODES = 4
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9\.9+")
_MAY_HAVE_THOUSANDS_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# In units of the other values' range. Further out, the others differ only by rounding errors.
_FARTHEST_OUTLIER = 1e4

Value = float | str
"""What a cell means: a number, or a word in the one form that all its spellings share."""


def value_of(cell: str) -> Value:
    """Read a cell as a number, or else as a word."""
    number = as_number(cell)
    if number is not None:
        return number
    return " ".join(normalize("NFKC", cell).casefold().split()).removesuffix(".")


def category_of(cell: str) -> Value:
    """Read a cell as a category. 01 and 1.0 are 1, but batches 1.1 and 1.10 are two."""
    value = value_of(cell)
    return cell if isinstance(value, float) and value % 1 else value


class SampleColumn:
    """The one column of `piece`, whose rows are of these `samples` among those with `names`.

    `codes` is the text of --missing-codes. -9 is missing too, unless they say none or the column
    holds numbers from Python, where NaN does that job.
    """

    def __init__(
        self, piece: Piece, samples: Ints, names: Sequence[str], codes: str | None, is_python: bool
    ) -> None:
        (self._number,) = piece.columns
        self.piece = piece
        self.name = piece.headings[self._number] or f"column {self._number + 1}"
        self.samples = samples
        self._names = names
        self._codes = {value_of(word.strip()) for word in (codes or "").split(",")} - {""}
        if str in map(type, self._codes - {"none"}):
            raise InputError(
                f"--missing-codes must be numbers such as -1,-3, or none; not {quoted(codes)}."
            )
        self._keeps_plink_code = is_python or "none" in self._codes
        missing = [*self._codes - {"none"}] + ([] if self._keeps_plink_code else [PLINK_CODE])
        self._missing = {*missing, *MISSING_WORDS}
        # PLINK 2's word for no category. In other files it may be one, as for smoking.
        if piece.headings[0] in ("#FID", "#IID"):
            self._missing.add("NONE")
        self.words: set[Value] = set()
        numbers = piece.plain_numbers(self._number)
        if numbers is None:
            self.words = {value for value in self._meanings.values() if isinstance(value, str)}
            numbers = np.array([*map(as_number, self.cells[0])], np.float64)[self.cells[1]]
        self._is_plink_code = numbers == PLINK_CODE
        self.numbers: Floats = np.where(np.isin(numbers, missing), np.nan, numbers)

    @cached_property
    def cells(self) -> tuple[list[str], Ints]:
        """Return the distinct cells in the file's order, and each row's offset among them."""
        return distinct(self.piece.texts(self._number))

    @cached_property
    def _meanings(self) -> dict[str, Value]:
        """Map each distinct cell that is not missing to its value."""
        pairs = ((cell, value_of(cell)) for cell in self.cells[0])
        return {cell: value for cell, value in pairs if self._missing.isdisjoint((cell, value))}

    def values(self) -> set[Value]:
        """Return the distinct numbers and words that are not missing."""
        return {*self.numbers[~np.isnan(self.numbers)].tolist(), *self.words}

    def holds(self, values: Set[Value]) -> Flags:
        """Flag the rows that hold one of these values."""
        cells, offsets = self.cells
        return np.array([self._meanings.get(cell) in values for cell in cells], np.bool_)[offsets]

    def categories(self, is_sorted: bool = False) -> tuple[list[str], Floats]:
        """Return the categories as they are first spelt, and each row's offset in them, or NaN."""
        keys = {cell: category_of(cell) for cell in self._meanings}
        spellings = {key: cell for cell, key in reversed(keys.items())}
        ordered = [*dict.fromkeys(keys.values())]
        if is_sorted:
            ordered.sort(key=lambda key: (isinstance(key, str), key))
        offsets = {key: offset for offset, key in enumerate(ordered)}
        of_cells = [offsets[keys[cell]] if cell in keys else np.nan for cell in self.cells[0]]
        return [spellings[key] for key in ordered], np.array(of_cells, np.float64)[self.cells[1]]

    def by_sample(self, of_rows: Floats, conflict: str) -> Floats:
        """Order the rows' numbers by sample, and refuse a sample whose rows disagree.

        `conflict` is that error's format, for two lines, the sample and the column's `name`.
        """
        numbers = np.full(len(self._names), np.nan)
        numbers[self.samples] = of_rows
        kept = numbers[self.samples]
        for row in np.flatnonzero((kept != of_rows) & ~(np.isnan(kept) & np.isnan(of_rows)))[:1]:
            sample = self.samples[row]
            lines = self.piece.lines[row], self.piece.lines[self.samples == sample][-1]
            fault = conflict.format(*lines, quoted(self._names[sample]), name=self.name)
            raise InputError(f"{self.piece.source}, {fault}")
        return numbers

    def refuse(self, is_bad: Flags, fault: str) -> None:
        """Raise an InputError that quotes the first bad cell, with its line if it has one."""
        for row in np.flatnonzero(is_bad)[:1].tolist():
            if self.piece.lines[row]:
                raise InputError(f"{self.piece.cite(self._number, row)}, {fault}")
            cell = quoted(self.piece.cell(self._number, row))
            raise InputError(f"{self.piece.source} holds {cell}, {fault}")

    def refuse_codes(self, may_be_far: bool = False) -> Floats:
        """Ask about numbers that may mean missing, and return the distinct numbers but for -9.

        They are a few negative whole numbers among others, and nines that lie far from the others.
        """
        numbers = np.unique(self.numbers[~(np.isnan(self.numbers) | self._is_plink_code)])
        ends = {*numbers[:_MOST_CODES].tolist(), *numbers[-_MOST_CODES:].tolist()}
        nines = sorted(number for number in ends if _NINES.fullmatch(f"{number:.15g}"))
        others = numbers[~np.isin(numbers, nines)]
        codes = []
        if may_be_far and len(others) > 1:
            low, high = others[[0, -1]]
            codes = [number for number in nines if not 2 * low - high <= number <= 2 * high - low]
        others = numbers[~np.isin(numbers, codes)]
        negative = others[others < 0]
        is_few = len(negative) <= min(_MOST_CODES, len(others) - 1)
        if is_few and all(map(float.is_integer, negative)) and not np.array_equal(others, [-1, 1]):
            codes = [*negative[::-1], *codes]
        if not self._codes:
            self.refuse(
                np.isin(self.numbers, codes),
                "which may be a number or a code for no answer, as in UK Biobank. If such values "
                f"are missing, give --missing-codes={','.join(f'{code:.15g}' for code in codes)}; "
                "if they are numbers, --missing-codes none.",
            )
        return numbers

    def check_numbers(self) -> list[str]:
        """Refuse huge, ambiguous or far-out numbers, and return warnings of odd ones."""
        self.refuse(
            np.abs(self.numbers) > MAX_QUANTITY,
            f"which is further from 0 than dscan's limit of {MAX_QUANTITY:g}. Write NA if it is "
            "missing, or else rescale the values.",
        )
        warnings = self._check_thousands_marks()
        numbers = self.refuse_codes(may_be_far=True)
        if len(numbers) > 4:
            trimmed = 1 + len(numbers) // 100
            low, high = numbers[[trimmed, -1 - trimmed]]
            self.refuse(
                np.abs(self.numbers - low) > _FARTHEST_OUTLIER * (high - low),
                "which is so far from the other values that they could not be told apart. Write "
                "NA if it is missing, or else take logarithms.",
            )
        if coded := int(self._is_plink_code.sum()):
            finding = f"is -9 for {counted(coded, 'sample')}, which is read as"
            is_near_others = (numbers < PLINK_CODE / 2).any()
            if is_near_others and not self._keeps_plink_code:
                warnings.append(f"{finding} missing. If it is a value, give --missing-codes none.")
            elif self._keeps_plink_code and not (is_near_others or self._codes):
                warnings.append(f"{finding} a value. If it is missing, give --missing-codes=-9.")
        source = self.piece.source
        subject = f"{self.name} in {Path(source).name}" if self.piece.lines.any() else source
        return [f"{subject} {warning}" for warning in warnings]

    def _check_thousands_marks(self) -> list[str]:
        """Refuse 1,234 and warn of 1.234 among whole numbers, since the mark may be of thousands.

        If every value has a mark, what it means changes only the column's unit.
        """
        if ((self.numbers != 0) & (np.abs(self.numbers) < 1)).any():
            return []
        is_known = ~np.isnan(self.numbers)
        cells, offsets = self.cells
        is_marked = is_known & np.array(["," in c or "." in c for c in cells], np.bool_)[offsets]
        marked = [cells[offset] for offset in offsets[is_marked]]
        unmarked = self.numbers[is_known & ~is_marked]
        if not (marked and len(unmarked) and all(map(_MAY_HAVE_THOUSANDS_MARK.fullmatch, marked))):
            return []
        if "," in marked[0]:
            advice = "Write the numbers with a decimal point and no other mark."
            self.refuse(is_marked, f"where the comma could mark thousands or decimals. {advice}")
        if np.median(unmarked) <= 2 * np.median(self.numbers[is_marked]):
            return []
        return ["has decimals such as 1.234. If the point marks thousands, take it out."]
