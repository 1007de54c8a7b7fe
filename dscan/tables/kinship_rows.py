"""The forms in which GCTA and PLINK write a symmetric matrix, read a row at a time."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from dscan.arrays import Array
from dscan.fs.streams import lines_of, open_file
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import RELATIONSHIP_TEXT

OTHER_MEASURE = (
    "seems to hold distances or KING's kinship coefficients, and not genomic relationships. Make "
    "the matrix with `dscan kinship`, or with PLINK's --make-rel or --make-grm-bin."
)
"""The end of an error's sentence, whose subject is the file."""

Lines = list[tuple[int, bytes]]
"""Lines of text, each after its number."""


@dataclass(frozen=True)
class MatrixFile:
    """A file with a square matrix or its lower triangle, for the `samples` that `ids` lists."""

    path: Path
    ids: Path
    samples: int

    def read_rows(self, wanted: list[int]) -> Iterator[Array]:
        """Yield the `wanted` rows, which ascend. Each goes to the diagonal, or else to the end."""
        if self.path.suffix == ".bin":
            return self._binary_rows(wanted)
        return self._text_rows(set(wanted))

    def _binary_rows(self, wanted: list[int]) -> Iterator[Array]:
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

    def _text_rows(self, wanted: set[int]) -> Iterator[Array]:
        """Yield the rows of PLINK's .rel, which has a line for each, or of GCTA's list."""
        is_list = self.ids.name.endswith(".grm.id")
        with closing(lines_of(self.path, RELATIONSHIP_TEXT)) as lines:
            for row in range(self.samples):
                line_count = row + 1 if is_list else 1
                taken = list(islice(lines, line_count))
                if len(taken) < line_count:
                    lacks_diagonal = row == self.samples - 1 and not taken
                    raise self._misfit(f"ends after {counted(row, 'row')}", lacks_diagonal)
                if row in wanted:
                    yield self._listed_row(row, taken) if is_list else self._plain_row(row, taken)
            if next(lines, None):
                raise self._misfit("has more rows")

    def _plain_row(self, row: int, lines: Lines) -> Array:
        """Parse the one line that holds a row."""
        entries: Array = self._parse(lines)[0]
        if len(entries) not in (row + 1, self.samples):
            raise self._misfit(f"has {counted(len(entries), 'number')} on line {lines[0][0]}")
        return entries

    def _listed_row(self, row: int, lines: Lines) -> Array:
        """Parse a row's lines, which each have two samples' numbers, a count and the entry."""
        cells = self._parse(lines)
        pairs = np.column_stack([np.full(row + 1, row + 1), np.arange(1, row + 2)])
        if cells.shape[1] != 4 or not np.array_equal(cells[:, :2], pairs):
            raise InputError(
                f"{self.path}, from line {lines[0][0]}: expected sample {row + 1} with each sample "
                "up to itself, in order, and then a count and their relationship. Make the "
                "matrix again."
            )
        return cells[:, 3]

    def _parse(self, lines: Lines) -> Array:
        """Parse lines of numbers as [line, column]."""
        try:
            return np.loadtxt([text for _, text in lines], comments=None, ndmin=2)
        except ValueError as error:
            raise InputError(
                f"{self.path}, from line {lines[0][0]}: expected only numbers between spaces or "
                "tabs, without names or a header. Give the file as GCTA or PLINK wrote it."
            ) from error

    def _misfit(self, finding: str, lacks_diagonal: bool = False) -> InputError:
        """Make the error for a matrix whose size is not that of its file of IDs."""
        message = (
            f"{self.ids} lists {counted(self.samples, 'sample')}, but {self.path.name} {finding}. "
            "Give the two files as they were written together, or copy them again."
        )
        if lacks_diagonal:
            message += f" If it is a triangle without its diagonal, it {OTHER_MEASURE}"
        return InputError(message)
