"""Association results, under the headings of PLINK, REGENIE, SAIGE, BOLT and others."""

import re
from decimal import Decimal, InvalidOperation
from itertools import chain
from pathlib import Path

import numpy as np

from dscan.arrays import Columns, Floats
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_NEGLOG10_P
from dscan.tables.reading import plain_name
from dscan.tables.variant_table import HEADINGS, TablePiece, VariantRows

_P_HEADINGS = ["p", "pval(ue)?", "pboltlmm", "pboltlmminf", "p(wald|lrt|score|value\\w*|gc)"]
_LOG_P_HEADINGS = ["(neg|m|minus)?log10p(val(ue)?)?", "lp", "(neg|m|minus)?logp(val(ue)?)?"]
# Each effect allele's heading, with those that the other allele then has.
_ALLELE_HEADINGS = [
    (
        ["effectallele", "ea", "testedallele"],
        ["otherallele", "nea", "noneffectallele", "oa", "ref"],
    ),
    (["a1"], ["a2", "omitted", "ax", "a0"]),
    (["allele1"], ["allele0", "allele2"]),
    (["alt(allele)?"], ["ref(allele)?"]),
]
_EFFECT_HEADINGS = {
    "z": ["z(score|stat)?", "tstat"],
    "beta": ["beta", "b", "effect(size)?", "logor"],
    "or": ["or", "oddsratio"],
    "se": ["se", "standarderror", "stderr", "logorse", "sebeta"],
    "stat": ["stat"],
}
# PLINK's tests of a variant alone, but for ADD. Its other rows are those of covariates.
_MODELS = {"DOM", "REC", "HET", "HOM", "GENO", "GENO_2DF", "TREND", "ALLELIC"}


def read_statistics(
    path: Path, wanted: str, id_column: str | None = None, p_column: str | None = None
) -> Columns:
    """Read a table of association results into columns under dscan's names.

    `wanted` is `neglog10_p`, or `effect_allele`, which comes with `z` if the table has effects.
    It adds `line`, and any of `id`, `contig`, `position`, `effect_allele` and `other_allele`.
    """
    user_headings = {
        name: [re.escape(plain_name(heading))]
        for name, heading in (("id", id_column), ("p", p_column))
        if heading
    }
    known = chain(*HEADINGS.values(), *user_headings.values(), _P_HEADINGS, _LOG_P_HEADINGS)
    table = VariantRows(path, known)
    offsets = {
        name: table.column(patterns) for name, patterns in (HEADINGS | user_headings).items()
    }
    if id_column and offsets["id"] is None:
        raise table.lacks(f"the name {quoted(id_column)}", "Give one of those to --id-column.")
    if offsets["id"] is None and None in (offsets["contig"], offsets["position"]):
        raise table.lacks("IDs, nor of chromosomes and positions", "Name it with --id-column.")
    offsets |= _allele_columns(table)
    if wanted == "effect_allele":
        if offsets["effect_allele"] is None:
            raise table.lacks(
                "effect alleles", "Head it effect_allele, and any other allele other_allele."
            )
        offsets |= {name: table.column(patterns) for name, patterns in _EFFECT_HEADINGS.items()}
    else:
        if not p_column:
            offsets["p"] = table.column(_P_HEADINGS + _LOG_P_HEADINGS)
        if offsets["p"] is None:
            what = f"the name {quoted(p_column)}" if p_column else "p-values"
            raise table.lacks(what, "Name it with --p-column.")
    offsets |= {name: table.column([name]) for name in ("test", "ref", "alt")}
    return _read_columns(table, {name: at for name, at in offsets.items() if at is not None})


def _read_columns(table: VariantRows, offsets: dict[str, int]) -> Columns:
    """Read the columns at `offsets` from all rows, keeping only the rows of one test."""
    tests: dict[str, int] = {}
    pieces = [_read_piece(piece, offsets, tests) for piece in table.pieces()]
    if not pieces:
        raise InputError(
            f"{table.path} has only a header. Give a table with a row for each variant."
        )
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in [*pieces[0]]}
    if tests:
        kept = columns.pop("test") == tests[_choose_test(table.path, [*tests])]
        columns = {name: column[kept] for name, column in columns.items()}
    if "z" in columns and np.isnan(columns["z"]).all():
        del columns["z"]
    return columns


def _choose_test(path: Path, tests: list[str]) -> str:
    """Choose among the names in PLINK's TEST column: ADD, or else the only genetic model."""
    if "ADD" in tests:
        return "ADD"
    models = [test for test in tests if test in _MODELS] or tests
    if len(models) > 1:
        raise InputError(
            f"{path} has rows of several tests: {listing(tests)}. Keep only the rows of one."
        )
    return models[0]


def _allele_columns(table: VariantRows) -> dict[str, int | None]:
    """Find the columns of the effect allele and of the other allele."""
    for effect_headings, other_headings in _ALLELE_HEADINGS:
        effect = table.column(effect_headings)
        if effect is None:
            continue
        other = table.column(other_headings)
        # SAIGE's effects are those of its second allele.
        if effect_headings == ["allele1"] and other is not None and table.column(["a[cf]allele2"]):
            return {"effect_allele": other, "other_allele": effect}
        return {"effect_allele": effect, "other_allele": other}
    return {"effect_allele": None}


def _read_piece(piece: TablePiece, offsets: dict[str, int], tests: dict[str, int]) -> Columns:
    """Parse the columns at `offsets` of some rows. `tests` gains a code for each new test."""
    columns = piece.identifiers(offsets)
    alleles = {
        name: np.strings.upper(piece.texts(offsets[name]))
        for name in ("effect_allele", "other_allele", "ref", "alt")
        if name in offsets
    }
    ref = alleles.pop("ref", None)
    alt = alleles.pop("alt", None)
    if ref is not None and alt is not None and "other_allele" not in alleles:
        alleles["other_allele"] = np.where(alleles["effect_allele"] == alt, ref, alt)
    if "test" in offsets:
        names = piece.texts(offsets["test"]).tolist()
        columns["test"] = np.array([tests.setdefault(name, len(tests)) for name in names], np.int32)
    if "p" in offsets:
        logs = _neglog10_p(piece, offsets["p"])
        columns["neglog10_p"] = np.where(logs > MAX_NEGLOG10_P, np.inf, logs)
    effects = {name: piece.numbers(offsets[name]) for name in _EFFECT_HEADINGS if name in offsets}
    if effects:
        columns["z"] = _z_scores(effects)
    return columns | alleles


def _z_scores(effects: Columns) -> Floats:
    """Return each row's z: effect / se if it has them, else its z, else a signed STAT."""
    nothing = np.full(len(next(iter(effects.values()))), np.nan)
    z, beta, odds, se, stat = (effects.get(name, nothing) for name in _EFFECT_HEADINGS)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        effect = np.where(np.isnan(beta), np.log(odds), beta)
        # PLINK 1.9's STAT has the effect's sign. One that has not is a chi-square.
        is_signed = not (effect * stat < 0).any()
        sources = [effect / se, z, np.where(is_signed & np.isfinite(effect), stat, np.nan)]
    return np.select([np.isfinite(source) for source in sources], sources, np.nan)


def _neglog10_p(piece: TablePiece, column: int) -> Floats:
    """Read a column of p-values, or of their logarithms, as -log10 p. Tiny ones stay exact."""
    values = piece.numbers(column)
    if re.search("log|^lp$", plain_name(piece.headings[column])):
        return np.abs(values)
    is_invalid = (values < 0) | (values > 1)
    if is_invalid.any():
        fault = "which is no p-value (for -log10 p, head the column LOG10P)"
        raise piece.error(column, int(is_invalid.argmax()), fault)
    with np.errstate(divide="ignore"):
        logs: Floats = np.abs(np.log10(values))
    for row in np.flatnonzero(values < 1e-300):
        try:
            exact = Decimal(piece.columns[column][row].strip().replace(",", "."))
            logs[row] = -float(exact.log10())
        except InvalidOperation:
            raise piece.error(column, int(row), "which is no p-value") from None
    return logs
