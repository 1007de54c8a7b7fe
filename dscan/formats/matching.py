"""Matches the samples of several inputs by name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dscan.calls import Genotypes, Variants, take_samples
from dscan.display import listing
from dscan.errors import InputError
from dscan.threads import Pool


def sample_order(
    first: Genotypes, other: Genotypes, paths: tuple[Path, Path]
) -> NDArray[np.intp] | None:
    """Where `other` has each of `first`'s samples; None if their order is the same."""
    for genotypes, path in zip((first, other), paths, strict=True):
        if not genotypes.has_names:
            raise InputError(
                f"{path} does not name its samples, so they cannot be matched with another "
                "file's. Join the tables into one, and import that."
            )
    ours, theirs = list(first.samples), list(other.samples)
    # PLINK fills in a family that it does not know with 0, or with the sample's name.
    real = all(
        any(f not in ("0", s) for f, s in zip(g.families or (), g.samples, strict=False))
        for g in (first, other)
    )
    if first.families and other.families and (real or len(set(ours)) < len(ours)):
        ours, theirs = (
            [f"{family} {name}" for family, name in zip(families, names, strict=True)]
            for families, names in ((first.families, ours), (other.families, theirs))
        )
    if ours == theirs:
        return None
    if set(ours) != set(theirs):
        only = [
            f"only {path.name} has {listing(names, 3)}"
            for path, names in zip(paths, (_less(ours, theirs), _less(theirs, ours)), strict=True)
            if names
        ]
        raise InputError(
            f"{paths[0]} and {paths[1]} have different samples: {'; '.join(only)}. Files that are "
            "imported together hold different variants of the same samples. To join samples, such "
            "as cases and controls, merge them first with `bcftools merge` or `plink --bmerge`."
        )
    for names, path in zip((ours, theirs), paths, strict=True):
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InputError(
                f"{path} repeats the sample name {repeated[0]!r}, and the files' samples are in "
                "different orders, so they cannot be matched. Give each sample its own name."
            )
    places = {name: place for place, name in enumerate(theirs)}
    return np.array([places[name] for name in ours], np.intp)


def matched(
    first: Genotypes, other: Genotypes, paths: tuple[Path, Path], pool: Pool, notes: Counter[str]
) -> Iterator[Variants]:
    """The variants of `other`, with its samples in the order of `first`."""
    order = sample_order(first, other, paths)
    if other.phenotypes:
        theirs = other.phenotypes if order is None else [other.phenotypes[i] for i in order]
        if list(theirs) != list(first.phenotypes or ()):
            notes["later files with other phenotypes than the first, which are not kept"] += 1
    if order is None:
        yield from other.variants
        return
    notes["files with samples in another order, matched by name"] += 1

    def reorder(variants: Variants) -> Variants:
        planes = {
            name: take_samples(bits, order) if bits.any() else bits
            for name, bits in variants.planes.items()
        }
        return replace(variants, planes=planes)

    yield from pool.map(reorder, other.variants)


def _less(names: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [name for name in names if name not in known]
