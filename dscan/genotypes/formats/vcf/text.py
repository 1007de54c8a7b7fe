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
from dscan.genotypes.calls import PLANES, Genotypes, VariantBatch
from dscan.genotypes.formats import dosages
from dscan.genotypes.formats.alleles import HALF_CALLS, POLYPLOID_CALLS
from dscan.genotypes.formats.reading import ReadContext, check_sample_count
from dscan.genotypes.formats.vcf.fields import RecordNotes
from dscan.genotypes.formats.vcf.index import find_index
from dscan.messages.errors import InputError
from dscan.native import native
from dscan.options import ReadOptions
from dscan.options.limits import VCF

_FIXED_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
# The first line that is neither blank nor a comment. A header may have millions of those.
_AFTER_COMMENTS = re.compile(rb"\n[^\S\n]*+((?i:#CHROM).*|[^#\s])")


class _ParsedPiece(NamedTuple):
    """What the native parser made of one piece of a VCF's text."""

    variants: VariantBatch | None
    lines: int
    error: str
    unended: bytes
    """The piece, if it lacks its newline and so is the file's last line."""


def recognise(path: Path) -> bool:
    """Tell whether a file starts like a VCF."""
    text = text_head_of(path)
    if not text.startswith(b"#"):
        return False
    # Tables and alignments may begin with comments too, but a VCF's header may outrun the head.
    is_all_header = all(line.startswith(b"#") for line in text.splitlines() if line.strip())
    has_mark = b"#CHROM" in text.upper() or text.startswith(b"##fileformat")
    return has_mark or (text.startswith(b"##") and is_all_header)


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a VCF. If it has an index, only the regions that are asked for are read."""
    (path,) = files
    regions = context.regions
    index = find_index(path) if regions else None
    with decompressed(path, None if index else context.pool) as (stream, file):
        pieces = whole_lines(stream, VCF, 1 << 16 if index else None)
        samples, header_lines, rest = _read_header(path, pieces)
        pieces = chain([rest], pieces)
        start = 0
        stop = path.stat().st_size
        lines: int | None = header_lines
        if index and index.contigs:
            context.skipped_contigs.update(dict.fromkeys(index.contigs))
            spans = index.spans(regions)
            lines = None
            content = bgzf.spans(file, spans, context.pool, streams.PIECE_BYTES)
            pieces = whole_lines(streams.PieceStream(content), VCF)
            if spans:
                start = spans[0][0] >> 16
                stop = (spans[-1][1] >> 16) + 1

        def advance() -> None:
            """Report how much has been read of the part of the file that is wanted."""
            context.advance(min(1, max(0, file.tell() - start) / (stop - start)))

        variants = _read_records(path, pieces, len(samples), lines, context, advance)
        yield Genotypes(format="vcf", samples=samples, variants=variants)


def _read_header(path: Path, pieces: Iterator[bytes]) -> tuple[list[str], int, bytes]:
    """Return a VCF's sample names, its number of header lines, and the text read beyond them."""
    number = 0
    for piece in pieces:
        match = _AFTER_COMMENTS.search(b"\n" + piece)
        if not match:
            number += piece.count(b"\n")
            continue
        number += piece.count(b"\n", 0, match.start()) + 1
        where = f"{path}, line {number}"
        line = match[1].strip()
        if not line.startswith(b"#"):
            raise InputError(
                f"{where}: a record comes before the #CHROM line that names the samples. Restore "
                "the VCF's header."
            )
        return _sample_names(where, line), number, piece[match.end() :]
    raise InputError(f"{path} ends before its #CHROM line: it is truncated. Copy it again.")


def _sample_names(where: str, line: bytes) -> list[str]:
    """Check the #CHROM line, and return the sample names in it."""
    check_sample_count(f"{where}: the header", line.count(b"\t") + 1 - len(_FIXED_COLUMNS))
    columns = [column.strip() for column in decode(line).split("\t")]
    fixed = [column.upper() for column in columns[: len(_FIXED_COLUMNS)]]
    if fixed not in (_FIXED_COLUMNS, _FIXED_COLUMNS[:-1]):
        raise InputError(
            f"{where}: the header is not {' '.join(_FIXED_COLUMNS)} and sample names, separated "
            "by tabs. Correct it, or write the VCF again."
        )
    if len(columns) <= len(_FIXED_COLUMNS):
        raise InputError(
            f"{where}: the VCF has no samples. Give one with genotypes, not sites only."
        )
    return columns[len(_FIXED_COLUMNS) :]


def _read_records(
    path: Path,
    pieces: Iterator[bytes],
    samples: int,
    lines: int | None,
    context: ReadContext,
    advance: Callable[[], None],
) -> Iterator[VariantBatch]:
    """Parse the pieces of a VCF's text on the pool, and yield their variants in order.

    `lines` is the number of lines before the pieces; None if an index has skipped some.
    """
    previous = None
    for parsed in context.pool.map(
        lambda piece: _parse_piece(piece, samples, context.options), pieces
    ):
        lines = None if lines is None else lines + parsed.lines
        where = f"{path}, " + ("a line that its index gives" if lines is None else f"line {lines}")
        variants = parsed.variants
        unended_line = parsed.unended
        if parsed.error:
            remedy = "Correct that line, or write the VCF again."
            if lines is None:
                remedy = "Index the file again, or import it without --region to find the line."
            elif unended_line:
                remedy = "The file ends there, so it is probably truncated. Copy it again."
            raise InputError(f"{where}: {parsed.error}. {remedy}")
        if variants:
            lacks_a_call = unended_line.endswith(b"\t") and unended_line.count(b"\t") == 8 + samples
            if lacks_a_call or (
                unended_line and previous and _last_call_looks_cut(previous, variants, samples)
            ):
                raise InputError(
                    f"{where}: the file ends inside its last call, so it is probably "
                    "truncated. Copy it again. If it is whole, add a final newline."
                )
            previous = variants
            yield variants
        advance()


def _parse_piece(piece: bytes, samples: int, options: ReadOptions) -> _ParsedPiece:
    """Parse whole lines of a VCF into a batch of variants, with the native parser."""
    keep_half_calls = options.half_calls == "haploid"
    records = native.parse_vcf(
        piece,
        samples,
        keep_half_calls=keep_half_calls,
        missing_is_ref=options.missing_calls == "ref",
        prefer_dosages=options.hard_call_threshold is not None,
        dosage_reach=dosages.tolerance(options),
        min_depth=options.min_dp or 0,
        min_quality=options.min_gq or 0,
    )
    error = decode(records.error)
    unended = b"" if piece.endswith(b"\n") else piece
    if error or not records.positions:
        return _ParsedPiece(None, records.lines, error, unended)
    labels = decode(records.labels).split("\t")[:-1]
    bits = np.frombuffer(records.bits, np.uint8).reshape(-1, len(PLANES), row_bytes(samples))
    # The fields of RecordFacts.
    alt_number, failed, phase_set, *counts = (
        np.frombuffer(records.facts, np.int32).reshape(len(bits), -1).T
    )
    notes = HALF_CALLS[keep_half_calls], POLYPLOID_CALLS, *RecordNotes(dosages.dosage_note(options))
    variants = VariantBatch(
        contig=labels[0::4],
        position=np.frombuffer(records.positions, np.int64),
        id=labels[1::4],
        ref=labels[2::4],
        alt=labels[3::4],
        planes={name: bits[:, i] for i, name in enumerate(PLANES)},
        has_phase_set=phase_set != 0,
        alt_number=alt_number,
        failed=failed != 0,
        note_counts=dict(zip(notes, counts, strict=True)),
    )
    return _ParsedPiece(variants, records.lines, error, unended)


def _last_call_looks_cut(previous: VariantBatch, last: VariantBatch, samples: int) -> bool:
    """Tell whether the file's last call seems to be cut after its first allele.

    It would then be the only call that has turned haploid since the variant before.
    """
    before = previous.planes["haploid"][-1]
    now = last.planes["haploid"][-1]
    byte, bit = divmod(samples - 1, 8)
    same_contig = previous.contig[-1] == last.contig[-1]
    was_diploid = not (before[byte] | previous.planes["missing"][-1, byte]) >> bit
    return bool(same_contig and was_diploid and now[byte] >> bit and count(now & ~before) == 1)
