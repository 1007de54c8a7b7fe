"""Each variant's genetic position, and its annotations."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dscan.arrays import Array, Columns, Floats, Ints
from dscan.genotypes.calls import bare_contig
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_ANNOTATION, MAX_CENTIMORGANS
from dscan.study import Stores
from dscan.study.matching import find_rows
from dscan.tables.genetic_map import read_genetic_map
from dscan.tables.reading import plain_name
from dscan.tables.variant_table import HEADINGS, VariantRows

_REMEDY = "Give --genetic-map FILE, or a window in bases such as --window-kb 1000."
_NO_ANNOTATIONS = {"", "cm", "a1", "a2", "ref", "alt"}


def centimorgans(
    stores: Stores, rows: Ints, path: str | None, warn: Callable[[str], None]
) -> Floats:
    """For ascending `rows`: between the points of a genetic map, or else as they were imported."""
    if not path and not stores.has("variant_cm"):
        raise InputError(f"The genotypes have no centimorgans, or only zeros. {_REMEDY}")
    cm = np.zeros(len(rows)) if path else stores.rows("variant_cm", rows)
    maps = (
        {name and bare_contig(name): own for name, own in read_genetic_map(Path(path)).items()}
        if path
        else {}
    )
    contigs = np.split(np.arange(len(rows)), 1 + np.flatnonzero(np.diff(stores.contig[rows])))
    lowest, highest = np.inf, -np.inf
    for own in contigs:
        name, positions = stores.contigs[stores.contig[rows[own[0]]]], stores.position[rows[own]]
        points = None
        if path:
            spellings = [
                bare_contig(name),
                {"x": "23", "23": "x"}.get(bare_contig(name), ""),
                *[None] * (len(contigs) == 1),
            ]
            if not (points := next((maps[one] for one in spellings if one in maps), None)):
                raise InputError(
                    f"{path} has no map of {name}. Give one with a column of chromosomes that has "
                    "it, or choose a chromosome with --region."
                )
            cm[own] = np.interp(positions, *points)
            _check_reach(path, name, positions, points[0], warn)
        lowest = min(lowest, float(cm[own].min()))
        highest = max(highest, float(cm[own].max()))
        if not highest - lowest <= MAX_CENTIMORGANS:
            raise InputError(
                f"With {name}, the centimorgans of {path or 'the genotypes'} run from {lowest:g} "
                f"to {highest:g}, and dscan's limit is {MAX_CENTIMORGANS:,} apart. Correct them. "
                f"{_REMEDY}"
            )
        if len(own) > 1 and not np.ptp(points[1] if points else cm[own]):
            raise InputError(f"The centimorgans of {name} are all {cm[own[0]]:g}. {_REMEDY}")
        for place in np.flatnonzero(np.diff(cm[own]) < 0)[:1]:
            raise InputError(
                f"The centimorgans fall from {cm[own[place]]:g} to {cm[own[place + 1]]:g} at "
                f"{name}:{positions[place + 1]}, so that no window can be told. Correct them. "
                f"{_REMEDY}"
            )
    return cm


def _check_reach(
    path: str, name: str, positions: Ints, mapped: Ints, warn: Callable[[str], None]
) -> None:
    """All variants beyond one end of a map are in each other's windows."""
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
    """Their names, their [row, annotation] values, and each variant's row of those, or -1."""
    table = VariantRows(path, [*HEADINGS["id"], *HEADINGS["position"], r"[^\W\d]\w*"])
    keys = {
        name: place for name, own in HEADINGS.items() if (place := table.column(own)) is not None
    }
    places = [
        i
        for i, name in enumerate(table.headings)
        if i not in keys.values() and plain_name(name) not in _NO_ANNOTATIONS
    ]
    names = [table.headings[place] for place in places]
    if not table.has_header or not places or len(set(names)) < len(names):
        raise table.lacks(
            "annotations, each under a heading of its own", "Add a header, and a column for each."
        )
    labels, values = list[Columns](), list[Array]()
    for piece in table.pieces():
        read = {"id": piece.texts, "contig": piece.contigs, "position": piece.positions}
        labels.append(
            {"line": piece.lines} | {name: read[name](place) for name, place in keys.items()}
        )
        numbers = np.column_stack([piece.numbers(place) for place in places])
        for row, column in np.argwhere(~(np.abs(numbers) <= MAX_ANNOTATION))[:1]:
            fault = "missing" if np.isnan(numbers[row, column]) else f"beyond {MAX_ANNOTATION:g}"
            raise InputError(
                f"{path}, line {piece.lines[row]}: {names[column]} is {fault}. Write a number "
                "there, such as 0."
            )
        small = numbers.astype(np.float16) if np.abs(numbers).max() < 6e4 else numbers
        values.append(small if np.array_equal(small, numbers) else numbers)
    count, lines = sum(map(len, values)), np.full(stores.n_variants + 1, -1)
    if count and ("id" in keys or keys.keys() >= {"contig", "position"}):
        lines[
            find_rows(
                stores, {name: np.concatenate([one[name] for one in labels]) for name in labels[0]}
            )
        ] = np.arange(count)
    elif count == stores.n_variants and stores.first.description["source"]["was_sorted"]:
        lines[:-1] = np.arange(count)
    if lines[:-1].max() < 0:
        raise InputError(
            f"{path} has {counted(count, 'row')} under {listing(table.headings, 6)}, and names "
            f"none of the {stores.n_variants:,} variants. Give it a column SNP of their IDs, or "
            "else a row for each in the order of their positions."
        )
    return names, np.concatenate(values), lines[:-1]
