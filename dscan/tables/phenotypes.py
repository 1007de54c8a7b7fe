"""Reading case status or a quantitative trait, from the genotypes' own file or from a table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

import numpy as np

from dscan.arrays import Flags, Floats
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_QUANTITY
from dscan.tables import missing_codes
from dscan.tables.covariates import beyond_limit_error, read_numbers
from dscan.tables.in_order import read_named_or_in_order
from dscan.tables.reading import MISSING_WORDS, as_number, plain_name
from dscan.tables.rough_range import rough_range
from dscan.tables.sample_table import SampleTable
from dscan.tables.samples import Samples

_CASE_WORDS = {"case", "cases", "affected", "true", "yes"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "unaffected", "false", "no"}
_UNAMBIGUOUS_WORDS = (_CASE_WORDS | _CONTROL_WORDS) - {"true", "false", "yes", "no"}
_STATUS_VALUES = {"0", "1", "2"} | _CASE_WORDS | _CONTROL_WORDS
# Columns of a pedigree, which are used only if asked for by name.
_NOT_PHENOTYPES = {"pat", "mat", "father", "mother", "sid", "missing"}
SEX_HEADING = re.compile(
    r"(is|genetic|reported|inferred|snp|ped)?(sex|gender|(fe)?male)(m|f|(fe)?male|code|\d+)?"
)
_COVARIATE_HEADING = re.compile(r"age2?|(pc|ev|c)\d+")
_EXPOSURE_HEADING = re.compile(
    r"smok|drink|alcohol|treat|medic|fast|batch|plate|array|chip|site|cent(er|re)|cohort|study|pop|ethnic|race|ancestry"
)
_STATUS_HEADING = re.compile(
    r"(case|disease|affection|affected)?status|pheno(type)?\d*|case(control)?|affect(ed|ion)"
    r"|.*diagnos.*|dx|disease|outcome|trait|class"
)
# A column with more values than this cannot be case status with a few typing errors.
_MOST_VALUES = 6

Values = tuple[str, str] | None
"""The values of --case-value and --control-value, if the user gives them."""


@dataclass(frozen=True)
class Phenotype:
    """Each sample's case status or quantitative trait, and how it was read."""

    case: Flags
    control: Flags
    source: str
    coding: str
    absent: int = 0
    """The number of samples that the file does not name."""
    unmatched: int = 0
    """The number of rows that name no sample."""
    quantity: Floats | None = None
    """A quantitative trait, with NaN where it is missing. Nobody is then a case or a control."""
    warnings: tuple[str, ...] = ()

    @property
    def is_known(self) -> Flags:
        """Flag the samples that have a phenotype."""
        return self.case | self.control if self.quantity is None else ~np.isnan(self.quantity)


def from_input(
    cells: Sequence[str],
    column: str | None,
    values: Values = None,
    is_quantity: bool = False,
    codes: str | None = None,
) -> Phenotype:
    """Read the phenotype that came with the genotypes: in a named `column`, or else in a .fam."""
    missing = {_normalize(str(code)) for code in missing_codes.parse(codes) or ()}
    tokens = ["" if token in missing else token for token in map(_normalize, cells)]
    subject = f"The phenotype in {column or 'column 6 of the .fam'}"
    source = column or "the .fam"
    if values or not _is_quantitative(set(tokens), subject, is_quantity, {}):
        return _case_control_phenotype(
            tokens, set(tokens), subject, source, values, is_fam=not column
        )
    numbers = np.array([token or "nan" for token in tokens], float)
    is_beyond = np.abs(numbers) > MAX_QUANTITY
    if is_beyond.any():
        raise beyond_limit_error(f"{subject} holds {quoted(cells[int(is_beyond.argmax())])}")
    distinct = np.unique(numbers[~np.isnan(numbers)])
    suspected = missing_codes.suspected_codes(distinct) if codes is None else []
    if suspected:
        raise missing_codes.ambiguous_code_error(f"{subject} holds {suspected[0]:.15g}", suspected)
    coded = sum(as_number(cell) == missing_codes.PLINK_CODE for cell in cells)
    warnings = missing_codes.plink_code_warnings(subject, coded, distinct)
    return _quantitative_phenotype(numbers, source, warnings)


def from_file(
    path: Path,
    samples: Samples,
    column_name: str | None = None,
    values: Values = None,
    in_order: bool = False,
    is_quantity: bool = False,
    codes: str | None = None,
) -> Phenotype:
    """Read the samples' phenotype from a table's named column, or from its only likely one."""
    table = read_named_or_in_order(path, samples, column_name, in_order, "--pheno-in-order")
    if column_name:
        column = table.column_named(column_name, "--pheno-name")
    else:
        column = _guess_column(table, values, is_quantity)
    tokens, lines = _tokens_by_sample(table, column, samples)
    name = table.name_of(column)
    first_lines = {tokens[sample]: line for sample, line in reversed(lines.items())}
    subject = f"The phenotype ({name}) in {path}"
    source = f"{path.name}, {name}"
    if not values and _is_quantitative(set(tokens), subject, is_quantity, first_lines):
        numbers, warnings = read_numbers(table, column, samples, codes)
        phenotype = _quantitative_phenotype(numbers, source, warnings)
    else:
        # Rows of other samples still tell which coding the file uses.
        of_others = {_normalize(row.cell(column)) for row in table.unmatched}
        seen = set(tokens) | (of_others & {"0", "1", "2"})
        phenotype = _case_control_phenotype(tokens, seen, subject, source, values, first_lines)
    return replace(phenotype, absent=len(tokens) - len(lines), unmatched=len(table.unmatched))


def _tokens_by_sample(
    table: SampleTable, column: int, samples: Samples
) -> tuple[list[str], dict[int, int]]:
    """Return each sample's normalized cell, and the line of each sample that has a row."""
    tokens = [""] * len(samples.names)
    lines: dict[int, int] = {}
    for sample, row in table.matched:
        token = _normalize(row.cell(column))
        if sample in lines and token != tokens[sample]:
            raise InputError(
                f"{table.path}, lines {lines[sample]} and {row.line}: sample "
                f"{quoted(samples.names[sample])} has two different phenotypes. Remove one."
            )
        tokens[sample] = token
        lines[sample] = row.line
    return tokens, lines


def _is_quantitative(
    tokens: set[str], subject: str, is_stated: bool, lines: dict[str, int]
) -> bool:
    """Tell whether these values are a quantitative trait, and refuse any word if they are.

    They are if the user says so, if there are many numbers, or if all are one non-status number.
    """
    words = sorted(token for token in tokens if token and as_number(token) is None)
    numbers = tokens - {"", *words}
    is_constant = len(numbers) == 1 and not words and numbers.isdisjoint(_STATUS_VALUES)
    if not (is_stated or is_constant) and len(numbers) <= _MOST_VALUES:
        return False
    if words:
        line = f" on line {lines[words[0]]}" if words[0] in lines else ""
        raise InputError(
            f"{subject} is quantitative, but holds {quoted(words[0])}{line}, which is no plain "
            "number. Correct it, or write NA if it is missing."
        )
    return True


def _quantitative_phenotype(numbers: Floats, source: str, warnings: list[str]) -> Phenotype:
    """Make the `Phenotype` of a quantitative trait, in which values not finite are missing."""
    nobody = np.zeros(len(numbers), np.bool_)
    is_known = np.isfinite(numbers)
    coding = "a quantity"
    if is_known.any():
        coding += " between {:.12g} and {:.12g}".format(*rough_range(numbers[is_known]))
    quantity = np.where(is_known, numbers, np.nan)
    return Phenotype(nobody, nobody, source, coding, quantity=quantity, warnings=tuple(warnings))


@lru_cache(maxsize=1024)
def _normalize(cell: str) -> str:
    """Return a cell's *token*, which all spellings of its value share; empty if it is missing."""
    number = as_number(cell)
    if number is None:
        token = normalize("NFKC", cell).strip().casefold().removesuffix(".")
    else:
        # Adding zero turns -0 into 0.
        token = f"{number + 0.0:.15g}"
    return "" if token in MISSING_WORDS else token


def _guess_column(table: SampleTable, values: Values, is_quantity: bool) -> int:
    """Return the only column that could be the phenotype, or else ask for --pheno-name."""
    if not table.columns:
        raise InputError(f"{table.path} holds only sample names. Add a column of case status.")
    headings = {column: plain_name(table.name_of(column)) for column in table.columns}
    eligible = {
        column: heading
        for column, heading in headings.items()
        if heading not in _NOT_PHENOTYPES and not SEX_HEADING.fullmatch(heading)
    }
    if not eligible:
        raise InputError(
            f"{table.path} has no column of case status, only "
            f"{listing([table.name_of(i) for i in table.columns])}. To use one of those, name it "
            "with --pheno-name."
        )
    columns = _likely_columns(table, eligible, values, is_quantity) or [*eligible]
    if len(columns) == 1:
        if len(table.columns) == 1 or not _COVARIATE_HEADING.fullmatch(headings[columns[0]]):
            return columns[0]
        columns = table.columns
    raise InputError(
        f"{table.path} has several columns that could be the phenotype: "
        f"{listing([table.name_of(i) for i in columns])}. Choose one with --pheno-name."
    )


def _likely_columns(
    table: SampleTable, headings: dict[int, str], values: Values, is_quantity: bool
) -> list[int]:
    """Return those columns among `headings` whose values or heading suit a phenotype."""
    tokens = {i: {_normalize(row.cell(i)) for _, row in table.matched} - {""} for i in headings}
    if values:
        return [i for i in headings if {*map(_normalize, values)} <= tokens[i]]
    numeric = [i for i in headings if all(as_number(token) is not None for token in tokens[i])]
    if is_quantity:
        return numeric
    few_valued = [i for i in headings if len(tokens[i]) <= _MOST_VALUES]
    status_coded = [i for i in few_valued if not tokens[i].isdisjoint(_STATUS_VALUES)]
    status_headed = [i for i in headings if _STATUS_HEADING.fullmatch(headings[i])]
    if not table.header or not status_coded:
        # Words are no quantity, but may be a status that dscan does not know.
        return sorted({*numeric, *few_valued, *status_headed})
    if len(status_coded) == 1 and tokens[status_coded[0]] <= _UNAMBIGUOUS_WORDS:
        return status_coded
    likely = {*status_coded, *status_headed}
    if set(status_coded).isdisjoint(status_headed):
        # A column of 0 and 1 may be smoking, beside a diagnosis in words that dscan does not know.
        rivals = [i for i in headings if i not in numeric and len(tokens[i]) < len(table.matched)]
        # Beside a quantity, a status is the phenotype unless its heading says otherwise.
        if all(_EXPOSURE_HEADING.search(headings[i]) for i in status_coded):
            rivals += numeric
        likely.update(i for i in few_valued + rivals if len(tokens[i]) > 1)
    return sorted(likely)


def _case_control_phenotype(
    tokens: list[str],
    seen: set[str],
    subject: str,
    source: str,
    values: Values,
    first_lines: dict[str, int] | None = None,
    *,
    is_fam: bool = False,
) -> Phenotype:
    """Divide the samples into cases and controls by their `tokens`.

    The coding is the user's `values`, or is guessed from the tokens `seen` in the file. Errors
    begin with `subject`, and give a token's line from `first_lines`.
    """
    seen = seen - {""}
    if values:
        cases, controls = ({_normalize(value)} for value in values)
        if cases == controls or "" in cases | controls:
            raise InputError(
                "--case-value and --control-value must differ, and neither can mean missing."
            )
    elif not seen or (is_fam and seen == {"0"}):
        raise InputError(f"{subject} is missing for every sample. Give case status with --pheno.")
    else:
        cases, controls = _guess_coding(seen, subject, first_lines or {}, is_fam)
    case = np.array([token in cases for token in tokens])
    control = np.array([token in controls for token in tokens])
    coding = f"{_join_with_or(cases)} for cases, {_join_with_or(controls)} for controls"
    if not case.any() or not control.any():
        groups = {"no cases": case, "no controls": control}
        lacking = " and ".join(words for words, members in groups.items() if not members.any())
        if seen == {"1"} and not values:
            lacking = "either no cases or no controls"
        raise InputError(
            f"{subject} has {lacking}: its values are {listing(sorted(set(tokens) - {''}), 6)}. "
            "The test needs both. Give another phenotype with --pheno, or say what the values "
            "mean with --case-value and --control-value."
        )
    if others := sorted(seen - cases - controls):
        coding += f", {listing(others, 6)} read as missing"
    return Phenotype(case, control, source, coding)


def _guess_coding(
    seen: set[str], subject: str, first_lines: dict[str, int], is_fam: bool
) -> tuple[set[str], set[str]]:
    """Return the tokens that mean case and those that mean control: 1/0, 2/1 or words."""
    if seen <= {"0", "1"}:
        return {"1"}, {"0"}
    if seen <= {"0", "1", "2"}:
        if len(seen) == 3 and not is_fam:
            raise InputError(
                f"{subject} holds 0, 1 and 2, which is ambiguous. Say what they mean with "
                "--case-value and --control-value: for PLINK's coding, 2 and 1."
            )
        return {"2"}, {"1"}
    if seen <= _CASE_WORDS | _CONTROL_WORDS:
        return seen & _CASE_WORDS, seen & _CONTROL_WORDS
    odd = sorted(seen - _STATUS_VALUES) or sorted(seen)
    line = f" ({quoted(odd[0])} is on line {first_lines[odd[0]]})" if odd[0] in first_lines else ""
    raise InputError(
        f"{subject} holds {listing(sorted(seen), 8)}{line}, not 1/2, 0/1 or case/control. If it is "
        "a quantity, give --quantitative. Else correct it, or say what the values mean with "
        "--case-value and --control-value."
    )


def _join_with_or(tokens: Iterable[str]) -> str:
    """Join tokens with `or`, quoting those that are not whole numbers."""
    return " or ".join(token if token.isdecimal() else quoted(token) for token in sorted(tokens))
