"""CovariateTable, from a table with a row for each sample."""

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
_PEDIGREE_HEADINGS = {"pat", "mat", "father", "mother", "sid"}
# Those, and the columns of row numbers, families and names.
_MOST_LABEL_COLUMNS = len(_PEDIGREE_HEADINGS) + 3
_MOST_CATEGORIES = 500
# Beyond so many values, text that starts with a digit is likelier a date or a measure with a unit.
_FEW_CATEGORIES = 12
_MEASURE = re.compile(r"[^\w\s]{0,2} ?\d")
_MAY_HAVE_THOUSANDS_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# In units of the other values' range. Further out, the others differ only by rounding errors.
_FARTHEST_OUTLIER = 1e4

_CellValue = float | str | None
"""What a cell means: a number, a word in one spelling, or None if it is missing."""


@dataclass(frozen=True)
class Covariate:
    """One column of covariates."""

    name: str
    values: Floats
    """For each sample of the study, a number or an offset in `categories`; NaN if it has none."""
    categories: list[str] | None = None


@dataclass(frozen=True)
class CovariateTable:
    """The covariates that were read from a file."""

    columns: list[Covariate]
    absent: int
    """The number of wanted samples that the file does not name."""
    unmatched: int
    """The number of rows that name no sample."""
    warnings: list[str]


def read_covariates(
    path: Path,
    samples: Samples,
    wanted: Flags,
    options: CovariateOptions,
) -> CovariateTable:
    """Read the columns that the options choose, for the `wanted` samples, and check them."""
    names = options.covar_name
    categorical = options.categorical
    heading = (names or categorical or "").partition(",")[0].strip()
    if not names:
        width = width_at_top(path, SAMPLE_TABLE.for_study(len(samples.names)))
        _check_covariate_count(path, width - _MOST_LABEL_COLUMNS)
    table = read_named_or_in_order(
        path, samples, heading or None, options.covar_in_order, "--covar-in-order"
    )
    chosen = _named_columns(table, names, "--covar-name") if names else _default_columns(table)
    _check_covariate_count(path, len(chosen))
    as_categories = _named_columns(table, categorical, "--categorical") if categorical else []
    if unused := [table.name_of(column) for column in as_categories if column not in chosen]:
        raise InputError(
            f"--categorical names {listing(unused)}, which is not among the covariates. Add it to "
            "--covar-name."
        )
    rows = [match for match in table.matched if wanted[match[0]]]
    if not rows:
        raise InputError(f"{path} names none of the samples that are used. Give a table of those.")
    reader = _ColumnReader(table, samples.names, rows, missing_codes.parse(options.missing_codes))
    columns = [reader.read(column, column in as_categories) for column in chosen]
    absent = int(wanted.sum()) - len({sample for sample, _ in rows})
    return CovariateTable(columns, absent, len(table.unmatched), reader.warnings)


def read_numbers(
    table: SampleTable, column: int, samples: Samples, codes: str | None
) -> tuple[Floats, list[str]]:
    """Read a column of numbers with a covariate's checks, and return it with any warnings.

    `codes` is the text of --missing-codes.
    """
    reader = _ColumnReader(table, samples.names, table.matched, missing_codes.parse(codes))
    return reader.read(column, False).values, reader.warnings


def beyond_limit_error(subject: str) -> InputError:
    """Return the error for a value beyond MAX_QUANTITY, which `subject` names and quotes."""
    return InputError(
        f"{subject}, which is further from 0 than dscan's limit of {MAX_QUANTITY:g}. Write NA if "
        "it is missing, or else rescale the values."
    )


def _check_covariate_count(path: Path, count: int) -> None:
    """Refuse more covariates than dscan's limit."""
    if count > MAX_COVARIATES:
        raise InputError(
            f"{path} gives more than {MAX_COVARIATES:,} covariates, which is dscan's limit. "
            "Choose the columns that you need with --covar-name."
        )


def _default_columns(table: SampleTable) -> list[int]:
    """Return the columns that are covariates if none is named: all but a pedigree's."""
    columns = [i for i in table.columns if plain_name(table.name_of(i)) not in _PEDIGREE_HEADINGS]
    if not columns:
        raise InputError(f"{table.path} holds only names. Add a column for each covariate.")
    return columns


def _named_columns(table: SampleTable, names: str, flag: str) -> list[int]:
    """Return the columns in the value of `flag`: headings, numbers or ranges between commas."""
    headings = {table.name_of(column) for column in table.columns}
    most_words = 1 + max((heading.count(",") for heading in headings), default=0)
    words = names.split(",")
    columns = []
    while words:
        # A heading may hold commas, so take the longest run of words that is one, or else one word.
        lengths = [
            length
            for length in range(1, min(len(words), most_words) + 1)
            if ",".join(words[:length]).strip() in headings
        ]
        length = max(lengths, default=1)
        name = ",".join(words[:length]).strip()
        del words[:length]
        if name:
            in_range = [] if lengths else _columns_in_range(table, name, flag)
            columns += in_range or [table.column_named(name, flag)]
    return list(dict.fromkeys(columns))


def _columns_in_range(table: SampleTable, name: str, flag: str) -> list[int]:
    """Return the columns from FIRST to LAST if `name` is FIRST-LAST, and otherwise none."""
    for dash in re.finditer("-", name):
        with suppress(InputError):
            ends = name[: dash.start()].strip(), name[dash.end() :].strip()
            first, last = sorted(table.column_named(end, flag) for end in ends)
            return [column for column in table.columns if first <= column <= last]
    return []


def _parse_cell(cell: str) -> _CellValue:
    """Read a cell as a number, or as a word in one spelling; None if it is missing."""
    number = as_number(cell.replace("\N{MINUS SIGN}", "-"))
    if number is None:
        text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).removesuffix(".")
        return None if text in MISSING_WORDS else text
    return None if number == missing_codes.PLINK_CODE else number


class _ColumnReader:
    """Turns columns of a table into covariates, refusing values that are probably mistakes.

    `codes` are the numbers that mean missing, if the user has given them.
    """

    def __init__(
        self,
        table: SampleTable,
        sample_names: Sequence[str],
        matched: list[tuple[int, Row]],
        codes: set[float] | None,
    ) -> None:
        self._table = table
        self._sample_names = sample_names
        self._samples = np.array([sample for sample, _ in matched], np.intp)
        self._rows = [row for _, row in matched]
        self._codes = codes
        self.warnings: list[str] = []

    def read(self, column: int, is_categorical: bool) -> Covariate:
        """Read one column: as categories if it holds words or `is_categorical`, else as numbers."""
        cells = [row.cell(column) for row in self._rows]
        meanings = self._parse_cells(cells)
        if is_categorical:
            self._refuse_survey_codes(column, cells, meanings)
            # Batches 1.1 and 1.10 are two categories.
            for cell, value in meanings.items():
                if isinstance(value, float) and value % 1:
                    meanings[cell] = cell
        has_words = any(isinstance(value, str) for value in meanings.values())
        if has_words and not is_categorical:
            self._refuse_words_among_numbers(column, cells, meanings)
        categories = None
        if has_words or is_categorical:
            values, categories = self._encode_categories(column, cells, meanings)
        else:
            values = np.array([meanings[cell] for cell in cells], np.float64)
            self._check_numbers(column, cells, values)
        return Covariate(self._table.name_of(column), self._by_sample(column, values), categories)

    def _parse_cells(self, cells: list[str]) -> dict[str, _CellValue]:
        """Map each distinct cell, in the file's order, to its number or word, or to None."""
        meanings: dict[str, _CellValue] = dict.fromkeys(cells)
        for cell in meanings:
            value = _parse_cell(cell)
            meanings[cell] = None if self._codes and value in self._codes else value
        # PLINK 2's word for no category. In other files it may be one, as for smoking.
        if "NONE" in meanings and (self._table.header or [""])[0] in ("#FID", "#IID"):
            meanings["NONE"] = None
        return meanings

    def _encode_categories(
        self, column: int, cells: list[str], meanings: dict[str, _CellValue]
    ) -> tuple[Floats, list[str]]:
        """Return each cell's category number, and the categories as the file first spells them."""
        spellings = {value: cell for cell, value in reversed(meanings.items()) if value is not None}
        if len(spellings) > min(_MOST_CATEGORIES, max(_FEW_CATEGORIES, len(self._rows) // 4)):
            raise InputError(
                f"{self._table.path}: {self._table.name_of(column)} has {len(spellings):,} "
                f"categories among {counted(len(self._rows), 'sample')}, which is too many to fit. "
                "Merge them, or choose the other columns with --covar-name."
            )
        ordered = sorted(spellings, key=lambda value: (isinstance(value, str), value))
        numbers: dict[_CellValue, int] = {value: number for number, value in enumerate(ordered)}
        values = np.array([numbers.get(meanings[cell]) for cell in cells], np.float64)
        return values, [spellings[value] for value in ordered]

    def _by_sample(self, column: int, row_values: Floats) -> Floats:
        """Order the rows' values by sample, and refuse a sample whose rows disagree."""
        values = np.full(len(self._sample_names), np.nan)
        values[self._samples] = row_values
        kept = values[self._samples]
        disagrees = (kept != row_values) & ~(np.isnan(kept) & np.isnan(row_values))
        if disagrees.any():
            sample = self._samples[disagrees.argmax()]
            lines = [str(row.line) for row in compress(self._rows, self._samples == sample)]
            raise InputError(
                f"{self._table.path}, lines {listing(lines, 5)}: sample "
                f"{quoted(self._sample_names[sample])} has different values of "
                f"{self._table.name_of(column)}. Keep one row for each sample."
            )
        return values

    def _cite(self, column: int, cell: str) -> str:
        """Return the start of an error message, which quotes a cell with its file and line."""
        line = next(row.line for row in self._rows if row.cell(column) == cell)
        return f"{self._table.path}, line {line}: {self._table.name_of(column)} is {quoted(cell)}"

    def _refuse_words_among_numbers(
        self, column: int, cells: list[str], meanings: dict[str, _CellValue]
    ) -> None:
        """Refuse a column with words if most of it is numbers, dates or measures with units."""
        numbers = sum(isinstance(meanings[cell], float) for cell in cells)
        words = [cell for cell in cells if isinstance(meanings[cell], str)]
        measures = sum(bool(_MEASURE.match(cell)) for cell in meanings)
        if numbers > len(words) or _FEW_CATEGORIES < len(meanings) < 2 * measures:
            raise InputError(
                f"{self._cite(column, words[0])}, which is no plain number, though the column "
                "seems to hold numbers. Correct it, or write NA if it is missing. If the values "
                "are categories, name the column in --categorical; if it is no covariate, choose "
                "the others with --covar-name."
            )

    def _check_numbers(self, column: int, cells: list[str], values: Floats) -> None:
        """Refuse a numeric column with huge, ambiguous or far-out values, and warn of odd codes."""
        is_beyond = np.abs(values) > MAX_QUANTITY
        if is_beyond.any():
            raise beyond_limit_error(self._cite(column, cells[int(is_beyond.argmax())]))
        self._check_thousands_marks(column, cells, values)
        distinct = np.unique(values[~np.isnan(values)])
        if self._codes is None:
            self._refuse_codes(column, cells, values, missing_codes.suspected_codes(distinct))
        self._refuse_outliers(column, cells, values, distinct)
        name = self._table.name_of(column)
        subject = f"{name} in {self._table.path.name}"
        missing = [as_number(cell) for cell in compress(cells, np.isnan(values))]
        coded = missing.count(missing_codes.PLINK_CODE)
        self.warnings += missing_codes.plink_code_warnings(subject, coded, distinct)
        if plain_name(name) in ("sex", "gender") and distinct.tolist() == [0, 1, 2]:
            self.warnings.append(
                f"{subject} holds 0, 1 and 2, which are read as numbers. If 0 means "
                "unknown, write NA for it, or name the column in --categorical."
            )

    def _refuse_outliers(
        self, column: int, cells: list[str], values: Floats, distinct: Floats
    ) -> None:
        """Refuse a value that lies 10,000 times as far out as the central 98% of values span."""
        if len(distinct) <= 4:
            return
        trimmed = 1 + len(distinct) // 100
        low, high = distinct[[trimmed, -1 - trimmed]]
        is_far = np.abs(values - low) > _FARTHEST_OUTLIER * (high - low)
        if is_far.any():
            raise InputError(
                f"{self._cite(column, cells[int(is_far.argmax())])}, which is so far from the "
                "other values that they could not be told apart. Write NA if it is missing, or "
                "else take logarithms."
            )

    def _refuse_survey_codes(
        self, column: int, cells: list[str], meanings: dict[str, _CellValue]
    ) -> None:
        """Refuse categories such as -1 and -3, unless --missing-codes says what they mean."""
        if self._codes is not None:
            return
        numbers = {cell: value for cell, value in meanings.items() if isinstance(value, float)}
        values = np.array([numbers.get(cell, np.nan) for cell in cells])
        codes = missing_codes.survey_codes(np.unique(values[~np.isnan(values)]))
        self._refuse_codes(column, cells, values, codes)

    def _refuse_codes(
        self, column: int, cells: list[str], values: Floats, codes: list[float]
    ) -> None:
        """Raise an error at the first of these suspected missing codes, if there are any."""
        if codes:
            first = cells[int(np.isin(values, codes).argmax())]
            raise missing_codes.ambiguous_code_error(self._cite(column, first), codes)

    def _check_thousands_marks(self, column: int, cells: list[str], values: Floats) -> None:
        """Refuse 1,234 and warn of 1.234 among whole numbers, since the mark may be of thousands.

        If every value has a mark, what it means changes only the column's unit.
        """
        is_known = ~np.isnan(values)
        is_marked = is_known & np.array(["," in cell or "." in cell for cell in cells])
        marked = list(compress(cells, is_marked))
        unmarked = values[is_known & ~is_marked]
        if not (marked and len(unmarked) and all(map(_MAY_HAVE_THOUSANDS_MARK.fullmatch, marked))):
            return
        if "," in marked[0]:
            raise InputError(
                f"{self._cite(column, marked[0])}, where the comma could mark thousands or "
                "decimals. Write the numbers with a decimal point and no other mark."
            )
        if np.median(unmarked) > 2 * np.median(values[is_marked]):
            self.warnings.append(
                f"{self._table.path}: {self._table.name_of(column)} has numbers written as 1.234 "
                "is, which is read as a decimal. If the point marks thousands, take it out."
            )
