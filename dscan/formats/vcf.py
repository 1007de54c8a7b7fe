"""VCF text. The header is read here and the records by vcf_records.cpp."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from dscan.calls import PLANES, Genotypes, Variants, count, row_bytes
from dscan.errors import InputError
from dscan.formats.streams import decode, decompressed, whole_lines
from dscan.native import native
from dscan.progress import Progress, Reporter

_FIXED = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]


def recognise(path: Path) -> list[Path] | None:
    if not path.is_file():
        return None
    with decompressed(path) as (stream, _):
        head = stream.read(1 << 16)
    # Without its NUL bytes and byte order mark, UTF-16 looks like the rest.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    is_vcf = text.startswith(b"##") or (text.startswith(b"#") and b"#CHROM" in text.upper())
    return [path] if is_vcf else None


@contextmanager
def read(files: list[Path], report: Reporter) -> Iterator[Genotypes]:
    (path,) = files
    size = path.stat().st_size
    with decompressed(path) as (stream, file):
        pieces = whole_lines(stream)
        samples, lines, rest = _read_header(path, pieces)
        notes: Counter[str] = Counter()
        variants = _read_records(
            path,
            chain([rest], pieces),
            len(samples),
            lines,
            notes,
            lambda: report(Progress(stage="import", done=file.tell(), total=size)),
        )
        yield Genotypes(format="vcf", samples=samples, variants=variants, notes=notes)


def _read_header(path: Path, pieces: Iterator[bytes]) -> tuple[list[str], int, bytes]:
    """The sample names, the number of header lines, and the text that was read beyond them."""
    number = 0
    for piece in pieces:
        start = 0
        while start < len(piece):
            end = piece.find(b"\n", start) + 1 or len(piece)
            line, start, number = piece[start:end].strip(), end, number + 1
            if line[:6].upper() == b"#CHROM":
                return _sample_names(f"{path}, line {number}", decode(line)), number, piece[end:]
            if line and not line.startswith(b"#"):
                raise InputError(
                    f"{path}, line {number}: a record comes before the #CHROM line that names the "
                    "samples. Restore the VCF's header."
                )
    raise InputError(f"{path} ends before its #CHROM line: it is truncated. Copy it again.")


def _sample_names(place: str, line: str) -> list[str]:
    columns = [column.strip() for column in line.split("\t")]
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
    lines: int,
    notes: Counter[str],
    on_progress: Callable[[], None],
) -> Iterator[Variants]:
    called = polyploid = 0
    previous = None
    for piece in pieces:
        records = native.parse_vcf(piece, samples)
        lines += records.lines
        unended = not piece.endswith(b"\n")
        if records.error:
            remedy = "Correct that line, or write the VCF again."
            if unended:
                remedy = "The file ends there, so it is probably truncated. Copy it again."
            raise InputError(f"{path}, line {lines}: {decode(records.error)}. {remedy}")
        called += records.called
        polyploid += records.polyploid_calls
        notes["multi-allelic sites, split into one variant for each ALT"] += records.multiallelic
        notes["records without GT, read as missing"] += records.without_genotypes
        notes["half calls, read as missing"] += records.half_calls
        notes["calls of more than two alleles, read as missing"] += records.polyploid_calls
        if records.positions:
            variants = _as_variants(records, samples)
            lacks_a_call = unended and piece.endswith(b"\t") and piece.count(b"\t") == 8 + samples
            if lacks_a_call or (unended and previous and _looks_cut(previous, variants, samples)):
                raise InputError(
                    f"{path}, line {lines}: the file ends inside its last call, so it is probably "
                    "truncated. Copy it again. If it is whole, add a final newline."
                )
            previous = variants
            yield variants
        on_progress()
    if polyploid > called:
        raise InputError(
            f"Most calls in {path} have more than two alleles, and polyploids are not supported. "
            "Give haploid or diploid calls."
        )
    if previous and not called:
        raise InputError(
            f"{path} has no genotypes: GT is absent or missing in every record. "
            "Give a VCF with called genotypes."
        )


def _as_variants(records: native.VcfRecords, samples: int) -> Variants:
    labels = decode(records.labels).split("\t")[:-1]
    bits = np.frombuffer(records.bits, np.uint8).reshape(-1, len(PLANES), row_bytes(samples))
    return Variants(
        contig=labels[0::4],
        position=np.frombuffer(records.positions, np.int64),
        id=labels[1::4],
        ref=labels[2::4],
        alt=labels[3::4],
        planes={name: bits[:, i] for i, name in enumerate(PLANES)},
        has_phase_set=np.frombuffer(records.phase_sets, np.bool_),
    )


def _looks_cut(previous: Variants, last: Variants, samples: int) -> bool:
    """Cut after its first allele, the file's last call would pass for a haploid one."""
    before, now = previous.planes["haploid"][-1], last.planes["haploid"][-1]
    byte, bit = divmod(samples - 1, 8)
    same_contig = previous.contig[-1] == last.contig[-1]
    was_diploid = not (before[byte] | previous.planes["missing"][-1, byte]) >> bit
    return bool(same_contig and was_diploid and now[byte] >> bit and count(now & ~before) == 1)
