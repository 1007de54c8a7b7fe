"""VCF text. The header is read here and the records by native/vcf/records.cpp."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import count, row_bytes
from dscan.fs import bgzf, streams
from dscan.fs.streams import decode, decompressed, text_head_of, whole_lines
from dscan.genotypes.calls import PLANES, Genotypes, Variants
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import HALF_CALLS, POLYPLOID_CALLS
from dscan.genotypes.formats.reading import Reading, check_sample_count
from dscan.genotypes.formats.vcf.fields import Notes
from dscan.genotypes.formats.vcf.index import find_index
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import ReadOptions
from dscan.options.limits import VCF

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
# The first line that is neither blank nor a comment. A header may have millions of those.
_AFTER_COMMENTS = re.compile(rb"\n[^\S\n]*+((?i:#CHROM).*|[^#\s])")


class _Parsed(NamedTuple):
    variants: Variants | None
    lines: int
    error: str
    unended: bytes
    """The piece, if it lacks its newline and so is the file's last line."""


def recognise(path: Path) -> bool:
    text = text_head_of(path)
    if not text.startswith(b"#"):
        return False
    # Tables and alignments may begin with comments too, but a VCF's header may outrun the head.
    is_all_header = all(line.startswith(b"#") for line in text.splitlines() if line.strip())
    has_mark = b"#CHROM" in text.upper() or text.startswith(b"##fileformat")
    return has_mark or (text.startswith(b"##") and is_all_header)


@contextmanager
def read(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    regions = reading.regions
    index = find_index(path) if regions else None
    with decompressed(path, None if index else reading.pool) as (stream, file):
        pieces = whole_lines(stream, VCF, 1 << 16 if index else None)
        samples, header_lines, rest = _read_header(path, pieces)
        pieces, start, stop = chain([rest], pieces), 0, path.stat().st_size
        lines: int | None = header_lines
        if index and index.contigs:
            reading.contigs_passed.update(dict.fromkeys(index.contigs))
            spans, lines = index.spans(regions), None
            content = bgzf.spans(file, spans, reading.pool, streams.PIECE_BYTES)
            pieces = whole_lines(streams.Pieces(content), VCF)
            if spans:
                start, stop = spans[0][0] >> 16, (spans[-1][1] >> 16) + 1

        def advance() -> None:
            reading.advance(min(1, max(0, file.tell() - start) / (stop - start)))

        variants = _read_records(path, pieces, len(samples), lines, reading, advance)
        yield Genotypes(format="vcf", samples=samples, variants=variants)


def _read_header(path: Path, pieces: Iterator[bytes]) -> tuple[list[str], int, bytes]:
    """The sample names, the number of header lines, and the text that was read beyond them."""
    number = 0
    for piece in pieces:
        if not (found := _AFTER_COMMENTS.search(b"\n" + piece)):
            number += piece.count(b"\n")
            continue
        number += piece.count(b"\n", 0, found.start()) + 1
        place, line = f"{path}, line {number}", found[1].strip()
        if not line.startswith(b"#"):
            raise InputError(
                f"{place}: a record comes before the #CHROM line that names the samples. Restore "
                "the VCF's header."
            )
        return _sample_names(place, line), number, piece[found.end() :]
    raise InputError(f"{path} ends before its #CHROM line: it is truncated. Copy it again.")


def _sample_names(place: str, line: bytes) -> list[str]:
    check_sample_count(f"{place}: the header", line.count(b"\t") + 1 - len(_FIXED))
    columns = [column.strip() for column in decode(line).split("\t")]
    fixed = [column.upper() for column in columns[: len(_FIXED)]]
    if fixed not in (_FIXED, _FIXED[:-1]):
        raise InputError(
            f"{place}: the header is not {' '.join(_FIXED)} and sample names, separated by tabs. "
            "Correct it, or write the VCF again."
        )
    if len(columns) <= len(_FIXED):
        raise InputError(
            f"{place}: the VCF has no samples. Give one with genotypes, not sites only."
        )
    return columns[len(_FIXED) :]


def _read_records(
    path: Path,
    pieces: Iterator[bytes],
    samples: int,
    lines: int | None,
    reading: Reading,
    advance: Callable[[], None],
) -> Iterator[Variants]:
    """`lines` come before the pieces; None if an index has skipped an unknown number."""
    previous = None
    for parsed in reading.pool.map(lambda piece: _parse(piece, samples, reading.options), pieces):
        lines = None if lines is None else lines + parsed.lines
        place = f"{path}, " + ("a line that its index gives" if lines is None else f"line {lines}")
        variants, last = parsed.variants, parsed.unended
        if parsed.error:
            remedy = "Correct that line, or write the VCF again."
            if lines is None:
                remedy = "Index the file again, or import it without --region to find the line."
            elif last:
                remedy = "The file ends there, so it is probably truncated. Copy it again."
            raise InputError(f"{place}: {parsed.error}. {remedy}")
        if variants:
            lacks_a_call = last.endswith(b"\t") and last.count(b"\t") == 8 + samples
            if lacks_a_call or (last and previous and _looks_cut(previous, variants, samples)):
                raise InputError(
                    f"{place}: the file ends inside its last call, so it is probably "
                    "truncated. Copy it again. If it is whole, add a final newline."
                )
            previous = variants
            yield variants
        advance()


def _parse(piece: bytes, samples: int, options: ReadOptions) -> _Parsed:
    keep_half_calls = options.half_calls == "haploid"
    records = native.parse_vcf(
        piece,
        samples,
        keep_half_calls=keep_half_calls,
        missing_is_ref=options.missing_calls == "ref",
        prefer_dosages=options.hard_call_threshold is not None,
        dosage_reach=dosages.reach(options),
        min_depth=options.min_dp or 0,
        min_quality=options.min_gq or 0,
    )
    error, unended = decode(records.error), b"" if piece.endswith(b"\n") else piece
    if error or not records.positions:
        return _Parsed(None, records.lines, error, unended)
    labels = decode(records.labels).split("\t")[:-1]
    bits = np.frombuffer(records.bits, np.uint8).reshape(-1, len(PLANES), row_bytes(samples))
    # The fields of RecordFacts.
    alt_number, failed, phase_set, *counts = (
        np.frombuffer(records.facts, np.int32).reshape(len(bits), -1).T
    )
    notes = HALF_CALLS[keep_half_calls], POLYPLOID_CALLS, *Notes(dosages.note(options))
    variants = Variants(
        contig=labels[0::4],
        position=np.frombuffer(records.positions, np.int64),
        id=labels[1::4],
        ref=labels[2::4],
        alt=labels[3::4],
        planes={name: bits[:, i] for i, name in enumerate(PLANES)},
        has_phase_set=phase_set != 0,
        alt_number=alt_number,
        failed=failed != 0,
        noted=dict(zip(notes, counts, strict=True)),
    )
    return _Parsed(variants, records.lines, error, unended)


def _looks_cut(previous: Variants, last: Variants, samples: int) -> bool:
    """Cut after its first allele, the file's last call would pass for a haploid one."""
    before, now = previous.planes["haploid"][-1], last.planes["haploid"][-1]
    byte, bit = divmod(samples - 1, 8)
    same_contig = previous.contig[-1] == last.contig[-1]
    was_diploid = not (before[byte] | previous.planes["missing"][-1, byte]) >> bit
    return bool(same_contig and was_diploid and now[byte] >> bit and count(now & ~before) == 1)
