"""Reading the relationship matrices of `dscan kinship`, GCTA and PLINK."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Flags, Ints, mirrored_parts
from dscan.fs.streams import lines_of, open_file
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, listing, quoted, size
from dscan.messages.errors import InputError
from dscan.options.kinship import possible_filesets
from dscan.options.limits import MAX_RELATIONSHIP, RELATIONSHIP_TEXT, SAMPLE_TABLE
from dscan.tables.cells import plain_name
from dscan.tables.reader import open_table
from dscan.tables.sample_table import naming_rows, refuse_ambiguous
from dscan.tables.samples import Samples

# What PLINK and KING call their kinship coefficients, distances and identity by state or descent.
_OTHER_SUFFIXES = (".king", ".kin0", ".kin", ".dist", ".mdist", ".mibs", ".genome")
_FORM_SUFFIX = re.compile(r"\.(id|bin|gz|zst)$")
_OTHER_MEASURE = (
    "seems to hold distances or KING's kinship coefficients, and not genomic relationships. Make "
    "the matrix with `dscan kinship`, or with PLINK's --make-rel or --make-grm-bin."
)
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
    matrix = _read_matrix(_MatrixFile(path, ids, len(listed.names)), rows, labels)
    for value in (0, 0.5):
        if len(matrix) > 1 and np.all(matrix.diagonal() == value):
            raise InputError(f"With a diagonal of {value:g}, {path} {_OTHER_MEASURE}")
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
            raise InputError(f"By its files' names, {prefix} {_OTHER_MEASURE}")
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
    limits = SAMPLE_TABLE.for_study(len(samples.names))
    rows = [*open_table(path, limits, lambda rows: len(naming_rows(rows, samples))).rows()]
    if not rows:
        raise InputError(f"{path} lists no samples. Restore it, or make the matrix again.")
    headings = [plain_name(cell) for cell in rows[0].cells]
    if "iid" in headings:
        rows = rows[1:]
    else:
        headings = ["fid", "iid"] if rows[0].cell(1) else ["iid"]
    columns = [headings.index(heading) for heading in ("iid", "fid") if heading in headings]
    return Samples(*([row.cell(column) for row in rows] for column in columns))


def _rows_of_used(path: Path, listed: Samples, samples: Samples, used: Flags) -> Ints:
    """Return the matrix's row for each used sample. The file `path` has `listed` its samples."""
    matches = samples.match(listed)
    rows = np.full(len(used), -1)
    for row in np.flatnonzero((matches >= 0) & used[matches.clip(0)]).tolist():
        if rows[matches[row]] >= 0:
            raise InputError(
                f"{path} repeats the sample name {quoted(listed.label(row))}. Give each sample "
                "its own name, and make the matrix again."
            )
        rows[matches[row]] = row
    absent = [samples.label(sample) for sample in np.flatnonzero(used & (rows < 0)).tolist()]
    if absent:
        refuse_ambiguous(listed, matches, lambda _: str(path))
        examples = listing([*map(listed.label, range(len(listed.names)))], 3)
        raise InputError(
            f"{path} lacks {len(absent):,} of the {counted(int(used.sum()), 'sample')} in use: "
            f"{listing(absent, 3)}. It names {examples or 'none'}. Name them alike, make the "
            "matrix of all samples, or leave those out with --exclude-samples."
        )
    return rows[used]


def _read_matrix(file: "_MatrixFile", rows: Ints, labels: list[str]) -> NDArray[np.float32]:
    """Return the entries between these `rows` of a file, whose samples have these `labels`."""
    matrix = np.zeros((len(rows), len(rows)), np.float32)
    offsets = np.argsort(rows)
    ascending = rows[offsets]
    has_upper_triangle = False
    read_rows = file.binary_rows if file.path.suffix == ".bin" else file.text_rows
    for rank, entries in enumerate(read_rows(ascending.tolist())):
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
    diagonal = matrix.diagonal().copy()
    tolerance = _MOST_ASYMMETRY * np.abs(diagonal).max(initial=1)
    for first_row, first_column, part, mirrored in mirrored_parts(matrix):
        if has_upper_triangle and (is_unlike := np.abs(part - mirrored) > tolerance).any():
            row, column = np.argwhere(is_unlike)[0]
            raise InputError(
                f"{file.path} is not symmetric: it has both {part[row, column]:g} and "
                f"{mirrored[row, column]:g} for the samples {labels[first_row + row]} and "
                f"{labels[first_column + column]}. Make the matrix again."
            )
        # Of a triangle in another order, each entry is on one side of the diagonal or the other.
        part[:] = mirrored[:] = (part + mirrored) / (2 if has_upper_triangle else 1)
    np.fill_diagonal(matrix, diagonal)
    return matrix


class _MatrixFile(NamedTuple):
    """A file with a square matrix or its lower triangle, for the `samples` that `ids` lists."""

    path: Path
    ids: Path
    samples: int

    def binary_rows(self, wanted: list[int]) -> Iterator[Array]:
        """Yield rows of single or double precision. The file's size tells which, and the shape."""
        samples = self.samples
        triangle = samples * (samples + 1) // 2
        forms = {
            width * entries: (width, entries == triangle)
            for width in (8, 4)
            for entries in (samples * samples, triangle)
            if self.ids.name.endswith(".rel.id") or (width, entries) == (4, triangle)
        }
        with open_file(self.path) as file:
            size = self.path.stat().st_size
            if size not in forms:
                lacks_diagonal = size in (4 * (triangle - samples), 8 * (triangle - samples))
                raise self._misfit(f"has {counted(size, 'byte')}", lacks_diagonal)
            width, is_triangle = forms[size]
            # Unlike a map of the file, reading leaves none of its pages in this process.
            for row in wanted:
                file.seek(width * (row * (row + 1) // 2 if is_triangle else row * samples))
                length = row + 1 if is_triangle else samples
                yield np.frombuffer(file.read(width * length), f"<f{width}")

    def text_rows(self, wanted: list[int]) -> Iterator[Array]:
        """Yield the rows of PLINK's .rel, which has a line for each, or of GCTA's list."""
        is_wanted = np.isin(np.arange(self.samples), wanted)
        is_list = self.ids.name.endswith(".grm.id")
        with closing(lines_of(self.path, RELATIONSHIP_TEXT)) as lines:
            for row in range(self.samples):
                line_count = row + 1 if is_list else 1
                taken = list(islice(lines, line_count))
                if len(taken) < line_count:
                    lacks_diagonal = row == self.samples - 1 and not taken
                    raise self._misfit(f"ends after {counted(row, 'row')}", lacks_diagonal)
                if is_wanted[row]:
                    yield self._parse_row(row, taken, is_list)
            if next(lines, None):
                raise self._misfit("has more rows")

    def _parse_row(self, row: int, lines: list[tuple[int, bytes]], is_list: bool) -> Array:
        """Parse a row's one line, or its lines of two samples' numbers, a count and the entry."""
        place = f"{self.path}, from line {lines[0][0]}"
        try:
            cells = np.loadtxt([text for _, text in lines], comments=None, ndmin=2)
        except ValueError as error:
            raise InputError(
                f"{place}: expected only numbers between spaces or tabs, without names or a "
                "header. Give the file as GCTA or PLINK wrote it."
            ) from error
        if not is_list:
            if cells.size not in (row + 1, self.samples):
                raise self._misfit(f"has {counted(cells.size, 'number')} on line {lines[0][0]}")
            return cells.ravel()
        pairs = np.column_stack([np.full(row + 1, row + 1), np.arange(1, row + 2)])
        if cells.shape[1] != 4 or not np.array_equal(cells[:, :2], pairs):
            raise InputError(
                f"{place}: expected sample {row + 1} with each sample up to itself, in order, and "
                "then a count and their relationship. Make the matrix again."
            )
        return cells[:, 3]

    def _misfit(self, finding: str, lacks_diagonal: bool = False) -> InputError:
        """Make the error for a matrix whose size is not that of its file of IDs."""
        message = (
            f"{self.ids} lists {counted(self.samples, 'sample')}, but {self.path.name} {finding}. "
            "Give the two files as they were written together, or copy them again."
        )
        if lacks_diagonal:
            message += f" If it is a triangle without its diagonal, it {_OTHER_MEASURE}"
        return InputError(message)
