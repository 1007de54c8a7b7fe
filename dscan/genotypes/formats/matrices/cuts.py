"""Finds a table that was cut inside its last cell."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from pathlib import Path

from dscan.fs.streams import decode, decompressed, whole_lines
from dscan.genotypes.formats.matrices.cells import is_missing
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import GENOTYPE_TEXT


def check_last_cell(
    path: Path,
    number: int,
    cells: list[bytes],
    labels: Collection[int],
    rows_above: Callable[[], Iterable[list[bytes]]],
) -> None:
    """Refuse a last row without a line end, if its last cell is shorter than any other of its kind.

    Spreadsheets write no last line end, so that alone shows nothing.
    """
    *before, last = map(_unquote, cells)
    is_label = len(before) in labels
    if last and (is_label or (is_missing(last) and last != b"-")):
        return

    def peers(row: Iterable[bytes]) -> set[bytes]:
        """Return a row's cells of the last cell's kind: genotypes, or that column's label."""
        kept = (i == len(before) if is_label else i not in labels for i in range(len(cells)))
        return {_unquote(cell) for cell, is_kept in zip(row, kept, strict=False) if is_kept}

    def is_like_last(cell: bytes) -> bool:
        """Tell whether a cell equals the last one or is as short, so that the last may be whole."""
        is_as_short = len(cell) <= len(last) and not is_missing(cell)
        return cell == last or (is_as_short and last != b"-")

    seen = peers(before)
    if any(map(is_like_last, seen)) or _has_line_end(path):
        return
    has_minus = has_peers = False
    for peer_cells in chain([seen], map(peers, rows_above())):
        if any(map(is_like_last, peer_cells)):
            return
        has_minus |= b"-1" in peer_cells
        has_peers |= bool(peer_cells)
    looks_cut = has_minus if last == b"-" else has_peers
    if looks_cut:
        what = (
            f"{quoted(decode(last))}, which is shorter than the others" if last else "an empty cell"
        )
        raise InputError(
            f"{path}, line {number}: the file stops without a line end, at {what}, as if it were "
            "truncated. Copy it again or, if that cell is whole, end the line."
        )


def _unquote(cell: bytes) -> bytes:
    """Strip the white space and quotes from a cell."""
    return cell.strip().strip(b'"')


def _has_line_end(path: Path) -> bool:
    """Tell whether a file's text ends with a line end."""
    with decompressed(path) as (stream, _):
        return deque(whole_lines(stream, GENOTYPE_TEXT), 1)[0].endswith((b"\n", b"\r"))
