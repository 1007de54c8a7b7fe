"""Reading covariates from a table with a row for each sample."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from dscan.arrays import Flags, Floats
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions
from dscan.options.limits import MAX_COVARIATES
from dscan.tables.cells import plain_name
from dscan.tables.reader import Source
from dscan.tables.sample_column import SampleColumn
from dscan.tables.sample_table import PEDIGREE_HEADINGS, SampleTable, open_sample_table
from dscan.tables.samples import Samples

_MOST_CATEGORIES = 500
# Beyond so many values, text that starts with a digit is likelier a date or a measure with a unit.
_FEW_CATEGORIES = 12
_MEASURE = re.compile(r"[^\w\s]{0,2} ?\d")
_CONFLICT = "lines {}, {}: sample {} has different values of {name}. Keep one row for each sample."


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
    source: Source, samples: Samples, wanted: Flags, options: CovariateOptions
) -> CovariateTable:
    """Read the columns that the options choose, for the `wanted` samples, and check them."""
    names = options.covar_name
    categorical = options.categorical or ""
    heading = (names or categorical).partition(",")[0].strip()
    table = open_sample_table(source, samples, heading, options.covar_in_order, "--covar-in-order")
    chosen = _named_columns(table, names, "--covar-name") if names else table.filled
    # To find the names in a table that is far too wide would take long.
    if not names and len(chosen) < 2 * MAX_COVARIATES:
        chosen = [i for i in table.columns if plain_name(table.name_of(i)) not in PEDIGREE_HEADINGS]
    if len(chosen) > MAX_COVARIATES:
        raise InputError(
            f"{source} gives more than {MAX_COVARIATES:,} covariates, which is dscan's limit. "
            "Choose the columns that you need with --covar-name."
        )
    as_categories = _named_columns(table, categorical, "--categorical")
    if unused := [table.name_of(column) for column in as_categories if column not in chosen]:
        raise InputError(
            f"--categorical names {listing(unused)}, which is not among the covariates. Add it to "
            "--covar-name."
        )
    matches = table.read(chosen)
    is_wanted = (matches >= 0) & wanted[matches.clip(0)]
    named = np.count_nonzero(np.bincount(matches[is_wanted]))
    # With one sample, every covariate would be constant and left out.
    if named < 2:
        raise InputError(
            f"{source} names {'only one' if named else 'none'} of the samples that are used. Give "
            "a table with a row for each of those."
        )

    def read_column(number: int) -> tuple[Covariate, list[str]]:
        """Read one covariate, and return it with any warnings."""
        column = table.column(number, options.missing_codes, is_wanted)
        return _read_covariate(column, number in as_categories)

    with Pool(core_count()) as pool:
        columns, warnings = zip(*pool.map(read_column, chosen), strict=True)
    absent = int(wanted.sum() - named)
    return CovariateTable([*columns], absent, int(np.sum(matches < 0)), [*chain(*warnings)])


def _named_columns(table: SampleTable, names: str, flag: str) -> list[int]:
    """Return the columns in the value of `flag`: headings, numbers or ranges between commas."""
    headings = {table.name_of(column) for column in table.columns}
    # A heading may hold commas, so the longest of those are tried before a single word.
    with_commas = sorted((re.escape(name) for name in headings if "," in name), key=len)
    words = re.findall(rf"\s*({'|'.join([*with_commas[::-1], '[^,]*?'])})\s*(?:,|$)", names)
    columns = []
    for name in filter(None, words):
        in_range = [] if name in headings else _columns_in_range(table, name, flag)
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


def _read_covariate(column: SampleColumn, is_categorical: bool) -> tuple[Covariate, list[str]]:
    """Read a column as categories if it holds words or `is_categorical`, and else as numbers."""
    if is_categorical:
        column.refuse_codes()
    elif column.words:
        _refuse_words_among_numbers(column)
    else:
        warnings = column.check_numbers()
        if plain_name(column.name) in ("sex", "gender") and column.values() == {0, 1, 2}:
            warnings.append(
                f"The covariate {column.name} holds 0, 1 and 2, which are read as numbers. If 0 "
                "means unknown, write NA for it, or name the column in --categorical."
            )
        return Covariate(column.name, column.by_sample(column.numbers, _CONFLICT)), warnings
    categories, offsets = column.categories(is_sorted=True)
    if len(categories) > min(_MOST_CATEGORIES, max(_FEW_CATEGORIES, len(offsets) // 4)):
        raise InputError(
            f"{column.piece.source}: {column.name} has {len(categories):,} categories among "
            f"{counted(len(offsets), 'sample')}, which is too many to fit. Merge them, or choose "
            "the other columns with --covar-name."
        )
    return Covariate(column.name, column.by_sample(offsets, _CONFLICT), categories), []


def _refuse_words_among_numbers(column: SampleColumn) -> None:
    """Refuse a column with words if most of it is numbers, dates or measures with units."""
    spellings = column.cells[0]
    measures = sum(bool(_MEASURE.match(cell)) for cell in spellings)
    is_word = column.holds(column.words)
    has_more_numbers = np.count_nonzero(~np.isnan(column.numbers)) > is_word.sum()
    if has_more_numbers or _FEW_CATEGORIES < len(spellings) < 2 * measures:
        column.refuse(
            is_word,
            "which is no plain number, though the column seems to hold numbers. Correct it, or "
            "write NA if it is missing. If the values are categories, name the column in "
            "--categorical; if it is no covariate, choose the others with --covar-name.",
        )
