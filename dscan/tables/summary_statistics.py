"""Association results: choosing the column for each role, and reading the rows."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import eq

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Ints
from dscan.arrow import from_numpy, from_text, whole
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.options import StatisticsOptions, flag_of
from dscan.tables.cells import as_number, plain_name
from dscan.tables.gwas_vcf import GwasVcf
from dscan.tables.headings import USUAL, has_role, layout_of
from dscan.tables.piece import Piece
from dscan.tables.statistics_values import LOG_FACTORS, Z_ROLES, StatisticsValues
from dscan.tables.variant_table import IDENTITY, open_headed

_OPTION_OF_ROLE = {
    **{role: f"{role}_column" for role in ("id", "position", "effect_allele", "other_allele")},
    **{role: f"{role}_column" for role in ("effect", "ratio", "se", "z", "p", "frequency")},
    "contig": "chrom_column",
}
_FLAGS = {role: flag_of(name) for role, name in _OPTION_OF_ROLE.items()}
_FLAGS["neglog10_p"] = _FLAGS["p"]
_P_ROLES = ("p", *LOG_FACTORS)
_ROLE_OF_SCALE = {"plain": "p", "neglog10": "neglog10_p", "log10": "log10_p", "ln": "ln_p"}
_P_REMEDY = "Name it with --p-column. For the p of a normal z, give --z-column or --effect-column."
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
        self._values = StatisticsValues(table.columns)
        self._settle_named_columns()
        table.choose_identity(_FLAGS)
        table.choose(["test"])
        if not table.names_variants:
            remedy = "Name them with --id-column, or with --chrom-column and --position-column."
            raise table.lacks("IDs, nor of chromosomes and positions", remedy)

    def _settle_named_columns(self) -> None:
        """Give named columns of p and effects their scales, and note which rival a usual column.

        Such a rival is of another trait or model, with which no usual column may be mixed.
        """
        table = self._table
        columns = table.columns
        if self._options.p_scale and "p" not in columns:
            columns["p"] = next((i for role in _P_ROLES for i in table.candidates(role)), -1)
            if columns["p"] < 0:
                raise table.lacks("p-values", _P_REMEDY)
        for role, kindred in (("p", LOG_FACTORS), ("effect", ["ratio"])):
            if role in columns:
                heading = table.headings[columns[role]]
                own = next((r for r in kindred if has_role(heading, r, table.patterns)), role)
                own = _ROLE_OF_SCALE.get(self._options.p_scale or "", own) if role == "p" else own
                columns[own] = columns.pop(role)
        self._has_rival_p = self._has_rival(_P_ROLES)
        self._has_rival_z = any(map(self._has_rival, (["effect", "ratio"], ["se"], ["z"])))
        if self._has_rival_p or not columns.keys().isdisjoint(LOG_FACTORS):
            table.forget(_P_ROLES)
        if self._has_rival_z or "z" in columns:
            table.forget(Z_ROLES)

    def _has_rival(self, roles: Sequence[str]) -> bool:
        """Tell whether a column was named for one of these roles, in place of a usual one."""
        usual = [columns for columns in map(self._table.candidates, roles) if columns]
        named = [self._table.columns[role] for role in roles if role in self._table.columns]
        return bool(usual) and any([column] not in usual for column in named)

    def read_p(self) -> pa.Table:
        """Read each row's identity and `neglog10_p`, which is NaN if it has none."""
        table = self._table
        table.forget(Z_ROLES if self._has_rival_p else ())
        table.choose(["p"], _FLAGS)
        table.choose([] if "p" in table.columns else LOG_FACTORS, _FLAGS)
        has_p = not table.columns.keys().isdisjoint(_P_ROLES)
        # An effect is no proof of a normal test, and so gives p only if the user names it.
        if not (has_p or table.candidates("z") or table.columns.keys() & {*Z_ROLES}):
            raise table.lacks("p-values", _P_REMEDY)
        table.choose([] if has_p else Z_ROLES, _FLAGS)
        table.choose_if_clear([*LOG_FACTORS, *Z_ROLES])
        if not has_p:
            self.warnings.append(
                f"{self.source} has no p under a heading that dscan knows, so p is that of a "
                "normal z. If it has a column of p, name that with --p-column."
            )

        entries = self._read(
            lambda piece: {"neglog10_p": from_numpy(self._values.neglog10_p(piece))}
        )
        logs = whole(entries["neglog10_p"]).copy()
        if np.isnan(logs).all():
            self.warnings.append(f"No row of {self.source} has a p, or all that z needs.")
        if (ties := self._values.rank_underflows(logs, whole(entries["line"]))) > 1:
            self.warnings.append(
                f"p has underflowed in {ties:,} rows of {self.source}, and such ties go by "
                "position. To rank them, name columns with --z-column, or --effect-column and "
                "--se-column."
            )
        return entries.drop_columns("neglog10_p").append_column("neglog10_p", from_numpy(logs))

    def read_effects(self) -> pa.Table:
        """Read each row's identity, its `z`, and any `frequency` of its effect allele."""
        table = self._table
        self._choose_effect_allele()
        table.forget(_P_ROLES if self._has_rival_z else ())
        table.choose(Z_ROLES, _FLAGS)
        table.choose_if_clear([*_P_ROLES, "frequency"])

        entries = self._read(
            lambda piece: {
                "z": from_numpy(self._values.signed_z(piece)),
                "frequency": from_numpy(self._values.frequencies(piece)),
            }
        )
        if not np.isnan(whole(entries["z"])).all():
            return entries
        self.warnings.append(
            f"{self.source} gives no z. Its columns are: {listing(table.headings, 20)}. Name one "
            "with --z-column, or two with --effect-column and --se-column."
        )
        return entries.drop_columns("z")

    def _choose_effect_allele(self) -> None:
        """Settle the effect allele. A1 or ALT is it only if no unknown column could be."""
        table = self._table
        columns = table.columns
        if self._options.effect_allele_in_id:
            columns.pop("effect_allele", None)
            return
        table.choose(["effect_allele"], _FLAGS)
        effect = columns.get("effect_allele", columns.get("alt"))
        if effect is None and self.effect_allele_in_id:
            return
        if effect is None or (
            self._options.other_allele_column and effect == columns["other_allele"]
        ):
            remedy = (
                "Name it with --effect-allele-column, or give --effect-allele-in-id first or last."
            )
            raise table.lacks("effect alleles", remedy)
        columns["effect_allele"] = effect
        is_stated = effect not in (columns.get("allele_1"), columns.get("alt"))
        if is_stated or self._options.effect_allele_column:
            return
        effects, others = (
            [cell.upper() for cell in table.top_cells(column)]
            for column in (effect, columns.get("other_allele", columns.get("ref", effect)))
        )
        for column, heading in enumerate(table.headings):
            cells = [cell.upper() for cell in table.top_cells(column)]
            as_other = sum(map(eq, cells, others)) * (others != effects)
            is_allele = as_other and as_other + sum(map(eq, cells, effects)) > 0.9 * len(cells)
            if is_allele and not any(has_role(heading, role) for role in IDENTITY):
                raise InputError(
                    f"In {self.source}, the effect allele could be {table.headings[effect]} or "
                    f"{heading}. Say which with --effect-allele-column."
                )

    def columns_used(self) -> dict[str, str]:
        """Return the heading of the column that was read for each role."""
        columns = self._table.columns
        used = {*IDENTITY, *self._values.roles_read}
        if columns.get("allele_1") == columns.get("effect_allele"):
            used.remove("allele_1")
        return {role: self._table.headings[i] for role, i in columns.items() if role in used}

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
