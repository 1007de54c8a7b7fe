"""PLINK 1 binary filesets: .bed, .bim and .fam."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.calls import MAX_POSITION, Bits, Genotypes, Variants, pack, row_bytes
from dscan.errors import InputError
from dscan.formats.streams import numbered_lines, open_file
from dscan.progress import Progress, Reporter

_SUFFIXES = (".bed", ".bim", ".fam")
_MAGIC = b"\x6c\x1b"
_HEADER_BYTES = 3
_BATCH_BYTES = 1 << 20


def recognise(path: Path) -> list[Path] | None:
    named = path.suffix in _SUFFIXES
    prefix = path.with_suffix("") if named else path
    files = [Path(f"{prefix}{suffix}") for suffix in _SUFFIXES]
    if (path.is_file() and not named) or not any(file.is_file() for file in files):
        return None
    for file in files:
        if not file.is_file():
            raise InputError(
                f"{file} is missing. A PLINK fileset needs its .bed, .bim and .fam side by side."
            )
    return files


@contextmanager
def read(files: list[Path], report: Reporter) -> Iterator[Genotypes]:
    bed, bim, fam = files
    people = [columns for _, columns in _six_columns(fam)]
    if not people:
        raise InputError(f"{fam} lists no samples. Restore it, or write the fileset again.")
    n_variants = sum(1 for _ in _six_columns(bim))
    notes: Counter[str] = Counter()
    with open_file(bed) as file:
        by_variant = _check_bed(files, file, len(people), n_variants)
        batches = _by_variant if by_variant else _by_sample
        yield Genotypes(
            format="bed",
            samples=[person[1] for person in people],
            families=[person[0] for person in people],
            phenotypes=[person[5] for person in people],
            variants=_with_labels(batches(file, len(people), n_variants, report), bim, notes),
            plink_contigs=True,
            notes=notes,
        )


def _six_columns(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            continue
        # Names may hold spaces if tabs alone separate the columns.
        columns = [column.strip() for column in line.strip().split("\t")]
        if len(columns) != 6 or not all(columns):
            columns = line.split()
        # GEMMA keeps more phenotypes after the .fam's sixth column, and PLINK ignores them.
        if len(columns) < 6 or (len(columns) > 6 and path.suffix == ".bim"):
            raise InputError(
                f"{path}, line {number}: expected 6 columns separated by spaces or tabs, found "
                f"{len(columns)}. Correct that line or, if the file is truncated, copy it again."
            )
        yield number, columns


def _check_bed(files: list[Path], file: BufferedReader, samples: int, variants: int) -> bool:
    """Whether the .bed is variant-major, having checked that it fits its .bim and .fam."""
    bed, bim, fam = files
    header = file.read(_HEADER_BYTES)
    if header not in (_MAGIC + b"\0", _MAGIC + b"\1"):
        raise InputError(
            f"{bed} does not start like a PLINK .bed. Write it again with `plink --make-bed`."
        )
    by_variant = header[2] == 1
    rows, columns = (variants, samples) if by_variant else (samples, variants)
    expected, actual = _HEADER_BYTES + rows * ((columns + 3) // 4), bed.stat().st_size
    if actual != expected:
        raise InputError(
            f"{bed} has {actual:,} bytes, but the {variants:,} variants of {bim.name} and the "
            f"{samples:,} samples of {fam.name} need {expected:,}. One of the three is truncated, "
            "was edited or belongs to another fileset. Copy all three again."
        )
    return by_variant


def _by_variant(
    file: BufferedReader, samples: int, variants: int, report: Reporter
) -> Iterator[dict[str, Bits]]:
    width = (samples + 3) // 4
    step = max(1, min(_BATCH_BYTES // width, 8192))
    real = pack(np.ones(samples, np.bool_))
    padding: set[int] = set()
    for start in range(0, variants, step):
        rows = min(step, variants - start)
        codes = np.zeros((rows, 2 * row_bytes(samples)), np.uint8)
        codes[:, :width] = np.frombuffer(file.read(rows * width), np.uint8).reshape(rows, width)
        # Writers fill a row's spare bits with one value. Calls there belong to unlisted samples.
        padding |= set(np.unique(codes[:, width - 1] >> 2 * (samples % 4 or 4)).tolist())
        if len(padding) > 2:
            raise InputError(
                f"{file.name} holds calls for more than the {samples:,} samples of its .fam, which "
                "must have lost lines. Restore the .fam."
            )
        words = codes.view(np.uint64)
        yield _planes(_even_bits(words), _even_bits(words >> np.uint64(1)), real)
        report(Progress(stage="import", done=(start + rows) * width, total=variants * width))


def _by_sample(
    file: BufferedReader, samples: int, variants: int, report: Reporter
) -> Iterator[dict[str, Bits]]:
    width = (variants + 3) // 4
    step = max(1, 4 * _BATCH_BYTES // samples)
    real = pack(np.ones(samples, np.bool_))
    for start in range(0, width, step):
        codes = np.empty((samples, min(step, width - start)), np.uint8)
        for sample, row in enumerate(codes):
            file.seek(_HEADER_BYTES + sample * width + start)
            file.readinto(row.data)
        bits = np.unpackbits(codes, axis=1, bitorder="little").T[: 2 * (variants - 4 * start)]
        yield _planes(pack(bits[0::2] == 1), pack(bits[1::2] == 1), real)
        done = (start + codes.shape[1]) * samples
        report(Progress(stage="import", done=done, total=width * samples))


def _even_bits(words: np.typing.NDArray[np.uint64]) -> Bits:
    words = words & np.uint64(0x5555555555555555)
    for shift, mask in enumerate(
        [0x3333333333333333, 0x0F0F0F0F0F0F0F0F, 0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0xFFFFFFFF]
    ):
        words |= words >> np.uint64(1 << shift)
        words &= np.uint64(mask)
    return words.astype(np.uint32).view(np.uint8)


def _planes(low: Bits, high: Bits, real: Bits) -> dict[str, Bits]:
    """Codes, high bit first: 00 two of the .bim's column 5, 01 missing, 10 one, 11 none."""
    return {
        "het": high & ~low & real,
        "hom_alt": ~(high | low) & real,
        "missing": low & ~high & real,
    }


def _with_labels(
    batches: Iterator[dict[str, Bits]], bim: Path, notes: Counter[str]
) -> Iterator[Variants]:
    lines = _six_columns(bim)
    for planes in batches:
        rows = list(islice(lines, len(planes["het"])))
        position = np.array([_position(bim, number, row[3]) for number, row in rows], np.int64)
        notes["negative positions, read as unknown (0)"] += int(np.count_nonzero(position < 0))
        contig, ids, _, _, alt, ref = list(zip(*(row for _, row in rows), strict=True))
        yield Variants(
            contig=contig, position=np.maximum(position, 0), id=ids, ref=ref, alt=alt, planes=planes
        )


def _position(bim: Path, number: int, text: str) -> int:
    try:
        # R writes 100000 as 1e+05.
        value = float(text)
    except ValueError:
        value = np.nan
    if not value.is_integer() or abs(value) > MAX_POSITION:
        raise InputError(
            f"{bim}, line {number}: the position in column 4 is {text!r}, not a whole number up "
            "to 2^40. Correct it; write 0 if it is unknown."
        )
    return int(value)
