"""Reading case status or a quantitative trait, from the genotypes' own file or from a table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dscan.arrays import Flags, Floats
from dscan.arrow import from_text
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.tables.cells import MISSING_WORDS, plain_name
from dscan.tables.piece import Piece
from dscan.tables.reader import Source
from dscan.tables.rough_range import rough_range
from dscan.tables.sample_column import PLINK_CODE, SampleColumn, Value, value_of
from dscan.tables.sample_table import PEDIGREE_HEADINGS, SampleTable, open_sample_table
from dscan.tables.samples import Samples

PHENOTYPE_ARRAY = "the phenotype array"
"""How a store names the origin of a phenotype that came with an array of genotypes."""
_CASE_WORDS = {"case", "cases", "affected", "true", "yes"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "unaffected", "false", "no"}
_UNAMBIGUOUS_WORDS = (_CASE_WORDS | _CONTROL_WORDS) - {"true", "false", "yes", "no"}
_STATUS_VALUES = {0, 1, 2, *_CASE_WORDS, *_CONTROL_WORDS}
_CONFLICT = "lines {} and {}: sample {} has two different phenotypes. Remove one."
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
    rows = np.arange(len(cells))
    subject = f"The phenotype in {column or 'column 6 of the .fam'}"
    piece = Piece(subject, [""], np.zeros_like(rows), rows, {0: from_text(cells)})
    read = SampleColumn(piece, rows, cells, codes, is_python=column == PHENOTYPE_ARRAY)
    source = column or "the .fam"
    quantity = None if values else _quantitative(read, source, is_quantity)
    return quantity or _case_control(read, source, values, set(), is_fam=not column)


def from_file(
    source: Source,
    samples: Samples,
    column_name: str | None = None,
    values: Values = None,
    in_order: bool = False,
    is_quantity: bool = False,
    codes: str | None = None,
) -> Phenotype:
    """Read the samples' phenotype from a table's named column, or from its only likely one."""
    table = open_sample_table(source, samples, column_name, in_order, "--pheno-in-order")
    numbers = [table.column_named(column_name, "--pheno-name")] if column_name else table.columns
    is_other = table.read(numbers) < 0
    number = numbers[0] if column_name else _guess_column(table, values, is_quantity)
    column = table.column(number, codes)
    origin = f"{Path(source).name}, {column.name}"
    quantity = None if values else _quantitative(column, origin, is_quantity)
    # Rows of other samples still tell which coding the file uses.
    of_others = set() if quantity else table.column(number, codes, is_other).values() & {0, 1, 2}
    phenotype = quantity or _case_control(column, origin, values, of_others)
    absent = len(samples.names) - int(np.count_nonzero(np.bincount(column.samples)))
    return replace(phenotype, absent=absent, unmatched=int(is_other.sum()))


def _quantitative(column: SampleColumn, source: str, is_stated: bool) -> Phenotype | None:
    """Read a column as a quantitative trait, or return None if it is not one.

    It is if the user says so, if there are many numbers, or if all are one non-status number.
    """
    numbers = column.values() - column.words
    is_constant = len(numbers) == 1 and not (column.words or numbers & {PLINK_CODE, 0, 1, 2})
    if not (is_stated or is_constant or len(numbers) > _MOST_VALUES):
        return None
    if column.words:
        fault = "which is no plain number, though the phenotype is quantitative."
        column.refuse(column.holds(column.words), f"{fault} Correct it, or write NA.")
    warnings = tuple(column.check_numbers())
    quantity = column.by_sample(column.numbers, _CONFLICT)
    coding = "a quantity"
    if numbers:
        coding += " between {:.12g} and {:.12g}".format(*rough_range(np.array([*numbers])))
    nobody = np.zeros(len(quantity), np.bool_)
    return Phenotype(nobody, nobody, source, coding, quantity=quantity, warnings=warnings)


def _guess_column(table: SampleTable, values: Values, is_quantity: bool) -> int:
    """Return the only column that could be the phenotype, or else ask for --pheno-name."""
    headings = {i: plain_name(table.name_of(i)) for i in table.columns}
    unfit = {*PEDIGREE_HEADINGS, "missing", *filter(SEX_HEADING.fullmatch, headings.values())}
    eligible = {i: heading for i, heading in headings.items() if heading not in unfit}
    columns = _likely_columns(table, eligible, values, is_quantity) or [*eligible]
    is_covariate = len(columns) == 1 and _COVARIATE_HEADING.fullmatch(headings[columns[0]])
    if is_covariate or not columns:
        columns = table.columns
    if eligible and len(columns) == 1:
        return columns[0]
    found = "no column of case status, only"
    if eligible:
        found = "several columns that could be the phenotype:"
    names = listing([*map(table.name_of, columns)])
    raise InputError(f"{table.source} has {found} {names}. Choose one with --pheno-name.")


def _likely_columns(
    table: SampleTable, headings: dict[int, str], values: Values, is_quantity: bool
) -> list[int]:
    """Return those columns among `headings` whose values or heading suit a phenotype."""
    held = {i: table.column(i).values() - {PLINK_CODE} for i in headings}
    if values:
        return [i for i in headings if {*map(value_of, values)} <= held[i]]
    numeric = [i for i in headings if str not in map(type, held[i])]
    if is_quantity:
        return numeric
    few_valued = [i for i in headings if len(held[i]) <= _MOST_VALUES]
    status_coded = [i for i in few_valued if not held[i].isdisjoint(_STATUS_VALUES)]
    status_headed = [i for i in headings if _STATUS_HEADING.fullmatch(headings[i])]
    if not any(table.headings) or not status_coded:
        # Words are no quantity, but may be a status that dscan does not know.
        return sorted({*numeric, *few_valued, *status_headed})
    if len(status_coded) == 1 and held[status_coded[0]] <= _UNAMBIGUOUS_WORDS:
        return status_coded
    likely = {*status_coded, *status_headed}
    if set(status_coded).isdisjoint(status_headed):
        # A column of 0 and 1 may be smoking, beside a diagnosis in words that dscan does not know.
        matched = np.sum(table.matches >= 0)
        rivals = [i for i in headings if i not in numeric and len(held[i]) < matched]
        # Beside a quantity, a status is the phenotype unless its heading says otherwise.
        if all(_EXPOSURE_HEADING.search(headings[i]) for i in status_coded):
            rivals += numeric
        likely.update(i for i in few_valued + rivals if len(held[i]) > 1)
    return sorted(likely)


def _case_control(
    column: SampleColumn, source: str, values: Values, of_others: set[Value], is_fam: bool = False
) -> Phenotype:
    """Divide the samples by the user's `values`, or by the column's coding and that `of_others`."""
    subject = f"The phenotype ({source})"
    held = column.values() - {PLINK_CODE}
    seen = held.union(of_others)
    if not values and (not seen or (is_fam and seen == {0})):
        raise InputError(f"{subject} is missing for every sample. Give case status with --pheno.")
    stated = [{value_of(value)} for value in values or ()]
    cases, controls = stated or _guess_coding(column, seen, subject, is_fam)
    if cases == controls or (cases | controls) & {*MISSING_WORDS, PLINK_CODE}:
        raise InputError("--case-value and --control-value must differ, and cannot mean missing.")
    status = column.by_sample(column.holds(controls) + 2.0 * column.holds(cases), _CONFLICT)
    case = status == 2
    control = status == 1
    quotes = ([t if t.isdecimal() else quoted(t) for t in _spell(v)] for v in (cases, controls))
    coding = "{} for cases, {} for controls".format(*map(" or ".join, quotes))
    groups = {"no cases": case, "no controls": control}
    if lacking := " and ".join(words for words, members in groups.items() if not members.any()):
        if seen == {1} and not values:
            lacking = "either no cases or no controls"
        raise InputError(
            f"{subject} has {lacking}: its values are {listing(_spell(held), 6)}. "
            "The test needs both. Give another phenotype with --pheno, or say what the values "
            "mean with --case-value and --control-value."
        )
    if others := seen - cases - controls:
        coding += f", {listing(_spell(others), 6)} read as missing"
    return Phenotype(case, control, source, coding)


def _guess_coding(
    column: SampleColumn, seen: set[Value], subject: str, is_fam: bool
) -> tuple[set[Value], set[Value]]:
    """Return the values that mean case and those that mean control: 1/0, 2/1 or words."""
    if seen <= {0, 1}:
        return {1}, {0}
    if seen <= {0, 1, 2}:
        if len(seen) == 3 and not is_fam:
            raise InputError(
                f"{subject} holds 0, 1 and 2, which is ambiguous. Say what they mean with "
                "--case-value and --control-value: for PLINK's coding, 2 and 1."
            )
        return {2}, {1}
    if seen <= _CASE_WORDS | _CONTROL_WORDS:
        return seen & _CASE_WORDS, seen & _CONTROL_WORDS
    odd = min(seen - _STATUS_VALUES or seen, key=str)
    lines = column.piece.lines[column.holds({odd})]
    where = f" ({quoted(_spell([odd])[0])} is on line {lines[0]})" if lines.any() else ""
    raise InputError(
        f"{subject} holds {listing(_spell(seen), 8)}{where}, not 1/2, 0/1 or case/control. If it "
        "is a quantity, give --quantitative. Else correct it, or say what the values mean with "
        "--case-value and --control-value."
    )


def _spell(values: Iterable[Value]) -> list[str]:
    """Return values as sorted texts. Adding zero turns -0 into 0."""
    return sorted(value if isinstance(value, str) else f"{value + 0.0:.15g}" for value in values)
