"""Choosing, ordering and signing a matrix's variants by a file of summary statistics."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from dscan.arrays import Columns, Flags, Ints
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.study import Study
from dscan.study.matching import entry_names, find_rows, flag_first_entries, on_other_strand
from dscan.tables.summary_statistics import read_statistics

_WHY_LEFT_OUT = {
    "absent": "that the genotypes lack",
    "repeated": "that an earlier line has",
    "mismatched": "whose alleles are not those of the genotypes",
    "ambiguous": "that are A/T or C/G, which is ambiguous where others may be on the other strand",
    "untested": "that have no z",
    "filtered": "that do not vary or fail a filter",
}
_HOW_STRAND_IS_CHOSEN = {
    "other_strand": "are on the opposite strand, and are turned",
    "ambiguous": "are A/T or C/G, and are taken to be on the genotypes' strand, as all others are",
}


class MatchedStatistics:
    """The lines of summary statistics within a study's regions, matched to its variants.

    Each line has an outcome: "same", "other_strand" or "ambiguous" if its alleles fit, or else a
    reason to leave it out.
    """

    def __init__(self, path: Path, study: Study, id_column: str | None) -> None:
        self._path = path
        table = read_statistics(path, "effect_allele", id_column)
        rows = find_rows(study.stores, table)
        is_relevant = _relevant_lines(rows, study)
        self._table = {name: column[is_relevant] for name, column in table.items()}
        self._rows = rows[is_relevant]
        """The row of each line's variant, or -1 if the genotypes lack it."""
        self._outcome = np.full(len(self._rows), "absent", "T")
        self._effect_is_ref = np.zeros(len(self._rows), np.bool_)
        self._is_used = np.zeros(len(self._rows), np.bool_)
        if (self._rows >= 0).any():
            self._match_alleles(study)
            self._choose_lines()
        self._refuse_if_empty()

    def _match_alleles(self, study: Study) -> None:
        """Compare each line's alleles with its variant's, and note the outcome."""
        offsets = np.flatnonzero(self._rows >= 0)
        alleles = np.strings.upper(study.stores.rows("variant_allele", self._rows[offsets]))
        effects = self._table["effect_allele"]
        others = self._table.get("other_allele", effects)
        for offset, (ref, alt) in zip(offsets.tolist(), alleles.tolist(), strict=True):
            outcome, effect = _compare_alleles(effects[offset], others[offset], ref, alt)
            self._outcome[offset] = outcome
            self._effect_is_ref[offset] = effect == ref

    def _choose_lines(self) -> None:
        """Use each variant's first line that fits, unless its strand is in doubt or it has no z."""
        fits = (self._rows >= 0) & (self._outcome != "mismatched")
        self._outcome[fits & ~flag_first_entries(np.where(fits, self._rows, -1))] = "repeated"
        self._is_used = np.isin(self._outcome.tolist(), ["same", "other_strand"])
        # Without the other allele, a mismatch may really be a variant on the other strand.
        may_hide_flips = "other_allele" not in self._table and (self._outcome == "mismatched").any()
        if not (may_hide_flips or (self._outcome == "other_strand").any()):
            self._is_used |= self._outcome == "ambiguous"
        if "z" in self._table:
            self._leave_out(np.isnan(self._table["z"]), "untested")

    def _leave_out(self, lines: Flags, reason: str) -> None:
        """Stop using the marked lines, and note `reason` for those that were in use."""
        self._outcome[self._is_used & lines] = reason
        self._is_used &= ~lines

    def _refuse_if_empty(self) -> None:
        """Raise an InputError if no line is left to use."""
        if not self._is_used.any():
            reasons = " ".join(self.warnings()) if (self._rows >= 0).any() else ""
            raise InputError(
                f"No variant of {self._path} is left for the matrix. {reasons} Check that the "
                "file and the genotypes have the same IDs or genome build, and any --region."
            )

    @property
    def used(self) -> Ints:
        """Return the rows of the variants that the matrix uses, in the file's order."""
        rows: Ints = self._rows[self._is_used]
        return rows

    @property
    def fingerprint(self) -> str:
        """Return a digest of the variants in use, their effect alleles and their z."""
        columns = self._rows, self._effect_is_ref, self._table.get("z", self._rows)
        content = b"".join(column[self._is_used].tobytes() for column in columns)
        return hashlib.sha256(content).hexdigest()

    def arrange(self, passing_rows: Ints, variants: Columns) -> tuple[Ints, Columns]:
        """Put the variants that pass the filters in the file's order, and drop the other lines.

        `variants` is the table of `passing_rows`. Return the ranks in the new order, and the table
        in that order, with frequencies of the effect alleles and the file's columns.
        """
        self._leave_out(~np.isin(self._rows, passing_rows), "filtered")
        order = passing_rows.searchsorted(self.used)
        effect_is_ref = self._effect_is_ref[self._is_used]
        table = {name: column[order] for name, column in variants.items()}
        table["counted_allele"] = np.where(effect_is_ref, table["ref"], table["alt"])
        table["frequency"] = np.where(effect_is_ref, 1 - table["frequency"], table["frequency"])
        table["stats_line"] = self._table["line"][self._is_used]
        table["allele_match"] = self._outcome[self._is_used]
        if "z" in self._table:
            table["z"] = self._table["z"][self._is_used]
        return order, table

    def left_out(self) -> dict[str, list[str]]:
        """Name the file's variants that the matrix leaves out, grouped by the reason."""
        offsets = np.flatnonzero(~self._is_used)
        reasons = self._outcome[offsets].tolist()
        names = defaultdict(list)
        for reason, name in zip(reasons, entry_names(self._table, offsets), strict=True):
            names[reason].append(name)
        return dict(names)

    def warnings(self) -> list[str]:
        """Describe the variants that are left out, and those whose strand had to be chosen."""
        file = self._path.name
        sentences = [
            f"The matrix leaves out {counted(len(names), 'variant')} of {file} "
            f"{_WHY_LEFT_OUT[reason]}: {listing(names, 10)}."
            for reason, names in self.left_out().items()
        ]
        for outcome, explanation in _HOW_STRAND_IS_CHOSEN.items():
            offsets = np.flatnonzero(self._is_used & (self._outcome == outcome))
            if len(offsets):
                sentences.append(
                    f"The alleles of {counted(len(offsets), 'variant')} of {file} {explanation}: "
                    f"{listing(entry_names(self._table, offsets), 10)}."
                )
        return sentences


def _relevant_lines(rows: Ints, study: Study) -> Flags:
    """Mark the lines whose variant is in the study, and the absent ones that deserve a warning.

    `rows` has each line's variant, or -1 if the genotypes lack it. The statistics may cover a whole
    genome. So if the study is of a region, an absent variant counts only amid the region's lines.
    """
    is_in_study = study.holds(np.arange(study.stores.n_variants))
    # The appended False is for the rows of -1.
    is_relevant: Flags = np.append(is_in_study, False)[rows]
    offsets = np.flatnonzero(is_relevant)
    is_region = len(offsets) > 0 and not is_in_study.all()
    span = slice(offsets[0], offsets[-1]) if is_region else slice(None)
    is_relevant[span] |= rows[span] < 0
    return is_relevant


def _compare_alleles(effect: str, other: str, ref: str, alt: str) -> tuple[str, str]:
    """Return how a line's alleles match REF and ALT, and its effect allele on their strand."""
    if {effect, other} <= {ref, alt}:
        return "ambiguous" if ref == on_other_strand(alt) else "same", effect
    effect = on_other_strand(effect)
    is_flipped = {effect, on_other_strand(other)} == {ref, alt} and len(ref) == len(alt)
    return "other_strand" if is_flipped else "mismatched", effect
