"""Aligned sequences, each a haploid sample: what all such formats share, and FASTA."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import decode, text_head_of
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats.alleles import MISSING, Site, from_alleles
from dscan.genotypes.formats.reading import Reading
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError

_BASES = "ACGT"
_UNKNOWN, _GAP, _INVALID = 4, 5, 6
_MEANINGS = {"A": 0, "C": 1, "G": 2, "TU": 3, "NRYSWKMBDHVX?": _UNKNOWN, "-.~": _GAP}
_CODES = bytes(
    next((code for letters, code in _MEANINGS.items() if letter in letters), _INVALID)
    for letter in bytes(range(256)).upper().decode("latin-1")
)


def recognise(path: Path) -> bool:
    head = text_head_of(path)
    lines = (line for line in head.splitlines() if line.strip())
    # A binary file may begin with any byte.
    return b"\0" not in head and next(
        (line for line in lines if line[0] not in b";#"), b""
    ).startswith(b">")


@contextmanager
def read_fasta(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    with transposing(path, reading) as turned:
        samples: list[str] = []
        for line, name, codes in _sequences(path, turned.lines()):
            if not len(codes) or (samples and codes.shape != turned.shape):
                first = f", but {quoted(samples[0])} has {turned.shape[0]:,}" if samples else ""
                raise InputError(
                    f"{path}, line {line}: the sequence {quoted(name)} has {len(codes):,} "
                    f"columns{first}. Align the sequences first or, if the file is truncated, copy "
                    "it again."
                )
            turned.append(codes)
            samples.append(name)
        if not samples:
            raise InputError(f"{path} has no sequences. Give an alignment in FASTA.")
        yield aligned(path, "fasta", samples, (codes for _, codes in turned.batches()), reading)


def aligned(
    path: Path, format: str, samples: list[str], columns: Iterator[Codes], reading: Reading
) -> Genotypes:
    """`columns` gives [column, sample] `base_codes`, batch by batch."""
    variants = _variants(path, columns, _reference(path, samples, reading), reading)
    return Genotypes(format=format, samples=samples, variants=variants)


def are_bases(letters: bytes) -> bool:
    return _INVALID not in letters.translate(_CODES)


def base_codes(path: Path, line: int, letters: bytes) -> bytes:
    codes = letters.translate(_CODES)
    if (wrong := codes.find(_INVALID)) >= 0:
        raise InputError(
            f"{path}, line {line}: {quoted(chr(letters[wrong]))} is not a base, an IUPAC code or a "
            "gap. Give an alignment of DNA or RNA, not of proteins."
        )
    return codes


def _sequences(path: Path, lines: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, str, Codes]]:
    header: tuple[int, str] | None = None
    codes = bytearray()
    for number, line in lines:
        line = line.strip()
        if line.startswith(b">"):
            if header:
                yield *header, np.frombuffer(codes, np.uint8)
            header, codes = (number, (decode(line[1:]).split() or ["."])[0]), bytearray()
        elif not line.startswith((b";", b"#")):
            if header is None:
                raise InputError(
                    f"{path}, line {number}: a sequence comes before the first name. "
                    "Begin each with a line like >NAME."
                )
            codes += base_codes(path, number, line.translate(None, b" \t"))
    if header:
        yield *header, np.frombuffer(codes, np.uint8)


def _reference(path: Path, samples: list[str], reading: Reading) -> int | None:
    name = reading.options.reference
    if name is None:
        return None
    if samples.count(name) != 1:
        raise InputError(
            f"{path} has {samples.count(name) or 'no'} sequences named {quoted(name)}. "
            f"Give --reference a name that occurs once among: {listing(samples)}."
        )
    return samples.index(name)


def _variants(
    path: Path, batches: Iterator[Codes], reference: int | None, reading: Reading
) -> Iterator[Variants]:
    notes, passed, varying = reading.notes, 0, 0
    for codes in batches:
        counts = np.stack([np.count_nonzero(codes == base, axis=1) for base in range(4)], axis=1)
        # Of equal counts argmax takes the first, which is the first in the alphabet.
        ref, varies = counts.argmax(axis=1), np.count_nonzero(counts, axis=1) > 1
        notes["columns that do not vary, left out"] += int(np.sum(~varies))
        varying += int(varies.sum())
        placed = np.ones(len(codes), np.bool_)
        if reference is not None:
            own = codes[:, reference]
            placed, ref = own != _GAP, np.where(own < _UNKNOWN, own, ref)
            notes["varying columns where the reference has a gap, left out"] += int(
                np.sum(varies & ~placed)
            )
            notes["columns where the reference has no base, with the commonest as REF"] += int(
                np.sum(varies & (own == _UNKNOWN))
            )
        positions = passed + np.cumsum(placed)
        passed = int(positions[-1])
        columns = np.flatnonzero(varies & placed)
        alleles, sites = np.empty((len(columns), codes.shape[1], 1), np.int8), []
        for row, column in enumerate(columns):
            alts = [base for base in range(4) if counts[column, base] and base != ref[column]]
            numbers = np.full(_INVALID, MISSING, np.int8)
            numbers[[ref[column], *alts]] = range(len(alts) + 1)
            alleles[row, :, 0] = numbers.take(codes[column])
            names = [_BASES[base] for base in alts]
            position = int(positions[column])
            sites.append(Site(reading.contig, position, ".", _BASES[ref[column]], names))
        if sites:
            notes["gaps, Ns and IUPAC codes, read as missing"] += int(np.sum(alleles == MISSING))
            yield from_alleles(path, sites, alleles, keep_half_calls=False)
    if not varying:
        raise InputError(f"No column of {path} varies. Give an alignment of sequences that differ.")
