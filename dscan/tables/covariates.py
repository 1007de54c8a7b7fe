"""Covariates, from a table with a row for each sample."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from dscan.arrays import Flags, Floats
from dscan.messages.display import counted, listing, quoted
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions
from dscan.options.limits import MAX_COVARIATES, MAX_QUANTITY, SAMPLE_TABLE
from dscan.tables import missing_codes
from dscan.tables.in_order import read_named_or_in_order
from dscan.tables.reading import MISSING_WORDS, Row, as_number, plain_name, width_at_top
from dscan.tables.sample_table import SampleTable
from dscan.tables.samples import Samples

# Names of relatives and of specimens, which are used only if asked for.
_PEDIGREE = {"pat", "mat", "father", "mother", "sid"}
# Those, and the columns of row numbers, families and names.
_MOST_LABELS = len(_PEDIGREE) + 3
_MOST_CATEGORIES = 500
# Beyond so many values, text that starts with a digit is likelier a date or a measure with a unit.
_FEW_CATEGORIES = 12
_MEASURE = re.compile(r"[^\w\s]{0,2} ?\d")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# In units of the other values' range. Further out, the others differ only by rounding errors.
_FARTHEST = 1e4


@dataclass(frozen=True)
class Covariate:
    name: str
    values: Floats
    """For each sample of the study, a number or a place in `categories`; NaN if it has none."""
    categories: list[str] | None = None


@dataclass(frozen=True)
class Covariates:
    columns: list[Covariate]
    absent: int
    """Wanted samples that the file does not name."""
    unmatched: int
    """Rows that name no sample."""
    warnings: list[str]


def read_covariates(
    path: Path,
    samples: Samples,
    wanted: Flags,
    options: CovariateOptions,
) -> Covariates:
    """Those of the `wanted` samples."""
    names, categorical = options.covar_name, options.categorical
    heading = (names or categorical or "").partition(",")[0].strip()
    if not names:
        width = width_at_top(path, SAMPLE_TABLE.for_study(len(samples.names)))
        _check_covariate_count(path, width - _MOST_LABELS)
    table = read_named_or_in_order(
        path, samples, heading or None, options.covar_in_order, "--covar-in-order"
    )
    chosen = _named(table, names, "--covar-name") if names else _all_columns(table)
    _check_covariate_count(path, len(chosen))
    coded = _named(table, categorical, "--categorical") if categorical else []
    if unused := [table.name_of(column) for column in coded if column not in chosen]:
        raise InputError(
            f"--categorical names {listing(unused)}, which is not among the covariates. Add it to "
            "--covar-name."
        )
    rows = [(sample, row) for sample, row in table.matched if wanted[sample]]
    if not rows:
        raise InputError(f"{path} names none of the samples that are used. Give a table of those.")
    reader = _Reader(table, samples.names, rows, missing_codes.parse(options.missing_codes))
    columns = [reader.read(column, column in coded) for column in chosen]
    absent = int(wanted.sum()) - len({sample for sample, _ in rows})
    return Covariates(columns, absent, len(table.unmatched), reader.warnings)


def read_numbers(
    table: SampleTable, column: int, samples: Samples, codes: str | None
) -> tuple[Floats, list[str]]:
    """A column of numbers, with a covariate's checks, and any warnings. `codes` mean missing."""
    reader = _Reader(table, samples.names, table.matched, missing_codes.parse(codes))
    return reader.read(column, False).values, reader.warnings


def beyond_limit(place: str) -> InputError:
    """Return the error for a value beyond MAX_QUANTITY, which `place` names and quotes."""
    return InputError(
        f"{place}, which is further from 0 than dscan's limit of {MAX_QUANTITY:g}. Write NA if it "
        "is missing, or else rescale the values."
    )


def _check_covariate_count(path: Path, count: int) -> None:
    if count > MAX_COVARIATES:
        raise InputError(
            f"{path} gives more than {MAX_COVARIATES:,} covariates, which is dscan's limit. "
            "Choose the columns that you need with --covar-name."
        )


def _all_columns(table: SampleTable) -> list[int]:
    columns = [i for i in table.columns if plain_name(table.name_of(i)) not in _PEDIGREE]
    if not columns:
        raise InputError(f"{table.path} holds only names. Add a column for each covariate.")
    return columns


def _named(table: SampleTable, names: str, flag: str) -> list[int]:
    headings = {table.name_of(column) for column in table.columns}
    words, columns = names.split(","), []
    while words:
        # The longest run of words that is a heading, or else one word.
        ends = [n for n in range(1, len(words) + 1) if ",".join(words[:n]).strip() in headings]
        end = max(ends, default=1)
        name, words = ",".join(words[:end]).strip(), words[end:]
        if name:
            columns += (not ends and _range(table, name, flag)) or [table.column_named(name, flag)]
    return list(dict.fromkeys(columns))


def _range(table: SampleTable, name: str, flag: str) -> list[int]:
    """The columns from FIRST-LAST; none if `name` is not such."""
    for dash in re.finditer("-", name):
        with suppress(InputError):
            ends = name[: dash.start()].strip(), name[dash.end() :].strip()
            first, last = sorted(table.column_named(end, flag) for end in ends)
            return [column for column in table.columns if first <= column <= last]
    return []


def _value(cell: str) -> float | str | None:
    """One spelling for each value; None if it is missing."""
    number = as_number(cell.replace("\N{MINUS SIGN}", "-"))
    if number is None:
        text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
        return None if text in MISSING_WORDS else text
    return None if number == missing_codes.PLINKS else number


class _Reader:
    def __init__(
        self,
        table: SampleTable,
        samples: Sequence[str],
        rows: list[tuple[int, Row]],
        codes: set[float] | None,
    ) -> None:
        """`codes` are the numbers that mean missing, if the user has said."""
        self._codes = codes
        self._table, self._samples, self._rows = table, samples, rows
        self.warnings: list[str] = []

    def read(self, column: int, is_categorical: bool) -> Covariate:
        name, path = self._table.name_of(column), self._table.path
        cells = [row.cell(column) for _, row in self._rows]
        meaning = {cell: _value(cell) for cell in dict.fromkeys(cells)}
        meaning |= {cell: None for cell, value in meaning.items() if value in (self._codes or ())}
        # PLINK 2's word for no category. In other files it may be one, as for smoking.
        if "NONE" in meaning and (self._table.header or [""])[0] in ("#FID", "#IID"):
            meaning["NONE"] = None
        if is_categorical and self._codes is None:
            numbers = np.array(
                [v if isinstance(v := meaning[cell], float) else np.nan for cell in cells]
            )
            codes = missing_codes.surveys_codes(np.unique(numbers[~np.isnan(numbers)]))
            self._refuse_codes(column, cells, numbers, codes)
        if is_categorical:
            # Batches 1.1 and 1.10 are two.
            meaning |= {c: c for c, v in meaning.items() if isinstance(v, float) and v % 1}
        # Each value, in the spelling that comes first.
        spelling = {value: cell for cell, value in reversed(meaning.items()) if value is not None}
        words = [cell for cell, value in meaning.items() if isinstance(value, str)]
        categories = None
        if words or is_categorical:
            if not is_categorical:
                self._check_words(column, cells, meaning, words)
            self._check_count(name, len(spelling))
            ordered = sorted(spelling, key=lambda value: (isinstance(value, str), value))
            categories = [spelling[value] for value in ordered]
            meaning = {c: None if v is None else ordered.index(v) for c, v in meaning.items()}
        read = np.array([meaning[cell] for cell in cells], np.float64)
        if categories is None:
            self._check_numbers(column, cells, read)

        values, places = np.full(len(self._samples), np.nan), [place for place, _ in self._rows]
        values[places] = read
        kept = values[places]
        for odd in np.flatnonzero((kept != read) & ~(np.isnan(kept) & np.isnan(read)))[:1]:
            lines = [str(row.line) for place, row in self._rows if place == places[odd]]
            raise InputError(
                f"{path}, lines {listing(lines, 5)}: sample {quoted(self._samples[places[odd]])} "
                f"has different values of {name}. Keep one row for each sample."
            )
        return Covariate(name, values, categories)

    def _place(self, column: int, cell: str) -> str:
        line = next(row.line for _, row in self._rows if row.cell(column) == cell)
        return f"{self._table.path}, line {line}: {self._table.name_of(column)} is {quoted(cell)}"

    def _check_words(
        self,
        column: int,
        cells: list[str],
        meaning: dict[str, float | str | None],
        words: list[str],
    ) -> None:
        """Refuse text in what was meant as numbers."""
        numbers = sum(isinstance(meaning[cell], float) for cell in cells)
        is_word = set(words)
        if numbers > sum(cell in is_word for cell in cells) or (
            len(meaning) > _FEW_CATEGORIES
            and 2 * sum(bool(_MEASURE.match(cell)) for cell in meaning) > len(meaning)
        ):
            raise InputError(
                f"{self._place(column, words[0])}, which is no plain number, though the column "
                "seems to hold numbers. Correct it, or write NA if it is missing. If the values "
                "are categories, name the column in --categorical; if it is no covariate, choose "
                "the others with --covar-name."
            )

    def _check_count(self, name: str, categories: int) -> None:
        if categories > min(_MOST_CATEGORIES, max(_FEW_CATEGORIES, len(self._rows) // 4)):
            raise InputError(
                f"{self._table.path}: {name} has {categories:,} categories among "
                f"{counted(len(self._rows), 'sample')}, which is too many to fit. Merge them, or "
                "choose the other columns with --covar-name."
            )

    def _check_numbers(self, column: int, cells: list[str], read: Floats) -> None:
        name, file = self._table.name_of(column), self._table.path.name
        if (is_beyond := np.abs(read) > MAX_QUANTITY).any():
            raise beyond_limit(self._place(column, cells[int(is_beyond.argmax())]))
        self._check_marks(column, cells, read)
        distinct = np.unique(read[~np.isnan(read)])
        if self._codes is None:
            self._refuse_codes(column, cells, read, missing_codes.doubtful(distinct))
        is_far = np.zeros(len(read), np.bool_)
        if len(distinct) > 4:
            spared = 1 + len(distinct) // 100
            low, high = distinct[spared], distinct[-1 - spared]
            is_far = np.abs(read - low) > _FARTHEST * (high - low)
        if is_far.any():
            raise InputError(
                f"{self._place(column, cells[int(is_far.argmax())])}, which is so far from the "
                "other values that they could not be told apart. Write NA if it is missing, or "
                "else take logarithms."
            )
        coded = [as_number(cells[i]) for i in np.flatnonzero(np.isnan(read))]
        self.warnings += missing_codes.warnings(
            f"{name} in {file}", coded.count(missing_codes.PLINKS), distinct
        )
        if plain_name(name) in ("sex", "gender") and distinct.tolist() == [0, 1, 2]:
            self.warnings.append(
                f"{name} in {file} holds 0, 1 and 2, which are read as numbers. If 0 means "
                "unknown, write NA for it, or name the column in --categorical."
            )

    def _refuse_codes(
        self, column: int, cells: list[str], read: Floats, codes: list[float]
    ) -> None:
        if codes:
            first = cells[int(np.isin(read, codes).argmax())]
            raise missing_codes.question(self._place(column, first), codes)

    def _check_marks(self, column: int, cells: list[str], read: Floats) -> None:
        """If every value has a mark, what it means changes only the column's unit."""
        has = ~np.isnan(read)
        is_marked = has & np.array(["," in cell or "." in cell for cell in cells])
        marked, plain = list(compress(cells, is_marked)), read[has & ~is_marked]
        if not (marked and len(plain) and all(map(_THOUSANDS.fullmatch, marked))):
            return
        if "," in marked[0]:
            raise InputError(
                f"{self._place(column, marked[0])}, where the comma could mark thousands or "
                "decimals. Write the numbers with a decimal point and no other mark."
            )
        if np.median(plain) > 2 * np.median(read[is_marked]):
            self.warnings.append(
                f"{self._table.path}: {self._table.name_of(column)} has numbers written as 1.234 "
                "is, which is read as a decimal. If the point marks thousands, take it out."
            )
