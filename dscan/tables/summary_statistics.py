"""Association results: choosing the column for each role, and reading the rows."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Ints
from dscan.arrow import from_numpy, from_text, whole
from dscan.messages.display import counted, listing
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
            known = (r for r in LOG_FACTORS if has_role(table.headings[column], r, table.patterns))
            columns[_ROLE_OF_SCALE.get(self._options.p_scale or "") or next(known, "p")] = column
            unused |= {"p", *LOG_FACTORS}
        if "effect" in columns and has_role(table.headings[columns["effect"]], "ratio"):
            columns["ratio"] = columns.pop("effect")
        if columns.keys() & {"effect", "ratio", "z"}:
            unused |= {*Z_ROLES} - (set() if "z" in columns else {"se"})
        elif "se" in columns:
            unused |= {*Z_ROLES} - {"effect", "ratio"}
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
        table.choose([] if "p" in table.columns else LOG_FACTORS, _FLAGS)
        has_p = not table.columns.keys().isdisjoint(["p", *LOG_FACTORS])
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
        table.choose(Z_ROLES, _FLAGS)
        table.choose_if_clear(["p", *LOG_FACTORS, "frequency"])

        entries = self._read(
            lambda piece: {
                "z": from_numpy(self._values.signed_z(piece)),
                "frequency": from_numpy(self._values.numbers(piece, "frequency")),
            }
        )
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
        used = (role for role in table.columns if role in {*IDENTITY, *self._values.roles_read})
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
