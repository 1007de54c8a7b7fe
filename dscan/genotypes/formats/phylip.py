"""Alignments in PHYLIP's format: sequential or interleaved, with names of any length or of ten."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from dscan.arrays import Codes
from dscan.fs.streams import decode, text_head_of
from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.alignments import aligned, are_bases, base_codes
from dscan.genotypes.formats.reading import Reading, batch_rows, check_sample_count
from dscan.genotypes.formats.transpose import Transposer, transposing
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION
from dscan.tables.reading import as_position

_SIZES = re.compile(rb"\s*([1-9]\d*)[ \t]+([1-9]\d*)([ \t]+[A-Za-z]+)*\s*")
_TOP_ROWS = 5
_Lines = Iterator[tuple[int, bytes]]
_Split = Callable[[bytes], tuple[bytes, bytes]]
"""Takes a line apart into its name and its letters."""


def recognise(path: Path) -> bool:
    first, second, *_ = *filter(bytes.strip, text_head_of(path).splitlines()), b"", b""
    return bool(_SIZES.fullmatch(first) and re.search(rb"[A-Za-z]", second))


@contextmanager
def read(files: list[Path], reading: Reading) -> Iterator[Genotypes]:
    (path,) = files
    with transposing(path, reading) as turned:
        lines = turned.lines()
        if not (sizes := _SIZES.fullmatch(next(lines, (0, b""))[1])):
            raise InputError(
                f"{path} does not begin with the number of sequences and their length, as PHYLIP "
                "does. Add that line, or leave out --format."
            )
        samples, length = (as_position(number.decode()) for number in sizes.group(1, 2))
        if samples is None or length is None or length > MAX_POSITION:
            raise InputError(
                f"{path} begins with a number of sequences or a length above 2^40. Correct that "
                "line."
            )
        check_sample_count(f"By its first line, {path}", samples)
        file = _Alignment(path, lines, samples, length)
        columns = file.interleaved() if file.is_interleaved else file.sequential(turned)
        yield aligned(path, "phylip", file.names, columns, reading)


def _letters(text: bytes) -> bytes:
    return text.translate(None, b" \t")


def _by_word(line: bytes) -> tuple[bytes, bytes]:
    name, *rest = line.split(None, 1)
    return name, _letters(b"".join(rest))


def _by_ten(line: bytes) -> tuple[bytes, bytes]:
    return line[:10].strip(), _letters(line[10:])


class _Alignment:
    """The file does not say how it is laid out, so its first rows must."""

    def __init__(self, path: Path, lines: _Lines, samples: int, length: int) -> None:
        self._path, self._samples, self._length, self._line = path, samples, length, 1
        top = list(islice(lines, min(samples, _TOP_ROWS)))
        self._lines, self.names = chain(top, lines), list[str]()
        widths = {
            split: self._width(split, [line for _, line in top]) for split in (_by_word, _by_ten)
        }
        self._split: _Split = max(
            widths, key=lambda split: (widths[split] == length, widths[split] > 0)
        )
        self.is_interleaved = 0 < widths[self._split] < length
        if top and not any(widths.values()):
            name, letters = _by_word(top[0][1])
            is_run_on = len(name) > 30 and are_bases(name[10:])
            self._split = _by_ten if is_run_on or not are_bases(letters) else _by_word

    def _width(self, split: _Split, top: list[bytes]) -> int:
        """How many letters each of these rows has after its name; 0 if they are not all alike."""
        rows = [split(line) for line in top]
        widths = {len(letters) for _, letters in rows}
        # A sequence that runs on over several lines has no name on the later ones.
        runs_on = any(not name or (len(name) == 10 and are_bases(name)) for name, _ in rows[1:])
        if len(widths) != 1 or runs_on or not all(are_bases(letters) for _, letters in rows):
            return 0
        return widths.pop()

    def _next(self, is_named: bool) -> bytes:
        self._line, line = next(self._lines, (self._line, b""))
        if not line:
            raise self._error("the file ends")
        name, letters = self._split(line) if is_named else (b"", _letters(line))
        self.names += [decode(name)] * is_named
        base_codes(self._path, self._line, letters)
        return letters

    def _error(self, what: str) -> InputError:
        return InputError(
            f"{self._path}, line {self._line}: {what}, but the first line says that there are "
            f"{self._samples:,} sequences of {self._length:,} columns. Correct the file or, if it "
            "is truncated, copy it again."
        )

    def _end(self) -> None:
        for self._line, _ in self._lines:  # noqa: B020
            raise self._error("the file goes on")

    def _codes(self, letters: bytes, first: bytes) -> Codes:
        """A full stop repeats the first sequence's letter."""
        own = np.frombuffer(letters, np.uint8)
        own = np.where(own == ord("."), np.frombuffer(first, np.uint8), own)
        return np.frombuffer(base_codes(self._path, self._line, own.tobytes()), np.uint8)

    def sequential(self, turned: Transposer) -> Iterator[Codes]:
        first = b""
        for _ in range(self._samples):
            letters = bytearray(self._next(is_named=True))
            start = self._line
            while len(letters) < self._length:
                try:
                    letters += self._next(is_named=False)
                except InputError:
                    if self._line > start + 1:
                        raise
                    break
            if len(letters) != self._length:
                self._line = start
                raise self._error(
                    f"the sequence {quoted(self.names[-1])} has {len(letters):,} columns"
                )
            first = first or bytes(letters)
            turned.append(self._codes(bytes(letters), first))
        self._end()
        return (codes for _, codes in turned.batches())

    def interleaved(self) -> Iterator[Codes]:
        def batches(block: Codes) -> Iterator[Codes]:
            blocks, done = [block], len(block)
            while done < self._length:
                if len(blocks) * len(block) >= batch_rows(self._samples):
                    yield np.concatenate(blocks)
                    blocks.clear()
                blocks.append(self._block(is_named=False))
                done += len(blocks[-1])
            if done > self._length:
                raise self._error(f"the sequences have reached {done:,} columns")
            self._end()
            yield np.concatenate(blocks)

        return batches(self._block(is_named=True))

    def _block(self, is_named: bool) -> Codes:
        """[column, sample]"""
        first = self._next(is_named)
        rows = [self._codes(first, first)]
        for _ in range(self._samples - 1):
            if len(letters := self._next(is_named)) != len(first):
                raise self._error(
                    f"a row has {len(letters):,} letters and the first of its block {len(first):,}"
                )
            rows.append(self._codes(letters, first))
        return np.array(rows).T
