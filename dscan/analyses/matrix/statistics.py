"""Choosing, ordering and signing a matrix's variants by a file of summary statistics."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.arrow import to_numpy, whole
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import MatrixOptions
from dscan.study import Study
from dscan.study.identity import (
    Alleles,
    Fit,
    entry_names,
    fit_of,
    lengths,
    other_and_effect_alleles,
    take_entries,
)
from dscan.study.matching import match_entries
from dscan.study.variant_index import VariantIndex
from dscan.tables.summary_statistics import SummaryStatistics

_WHY_LEFT_OUT = {
    "absent": "that the genotypes lack",
    "unclear": "that could each be one of several in the genotypes",
    "repeated": "that an earlier line has",
    "mismatched": "whose alleles are not those of the genotypes",
    "ambiguous": (
        "that are A/T or C/G, where others may be on the other strand and no frequency decides "
        "(--ambiguous-strand same keeps them)"
    ),
    "untested": "that have no z",
    "filtered": "that do not vary or fail a filter",
}
_HOW_STRAND_IS_CHOSEN = {
    "other_strand": "are on the opposite strand, and are turned",
    "ambiguous": "are A/T or C/G, and are taken to be on the genotypes' strand",
    "by_frequency": "are A/T or C/G, and are put on the strand that their frequencies show",
}
# A frequency tells the strand if it lies further than this from a half, on both sides.
_LEAST_FROM_HALF = 0.1
_MOST_MAF_DIFFERENCE = 0.2
_LEAST_AGREEMENT = 0.9


class MatchedStatistics:
    """The lines of summary statistics within a study's regions, matched to its variants.

    Each line has an outcome: "same", "other_strand", "ambiguous" or "by_frequency" if its alleles
    fit, or else a reason to leave it out.
    """

    def __init__(self, options: MatrixOptions, study: Study) -> None:
        statistics = SummaryStatistics(options)
        entries = statistics.read_effects()
        self._path = Path(statistics.source)
        self.columns = statistics.columns_used()
        """The heading that was taken for each role."""
        index = VariantIndex.of_store(study.stores.first)
        rows, mismatched, unclear, warnings = match_entries(index, entries, self._path.name)
        self._warnings = statistics.warnings + warnings
        nearest = rows.copy()
        nearest[mismatched.entry] = mismatched.row
        relevant = np.flatnonzero(_relevant_lines(nearest, study))
        self._entries = take_entries(entries, relevant).combine_chunks()
        self._rows = rows[relevant]
        """The row of each line's variant, or -1 if the genotypes lack it."""
        self._outcome = np.where(nearest[relevant] < 0, "absent", "mismatched").astype("T")
        self._outcome[np.isin(relevant, unclear)] = "unclear"
        self._effect_is_ref = np.zeros(len(relevant), np.bool_)
        self._is_used = np.zeros(len(relevant), np.bool_)
        self._is_strand_in_doubt = False
        if (self._rows >= 0).any():
            (batch,) = self._entries.to_batches()
            alleles = other_and_effect_alleles(batch, statistics.effect_allele_in_id)
            self._match_alleles(alleles, index.alleles)
            # Without the other allele, a mismatch may really be a variant on the other strand.
            may_hide_flips = not alleles.are_given[self._outcome == "mismatched"].all()
            has_flips = may_hide_flips or (self._outcome == "other_strand").any()
            self._is_strand_in_doubt = has_flips and options.ambiguous_strand == "auto"
            self._choose_lines()
        self._refuse_if_empty()

    def _match_alleles(self, alleles: Alleles, of_variants: Alleles) -> None:
        """Compare each line's other and effect allele with REF and ALT, and note the outcome."""
        offsets = np.flatnonzero(self._rows >= 0)
        given = alleles.take(offsets)
        stored = of_variants.take(self._rows[offsets])
        fits = fit_of(given, stored)
        is_turned = fits == Fit.OTHER_STRAND
        is_palindrome = to_numpy(pc.equal(stored.on_other_strand().first, stored.second))
        fitting = np.where(is_turned, "other_strand", np.where(is_palindrome, "ambiguous", "same"))
        has_effect_allele = lengths(given.second) > 0
        self._outcome[offsets] = np.where(
            (fits > Fit.UNKNOWN) & has_effect_allele, fitting, "mismatched"
        )
        effects = given.on_other_strand().where(is_turned, given).second
        self._effect_is_ref[offsets] = to_numpy(pc.equal(effects, stored.first))

    def _choose_lines(self) -> None:
        """Use each variant's first line that fits, unless it has no z."""
        fitting = np.flatnonzero((self._rows >= 0) & (self._outcome != "mismatched"))
        self._is_used[fitting[np.unique(self._rows[fitting], return_index=True)[1]]] = True
        self._outcome[fitting[~self._is_used[fitting]]] = "repeated"
        if "z" in self._entries.column_names:
            self._leave_out(np.isnan(whole(self._entries["z"])), "untested")
        if self._is_strand_in_doubt:
            is_telling = np.abs(whole(self._entries["frequency"]) - 0.5) > _LEAST_FROM_HALF
            self._leave_out((self._outcome == "ambiguous") & ~is_telling, "ambiguous")

    def _choose_strands(self, alt_frequencies: Floats) -> None:
        """Put A/T and C/G variants on the strand where frequencies agree, or leave them out.

        The frequencies count only if they agree at the other variants, and so are of the effect
        allele. `alt_frequencies` are those of the used lines' variants in the genotypes.
        """
        used = np.flatnonzero(self._is_used)
        given = whole(self._entries["frequency"])[used] - 0.5
        found = np.where(self._effect_is_ref[used], -1, 1) * (alt_frequencies - 0.5)
        is_telling = np.minimum(np.abs(given), np.abs(found)) > _LEAST_FROM_HALF
        agrees = given * found > 0
        is_ambiguous = self._outcome[used] == "ambiguous"
        checks = agrees[is_telling & ~is_ambiguous]
        is_sound = len(checks) > 0 and checks.mean() >= _LEAST_AGREEMENT
        is_near = np.abs(np.abs(given) - np.abs(found)) < _MOST_MAF_DIFFERENCE
        is_decided = is_ambiguous & is_telling & is_near & is_sound
        self._outcome[used[is_decided]] = "by_frequency"
        self._effect_is_ref[used[is_decided & ~agrees]] ^= True
        self._leave_out(self._outcome == "ambiguous", "ambiguous")

    def _leave_out(self, lines: Flags, reason: str) -> None:
        """Stop using the marked lines, and note `reason` for those that were in use."""
        self._outcome[self._is_used & lines] = reason
        self._is_used &= ~lines

    def _refuse_if_empty(self) -> None:
        """Raise an InputError if no line is left to use."""
        if not self._is_used.any():
            reasons = " ".join(self.warnings()) if (self._outcome != "absent").any() else ""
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
        numbers = ["z", "frequency"] if self._is_strand_in_doubt else ["z"]
        given = [whole(self._entries[n]) for n in numbers if n in self._entries.column_names]
        columns = self._rows, self._effect_is_ref, *(given or [self._rows])
        content = b"".join(column[self._is_used].tobytes() for column in columns)
        return hashlib.sha256(content).hexdigest()

    def arrange(self, passing_rows: Ints, variants: Columns) -> tuple[Ints, Columns]:
        """Put the variants that pass the filters in the file's order, and drop the other lines.

        `variants` is the table of `passing_rows`. Return the ranks in the new order, and the table
        in that order, with frequencies of the effect alleles and the file's columns.
        """
        self._leave_out(~np.isin(self._rows, passing_rows), "filtered")
        if self._is_strand_in_doubt:
            self._choose_strands(variants["frequency"][passing_rows.searchsorted(self.used)])
            self._refuse_if_empty()
        order = passing_rows.searchsorted(self.used)
        effect_is_ref = self._effect_is_ref[self._is_used]
        table = {name: column[order] for name, column in variants.items()}
        table["counted_allele"] = np.where(effect_is_ref, table["ref"], table["alt"])
        table["frequency"] = np.where(effect_is_ref, 1 - table["frequency"], table["frequency"])
        table["stats_line"] = whole(self._entries["line"])[self._is_used].astype(np.int64)
        table["allele_match"] = self._outcome[self._is_used]
        if "z" in self._entries.column_names:
            table["z"] = whole(self._entries["z"])[self._is_used]
        return order, table

    def left_out(self) -> dict[str, list[str]]:
        """Name the file's variants that the matrix leaves out, grouped by the reason."""
        offsets = np.flatnonzero(~self._is_used)
        reasons = self._outcome[offsets].tolist()
        names = defaultdict(list)
        for reason, name in zip(reasons, entry_names(self._entries, offsets), strict=True):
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
                    f"{listing(entry_names(self._entries, offsets), 10)}."
                )
        return self._warnings + sentences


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
