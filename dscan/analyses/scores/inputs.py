"""Reading each variant's genetic position, and its annotations, for LD scores."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

from dscan.arrays import Array, Columns, Floats, Ints
from dscan.genotypes.calls import bare_contig
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_ANNOTATION, MAX_CENTIMORGANS
from dscan.study import Stores
from dscan.study.matching import find_rows
from dscan.tables.cells import plain_name
from dscan.tables.genetic_map import read_genetic_map
from dscan.tables.variant_table import HEADINGS, TablePiece, VariantRows

_REMEDY = "Give --genetic-map FILE, or a window in bases such as --window-kb 1000."
_NOT_ANNOTATION_HEADINGS = {"", "cm", "a1", "a2", "ref", "alt"}
_OTHER_NAME_OF_X = {"x": "23", "23": "x"}


def centimorgans(
    stores: Stores, rows: Ints, path: str | None, warn: Callable[[str], None]
) -> Floats:
    """Return the centimorgans of ascending `rows`, from the map at `path` or else as imported."""
    if not path and not stores.has("variant_cm"):
        raise InputError(f"The genotypes have no centimorgans, or only zeros. {_REMEDY}")
    cm = np.zeros(len(rows)) if path else stores.rows("variant_cm", rows)
    codes = stores.contig[rows]
    contig_starts = [0, *(1 + np.flatnonzero(np.diff(codes))).tolist()]
    genetic_map = _GeneticMap(path, is_one_contig=len(contig_starts) == 1) if path else None
    lowest = np.inf
    highest = -np.inf
    for start, stop in pairwise([*contig_starts, len(rows)]):
        name = stores.contigs[codes[start]]
        positions = stores.position[rows[start:stop]]
        contig_cm = cm[start:stop]
        given_cm = contig_cm
        if genetic_map:
            map_positions, given_cm = genetic_map.points_of(name)
            contig_cm[:] = np.interp(positions, map_positions, given_cm)
            _check_coverage(genetic_map.path, name, positions, map_positions, warn)
        lowest = min(lowest, float(contig_cm.min()))
        highest = max(highest, float(contig_cm.max()))
        if not highest - lowest <= MAX_CENTIMORGANS:
            raise InputError(
                f"With {name}, the centimorgans of {path or 'the genotypes'} run from {lowest:g} "
                f"to {highest:g}, and dscan's limit is {MAX_CENTIMORGANS:,} apart. Correct them. "
                f"{_REMEDY}"
            )
        if len(positions) > 1 and not np.ptp(given_cm):
            raise InputError(f"The centimorgans of {name} are all {contig_cm[0]:g}. {_REMEDY}")
        _check_ascending(name, positions, contig_cm)
    return cm


class _GeneticMap:
    """The file of --genetic-map. If it names no contigs, it serves only a job on one contig."""

    def __init__(self, path: str, is_one_contig: bool) -> None:
        self.path = path
        self._points = {
            name and bare_contig(name): points
            for name, points in read_genetic_map(Path(path)).items()
            if name is not None or is_one_contig
        }

    def points_of(self, contig: str) -> tuple[Ints, Floats]:
        """Return the positions and centimorgans that the map has for a contig of the genotypes."""
        bare = bare_contig(contig)
        for key in (bare, _OTHER_NAME_OF_X.get(bare, ""), None):
            if key in self._points:
                return self._points[key]
        raise InputError(
            f"{self.path} has no map of {contig}. Give one with a column of chromosomes that has "
            "it, or choose a chromosome with --region."
        )


def _check_ascending(contig: str, positions: Ints, cm: Floats) -> None:
    """Refuse centimorgans that fall along a contig."""
    falls = cm[1:] < cm[:-1]
    if falls.any():
        offset = int(falls.argmax())
        raise InputError(
            f"The centimorgans fall from {cm[offset]:g} to {cm[offset + 1]:g} at "
            f"{contig}:{positions[offset + 1]}, so that no window can be told. Correct them. "
            f"{_REMEDY}"
        )


def _check_coverage(
    path: str, name: str, positions: Ints, mapped: Ints, warn: Callable[[str], None]
) -> None:
    """Warn if over 1% of a contig's variants lie beyond the map's ends, and refuse over half.

    All variants beyond one end get the same centimorgans, and so are in each other's windows.
    """
    beyond = int(np.sum((positions < mapped[0]) | (positions > mapped[-1])))
    finding = (
        f"{path} maps {name}:{mapped[0]}-{mapped[-1]}, and {beyond:,} of that chromosome's "
        f"{counted(len(positions), 'variant')} lie beyond it."
    )
    if 2 * beyond > len(positions):
        raise InputError(
            f"{finding} Give a map of the same genome build, with columns headed position and cM, "
            "or a --region that it covers."
        )
    if 100 * beyond > len(positions):
        warn(f"{finding} They are taken to be at the centimorgans of its ends.")


def annotations(stores: Stores, path: Path) -> tuple[list[str], Array, Ints]:
    """Read a table of annotations.

    Return their names, their values [entry, annotation], and each variant's entry, or -1.
    """
    table = VariantRows(path, [*HEADINGS["id"], *HEADINGS["position"], r"[^\W\d]\w*"])
    offsets = {name: table.column(patterns) for name, patterns in HEADINGS.items()}
    key_columns = {name: column for name, column in offsets.items() if column is not None}
    value_columns = [
        column
        for column, name in enumerate(table.headings)
        if column not in key_columns.values() and plain_name(name) not in _NOT_ANNOTATION_HEADINGS
    ]
    names = [table.headings[column] for column in value_columns]
    if not table.has_header or not names or len(set(names)) < len(names):
        raise table.lacks(
            "annotations, each under a heading of its own", "Add a header, and a column for each."
        )
    keys = []
    values = []
    for piece in table.pieces():
        keys.append(piece.identifiers(key_columns))
        values.append(_read_values(piece, value_columns))
    entries = _entry_of_each_variant(stores, keys)
    if entries.max() < 0:
        rows = counted(sum(map(len, values)), "row")
        raise InputError(
            f"{path} has {rows} under {listing(table.headings, 6)}, and names "
            f"none of the {stores.n_variants:,} variants. Give it a column SNP of their IDs, or "
            "else a row for each in the order of their positions."
        )
    return names, np.concatenate(values), entries


def _read_values(piece: TablePiece, columns: list[int]) -> Array:
    """Read some rows' annotations, as float16 if that is exact. Refuse missing and huge ones."""
    numbers = np.column_stack([piece.numbers(column) for column in columns])
    is_invalid = ~(np.abs(numbers) <= MAX_ANNOTATION)
    if is_invalid.any():
        row, offset = np.argwhere(is_invalid)[0]
        fault = "missing" if np.isnan(numbers[row, offset]) else f"beyond {MAX_ANNOTATION:g}"
        raise InputError(
            f"{piece.path}, line {piece.lines[row]}: {piece.headings[columns[offset]]} is {fault}. "
            "Write a number there, such as 0."
        )
    halved = numbers.astype(np.float16) if np.abs(numbers).max() < 6e4 else numbers
    return halved if np.array_equal(halved, numbers) else numbers


def _entry_of_each_variant(stores: Stores, keys: list[Columns]) -> Ints:
    """Return each variant's entry in a table, or -1, given the `identifiers` of its pieces.

    A table that names no variants is taken in their order, if it has an entry for each.
    """
    count = sum(len(piece["line"]) for piece in keys)
    # The extra element takes the entries whose row is -1.
    entries = np.full(stores.n_variants + 1, -1)
    if count and ("id" in keys[0] or keys[0].keys() >= {"contig", "position"}):
        table = {name: np.concatenate([piece[name] for piece in keys]) for name in keys[0]}
        entries[find_rows(stores, table)] = np.arange(count)
    elif count == stores.n_variants and stores.first.description["source"]["was_sorted"]:
        entries[:-1] = np.arange(count)
    return entries[:-1]
