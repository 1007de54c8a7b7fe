"""Writes diploid variants as a PLINK fileset or a VCF."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.arrays import Codes, unpack
from dscan.arrow import from_text
from dscan.genotypes.calls import VariantBatch
from dscan.results.text import tsv_layout, write_table
from dscan.simulation.pedigree import Pedigree

_BLOCK_BYTES = 0xFF00


def write_bed(
    paths: Sequence[Path],
    samples: Sequence[str],
    phenotypes: Sequence[str],
    batches: Iterable[VariantBatch],
    pedigree: Pedigree | None = None,
) -> None:
    """Write a PLINK 1 fileset. `paths` are the .bed, the .bim and the .fam."""
    bed_path, bim_path, fam_path = paths
    if pedigree:
        rows = pedigree.fam_rows(samples)
    else:
        # PLINK 1.9 ignores the phenotype of a sample whose sex is unknown, so all are male.
        rows = [f"{sample} {sample} 0 0 1" for sample in samples]
    with fam_path.open("w") as fam:
        for row, phenotype in zip(rows, phenotypes, strict=True):
            fam.write(f"{row} {phenotype}\n")
    with bed_path.open("wb") as bed, bim_path.open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for batch in batches:
            het, hom_alt, missing = _unpack_planes(batch, len(samples), "het", "hom_alt", "missing")
            codes = np.stack([1 - (het | hom_alt), 1 - (hom_alt | missing)], axis=2)
            bed.write(np.packbits(codes.reshape(len(het), -1), axis=1, bitorder="little").data)
            bim.writelines(
                f"{contig}\t{name}\t0\t{position}\t{alt}\t{ref}\n"
                for contig, position, name, ref, alt in _labels(batch)
            )


def write_vcf(
    path: Path, samples: Sequence[str], contigs: Sequence[str], batches: Iterable[VariantBatch]
) -> None:
    """Write a phased VCF, compressed in BGZF so that it can be indexed."""
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={contig}>" for contig in contigs),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    with path.open("wb") as file:
        file.writelines(bgzf_blocks("".join(f"{line}\n" for line in header).encode()))
        for batch in batches:
            file.writelines(bgzf_blocks(_vcf_lines(batch, len(samples))))
        file.write(BGZF_END)


def write_phenotypes(path: Path, samples: Sequence[str], phenotypes: Sequence[str]) -> None:
    """Write a table of each sample's status or trait, from `phenotypes` as a .fam has them."""
    words = {"2": "case", "1": "control"}
    headings = ["IID", "status" if phenotypes[0] in words else "trait"]
    values = [words.get(value, value) for value in phenotypes]
    rows = pa.Table.from_arrays([from_text(samples), from_text(values)], headings)
    write_table(path, rows, tsv_layout(headings))


def bgzf_blocks(text: bytes) -> Iterator[bytes]:
    """Compress `text` into BGZF blocks, without the empty block that ends a file."""
    for start in range(0, len(text), _BLOCK_BYTES):
        yield _bgzf_block(text[start : start + _BLOCK_BYTES])


def _bgzf_block(content: bytes) -> bytes:
    """Compress `content` into one BGZF block."""
    packed = zlib.compress(content, 1, wbits=-15)
    head = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(packed) + 25)
    return head + packed + struct.pack("<II", zlib.crc32(content), len(content))


BGZF_END = _bgzf_block(b"")


def _vcf_lines(batch: VariantBatch, samples: int) -> bytes:
    """Format a batch of variants as lines of a VCF."""
    het, hom_alt, missing, alt_first = _unpack_planes(
        batch, samples, "het", "hom_alt", "missing", "alt_first"
    )
    calls = np.tile(np.frombuffer(b"\t0|0", np.uint8), (len(het), samples, 1))
    calls[..., 1] = np.where(missing, ord("."), ord("0") + (hom_alt | alt_first))
    calls[..., 3] = np.where(missing, ord("."), ord("0") + (hom_alt | (het ^ alt_first)))
    return b"".join(
        "\t".join(map(str, label)).encode() + b"\t.\tPASS\t.\tGT" + row.tobytes() + b"\n"
        for label, row in zip(_labels(batch), calls, strict=True)
    )


def _unpack_planes(batch: VariantBatch, samples: int, *planes: str) -> list[Codes]:
    """Unpack the named bit planes of a batch into [variant, sample] zeros and ones."""
    return [unpack(batch.planes[plane], samples).view(np.uint8) for plane in planes]


def _labels(batch: VariantBatch) -> Iterator[tuple[str, int, str, str, str]]:
    """Yield each variant's contig, position, ID, REF and ALT."""
    return zip(batch.contig, batch.position.tolist(), batch.id, batch.ref, batch.alt, strict=True)
