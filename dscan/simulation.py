"""Seeded genotypes for the demo and the benchmarks, and files to hold them."""

import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Calls = NDArray[np.int8]
MISSING = -1


def haplotypes(rng: np.random.Generator, variants: int, samples: int, linked: int = 1) -> Calls:
    """[variant, sample, copy] alleles with MAF uniform on 0.05 to 0.5.

    Each run of `linked` variants is in LD that fades along the run.
    """
    alleles = np.empty((variants, samples, 2), np.int8)
    for variant, frequency in enumerate(rng.uniform(0.05, 0.5, variants)):
        fresh = rng.random((samples, 2), np.float32) < frequency
        if variant % linked:
            fresh = np.where(
                rng.random((samples, 2), np.float32) < 0.9, alleles[variant - 1], fresh
            )
        alleles[variant] = fresh
    return alleles


def interacting_pair(
    rng: np.random.Generator, is_case: NDArray[np.bool_], odds_ratio: float
) -> Calls:
    """Alleles of two variants that have no effect alone, as [variant, sample, copy].

    Both have frequency 0.5, and being heterozygous at exactly one multiplies the odds of disease.
    """
    differ = rng.random(len(is_case)) < np.where(is_case, odds_ratio / (1 + odds_ratio), 0.5)
    alleles = rng.integers(0, 2, (2, len(is_case), 2), np.int8)
    alleles[1, :, 1] = alleles[0, :, 0] ^ alleles[0, :, 1] ^ alleles[1, :, 0] ^ differ
    return alleles


def write_vcf(
    path: Path, samples: Sequence[str], records: Iterable[tuple[str, int, str, Calls]]
) -> None:
    """Write (contig, position, ID, [sample, copy] alleles) as a gzipped, phased VCF."""
    header = "##fileformat=VCFv4.2\n"
    header += '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    header += "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]) + "\n"
    calls = np.tile(np.frombuffer(b"\t0|0", np.uint8), (len(samples), 1))
    # Without a time stamp, the same seed gives the same file.
    with gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        file.write(header.encode())
        for contig, position, name, alleles in records:
            calls[:, 1::2] = np.where(alleles == MISSING, ord("."), ord("0") + alleles)
            fixed = f"{contig}\t{position}\t{name}\tA\tG\t.\tPASS\t.\tGT"
            file.write(fixed.encode() + calls.tobytes() + b"\n")
