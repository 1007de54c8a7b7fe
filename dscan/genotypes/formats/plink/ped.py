"""PLINK's text filesets: .ped with .map, and .tped with .tfam."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import check_limits, decode, numbered_lines
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats.alleles import LONG, Site, single_characters
from dscan.genotypes.formats.plink import files as plink
from dscan.genotypes.formats.plink.missing import letters_to_variants, missing_words
from dscan.genotypes.formats.reading import ReadContext, batch_rows
from dscan.genotypes.formats.transpose import transposing
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import FILESET_VARIANTS

_TOP_ROWS = 10
_LongAlleles = dict[int, list[str]]
"""Each variant's alleles of several letters, in the order of their codes."""


@contextmanager
def read_ped(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a .ped with its .map. The whole .ped is read and transposed first."""
    ped, map_file = files
    check_limits(map_file, FILESET_VARIANTS)
    count = sum(1 for _ in _map_rows(map_file))
    if not count:
        raise InputError(f"{map_file} has no variants. Restore it, or write the fileset again.")
    pedigree: list[list[str]] = []
    long_alleles: _LongAlleles = {}
    words = missing_words(context.options)
    with transposing(ped, context) as transposer:
        lines = (numbered for numbered in transposer.lines() if not numbered[1].startswith(b"#"))
        top = list(islice(lines, _TOP_ROWS))
        if not top:
            raise InputError(f"{ped} lists no samples. Restore it, or write the fileset again.")
        columns = plink.stated_pedigree(context.options) or _infer_pedigree(files, top, count)
        listed = f"variants of {map_file.name}"
        for number, line in chain(top, lines):
            person, calls = _split_labels(line, len(columns))
            where = f"{ped}, line {number}"
            transposer.append(
                _parse_alleles(where, calls, count, listed, long_alleles, words, by_variant=True)
            )
            pedigree.append(plink.as_fam_row(columns, person))

        def variants() -> Iterator[VariantBatch]:
            """Yield the transposed calls in batches, labelled by the lines of the .map."""
            rows = _map_rows(map_file)
            for start, codes in transposer.batches():
                sites = [_parse_site(map_file, *row, context) for row in islice(rows, len(codes))]
                names = [long_alleles.get(start + offset, []) for offset in range(len(codes))]
                yield letters_to_variants(ped, sites, codes, names, context)

        yield plink.fam_genotypes("ped", pedigree, variants())


@contextmanager
def read_tped(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open a .tped with its .tfam."""
    tped, tfam = files
    pedigree = plink.read_fam(tfam, context.options)
    words = missing_words(context.options)
    listed = f"samples of {tfam.name}"

    def rows() -> Iterator[tuple[Site, Codes, list[str]]]:
        """Yield the site, the letter codes and the long alleles of each line of the .tped."""
        for number, line in context.lines(tped):
            if not line.startswith(b"#"):
                labels, calls = _split_labels(line, 4)
                long_alleles: _LongAlleles = {}
                where = f"{tped}, line {number}"
                codes = _parse_alleles(
                    where, calls, len(pedigree), listed, long_alleles, words, by_variant=False
                )
                yield _parse_site(tped, number, labels, context), codes, long_alleles.get(0, [])

    def variants() -> Iterator[VariantBatch]:
        """Yield the lines of the .tped as batches of variants."""
        remaining = rows()
        while batch := list(islice(remaining, batch_rows(len(pedigree)))):
            sites, codes, names = zip(*batch, strict=True)
            yield letters_to_variants(tped, sites, np.array(codes), names, context)

    yield plink.fam_genotypes("tped", pedigree, variants())


def _infer_pedigree(files: list[Path], top: list[tuple[int, bytes]], variants: int) -> list[str]:
    """Infer which pedigree columns come before the calls of a .ped, from its first rows."""
    rows = [line.split() for _, line in top]
    # In PLINK's compound genotypes, a call is one cell: AC for A C.
    is_compound = len(rows[0]) <= variants + 6 and all(len(c) == 2 for c in rows[0][-variants:])
    call_cells = variants if is_compound else 2 * variants
    width = len(rows[0]) - call_cells
    if not (0 < width < 6 or width == 7) or any(len(row) != len(rows[0]) for row in rows):
        return plink.PEDIGREE
    # With a .map that is too long, the last of the six columns would pass for calls.
    spare = {decode(cell) for row in rows for cell in row[width:6]} - {"0", "00"}
    are_calls = all(re.fullmatch(r"[ACGTNIDB.?*-]+", cell) for cell in spare)
    labels = [[decode(cell) for cell in row[:2]] for row in rows]
    columns = plink.usual_pedigree(width, labels)
    if columns and (are_calls or (width == 1 and not is_compound)):
        return columns
    raise InputError(
        f"{files[0]}, line {top[0][0]}: it has {len(rows[0]) - 6:,} alleles, but the {variants:,} "
        f"variants of {files[1].name} need {call_cells:,}. If the rows begin "
        f"with {counted(width, 'column')} in place of fid,iid,parents,sex,pheno, name those with "
        "--pedigree-columns. Else one of the files is truncated: copy both again."
    )


def _map_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the three or four cells of each line of a .map."""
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


def _parse_site(path: Path, line: int, columns: list[str], context: ReadContext) -> Site:
    """Parse a variant's labels from the cells of a .map or the first four of a .tped."""
    position = plink.parse_position(path, line, columns[-1], context)
    cm = plink.parse_centimorgans(columns[2]) if len(columns) > 3 else 0.0
    return Site(columns[0], position, columns[1], ".", (), cm=cm)


def _split_labels(line: bytes, labels: int) -> tuple[list[str], bytes]:
    """Split a line into its first `labels` cells and the text of its calls."""
    cells = line.split(None, labels)
    return [decode(cell) for cell in cells[:labels]], b"".join(cells[labels:]).strip()


def _parse_alleles(
    where: str,
    text: bytes,
    calls: int,
    listed: str,
    long_alleles: _LongAlleles,
    missing: set[bytes],
    *,
    by_variant: bool,
) -> Codes:
    """Parse the alleles of one line into [call, copy] letter codes.

    Alleles of several letters are added to `long_alleles`. `by_variant` says that each call is of
    another variant. `where` and `listed` are words for errors.
    """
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
            f"{where}: it has {len(cells):,} alleles, but the {calls:,} {listed} need "
            f"{2 * calls:,}. Correct that line or, if a file is truncated, copy it again."
        )
    cells = [b"N" if c.lower() in missing else b"-" if c == b"--" else c for c in cells]
    row = bytearray(len(cells))
    for column, cell in enumerate(cells):
        if len(cell) == 1 and cell[0] < LONG:
            row[column] = cell[0]
            continue
        names = long_alleles.setdefault(column // 2 if by_variant else 0, [])
        name = decode(cell)
        if name not in names:
            if len(names) == 256 - LONG:
                raise InputError(
                    f"{where}: a variant has more than {len(names)} alleles that are longer than "
                    "one letter. Remove it, or give the genotypes as a VCF."
                )
            names.append(name)
        row[column] = LONG + names.index(name)
    return np.frombuffer(row, np.uint8).reshape(calls, 2)
