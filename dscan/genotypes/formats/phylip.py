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
from dscan.genotypes.formats.alignments import alignment_genotypes, are_bases, base_codes
from dscan.genotypes.formats.reading import ReadContext, batch_rows, check_sample_count
from dscan.genotypes.formats.transpose import Transposer, transposing
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION
from dscan.tables.cells import as_position

_SIZES = re.compile(rb"\s*([1-9]\d*)[ \t]+([1-9]\d*)([ \t]+[A-Za-z]+)*\s*")
_TOP_ROWS = 5
_Lines = Iterator[tuple[int, bytes]]
_Split = Callable[[bytes], tuple[bytes, bytes]]
"""Takes a line apart into its name and its letters."""


def recognise(path: Path) -> bool:
    """Tell whether a file starts like PHYLIP: two numbers, and then a line with letters."""
    lines = [line for line in text_head_of(path).splitlines() if line.strip()]
    first, second = [*lines, b"", b""][:2]
    return bool(_SIZES.fullmatch(first) and re.search(rb"[A-Za-z]", second))


@contextmanager
def read(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open an alignment in PHYLIP, with a haploid sample for each sequence."""
    (path,) = files
    with transposing(path, context) as transposer:
        lines = transposer.lines()
        _, first_line = next(lines, (0, b""))
        sizes = _SIZES.fullmatch(first_line)
        if not sizes:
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
        parser = _PhylipParser(path, lines, samples, length)
        columns = (
            parser.read_interleaved()
            if parser.is_interleaved
            else parser.read_sequential(transposer)
        )
        yield alignment_genotypes(path, "phylip", parser.names, columns, context)


def _without_spaces(text: bytes) -> bytes:
    """Remove the spaces and tabs from part of a sequence."""
    return text.translate(None, b" \t")


def _split_at_space(line: bytes) -> tuple[bytes, bytes]:
    """Split a line into its first word, which is the name, and its letters."""
    name, *rest = line.split(None, 1)
    return name, _without_spaces(b"".join(rest))


def _split_after_ten(line: bytes) -> tuple[bytes, bytes]:
    """Split a line into its first ten characters, which are the name, and its letters."""
    return line[:10].strip(), _without_spaces(line[10:])


class _PhylipParser:
    """Parses the sequences of a PHYLIP file, and infers their layout from the first rows."""

    def __init__(self, path: Path, lines: _Lines, samples: int, length: int) -> None:
        self._path = path
        self._samples = samples
        self._length = length
        self._line = 1
        top = list(islice(lines, min(samples, _TOP_ROWS)))
        self._lines = chain(top, lines)
        self.names: list[str] = []
        top_lines = [line for _, line in top]
        widths = {
            split: self._common_width(split, top_lines)
            for split in (_split_at_space, _split_after_ten)
        }
        self._split: _Split = max(
            widths, key=lambda split: (widths[split] == length, widths[split] > 0)
        )
        self.is_interleaved = 0 < widths[self._split] < length
        if top and not any(widths.values()):
            name, letters = _split_at_space(top[0][1])
            is_run_on = len(name) > 30 and are_bases(name[10:])
            self._split = (
                _split_after_ten if is_run_on or not are_bases(letters) else _split_at_space
            )

    def _common_width(self, split: _Split, top: list[bytes]) -> int:
        """Return the number of letters in each of the `top` rows when `split` takes off the name.

        Returns 0 if the rows then differ, or do not look like named sequences.
        """
        rows = [split(line) for line in top]
        widths = {len(letters) for _, letters in rows}
        # A sequence that runs on over several lines has no name on the later ones.
        runs_on = any(not name or (len(name) == 10 and are_bases(name)) for name, _ in rows[1:])
        if len(widths) != 1 or runs_on or not all(are_bases(letters) for _, letters in rows):
            return 0
        return widths.pop()

    def _read_line(self, is_named: bool) -> bytes:
        """Read the next line and return its checked letters. If it `is_named`, keep the name."""
        self._line, line = next(self._lines, (self._line, b""))
        if not line:
            raise self._size_error("the file ends")
        name, letters = self._split(line) if is_named else (b"", _without_spaces(line))
        if is_named:
            self.names.append(decode(name))
        base_codes(self._path, self._line, letters)
        return letters

    def _size_error(self, what: str) -> InputError:
        """Return the error for a file that does not fit the sizes in its first line."""
        return InputError(
            f"{self._path}, line {self._line}: {what}, but the first line says that there are "
            f"{self._samples:,} sequences of {self._length:,} columns. Correct the file or, if it "
            "is truncated, copy it again."
        )

    def _check_end(self) -> None:
        """Refuse a file that has lines after its last sequence."""
        extra = next(self._lines, None)
        if extra:
            self._line = extra[0]
            raise self._size_error("the file goes on")

    def _codes(self, letters: bytes, first: bytes) -> Codes:
        """Translate letters into base codes, where a full stop repeats the `first` sequence."""
        characters = np.frombuffer(letters, np.uint8)
        characters = np.where(characters == ord("."), np.frombuffer(first, np.uint8), characters)
        return np.frombuffer(base_codes(self._path, self._line, characters.tobytes()), np.uint8)

    def read_sequential(self, transposer: Transposer) -> Iterator[Codes]:
        """Read a file with one whole sequence after another; return [column, sample] batches."""
        first = b""
        for _ in range(self._samples):
            letters = bytearray(self._read_line(is_named=True))
            start = self._line
            while len(letters) < self._length:
                try:
                    letters += self._read_line(is_named=False)
                except InputError:
                    if self._line > start + 1:
                        raise
                    break
            if len(letters) != self._length:
                self._line = start
                raise self._size_error(
                    f"the sequence {quoted(self.names[-1])} has {len(letters):,} columns"
                )
            first = first or bytes(letters)
            transposer.append(self._codes(bytes(letters), first))
        self._check_end()
        return (codes for _, codes in transposer.batches())

    def read_interleaved(self) -> Iterator[Codes]:
        """Read a file with blocks of all the sequences; return [column, sample] batches."""

        def batches(block: Codes) -> Iterator[Codes]:
            """Yield the first block and all later ones, joined into batches of columns."""
            blocks = [block]
            done = len(block)
            while done < self._length:
                if len(blocks) * len(block) >= batch_rows(self._samples):
                    yield np.concatenate(blocks)
                    blocks.clear()
                blocks.append(self._read_block(is_named=False))
                done += len(blocks[-1])
            if done > self._length:
                raise self._size_error(f"the sequences have reached {done:,} columns")
            self._check_end()
            yield np.concatenate(blocks)

        return batches(self._read_block(is_named=True))

    def _read_block(self, is_named: bool) -> Codes:
        """Read the next block of an interleaved file, as [column, sample] codes."""
        first = self._read_line(is_named)
        rows = [self._codes(first, first)]
        for _ in range(self._samples - 1):
            letters = self._read_line(is_named)
            if len(letters) != len(first):
                raise self._size_error(
                    f"a row has {len(letters):,} letters and the first of its block {len(first):,}"
                )
            rows.append(self._codes(letters, first))
        return np.array(rows).T
