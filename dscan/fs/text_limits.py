"""Measuring text against its limits, on the bytes alone and before anything parses them."""

import re

import numpy as np

from dscan.options.limits import GIB, MAX_FILLER_BYTES, MIB, TextLimits

# The start of a line that is no comment, and holds more than a spreadsheet's empty cells.
_DATA = rb'[ \t\r,;"]*+[^#\n \t\r,;"]'
_FIRST_DATA_LINE = re.compile(_DATA)
_LATER_DATA_LINE = re.compile(b"\n" + _DATA)
_SEPARATORS = b"\t;,| "


class BeyondLimit(Exception):
    """A file is beyond a limit. Whoever opened it puts its name before the message."""


class TextMeter:
    """A tally of a file's lines, bytes and cells, which raises BeyondLimit at a limit."""

    def __init__(self, limits: TextLimits) -> None:
        self._limits = limits
        self._lines = 0
        self._bytes = 0
        self._cells = 0
        self._filler_lines = 0
        self._filler_bytes = 0

    def check_line_length(self, length: int, lines_after: int = 0) -> None:
        """Refuse a line of this `length`, which lies `lines_after` those counted, if too long."""
        if length > self._limits.line_bytes:
            raise self._limit_error(
                f"has a line of more than {binary_size(self._limits.line_bytes)} "
                f"(line {self._lines + lines_after + 1:,})",
                "Check that it is the right file, and that it is text with line ends.",
            )

    def add(self, piece: bytes) -> None:
        """Check and count some whole lines."""
        limits = self._limits
        self._check_long_lines(piece)
        self._check_fillers(piece)
        lines = int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
        self._lines += lines
        self._bytes += len(piece)
        if self._lines + (not piece.endswith(b"\n")) > limits.lines:
            raise self._limit_error(
                f"has more than {limits.lines:,} lines", "Keep only the rows that you need."
            )
        if limits.total_bytes and self._bytes > limits.total_bytes:
            raise self._limit_error(
                f"holds more than {binary_size(limits.total_bytes)} of text",
                "Keep only the rows and columns that you need.",
            )
        if limits.cells:
            # The table is split at each separator that it holds, so the commonest one counts.
            held = [separator for separator in _SEPARATORS if separator in piece]
            self._cells += lines + max(
                (_count_separators(piece, separator) for separator in held), default=0
            )
            if self._cells > limits.cells:
                raise self._limit_error(
                    f"has more than {limits.cells:,} cells",
                    "Keep only the rows and columns that you need.",
                )

    def _check_long_lines(self, piece: bytes) -> None:
        """Check the lines that have enough bytes to be too long or too wide."""
        limits = self._limits
        harmless = min(limits.line_bytes, limits.columns or limits.line_bytes) - 1
        start = 0
        while len(piece) - start > harmless:
            # One step passes over all the short lines that end within reach.
            if (end := piece.rfind(b"\n", start, start + harmless + 1)) < 0:
                end = piece.find(b"\n", start)
                end = len(piece) if end < 0 else end
                self._check_line(piece, start, end)
            start = end + 1

    def _check_line(self, piece: bytes, start: int, end: int) -> None:
        """Refuse the line from `start` to `end` if it has too many bytes or columns."""
        limits = self._limits
        if end - start > limits.line_bytes:
            self.check_line_length(end - start, piece.count(b"\n", 0, start))
        if limits.columns and _count_columns(piece, start, end) > limits.columns:
            number = self._lines + piece.count(b"\n", 0, start) + 1
            raise self._limit_error(
                f"has a line of more than {limits.columns:,} columns (line {number:,})",
                "Keep only the columns that you need, and check that no rows are joined.",
            )

    def _check_fillers(self, piece: bytes) -> None:
        """Count the blank lines and comments that begin a piece, and refuse too long a run."""
        data = _FIRST_DATA_LINE.match(piece) or _LATER_DATA_LINE.search(piece)
        end = data.start() if data else len(piece)
        first = self._lines - self._filler_lines + 1
        self._filler_lines += piece.count(b"\n", 0, end)
        self._filler_bytes += end
        amount = None
        if self._filler_lines > self._limits.filler_lines:
            amount = f"{self._limits.filler_lines:,}"
        elif self._filler_bytes > MAX_FILLER_BYTES:
            amount = f"{binary_size(MAX_FILLER_BYTES)} of"
        if amount:
            raise self._limit_error(
                f"has more than {amount} blank lines or comments in a row (around line {first:,})",
                "Remove them.",
            )
        if data:
            self._filler_lines = self._filler_bytes = 0

    def _limit_error(self, finding: str, remedy: str) -> BeyondLimit:
        """Return the error that gives a finding, the kind of file, and a remedy."""
        return BeyondLimit(f"{finding}, which is dscan's limit for {self._limits.kind}. {remedy}")


def binary_size(count: int) -> str:
    """Format a limit in bytes as MiB or GiB, as the manual does."""
    return f"{count / GIB:g} GiB" if count >= GIB else f"{count / MIB:g} MiB"


def _count_columns(text: bytes, start: int, end: int) -> int:
    """Count a line's cells by the first separator that it has, since cells may hold the others."""
    separator = next((byte for byte in _SEPARATORS if text.find(byte, start, end) >= 0), ord(" "))
    return 1 + _count_separators(memoryview(text)[start:end], separator)


def _count_separators(text: bytes | memoryview, separator: int) -> int:
    """Count a separator in the text. A run of spaces is one."""
    line = np.frombuffer(text, np.uint8)
    count = 0
    # In slices, so that a very long line is not copied.
    for first in range(0, len(line), MIB):
        is_separator = line[first : first + MIB + 1] == separator
        ends_cell = is_separator[:MIB]
        if separator == ord(" "):
            ends_cell = is_separator[:-1] & ~is_separator[1:]
        count += int(np.count_nonzero(ends_cell))
    return count
