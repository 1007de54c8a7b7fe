"""Case status or a quantity, from the genotypes' own file or from a table."""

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
from dscan.tables.covariates import beyond_limit, read_numbers
from dscan.tables.in_order import read_named_or_in_order
from dscan.tables.reading import MISSING_WORDS, as_number, plain_name
from dscan.tables.rough_range import rough_range
from dscan.tables.sample_table import SampleTable
from dscan.tables.samples import Samples

_CASE_WORDS = {"case", "cases", "affected", "true", "yes"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "unaffected", "false", "no"}
_NO_OTHER_MEANING = (_CASE_WORDS | _CONTROL_WORDS) - {"true", "false", "yes", "no"}
_STATUS_VALUES = {"0", "1", "2"} | _CASE_WORDS | _CONTROL_WORDS
# Columns of a pedigree, which are used only if asked for by name.
_NOT_PHENOTYPES = {"pat", "mat", "father", "mother", "sid", "missing"}
_SEX_HEADING = re.compile(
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
# A column with more values than this is no case status with a few slips of the pen.
_MOST_VALUES = 6

Values = tuple[str, str] | None
"""What the user says means case and control."""


@dataclass(frozen=True)
class Phenotype:
    case: Flags
    control: Flags
    source: str
    coding: str
    absent: int = 0
    """Samples that the file does not name."""
    unmatched: int = 0
    """Rows that name no sample."""
    quantity: Floats | None = None
    """If it is one: NaN where it is missing. Nobody is then a case or a control."""
    warnings: tuple[str, ...] = ()

    @property
    def is_known(self) -> Flags:
        return self.case | self.control if self.quantity is None else ~np.isnan(self.quantity)


def from_input(
    cells: Sequence[str],
    column: str | None,
    values: Values = None,
    is_quantity: bool = False,
    codes: str | None = None,
) -> Phenotype:
    """The phenotype that came with the genotypes: in a named `column`, or else in a .fam."""
    missing = {_token(str(code)) for code in missing_codes.parse(codes) or ()}
    tokens = ["" if (token := _token(cell)) in missing else token for cell in cells]
    place = f"The phenotype in {column or 'column 6 of the .fam'}"
    if not values and _is_quantity(set(tokens), place, is_quantity, {}):
        numbers = np.array([token or "nan" for token in tokens], float)
        if (is_beyond := np.abs(numbers) > MAX_QUANTITY).any():
            raise beyond_limit(f"{place} holds {quoted(cells[int(is_beyond.argmax())])}")
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if codes is None and (doubtful := missing_codes.doubtful(distinct)):
            raise missing_codes.question(f"{place} holds {doubtful[0]:.15g}", doubtful)
        coded = sum(as_number(cell) == missing_codes.PLINKS for cell in cells)
        warnings = tuple(missing_codes.warnings(place, coded, distinct))
        return replace(_of_numbers(numbers, column or "the .fam"), warnings=warnings)
    return _decode(tokens, set(tokens), place, column or "the .fam", values, is_fam=not column)


def from_file(
    path: Path,
    samples: Samples,
    column_name: str | None = None,
    values: Values = None,
    in_order: bool = False,
    is_quantity: bool = False,
    codes: str | None = None,
) -> Phenotype:
    table = read_named_or_in_order(path, samples, column_name, in_order, "--pheno-in-order")
    column = (
        table.column_named(column_name, "--pheno-name")
        if column_name
        else _only_column(table, values, is_quantity)
    )
    tokens = [""] * len(samples.names)
    lines: dict[int, int] = {}
    for sample, row in table.matched:
        token = _token(row.cell(column))
        if sample in lines and token != tokens[sample]:
            raise InputError(
                f"{path}, lines {lines[sample]} and {row.line}: sample "
                f"{quoted(samples.names[sample])} has two different phenotypes. Remove one."
            )
        tokens[sample], lines[sample] = token, row.line
    # Rows of other samples still tell which coding the file uses.
    seen = set(tokens) | ({"0", "1", "2"} & {_token(row.cell(column)) for row in table.unmatched})
    name = table.name_of(column)
    first_lines = {tokens[sample]: line for sample, line in reversed(lines.items())}
    place, source = f"The phenotype ({name}) in {path}", f"{path.name}, {name}"
    if not values and _is_quantity(set(tokens), place, is_quantity, first_lines):
        numbers, warnings = read_numbers(table, column, samples, codes)
        found = replace(_of_numbers(numbers, source), warnings=tuple(warnings))
    else:
        found = _decode(tokens, seen, place, source, values, first_lines)
    return replace(found, absent=len(tokens) - len(lines), unmatched=len(table.unmatched))


def _is_quantity(tokens: set[str], place: str, is_stated: bool, lines: dict[str, int]) -> bool:
    words = sorted(token for token in tokens if token and as_number(token) is None)
    numbers = tokens - {"", *words}
    is_constant = len(numbers) == 1 and not words and numbers.isdisjoint(_STATUS_VALUES)
    if not (is_stated or is_constant) and len(numbers) <= _MOST_VALUES:
        return False
    for word in words[:1]:
        line = f" on line {lines[word]}" if word in lines else ""
        raise InputError(
            f"{place} is quantitative, but holds {quoted(word)}{line}, which is no plain number. "
            "Correct it, or write NA if it is missing."
        )
    return True


def _of_numbers(numbers: Floats, source: str) -> Phenotype:
    nobody, known = np.zeros(len(numbers), np.bool_), numbers[np.isfinite(numbers)]
    coding = "a quantity"
    if len(known):
        coding += " between {:.12g} and {:.12g}".format(*rough_range(known))
    return Phenotype(
        nobody, nobody, source, coding, quantity=np.where(np.isfinite(numbers), numbers, np.nan)
    )


@lru_cache(maxsize=1024)
def _token(cell: str) -> str:
    """One spelling for each value; empty if it is missing."""
    number = as_number(cell)
    word = normalize("NFKC", cell).strip().casefold().removesuffix(".")
    token = word if number is None else f"{number + 0.0:.15g}"
    return "" if token in MISSING_WORDS else token


def _only_column(table: SampleTable, values: Values, is_quantity: bool) -> int:
    columns = table.columns
    if not columns:
        raise InputError(f"{table.path} holds only sample names. Add a column of case status.")
    plain = {i: plain_name(table.name_of(i)) for i in columns}
    others = [
        i
        for i in columns
        if plain[i] not in _NOT_PHENOTYPES and not _SEX_HEADING.fullmatch(plain[i])
    ]
    if not others:
        raise InputError(
            f"{table.path} has no column of case status, only "
            f"{listing([table.name_of(i) for i in columns])}. To use one of those, name it with "
            "--pheno-name."
        )

    held = {i: {_token(row.cell(i)) for _, row in table.matched} - {""} for i in others}
    few = [i for i in others if len(held[i]) <= _MOST_VALUES]
    coded = [i for i in few if not held[i].isdisjoint(_STATUS_VALUES)]
    named = [i for i in others if _STATUS_HEADING.fullmatch(plain[i])]
    in_words = [i for i in coded if held[i] <= _NO_OTHER_MEANING]
    numbers = [i for i in others if all(as_number(token) is not None for token in held[i])]
    if values:
        columns = [i for i in others if {*map(_token, values)} <= held[i]]
    elif is_quantity or not table.header or not coded:
        # Words are no quantity, but may be a status that dscan does not know.
        columns = (
            numbers if is_quantity else [i for i in others if i in numbers or i in few + named]
        )
    elif len(coded) == 1 and in_words:
        columns = coded
    else:
        # A column of 0 and 1 may be smoking, beside a diagnosis in words that dscan does not know.
        # And beside a quantity, a status is the phenotype unless its heading says otherwise.
        repeated = [i for i in others if i not in numbers and len(held[i]) < len(table.matched)]
        is_covariate = all(_EXPOSURE_HEADING.search(plain[i]) for i in coded)
        traits = repeated + [i for i in numbers if is_covariate]
        rivals = (
            named
            if set(coded) & set(named)
            else named + [i for i in few + traits if len(held[i]) > 1]
        )
        columns = sorted({*coded, *rivals})
    columns = columns or others
    if len(columns) == 1 and not (
        len(table.columns) > 1 and _COVARIATE_HEADING.fullmatch(plain[columns[0]])
    ):
        return columns[0]
    columns = columns if len(columns) > 1 else table.columns
    raise InputError(
        f"{table.path} has several columns that could be the phenotype: "
        f"{listing([table.name_of(i) for i in columns])}. Choose one with --pheno-name."
    )


def _decode(
    tokens: list[str],
    seen: set[str],
    place: str,
    source: str,
    values: Values,
    first_lines: dict[str, int] | None = None,
    *,
    is_fam: bool = False,
) -> Phenotype:
    seen = seen - {""}
    if values:
        cases, controls = {_token(values[0])}, {_token(values[1])}
        if cases == controls or "" in cases | controls:
            raise InputError(
                "--case-value and --control-value must differ, and neither can mean missing."
            )
    elif not seen or (is_fam and seen == {"0"}):
        raise InputError(f"{place} is missing for every sample. Give case status with --pheno.")
    else:
        cases, controls = _coding(seen, place, first_lines or {}, is_fam)
    case = np.array([token in cases for token in tokens])
    control = np.array([token in controls for token in tokens])
    coding = f"{_either(cases)} for cases, {_either(controls)} for controls"
    if not case.any() or not control.any():
        lacking = " and ".join(
            n for n, m in [("no cases", case), ("no controls", control)] if not m.any()
        )
        if seen == {"1"} and not values:
            lacking = "either no cases or no controls"
        raise InputError(
            f"{place} has {lacking}: its values are {listing(sorted(set(tokens) - {''}), 6)}. "
            "The test needs both. Give another phenotype with --pheno, or say what the values "
            "mean with --case-value and --control-value."
        )
    if others := sorted(seen - cases - controls):
        coding += f", {listing(others, 6)} read as missing"
    return Phenotype(case, control, source, coding)


def _coding(
    seen: set[str], place: str, first_lines: dict[str, int], is_fam: bool
) -> tuple[set[str], set[str]]:
    if seen <= {"0", "1"}:
        return {"1"}, {"0"}
    if seen <= {"0", "1", "2"}:
        if len(seen) == 3 and not is_fam:
            raise InputError(
                f"{place} holds 0, 1 and 2, which is ambiguous. Say what they mean with "
                "--case-value and --control-value: for PLINK's coding, 2 and 1."
            )
        return {"2"}, {"1"}
    if seen <= _CASE_WORDS | _CONTROL_WORDS:
        return seen & _CASE_WORDS, seen & _CONTROL_WORDS
    odd = sorted(seen - _STATUS_VALUES) or sorted(seen)
    line = f" ({quoted(odd[0])} is on line {first_lines[odd[0]]})" if odd[0] in first_lines else ""
    raise InputError(
        f"{place} holds {listing(sorted(seen), 8)}{line}, not 1/2, 0/1 or case/control. If it is a "
        "quantity, give --quantitative. Else correct it, or say what the values mean with "
        "--case-value and --control-value."
    )


def _either(tokens: Iterable[str]) -> str:
    return " or ".join(token if token.isdecimal() else quoted(token) for token in sorted(tokens))
