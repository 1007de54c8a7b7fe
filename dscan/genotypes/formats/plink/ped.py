"""PLINK's text filesets: .ped with .map, and .tped with .tfam."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import check_limits, decode, numbered_lines
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.formats.alleles import LONG, Site, single_characters
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.plink.missing import as_variants, missing_words
from dscan.genotypes.formats.reading import Reading, batch_rows
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_VARIANTS

_TOP_ROWS = 10
_LongAlleles = dict[int, list[str]]
"""By variant, in the order of their codes."""


@contextmanager
def read_ped(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    ped, map_ = files
    check_limits(map_, FILESET_VARIANTS)
    count = sum(1 for _ in _map_rows(map_))
    if not count:
        raise InputError(f"{map_} has no variants. Restore it, or write the fileset again.")
    people: list[list[str]] = []
    long: _LongAlleles = {}
    words = missing_words(reading.options)
    with transposing(ped, reading) as turned:
        lines = (numbered for numbered in turned.lines() if not numbered[1].startswith(b"#"))
        if not (top := list(islice(lines, _TOP_ROWS))):
            raise InputError(f"{ped} lists no samples. Restore it, or write the fileset again.")
        columns = plink.stated_pedigree(reading.options) or _pedigree(files, top, count)
        for number, line in chain(top, lines):
            person, calls = _split(line, len(columns))
            place, listed = f"{ped}, line {number}", f"variants of {map_.name}"
            turned.append(_codes(place, calls, count, listed, long, words, by_variant=True))
            people.append(plink.as_person(columns, person))

        def variants() -> Iterator[Variants]:
            rows = _map_rows(map_)
            for start, codes in turned.batches():
                sites = [_site(map_, *row, reading) for row in islice(rows, len(codes))]
                names = [long.get(start + row, []) for row in range(len(codes))]
                yield as_variants(ped, sites, codes, names, reading)

        yield plink.of_people("ped", people, variants())


@contextmanager
def read_tped(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    tped, tfam = files
    people = plink.read_fam(tfam, reading.options)
    words = missing_words(reading.options)

    def rows() -> Iterator[tuple[Site, Codes, list[str]]]:
        for number, line in reading.lines(tped):
            if not line.startswith(b"#"):
                labels, calls = _split(line, 4)
                long: _LongAlleles = {}
                place, listed = f"{tped}, line {number}", f"samples of {tfam.name}"
                codes = _codes(place, calls, len(people), listed, long, words, by_variant=False)
                yield _site(tped, number, labels, reading), codes, long.get(0, [])

    def variants() -> Iterator[Variants]:
        remaining = rows()
        while batch := list(islice(remaining, batch_rows(len(people)))):
            sites, codes, names = zip(*batch, strict=True)
            yield as_variants(tped, sites, np.array(codes), names, reading)

    yield plink.of_people("tped", people, variants())


def _pedigree(files: list[Path], top: list[tuple[int, bytes]], variants: int) -> list[str]:
    """The columns before the calls, from how many cells the first rows have."""
    rows = [line.split() for _, line in top]
    is_compound = len(rows[0]) <= variants + 6 and all(len(c) == 2 for c in rows[0][-variants:])
    width = len(rows[0]) - variants * (1 if is_compound else 2)
    if not (0 < width < 6 or width == 7) or any(len(row) != len(rows[0]) for row in rows):
        return plink.PEDIGREE
    # With a .map that is too long, the last of the six columns would pass for calls.
    spare = {decode(cell) for row in rows for cell in row[width:6]} - {"0", "00"}
    are_calls = all(re.fullmatch(r"[ACGTNIDB.?*-]+", cell) for cell in spare)
    labels = [[decode(cell) for cell in row[:2]] for row in rows]
    if (are_calls or (width == 1 and not is_compound)) and (
        columns := plink.usual_pedigree(width, labels)
    ):
        return columns
    raise InputError(
        f"{files[0]}, line {top[0][0]}: it has {len(rows[0]) - 6:,} alleles, but the {variants:,} "
        f"variants of {files[1].name} need {variants * (2 - is_compound):,}. If the rows begin "
        f"with {counted(width, 'column')} in place of fid,iid,parents,sex,pheno, name those with "
        "--pedigree-columns. Else one of the files is truncated: copy both again."
    )


def _map_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in numbered_lines(path):
        if line.startswith("#"):
            continue
        columns = line.split()
        if len(columns) not in (3, 4):
            raise InputError(
                f"{path}, line {number}: expected a chromosome, an ID, optional centimorgans and a "
                f"position, but found {len(columns)} columns. Correct that line."
            )
        yield number, columns


def _site(path: Path, line: int, columns: list[str], reading: Reading) -> Site:
    position = plink.position_of(path, line, columns[-1], reading)
    cm = plink.centimorgans(columns[2]) if len(columns) > 3 else 0.0
    return Site(columns[0], position, columns[1], ".", (), cm=cm)


def _split(line: bytes, labels: int) -> tuple[list[str], bytes]:
    cells = line.split(None, labels)
    return [decode(cell) for cell in cells[:labels]], b"".join(cells[labels:]).strip()


def _codes(
    place: str,
    text: bytes,
    calls: int,
    listed: str,
    long: _LongAlleles,
    missing: set[bytes],
    *,
    by_variant: bool,
) -> Codes:
    """[call, copy] codes. `by_variant` says that each call is of another variant."""
    codes = single_characters(text, b" \t")
    if codes is not None and len(codes) == 2 * calls:
        return codes.reshape(calls, 2)
    cells = text.split()
    # PLINK's compound genotypes: AC for A C.
    if len(cells) == calls and text.isascii():
        pairs = [b"NN" if cell != b"00" and cell.lower() in missing else cell for cell in cells]
        if all(len(pair) == 2 for pair in pairs):
            return np.frombuffer(b"".join(pairs), np.uint8).reshape(calls, 2)
    if len(cells) != 2 * calls:
        raise InputError(
            f"{place}: it has {len(cells):,} alleles, but the {calls:,} {listed} need "
            f"{2 * calls:,}. Correct that line or, if a file is truncated, copy it again."
        )
    cells = [b"N" if c.lower() in missing else b"-" if c == b"--" else c for c in cells]
    row = bytearray(len(cells))
    for column, cell in enumerate(cells):
        if len(cell) == 1 and cell[0] < LONG:
            row[column] = cell[0]
            continue
        names, name = long.setdefault(column // 2 if by_variant else 0, []), decode(cell)
        if name not in names:
            if len(names) == 256 - LONG:
                raise InputError(
                    f"{place}: a variant has more than {len(names)} alleles that are longer than "
                    "one letter. Remove it, or give the genotypes as a VCF."
                )
            names.append(name)
        row[column] = LONG + names.index(name)
    return np.frombuffer(row, np.uint8).reshape(calls, 2)
