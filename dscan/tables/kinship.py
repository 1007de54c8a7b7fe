"""Reading the relationship matrices of `dscan kinship`, GCTA and PLINK."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Ints, mirrored_parts
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, listing, quoted, size
from dscan.messages.errors import InputError
from dscan.options.kinship import possible_filesets
from dscan.options.limits import MAX_RELATIONSHIP, SAMPLE_TABLE
from dscan.tables.kinship_rows import OTHER_MEASURE, MatrixFile
from dscan.tables.reading import Row, best_split, plain_name, possible_splits
from dscan.tables.samples import Samples

# What PLINK and KING call their kinship coefficients, distances and identity by state or descent.
_OTHER_SUFFIXES = (".king", ".kin0", ".kin", ".dist", ".mdist", ".mibs", ".genome")
_FORM_SUFFIX = re.compile(r"\.(id|bin|gz|zst)$")
# PLINK writes six digits.
_MOST_ASYMMETRY = 1e-4


def read_kinship(prefix: str, samples: Samples, used: Flags) -> NDArray[np.float32]:
    """Read the relationships of the `used` ones of `samples`, as a whole matrix in their order.

    `prefix` may also be the name of one of the files.
    """
    path, ids = _find_fileset(prefix)
    listed = _read_ids(ids, samples)
    rows = _rows_of_used(ids, listed, samples, used)
    labels = [samples.label(sample) for sample in np.flatnonzero(used).tolist()]
    needed = 4 * len(rows) ** 2
    if needed > (free := available_memory()):
        raise InputError(
            f"The relationships of {counted(len(rows), 'sample')} in {path} take {size(needed)} "
            f"of memory, and {size(free)} is free. Take fewer samples, or a larger machine."
        )
    matrix = _read_matrix(MatrixFile(path, ids, len(listed.names)), rows, labels)
    _check_diagonal(path, matrix.diagonal())
    return matrix


def _find_fileset(prefix: str) -> tuple[Path, Path]:
    """Return the one matrix that `prefix` stands for, and its file of IDs."""
    filesets = [fileset for fileset in possible_filesets(prefix) if os.path.isfile(fileset[0])]
    if len(filesets) > 1:
        names = listing([os.path.basename(matrix) for matrix, _ in filesets])
        raise InputError(f"{prefix} stands for several matrices: {names}. Name the one to read.")
    if not filesets:
        is_other = os.path.isfile(prefix) and _FORM_SUFFIX.sub("", prefix).endswith(_OTHER_SUFFIXES)
        beside = (prefix + suffix + end for suffix in _OTHER_SUFFIXES for end in ("", ".id"))
        if is_other or any(map(os.path.isfile, beside)):
            raise InputError(f"By its files' names, {prefix} {OTHER_MEASURE}")
        raise InputError(
            f"There is no relationship matrix at {prefix}. Give the prefix of a .grm.bin or "
            ".grm.gz with its .grm.id, or of a .rel or .rel.bin with its .rel.id. `dscan kinship` "
            "makes one."
        )
    matrix, ids = map(Path, filesets[0])
    if not ids.is_file():
        raise InputError(f"{ids} is missing. It names the samples of {matrix.name}: put it there.")
    return matrix, ids


def _read_ids(path: Path, samples: Samples) -> Samples:
    """Read the samples of a matrix: IIDs, or FIDs and IIDs, with or without a header."""

    def count_known(rows: list[Row]) -> int:
        """Count the rows that name one of the study's samples."""
        return sum(not samples.spellings.isdisjoint(row.cells) for row in rows)

    splits = possible_splits(path, SAMPLE_TABLE.for_study(len(samples.names)))
    rows = best_split(splits, count_known).rows
    if not rows:
        raise InputError(f"{path} lists no samples. Restore it, or make the matrix again.")
    headings = [plain_name(cell) for cell in rows[0].cells]
    if "iid" in headings:
        rows = rows[1:]
    else:
        headings = ["fid", "iid"] if rows[0].cell(1) else ["iid"]
    names = [row.cell(headings.index("iid")) for row in rows]
    if "fid" not in headings:
        return Samples(names)
    return Samples(names, [row.cell(headings.index("fid")) for row in rows])


def _rows_of_used(path: Path, listed: Samples, samples: Samples, used: Flags) -> Ints:
    """Return the matrix's row for each used sample. The file `path` has `listed` its samples."""
    rows = np.full(len(used), -1)
    for row, candidates in enumerate(samples.matches(listed)):
        for sample in filter(used.__getitem__, candidates):
            name = quoted(listed.label(row))
            if len(candidates) > 1:
                raise InputError(
                    f"{len(candidates)} samples are named {name}, so {path} cannot be matched "
                    "with them. Give both FID and IID there, or rename the samples."
                )
            if rows[sample] >= 0:
                raise InputError(
                    f"{path} repeats the sample name {name}. Give each sample its own name, and "
                    "make the matrix again."
                )
            rows[sample] = row
    absent = [samples.label(sample) for sample in np.flatnonzero(used & (rows < 0)).tolist()]
    if absent:
        examples = listing([*map(listed.label, range(len(listed.names)))], 3)
        raise InputError(
            f"{path} lacks {len(absent):,} of the {counted(int(used.sum()), 'sample')} in use: "
            f"{listing(absent, 3)}. It names {examples or 'none'}. Name them alike, make the "
            "matrix of all samples, or leave those out with --exclude-samples."
        )
    return rows[used]


def _read_matrix(file: MatrixFile, rows: Ints, labels: list[str]) -> NDArray[np.float32]:
    """Return the entries between these `rows` of a file, whose samples have these `labels`."""
    matrix = np.zeros((len(rows), len(rows)), np.float32)
    offsets = np.argsort(rows)
    ascending = rows[offsets]
    has_upper_triangle = False
    for rank, entries in enumerate(file.read_rows(ascending.tolist())):
        values = entries[ascending[: ascending.searchsorted(len(entries))]]
        is_sound = np.abs(values) <= MAX_RELATIONSHIP
        if not is_sound.all():
            other = int(is_sound.argmin())
            raise InputError(
                f"{file.path} has {values[other]:g} for the samples {labels[offsets[rank]]} and "
                f"{labels[offsets[other]]}. Leave out samples that have few calls, and variants "
                "that do not vary, and make the matrix again."
            )
        matrix[offsets[rank], offsets[: len(values)]] = values
        has_upper_triangle = has_upper_triangle or bool(values[rank + 1 :].any())
    if has_upper_triangle:
        _check_symmetry(file.path, matrix, labels)
    diagonal = matrix.diagonal().copy()
    # Of a triangle in another order, each entry is now on one side of the diagonal or the other.
    for _, _, part, mirrored in mirrored_parts(matrix):
        part[:] = mirrored[:] = (part + mirrored) / (2 if has_upper_triangle else 1)
    np.fill_diagonal(matrix, diagonal)
    return matrix


def _check_symmetry(path: Path, matrix: Array, labels: list[str]) -> None:
    """Refuse a square matrix whose two triangles differ by more than rounding explains."""
    tolerance = _MOST_ASYMMETRY * np.abs(matrix.diagonal()).max(initial=1)
    for first_row, first_column, part, mirrored in mirrored_parts(matrix):
        for row, column in np.argwhere(np.abs(part - mirrored) > tolerance)[:1].tolist():
            raise InputError(
                f"{path} is not symmetric: it has both {part[row, column]:g} and "
                f"{mirrored[row, column]:g} for the samples {labels[first_row + row]} and "
                f"{labels[first_column + column]}. Make the matrix again."
            )


def _check_diagonal(path: Path, diagonal: Array) -> None:
    """Refuse a matrix whose diagonal is that of distances, or of KING's coefficients."""
    for value in (0, 0.5):
        if len(diagonal) > 1 and np.all(diagonal == value):
            raise InputError(f"With a diagonal of {value:g}, {path} {OTHER_MEASURE}")
