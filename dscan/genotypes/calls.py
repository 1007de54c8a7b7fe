"""Genotype calls as bit planes: what every reader yields and the store keeps."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Bits, Flags, Floats, Ints
from dscan.tables.escaping import replace_white_space

PLANES = (
    "het",
    "hom_alt",  # also a haploid ALT call
    "missing",
    "haploid",
    "phased",  # a heterozygote whose phase is known
    "alt_first",  # a phased heterozygote with ALT on its first haplotype
)

MALE = 1
FEMALE = 2
_SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}


@dataclass(frozen=True, kw_only=True)
class VariantBatch:
    """A batch of consecutive variants of an input, with their calls."""

    contig: Sequence[str]
    position: Ints
    id: Sequence[str]
    ref: Sequence[str]
    alt: Sequence[str]
    planes: Mapping[str, Bits]
    """The calls, as [variant, sample] bits. A plane that is left out has no bit set."""
    cm: Floats | None = None
    """The genetic position, in centimorgans; 0 if it is unknown."""
    has_phase_set: Flags | None = None
    alt_number: NDArray[np.integer] | None = None
    """Which ALT of a multi-allelic site each variant is, from 1; else 0."""
    failed: Flags | None = None
    """Whether FILTER names a filter that the record failed."""
    is_no_allele: Flags | None = None
    """Whether its ALT only stands for an unknown allele, so that it is no variant."""
    note_counts: Mapping[str, NDArray[np.integer]] = field(default_factory=dict)
    """The count for each of the import's notes in each record, kept with its first variant."""

    def only(self, keep: Flags) -> "VariantBatch":
        """Return a batch of the variants for which `keep` is true."""
        if keep.all():
            return self

        def select(values: Any) -> Any:
            """Return the kept items of an array, a sequence, or each array of a mapping."""
            if isinstance(values, Mapping):
                return {name: column[keep] for name, column in values.items()}
            return values[keep] if isinstance(values, np.ndarray) else [*compress(values, keep)]

        fields = {name: select(values) for name, values in vars(self).items() if values is not None}
        return VariantBatch(**fields)


@dataclass(frozen=True, kw_only=True)
class Genotypes:
    """An open input: its samples, and a stream of batches of its variants."""

    format: str
    samples: Sequence[str]
    variants: Iterable[VariantBatch]
    has_names: bool = True
    """False if the samples are only numbered by their rows."""
    families: Sequence[str] | None = None
    phenotypes: Sequence[str] | None = None
    """As the input spells them."""
    phenotype_column: str | None = None
    """The origin of `phenotypes`, in words. None for PLINK's files, in which 0 means missing."""
    sexes: Sequence[str] | None = None
    """Each sample's sex as the file writes it, such as 1 or 2."""
    notes: Counter[str] = field(default_factory=Counter)
    """Counts of unusual cases, by their description. Complete once `variants` is exhausted."""


def sex_codes(cells: Sequence[str]) -> list[np.int8] | None:
    """Return MALE, FEMALE or 0 for each cell of a column of sexes; None if none is known."""
    codes = [np.int8(_SEX_CODES.get(cell.casefold(), 0)) for cell in cells]
    return codes if any(codes) else None


def bare_contig(name: str) -> str:
    """Normalise a contig's name for comparison: lower case, without `chr`.

    It also undoes the differences that the escaping of dscan's text tables makes.
    """
    return replace_white_space(name.lstrip("'")).casefold().removeprefix("chr")


def same_contig(first: str, second: str) -> bool:
    """Tell whether two names mean the same contig, such as chr1 and 1."""
    return bare_contig(first) == bare_contig(second)
