"""Choosing, ordering and signing a matrix's variants by a file of summary statistics."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from dscan.arrays import Columns, Ints
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.study import Study
from dscan.study.matching import find_rows, firsts, names_in, on_other_strand
from dscan.tables.summary_statistics import read_statistics

_LEFT_OUT = {
    "absent": "that the genotypes lack",
    "repeated": "that an earlier line has",
    "mismatched": "whose alleles are not those of the genotypes",
    "ambiguous": "that are A/T or C/G, which is ambiguous where others may be on the other strand",
    "untested": "that have no z",
    "filtered": "that do not vary or fail a filter",
}


class Alignment:
    """The file's variants in the study's regions, and how their alleles match."""

    def __init__(self, path: Path, study: Study, id_column: str | None) -> None:
        self._path, stores = path, study.stores
        table = read_statistics(path, "effect_allele", id_column)
        rows = find_rows(stores, table)
        is_inside = np.append(study.holds(np.arange(stores.n_variants)), False)
        is_wanted = is_inside[rows]
        # Of a whole genome's statistics, only those among the region's are missed.
        if (found := np.flatnonzero(is_wanted)).size and not is_inside[:-1].all():
            is_wanted[found[0] : found[-1]] |= rows[found[0] : found[-1]] < 0
        else:
            is_wanted |= rows < 0
        self._table, self.rows = (
            {name: column[is_wanted] for name, column in table.items()},
            rows[is_wanted],
        )
        self._match = np.where(self.rows < 0, "absent", "repeated").astype("T")
        self._is_ref = np.zeros(len(self.rows), np.bool_)
        if len(known := np.flatnonzero(self.rows >= 0)):
            self._compare(
                known, np.strings.upper(stores.rows("variant_allele", self.rows[known])).tolist()
            )
        self._refuse_if_empty()

    def _compare(self, known: Ints, alleles: list[list[str]]) -> None:
        effects = self._table["effect_allele"]
        others = self._table.get("other_allele", effects)
        for place, (ref, alt) in zip(known.tolist(), alleles, strict=True):
            effect, given = effects[place], {effects[place], others[place]}
            match = "ambiguous" if ref == on_other_strand(alt) else "same"
            if not given <= {ref, alt}:
                effect, given = on_other_strand(effect), set(map(on_other_strand, given))
                is_flipped = given == {ref, alt} and len(ref) == len(alt)
                match = "other_strand" if is_flipped else "mismatched"
            self._match[place], self._is_ref[place] = match, effect == ref
        fits = (self.rows >= 0) & (self._match != "mismatched")
        self._match[fits & ~firsts(np.where(fits, self.rows, -1))] = "repeated"
        self._is_used = np.isin(self._match.tolist(), ["same", "other_strand"])
        # One allele that does not fit is another's complement, so it cannot tell the cause.
        is_doubtful = "other_allele" not in self._table and (self._match == "mismatched").any()
        if not (is_doubtful or (self._match == "other_strand").any()):
            self._is_used |= self._match == "ambiguous"
        if "z" in self._table:
            self._match[lost := self._is_used & np.isnan(self._table["z"])] = "untested"
            self._is_used &= ~lost

    def _refuse_if_empty(self) -> None:
        if not (self.rows >= 0).any() or not self._is_used.any():
            raise InputError(
                f"No variant of {self._path} is left for the matrix. "
                f"{' '.join(self.warnings()) if (self.rows >= 0).any() else ''} Check that the "
                "file and the genotypes have the same IDs or genome build, and any --region."
            )

    @property
    def used(self) -> Ints:
        rows: Ints = self.rows[self._is_used]
        return rows

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            b"".join(
                own[self._is_used].tobytes()
                for own in (self.rows, self._is_ref, self._table.get("z", self.rows))
            )
        ).hexdigest()

    def arrange(self, listed: Ints, variants: Columns) -> tuple[Ints, Columns]:
        """For the `listed` rows and their table: their order, and the table in that order."""
        self._match[lost := self._is_used & ~np.isin(self.rows, listed)] = "filtered"
        self._is_used &= ~lost
        order, is_ref = listed.searchsorted(self.used), self._is_ref[self._is_used]
        table = {name: column[order] for name, column in variants.items()}
        table["counted_allele"] = np.where(is_ref, table["ref"], table["alt"])
        table["frequency"] = np.where(is_ref, 1 - table["frequency"], table["frequency"])
        table |= {
            "stats_line": self._table["line"][self._is_used],
            "allele_match": self._match[self._is_used],
        }
        return order, table | ({"z": self._table["z"][self._is_used]} if "z" in self._table else {})

    def left_out(self) -> dict[str, list[str]]:
        """By the reason."""
        places, names = np.flatnonzero(~self._is_used), defaultdict(list)
        for reason, name in zip(
            self._match[places].tolist(), names_in(self._table, places), strict=True
        ):
            names[reason].append(name)
        return dict(names)

    def warnings(self) -> list[str]:
        name = self._path.name
        sentences = [
            f"The matrix leaves out {counted(len(names), 'variant')} of {name} "
            f"{_LEFT_OUT[reason]}: {listing(names, 10)}."
            for reason, names in self.left_out().items()
        ]
        for match, words in (
            ("other_strand", "are on the opposite strand, and are turned"),
            (
                "ambiguous",
                "are A/T or C/G, and are taken to be on the genotypes' strand, as all others are",
            ),
        ):
            if len(places := np.flatnonzero(self._is_used & (self._match == match))):
                sentences.append(
                    f"The alleles of {counted(len(places), 'variant')} of {name} {words}: "
                    f"{listing(names_in(self._table, places), 10)}."
                )
        return sentences
