"""Joining files that hold different variants of the same samples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from dscan.arrays import Ints, take_samples
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.machine.threads import Pool
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.tables.samples import Samples, sample_order


def match_samples(first: Genotypes, other: Genotypes, paths: tuple[Path, Path]) -> Ints | None:
    """Return the offset in `other` of each sample of `first`, or None if the order is the same.

    Files whose samples differ or have no names are refused.
    """
    for genotypes, path in zip((first, other), paths, strict=True):
        if not genotypes.has_names:
            raise InputError(
                f"{path} does not name its samples, so they cannot be matched with another "
                "file's. Join the tables into one, and import that."
            )
    both = Samples(first.samples, first.families), Samples(other.samples, other.families)
    order = sample_order(*both, paths)
    if order is None:
        return None
    unmatched = np.flatnonzero(order < 0), np.setdiff1d(np.arange(len(other.samples)), order)
    differences = [
        f"only {path.name} has {listing([samples.label(offset) for offset in offsets], 3)}"
        for path, samples, offsets in zip(paths, both, unmatched, strict=True)
        if len(offsets)
    ]
    if differences:
        raise InputError(
            f"{paths[0]} and {paths[1]} have different samples: {'; '.join(differences)}. Files "
            "that are imported together hold different variants of the same samples. To join "
            "samples, such as cases and controls, merge them first with `bcftools merge` or "
            "`plink --bmerge`."
        )
    return order


def in_first_files_order(
    first: Genotypes, other: Genotypes, paths: tuple[Path, Path], pool: Pool, notes: Counter[str]
) -> Iterator[VariantBatch]:
    """Yield the variants of `other`, with its samples in the order of `first`."""
    order = match_samples(first, other, paths)
    if other.phenotypes:
        phenotypes = other.phenotypes if order is None else [other.phenotypes[i] for i in order]
        if list(phenotypes) != list(first.phenotypes or ()):
            notes["later files with other phenotypes than the first, which are not kept"] += 1
    if first.families and other.families and sorted(first.families) != sorted(other.families):
        notes["later files with other families than the first, matched by name"] += 1
    if order is None:
        yield from other.variants
        return
    notes["files with samples in another order, matched by name"] += 1

    def reorder(variants: VariantBatch) -> VariantBatch:
        """Return a batch with its samples in the first file's order."""
        planes = {
            name: take_samples(bits, order) if bits.any() else bits
            for name, bits in variants.planes.items()
        }
        return replace(variants, planes=planes)

    yield from pool.map(reorder, other.variants)
