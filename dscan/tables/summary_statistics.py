"""Association results, under the headings of PLINK, REGENIE, SAIGE, BOLT and others."""

import re
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from dscan.arrays import Columns, Floats
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_NEGLOG10_P
from dscan.tables.reading import plain_name
from dscan.tables.variant_table import HEADINGS, Piece, VariantRows

_P = ["p", "pval(ue)?", "pboltlmm", "pboltlmminf", "p(wald|lrt|score|value\\w*|gc)"]
_LOG_P = ["(neg|m|minus)?log10p(val(ue)?)?", "lp", "(neg|m|minus)?logp(val(ue)?)?"]
# Each effect allele's heading, with those that the other allele then has.
_ALLELES = [
    (
        ["effectallele", "ea", "testedallele"],
        ["otherallele", "nea", "noneffectallele", "oa", "ref"],
    ),
    (["a1"], ["a2", "omitted", "ax", "a0"]),
    (["allele1"], ["allele0", "allele2"]),
    (["alt(allele)?"], ["ref(allele)?"]),
]
_EFFECTS = {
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
    """`line`, and what it has of `id`, `contig`, `position`, `effect_allele` and `other_allele`.

    What is `wanted` is `neglog10_p`, or `effect_allele`, which comes with any `z`.
    """
    named = {
        name: [re.escape(plain_name(own))]
        for name, own in (("id", id_column), ("p", p_column))
        if own
    }
    table = VariantRows(
        path, [one for own in (*HEADINGS.values(), *named.values(), _P, _LOG_P) for one in own]
    )
    places = {name: table.column(patterns) for name, patterns in (HEADINGS | named).items()}
    if id_column and places["id"] is None:
        raise table.lacks(f"the name {quoted(id_column)}", "Give one of those to --id-column.")
    if places["id"] is None and None in (places["contig"], places["position"]):
        raise table.lacks("IDs, nor of chromosomes and positions", "Name it with --id-column.")
    places |= _allele_columns(table)
    if wanted == "effect_allele":
        if places["effect_allele"] is None:
            raise table.lacks(
                "effect alleles", "Head it effect_allele, and any other allele other_allele."
            )
        places |= {name: table.column(patterns) for name, patterns in _EFFECTS.items()}
    elif not p_column:
        places["p"] = table.column(_P + _LOG_P)
    if wanted != "effect_allele" and places["p"] is None:
        raise table.lacks(
            f"the name {quoted(p_column)}" if p_column else "p-values", "Name it with --p-column."
        )
    places["test"], places["ref"], places["alt"] = (
        table.column([name]) for name in ("test", "ref", "alt")
    )
    found = {name: place for name, place in places.items() if place is not None}
    tests: dict[str, int] = {}
    if not (pieces := [_read(piece, found, tests) for piece in table.pieces()]):
        raise InputError(f"{path} has only a header. Give a table with a row for each variant.")
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in [*pieces[0]]}
    if tests:
        kept = columns.pop("test") == tests[_test_among(path, [*tests])]
        columns = {name: column[kept] for name, column in columns.items()}
    if "z" in columns and np.isnan(columns["z"]).all():
        del columns["z"]
    return columns


def _test_among(path: Path, tests: list[str]) -> str:
    if "ADD" in tests:
        return "ADD"
    if len(models := [test for test in tests if test in _MODELS] or tests) > 1:
        raise InputError(
            f"{path} has rows of several tests: {listing(tests)}. Keep only the rows of one."
        )
    return models[0]


def _allele_columns(table: VariantRows) -> dict[str, int | None]:
    for effects, others in _ALLELES:
        if (effect := table.column(effects)) is not None:
            other = table.column(others)
            # SAIGE's effects are those of its second allele.
            if effects == ["allele1"] and other is not None and table.column(["a[cf]allele2"]):
                effect, other = other, effect
            return {"effect_allele": effect, "other_allele": other}
    return {"effect_allele": None}


def _read(piece: Piece, places: dict[str, int], tests: dict[str, int]) -> Columns:
    """`tests` gains a number for each test's name."""
    read = {"id": piece.texts, "contig": piece.contigs, "position": piece.positions}
    columns = {"line": piece.lines} | {
        name: how(places[name]) for name, how in read.items() if name in places
    }
    alleles = {
        name: np.strings.upper(piece.texts(places[name]))
        for name in ("effect_allele", "other_allele", "ref", "alt")
        if name in places
    }
    ref, alt = alleles.pop("ref", None), alleles.pop("alt", None)
    if ref is not None and alt is not None and "other_allele" not in alleles:
        alleles["other_allele"] = np.where(alleles["effect_allele"] == alt, ref, alt)
    if "test" in places:
        names = piece.texts(places["test"]).tolist()
        columns["test"] = np.array([tests.setdefault(name, len(tests)) for name in names], np.int32)
    if "p" in places:
        logs = _neglog10_p(piece, places["p"])
        columns["neglog10_p"] = np.where(logs > MAX_NEGLOG10_P, np.inf, logs)
    if effects := {name: piece.numbers(places[name]) for name in _EFFECTS if name in places}:
        columns["z"] = _z(effects)
    return columns | alleles


def _z(effects: Columns) -> Floats:
    """For each row, from the first source that it has."""
    nothing = np.full(len(next(iter(effects.values()))), np.nan)
    z, beta, odds, se, stat = (effects.get(name, nothing) for name in _EFFECTS)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        effect = np.where(np.isnan(beta), np.log(odds), beta)
        # PLINK 1.9's STAT has the effect's sign. One that has not is a chi-square.
        is_signed = not (effect * stat < 0).any()
        sources = [effect / se, z, np.where(is_signed & np.isfinite(effect), stat, np.nan)]
    return np.select([np.isfinite(one) for one in sources], sources, np.nan)


def _neglog10_p(piece: Piece, column: int) -> Floats:
    values = piece.numbers(column)
    if re.search("log|^lp$", plain_name(piece.headings[column])):
        return np.abs(values)
    for row in np.flatnonzero((values < 0) | (values > 1))[:1]:
        raise piece.error(column, row, "which is no p-value (for -log10 p, head the column LOG10P)")
    with np.errstate(divide="ignore"):
        logs: Floats = np.abs(np.log10(values))
    for row in np.flatnonzero(values < 1e-300):
        try:
            exact = Decimal(piece.columns[column][row].strip().replace(",", "."))
            logs[row] = -float(exact.log10())
        except InvalidOperation:
            raise piece.error(column, int(row), "which is no p-value") from None
    return logs
