"""Reading each variant's genetic position, for LD scores."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dscan.arrays import Floats, Ints
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_CENTIMORGANS
from dscan.study import Stores
from dscan.study.contig_index import ContigIndex
from dscan.tables.genetic_map import read_genetic_map

_REMEDY = "Give --genetic-map FILE, or a window in bases such as --window-kb 1000."


def centimorgans(
    stores: Stores, rows: Ints, path: str | None, warn: Callable[[str], None]
) -> Floats:
    """Return the centimorgans of ascending `rows`, from the map at `path` or else as imported."""
    if not path and not stores.has("variant_cm"):
        raise InputError(f"The genotypes have no centimorgans, or only zeros. {_REMEDY}")
    cm = np.zeros(len(rows)) if path else stores.rows("variant_cm", rows)
    codes = stores.contig[rows]
    contig_starts = [0, *(1 + np.flatnonzero(np.diff(codes))).tolist()]
    genetic_map = (
        _GeneticMap(path, stores.contigs, is_one_contig=len(contig_starts) == 1) if path else None
    )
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

    def __init__(self, path: str, contigs: list[str], is_one_contig: bool) -> None:
        self.path = path
        points = read_genetic_map(path)
        codes = ContigIndex(contigs).codes_of([*filter(None, points)])
        self._points = {contigs[code]: points[name] for name, code in codes.items()}
        self._unnamed = points.get(None) if is_one_contig else None

    def points_of(self, contig: str) -> tuple[Ints, Floats]:
        """Return the positions and centimorgans that the map has for a contig of the genotypes."""
        if points := self._points.get(contig, self._unnamed):
            return points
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
