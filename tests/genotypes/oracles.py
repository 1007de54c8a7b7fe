"""What other programs' readers make of a file, against what dscan stored."""

import os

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
    rows = []
    for contig, position, alts, calls, phased in records:
        first, *others = np.ascontiguousarray(calls.T)
        second = others[0] if others else np.full_like(first, -2)
        missing = (first < 0) | (second == -1) | (others[1] != -2 if others[1:] else False)
        gaps = [number for number, name in enumerate(alts, 1) if name == "*"]
        missing |= np.isin(first, gaps) | np.isin(second, gaps)
        haploid = (second == -2) & ~missing
        for alt in sorted({*range(1, max(len(alts), 1) + 1)} - {*gaps}):
            first_is_alt = (first == alt) & ~missing
            second_is_alt = (second == alt) & ~missing | first_is_alt & haploid
            het = first_is_alt != second_is_alt
            hom_alt = first_is_alt & second_is_alt
            flags = [het, hom_alt, missing, haploid, het & phased, het & phased & first_is_alt]
            key = contigs.setdefault(contig, len(contigs)), position
            rows.append((key, np.packbits(flags, axis=1, bitorder="little")))
    return np.stack([bits for _, bits in sorted(rows, key=lambda row: row[0])], axis=1)


def assert_equals(store, records):
    """Check that a store's bit planes are those of `records`."""
    group = zarr.open_group(store.path, mode="r")
    for name, expected in zip(PLANES, expected_planes(records), strict=True):
        stored = group.get(f"call_{name}_bits")
        if stored is None:
            assert not expected.any(), name
        else:
            assert np.array_equal(stored[:, : expected.shape[1]], expected), name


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
