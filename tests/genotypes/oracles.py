"""What other programs' readers make of a file, against what dscan stored."""

import os
from collections import defaultdict

import cyvcf2
import numpy as np
import zarr

EFFORT = int(os.environ.get("DSCAN_TEST_EFFORT", 1))
"""Multiplies the rounds of fuzzing, and the records of large files that are compared."""
PLANES = ("het", "hom_alt", "missing", "haploid", "phased", "alt_first")


def expected_planes(records):
    """Return the packed [plane, variant, byte] bits that a store of these records must hold.

    `records` are (contig, position, ALTs, [sample, copy] alleles, [sample] phased).
    """
    contigs = {}
    # Records with as many ALTs and copies are decoded together, which is much quicker.
    groups = defaultdict(list)
    for number, (contig, position, alts, calls, phased) in enumerate(records):
        sort_key = contigs.setdefault(contig, len(contigs)), position, number
        is_gap = tuple(name == "*" for name in alts) or (False,)
        groups[is_gap, calls.shape[1]].append((sort_key, calls, phased))
    rows = {}
    for (is_gap, _), group in groups.items():
        sort_keys, calls, phased = zip(*group, strict=True)
        for alt, bits in _planes_by_alt(np.array(calls), np.array(phased), is_gap):
            rows |= {(key, alt): bits[:, offset] for offset, key in enumerate(sort_keys)}
    return np.stack([rows[key] for key in sorted(rows)], axis=1)


def _planes_by_alt(calls, phased, is_gap):
    """Yield the number of each ALT that is no gap, with its packed [plane, record, byte] bits."""
    first, *others = np.ascontiguousarray(np.moveaxis(calls, 2, 0))
    second = others[0] if others else np.full_like(first, -2)
    missing = (first < 0) | (second == -1)
    if len(others) > 1:
        missing |= others[1] != -2
    gaps = [alt for alt, flag in enumerate(is_gap, 1) if flag]
    for gap in gaps:
        missing |= (first == gap) | (second == gap)
    haploid = (second == -2) & ~missing
    for alt in {*range(1, len(is_gap) + 1)} - {*gaps}:
        first_is_alt = (first == alt) & ~missing
        second_is_alt = (second == alt) & ~missing | first_is_alt & haploid
        het = first_is_alt != second_is_alt
        hom_alt = first_is_alt & second_is_alt
        flags = [het, hom_alt, missing, haploid, het & phased, het & phased & first_is_alt]
        yield alt, np.packbits(flags, axis=2, bitorder="little")


def assert_planes(store, planes):
    """Check that a store has these packed [variant, byte] bits, by the name of the plane."""
    group = zarr.open_group(store.path, mode="r")
    for name, expected in planes.items():
        stored = group.get(f"call_{name}_bits")
        if stored is None:
            assert not expected.any(), (store.path, name)
        else:
            assert np.array_equal(stored[:, : expected.shape[1]], expected), (store.path, name)


def assert_equals(store, records):
    """Check that a store's bit planes are those of `records`."""
    assert_planes(store, dict(zip(PLANES, expected_planes(records), strict=True)))


def assert_equals_cyvcf2(store, path):
    """Check that a store has the samples and calls that cyvcf2 reads from `path`."""
    file = cyvcf2.VCF(str(path))

    def records():
        """Yield cyvcf2's records as `expected_planes` takes them."""
        for record in file:
            has_calls = "GT" in record.FORMAT
            calls = record.genotype.array() if has_calls else np.full((store.n_samples, 2), -1)
            yield record.CHROM, record.POS, record.ALT, calls[:, :-1], calls[:, -1] == 1

    assert store.samples == file.samples
    assert_equals(store, records())


def labels(store):
    """Return each variant's contig, position, REF and ALT."""
    group = zarr.open_group(store.path, mode="r")
    contigs = store.contigs
    columns = (group[f"variant_{name}"][:].tolist() for name in ("contig", "position", "allele"))
    return [(contigs[c], position, *alleles) for c, position, alleles in zip(*columns, strict=True)]


def fingerprint(store):
    return store.info()["fingerprint"]
