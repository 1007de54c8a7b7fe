"""Aligned sequences, each a haploid sample: what all such formats share, and FASTA."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import decode, text_head_of
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.alleles import MISSING, Site, from_alleles
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError

_BASES = "ACGT"
_UNKNOWN, _GAP, _INVALID = range(4, 7)
_MEANINGS = {"A": 0, "C": 1, "G": 2, "TU": 3, "NRYSWKMBDHVX?": _UNKNOWN, "-.~": _GAP}
_CODES = bytes(
    next((code for letters, code in _MEANINGS.items() if letter in letters), _INVALID)
    for letter in bytes(range(256)).upper().decode("latin-1")
)


def recognise(path: Path) -> bool:
    """Tell whether a file starts like FASTA."""
    head = text_head_of(path)
    # A binary file may begin with any byte.
    if b"\0" in head:
        return False
    lines = (line for line in head.splitlines() if line.strip() and line[0] not in b";#")
    return next(lines, b"").startswith(b">")


@contextmanager
def read_fasta(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open an alignment in FASTA, with a haploid sample for each sequence."""
    (path,) = files
    with transposing(path, context) as transposer:
        samples: list[str] = []
        for line, name, codes in _parse_fasta(path, transposer.lines()):
            if not len(codes) or (samples and codes.shape != transposer.shape):
                first = f", but {quoted(samples[0])} has {transposer.shape[0]:,}" if samples else ""
                raise InputError(
                    f"{path}, line {line}: the sequence {quoted(name)} has {len(codes):,} "
                    f"columns{first}. Align the sequences first or, if the file is truncated, copy "
                    "it again."
                )
            transposer.append(codes)
            samples.append(name)
        if not samples:
            raise InputError(f"{path} has no sequences. Give an alignment in FASTA.")
        columns = (codes for _, codes in transposer.batches())
        yield alignment_genotypes(path, "fasta", samples, columns, context)


def alignment_genotypes(
    path: Path, format: str, samples: list[str], columns: Iterator[Codes], context: ReadContext
) -> Genotypes:
    """Make genotypes of an alignment's `columns`, which come as [column, sample] `base_codes`."""
    variants = _varying_columns(path, columns, _find_reference(path, samples, context), context)
    return Genotypes(format=format, samples=samples, variants=variants)


def are_bases(letters: bytes) -> bool:
    """Tell whether every letter is a base, an IUPAC code or a gap."""
    return _INVALID not in letters.translate(_CODES)


def base_codes(path: Path, line: int, letters: bytes) -> bytes:
    """Translate letters into codes: 0 to 3 for ACGT, 4 for unknown and 5 for a gap.

    Any other letter is refused.
    """
    codes = letters.translate(_CODES)
    wrong = codes.find(_INVALID)
    if wrong >= 0:
        raise InputError(
            f"{path}, line {line}: {quoted(chr(letters[wrong]))} is not a base, an IUPAC code or a "
            "gap. Give an alignment of DNA or RNA, not of proteins."
        )
    return codes


def _parse_fasta(
    path: Path, lines: Iterator[tuple[int, bytes]]
) -> Iterator[tuple[int, str, Codes]]:
    """Yield the line number, name and base codes of each sequence of a FASTA file."""
    header: tuple[int, str] | None = None
    codes = bytearray()
    for number, line in lines:
        line = line.strip()
        if line.startswith(b">"):
            if header:
                yield *header, np.frombuffer(codes, np.uint8)
            words = decode(line[1:]).split()
            header = number, words[0] if words else "."
            codes = bytearray()
        elif not line.startswith((b";", b"#")):
            if header is None:
                raise InputError(
                    f"{path}, line {number}: a sequence comes before the first name. "
                    "Begin each with a line like >NAME."
                )
            codes += base_codes(path, number, line.translate(None, b" \t"))
    if header:
        yield *header, np.frombuffer(codes, np.uint8)


def _find_reference(path: Path, samples: list[str], context: ReadContext) -> int | None:
    """Return the offset of the sample that --reference names, or None without that option."""
    name = context.options.reference
    if name is None:
        return None
    if samples.count(name) != 1:
        raise InputError(
            f"{path} has {samples.count(name) or 'no'} sequences named {quoted(name)}. "
            f"Give --reference a name that occurs once among: {listing(samples)}."
        )
    return samples.index(name)


def _varying_columns(
    path: Path, batches: Iterator[Codes], reference: int | None, context: ReadContext
) -> Iterator[VariantBatch]:
    """Yield a record for each column of the alignment that varies.

    REF is the base of the sample `reference`, or else the commonest base. Positions count the
    columns in which the reference has no gap.
    """
    notes = context.notes
    last_position = varying_columns = 0
    for codes in batches:
        counts = np.stack([np.count_nonzero(codes == base, axis=1) for base in range(4)], axis=1)
        # Of equal counts argmax takes the first, which is the first in the alphabet.
        ref = counts.argmax(axis=1)
        varies = np.count_nonzero(counts, axis=1) > 1
        notes["columns that do not vary, left out"] += int(np.sum(~varies))
        varying_columns += int(varies.sum())
        has_position = np.ones(len(codes), np.bool_)
        if reference is not None:
            in_reference = codes[:, reference]
            has_position = in_reference != _GAP
            ref = np.where(in_reference < _UNKNOWN, in_reference, ref)
            notes["varying columns where the reference has a gap, left out"] += int(
                np.sum(varies & ~has_position)
            )
            notes["columns where the reference has no base, with the commonest as REF"] += int(
                np.sum(varies & (in_reference == _UNKNOWN))
            )
        positions = last_position + np.cumsum(has_position)
        last_position = int(positions[-1])
        columns = np.flatnonzero(varies & has_position)
        alleles = np.empty((len(columns), codes.shape[1], 1), np.int8)
        sites = []
        for offset, column in enumerate(columns):
            alts = [base for base in range(4) if counts[column, base] and base != ref[column]]
            allele_of_code = np.full(_INVALID, MISSING, np.int8)
            allele_of_code[[ref[column], *alts]] = range(len(alts) + 1)
            alleles[offset, :, 0] = allele_of_code.take(codes[column])
            names = [_BASES[base] for base in alts]
            position = int(positions[column])
            sites.append(Site(context.default_contig, position, ".", _BASES[ref[column]], names))
        if sites:
            notes["gaps, Ns and IUPAC codes, read as missing"] += int(np.sum(alleles == MISSING))
            yield from_alleles(path, sites, alleles, keep_half_calls=False)
    if not varying_columns:
        raise InputError(f"No column of {path} varies. Give an alignment of sequences that differ.")
