"""Turns rows of samples into rows of variants, by way of a temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import check_limits
from dscan.genotypes.formats.reading import ReadContext, batch_rows, check_sample_count
from dscan.messages.errors import InputError
from dscan.options.limits import SHORT_SAMPLE_ROWS

SLAB_BYTES = 32 << 20
# Of the progress, this much is for reading the text and the rest for decoding what was turned.
_FIRST_PASS = 0.7
# Short rows are counted far quicker than they are parsed, so a flood of them is looked for early.
_MANY_ROWS = 50_000
_SHORT_ROW = 50


class Transposer:
    """Takes a row for each sample, as [variant] or [variant, copy] codes, all of one shape."""

    def __init__(self, path: Path, spill: IO[bytes], context: ReadContext) -> None:
        self._path = path
        self._spill = spill
        self._context = context
        self._rows: list[Codes] = []
        self._slabs: list[tuple[int, int]] = []
        """For each slab of samples in the temporary file: its offset and its number of samples."""
        self.shape: tuple[int, ...] = ()
        self.samples = 0

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield the input's lines that are not blank, numbered from 1, and report the progress."""
        return self._context.lines(self._path, _FIRST_PASS)

    def append(self, row: Codes) -> None:
        """Add the next sample's row."""
        self.shape = row.shape
        self.samples += 1
        check_sample_count(self._path, self.samples)
        if self.samples == _MANY_ROWS and row.size < _SHORT_ROW:
            check_limits(self._path, SHORT_SAMPLE_ROWS)
        self._rows.append(row)
        if len(self._rows) * (row.size + 200) >= SLAB_BYTES:
            self._flush()

    def batches(self) -> Iterator[tuple[int, Codes]]:
        """Yield the number of each batch's first variant, and its transposed codes.

        The codes are [variant, sample] or [variant, sample, copy].
        """
        self._flush()
        variants, *copies = self.shape
        step = batch_rows(self.samples)
        width = int(np.prod(copies))
        for start in range(0, variants, step):
            rows = min(step, variants - start)
            parts = []
            for offset, samples in self._slabs:
                self._spill.seek(offset + start * samples * width)
                raw = self._spill.read(rows * samples * width)
                parts.append(np.frombuffer(raw, np.uint8).reshape(rows, samples, *copies))
            self._context.advance(_FIRST_PASS + (1 - _FIRST_PASS) * (start + rows) / variants)
            yield start, np.concatenate(parts, axis=1)

    def _flush(self) -> None:
        """Write the buffered samples' rows to the temporary file, as one transposed slab."""
        if not self._rows:
            return
        self._slabs.append((self._spill.tell(), len(self._rows)))
        try:
            self._spill.write(np.array(self._rows).swapaxes(0, 1).tobytes())
            self._spill.flush()
        except OSError as error:
            raise InputError(
                f"Reading {self._path} needs room in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with as much free space as the uncompressed file takes."
            ) from error
        self._rows.clear()


@contextmanager
def transposing(path: Path, context: ReadContext) -> Iterator[Transposer]:
    """Provide a `Transposer` for the file at `path`, and delete its temporary file afterwards."""
    with tempfile.TemporaryFile() as spill:
        yield Transposer(path, spill, context)
