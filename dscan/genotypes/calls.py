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


@dataclass(frozen=True, kw_only=True)
class Variants:
    """Consecutive variants of an input."""

    contig: Sequence[str]
    position: Ints
    id: Sequence[str]
    ref: Sequence[str]
    alt: Sequence[str]
    planes: Mapping[str, Bits]
    """A row for each variant. A plane that is left out has no bit set."""
    cm: Floats | None = None
    """The genetic position, in centimorgans; 0 if it is unknown."""
    has_phase_set: Flags | None = None
    alt_number: NDArray[np.integer] | None = None
    """Which ALT of a multi-allelic site each variant is, from 1; else 0."""
    failed: Flags | None = None
    """Whether FILTER names a filter that the record failed."""
    is_no_allele: Flags | None = None
    """Whether its ALT only stands for an unknown allele, so that it is no variant."""
    noted: Mapping[str, NDArray[np.integer]] = field(default_factory=dict)
    """How often each awkward case was met in each record, kept with its first variant."""

    def only(self, keep: Flags) -> "Variants":
        if keep.all():
            return self

        def kept(field: Any) -> Any:
            if isinstance(field, Mapping):
                return {name: column[keep] for name, column in field.items()}
            return field[keep] if isinstance(field, np.ndarray) else [*compress(field, keep)]

        return Variants(**{name: kept(own) for name, own in vars(self).items() if own is not None})


@dataclass(frozen=True, kw_only=True)
class Genotypes:
    """An input that is being read."""

    format: str
    samples: Sequence[str]
    variants: Iterable[Variants]
    has_names: bool = True
    """False if the samples are only numbered by their rows."""
    families: Sequence[str] | None = None
    phenotypes: Sequence[str] | None = None
    """As the input spells them."""
    phenotype_column: str | None = None
    """Where they came from, unless it is one of PLINK's files, in which 0 means missing."""
    notes: Counter[str] = field(default_factory=Counter)
    """How often each awkward case was met; complete once `variants` is exhausted."""


def bare_contig(name: str) -> str:
    """Reduce a contig's name to what stays the same in all files, dscan's own tables included."""
    return replace_white_space(name.lstrip("'")).casefold().removeprefix("chr")


def same_contig(one: str, other: str) -> bool:
    return bare_contig(one) == bare_contig(other)
