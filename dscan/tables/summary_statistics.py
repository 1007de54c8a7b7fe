"""Association results: which column holds what, and each row's p or z."""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Floats, Ints
from dscan.arrow import distinct, from_numpy, from_text, whole
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import StatisticsOptions, flag_of
from dscan.options.limits import MAX_NEGLOG10_P
from dscan.tables.cells import as_number, plain_name
from dscan.tables.gwas_vcf import GwasVcf
from dscan.tables.headings import USUAL, has_role, layout_of
from dscan.tables.piece import Piece
from dscan.tables.variant_table import IDENTITY, open_headed

_OPTION_OF_ROLE = {
    **{role: f"{role}_column" for role in ("id", "position", "effect_allele", "other_allele")},
    **{role: f"{role}_column" for role in ("effect", "ratio", "se", "z", "p", "frequency")},
    "contig": "chrom_column",
}
_FLAGS = {role: flag_of(name) for role, name in _OPTION_OF_ROLE.items()}
_FLAGS["neglog10_p"] = _FLAGS["p"]
_Z_ROLES = ("effect", "ratio", "se", "z", "stat", "score", "score_variance")
# For each --p-scale, the role of the column. For each of a logarithm, its factor to -log10 p.
_ROLE_OF_SCALE = {"plain": "p", "neglog10": "neglog10_p", "log10": "log10_p", "ln": "ln_p"}
_LOG_FACTORS = {"neglog10_p": 1.0, "log10_p": -1.0, "ln_p": -1 / math.log(10)}
_P_REMEDY = "Name it with --p-column. For the p of a normal z, give --z-column or --effect-column."
_SCALE_REMEDY = "Say what the column holds with --p-scale neglog10, log10 or ln."
# The -log10 of 0, and of the two smallest doubles, which programs write for any p below them.
_UNDERFLOWS = np.array([np.inf, 307.65, 323.3])
# PLINK's tests of a variant alone, but for ADD. Its other rows are those of covariates.
_MODELS = {"DOM", "REC", "HET", "HOM", "GENO", "GENO_2DF", "TREND", "ALLELIC"}


class SummaryStatistics:
    """The file of --stats. Its rows are read for their p, or for their effect alleles and z."""

    def __init__(self, options: StatisticsOptions) -> None:
        self._options = options
        named = {role: getattr(options, name) for role, name in _OPTION_OF_ROLE.items()}
        named = {role: heading for role, heading in named.items() if heading}
        usual = (USUAL[role] for role in ("id", "contig", "position", "p", "neglog10_p"))
        table = open_headed(options.stats or "", [*chain(*usual), *map(plain_name, named.values())])
        self._table = table = GwasVcf(table) if GwasVcf.fits(table) else table
        self.source = table.table.source
        self.warnings: list[str] = []
        if not table.header and any(as_number(c) is not None for c in table.table.top[0].cells):
            raise InputError(
                f"{self.source} has no header. Add a first line that heads its columns, such as "
                "CHR BP P, or SNP P."
            )
        layout = layout_of(table.headings)
        self.effect_allele_in_id = options.effect_allele_in_id or layout.effect_allele_in_id
        table.patterns = {**USUAL, **layout.patterns}
        table.columns = {role: table.named(text, _FLAGS[role]) for role, text in named.items()}
        self._shown: set[str] = set()
        self._defer_to_user()
        table.choose_identity(_FLAGS)
        table.choose(["test"])
        if not table.names_variants:
            remedy = "Name them with --id-column, or with --chrom-column and --position-column."
            raise table.lacks("IDs, nor of chromosomes and positions", remedy)

    def _defer_to_user(self) -> None:
        """Drop the usual headings that would compete with the columns that the user has named."""
        table = self._table
        columns = table.columns
        unused = set()
        if "p" in columns or self._options.p_scale:
            table.choose([] if "p" in columns else ["p"], _FLAGS)
            table.choose([] if "p" in columns else ["neglog10_p"], _FLAGS)
            if (column := columns.pop("p", columns.pop("neglog10_p", None))) is None:
                raise table.lacks("p-values", _P_REMEDY)
            known = (r for r in _LOG_FACTORS if has_role(table.headings[column], r, table.patterns))
            columns[_ROLE_OF_SCALE.get(self._options.p_scale or "") or next(known, "p")] = column
            unused |= {"p", *_LOG_FACTORS}
        if "effect" in columns and has_role(table.headings[columns["effect"]], "ratio"):
            columns["ratio"] = columns.pop("effect")
        if columns.keys() & {"effect", "ratio", "z"}:
            unused |= {*_Z_ROLES} - (set() if "z" in columns else {"se"})
        elif "se" in columns:
            unused |= {*_Z_ROLES} - {"effect", "ratio"}
        table.patterns = {role: p for role, p in table.patterns.items() if role not in unused}
        # The usual other allele may be the one that the user has named as the effect allele.
        for role, other in (("effect_allele", "other_allele"), ("other_allele", "effect_allele")):
            if other not in columns and columns.get(role) in table.candidates(other):
                columns.update((other, i) for i in table.candidates(role) if i != columns[role])
                table.patterns = {**table.patterns, other: []}

    def read_p(self) -> pa.Table:
        """Read each row's identity and `neglog10_p`, which is NaN if it has none."""
        table = self._table
        table.choose(["p"], _FLAGS)
        table.choose([] if "p" in table.columns else _LOG_FACTORS, _FLAGS)
        has_p = not table.columns.keys().isdisjoint(["p", *_LOG_FACTORS])
        # An effect is no proof of a normal test, and so gives p only if the user names it.
        if not (has_p or table.candidates("z") or table.columns.keys() & {*_Z_ROLES}):
            raise table.lacks("p-values", _P_REMEDY)
        table.choose([] if has_p else _Z_ROLES, _FLAGS)
        table.choose_if_clear([*_LOG_FACTORS, *_Z_ROLES])
        if not has_p:
            self._shown.update(_Z_ROLES)
            self.warnings.append(
                f"{self.source} has no p under a heading that dscan knows, so p is that of a "
                "normal z. If it has a column of p, name that with --p-column."
            )

        def convert(piece: Piece) -> dict[str, pa.Array]:
            """Return the columns of some rows."""
            logs = self._neglog10_p(piece) if has_p else _neglog10_of_z(self._z(piece))
            return {"neglog10_p": from_numpy(np.where(logs > MAX_NEGLOG10_P, np.inf, logs))}

        entries = self._read(convert)
        if np.isnan(whole(entries["neglog10_p"])).all():
            self.warnings.append(f"No row of {self.source} has a p, or all that z needs.")
        if (zeros := int(np.isinf(whole(entries["neglog10_p"])).sum())) > 1:
            self.warnings.append(
                f"p is 0 in {counted(zeros, 'row')} of {self.source}, and such ties go by "
                "position. To rank them, name columns with --z-column, or --effect-column and "
                "--se-column."
            )
        return entries

    def read_effects(self) -> pa.Table:
        """Read each row's identity, its `z`, and any `frequency` of its effect allele."""
        table = self._table
        table.choose(["effect_allele", "other_allele"], _FLAGS)
        if "effect_allele" not in table.columns and not self._options.effect_allele_in_id:
            self._choose_alt_as_effect_allele()
        table.choose(_Z_ROLES, _FLAGS)
        table.choose_if_clear(["p", *_LOG_FACTORS, "frequency"])
        self._shown.update([*_Z_ROLES, "frequency"])

        def convert(piece: Piece) -> dict[str, pa.Array]:
            """Return the columns of some rows. A z may come from p and the effect's sign."""
            z = self._z(piece)
            lacks_z = np.isnan(z) & np.isfinite(effects := self._effects(piece))
            if lacks_z.any():
                sizes = _z_of_neglog10(self._neglog10_p(piece.where(lacks_z)))
                z[lacks_z] = np.where(np.isfinite(sizes), np.sign(effects[lacks_z]) * sizes, np.nan)
            return {"z": from_numpy(z), "frequency": from_numpy(self._numbers(piece, "frequency"))}

        entries = self._read(convert)
        if not np.isnan(whole(entries["z"])).all():
            return entries
        self.warnings.append(
            f"{self.source} gives no z. Its columns are: {listing(table.headings, 20)}. Name one "
            "with --z-column, or two with --effect-column and --se-column."
        )
        return entries.drop_columns("z")

    def _choose_alt_as_effect_allele(self) -> None:
        """Take ALT as the effect allele, unless there is none or another column may be that."""
        table = self._table
        if "alt" not in table.columns:
            if not self.effect_allele_in_id:
                raise table.lacks(
                    "effect alleles",
                    "Name it with --effect-allele-column. If the IDs spell two alleles, say which "
                    "it is with --effect-allele-in-id first or last.",
                )
            return
        ref, alt = (table.columns.get(role, table.columns["alt"]) for role in ("ref", "alt"))
        rows = [row for row in table.table.top if table.header and row.line > table.header.line]
        for column, heading in enumerate(table.headings):
            is_ref = [row.cell(column).upper() == row.cell(ref).upper() for row in rows]
            is_alt = [row.cell(column).upper() == row.cell(alt).upper() for row in rows]
            if any(is_ref) and column not in (ref, alt) and 2 * sum(is_ref + is_alt) > len(rows):
                raise InputError(
                    f"In {self.source}, the effect allele could be {table.headings[alt]} or "
                    f"{heading}. Say which with --effect-allele-column."
                )
        table.columns["effect_allele"] = alt

    def columns_used(self) -> dict[str, str]:
        """Return the heading of the column that was read for each role."""
        table = self._table
        used = (role for role in table.columns if role in {*IDENTITY, *self._shown})
        return {role: table.headings[table.columns[role]] for role in used}

    def labels_that_differ(self, lines: Ints) -> list[str]:
        """Return the headings of the words, such as a trait's name, in which some lines differ."""
        table = self._table
        others = [i for i in range(len(table.headings)) if i not in table.columns.values()]
        pieces = table.pieces(lambda piece: piece.where(np.isin(piece.lines, lines)), others)
        rows = Piece.join([*pieces])
        differing = (i for i in others if len(rows.texts(i).unique()) > 1)
        return [table.headings[i] for i in differing if rows.plain_numbers(i) is None]

    def _read(self, convert: Callable[[Piece], dict[str, pa.Array]]) -> pa.Table:
        """Read the rows of one test, with their identity and the columns of `convert`."""
        table = self._table
        tests = {role: column for role, column in table.columns.items() if role == "test"}
        entries = table.read(
            lambda piece: (
                convert(piece)
                | {role: piece.texts(column).dictionary_encode() for role, column in tests.items()}
            )
        )
        if not len(entries):
            raise InputError(
                f"{self.source} has only a header. Give a table with a row for each variant."
            )
        names = entries["test"].unique().to_pylist() if tests else []
        if len(names) < 2:
            return entries
        models = ["ADD"] if "ADD" in names else [name for name in names if name in _MODELS]
        if len(models) != 1:
            raise InputError(
                f"{self.source} has rows of several tests: {listing(names)}. Keep only the rows "
                "of one."
            )
        return entries.filter(pc.is_in(entries["test"], from_text(models)))

    def _numbers(self, piece: Piece, role: str) -> Floats:
        """Read a role's column, or return NaN for each row if it has none."""
        column = self._table.columns.get(role)
        return np.full(len(piece.lines), np.nan) if column is None else piece.numbers(column)

    def _effects(self, piece: Piece) -> Floats:
        """Return each row's effect, or else the logarithm of its odds or hazard ratio."""
        effects = self._numbers(piece, "effect")
        with np.errstate(all="ignore"):
            return np.where(np.isnan(effects), np.log(self._numbers(piece, "ratio")), effects)

    def _z(self, piece: Piece) -> Floats:
        """Return each row's effect / se, or else its z, its score's z or a signed STAT."""
        effects = self._effects(piece)
        se, z, stat, score, variance = (self._numbers(piece, role) for role in _Z_ROLES[2:])
        with np.errstate(all="ignore"):
            # PLINK 1.9's STAT has the effect's sign. One that has not is a chi-square.
            is_signed = np.isfinite(effects) & (not (effects * stat < 0).any())
            sources = [effects / se, z, score / variance**0.5, np.where(is_signed, stat, np.nan)]
        return np.select([np.isfinite(source) for source in sources], sources, np.nan)

    def _neglog10_p(self, piece: Piece) -> Floats:
        """Return each row's -log10 p. Where p has underflowed, a logarithm or z stands in."""
        columns = self._table.columns
        if "p" not in columns:
            return self._logarithms(piece)
        self._shown.add("p")
        logs = _read_plain_p(piece, columns["p"])
        is_lost = logs > 300
        is_lost[is_lost] = np.isclose(logs[is_lost, None], _UNDERFLOWS, 0, 0.01).any(axis=1)
        if is_lost.any():
            lost = piece.where(is_lost)
            others = self._logarithms(lost)
            if not np.isfinite(others).all():
                self._shown.update(_Z_ROLES)
                others = np.where(np.isfinite(others), others, _neglog10_of_z(self._z(lost)))
            # Whatever stands in, such a p is below all that the column could spell.
            floor = min(logs.max(initial=0, where=~is_lost & (logs >= 0)), _UNDERFLOWS[1])
            logs[is_lost] = np.where(np.isnan(others), logs[is_lost], np.maximum(others, floor))
        return logs

    def _logarithms(self, piece: Piece) -> Floats:
        """Read any column of p's logarithm as -log10 p, and refuse a value of the wrong sign."""
        for role in _LOG_FACTORS.keys() & self._table.columns.keys():
            self._shown.add(role)
            logs = _LOG_FACTORS[role] * self._numbers(piece, role)
            fault = "which has the wrong sign, as ln p would under LOG10P"
            piece.refuse(self._table.columns[role], logs < -1e-6, fault, _SCALE_REMEDY)
            return np.abs(logs)
        return np.full(len(piece.lines), np.nan)


def _read_plain_p(piece: Piece, column: int) -> Floats:
    """Read a column of p-values as -log10 p. Those too small for a double stay exact."""
    values = piece.numbers(column)
    piece.refuse(column, (values < 0) | (values > 1), "which is no p-value", _SCALE_REMEDY)
    with np.errstate(divide="ignore"):
        logs: Floats = np.abs(np.log10(values))
    is_tiny = values < 1e-300
    tiny = piece.where(is_tiny)
    cells, codes = distinct(tiny.texts(column))
    with localcontext(Context(traps=[])):
        exact = np.array([float(Decimal(cell.replace(",", ".")).log10()) for cell in cells])
    tiny.refuse(column, np.isnan(exact)[codes], "which is no p-value")
    logs[is_tiny] = -exact[codes]
    return logs


def _neglog10_of_z(z: Floats) -> Floats:
    """Return -log10 of the two-sided p of normal scores."""
    from scipy.special import log_ndtr

    logs: Floats = np.abs(log_ndtr(-np.abs(z)) + math.log(2)) / math.log(10)
    return logs


def _z_of_neglog10(logs: Floats) -> Floats:
    """Return the size of the normal scores whose two-sided p have these -log10."""
    from scipy.special import ndtri_exp

    sizes: Floats = -ndtri_exp(-logs * math.log(10) - math.log(2))
    return sizes
