"""Reading each variant's genetic position, for LD scores."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from dscan.arrays import Floats, Ints
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options import ScoreOptions
from dscan.options.limits import MAX_CENTIMORGANS
from dscan.study import Stores
from dscan.study.contig_index import ContigIndex
from dscan.tables.genetic_map import read_genetic_map

_REMEDY = "Give --genetic-map FILE, or a window in bases such as --window-kb 1000."
# In cM per Mb. Wheat has 0.1 or more, and most maps in Morgans have 0.05 or less.
_LOWEST_RATE = 0.08
# Base positions have a million, and yeast has some hundreds.
_HIGHEST_RATE = 100_000
# A narrower window, in the map's own unit, has allowed for Morgans.
_WIDE_WINDOW = 0.1


def centimorgans(
    stores: Stores, rows: Ints, options: ScoreOptions, warn: Callable[[str], None]
) -> Floats:
    """Return the centimorgans of ascending `rows`, from --genetic-map or else as imported."""
    path = options.genetic_map
    if not path and not stores.has("variant_cm"):
        raise InputError(f"The genotypes have no centimorgans, or only zeros. {_REMEDY}")
    codes = stores.contig[rows]
    contig_starts = [0, *(1 + np.flatnonzero(np.diff(codes))).tolist()]
    genetic_map = (
        _GeneticMap(path, stores.contigs, is_one_contig=len(contig_starts) == 1) if path else None
    )
    used_codes = codes[contig_starts].tolist()
    if genetic_map:
        cm = np.zeros(len(rows))
        maps = [genetic_map.points_of(stores.contigs[code]) for code in used_codes]
    else:
        imported = stores.rows("variant_cm", np.arange(stores.n_variants))
        cm = imported[rows]
        maps = _imported_maps(stores, imported, used_codes)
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
                f"to {highest:g}, and dscan's limit is {MAX_CENTIMORGANS:,} apart. They may "
                f"be base positions. {_REMEDY}"
            )
        if len(positions) > 1 and not np.ptp(given_cm):
            raise InputError(f"The centimorgans of {name} are all {contig_cm[0]:g}. {_REMEDY}")
        _check_ascending(name, positions, contig_cm)
    _check_unit(maps, options, warn)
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


def _imported_maps(stores: Stores, cm: Floats, codes: list[int]) -> list[tuple[Ints, Floats]]:
    """Return the positions and centimorgans of these whole contigs, as far as positions are known.

    A region alone, such as a centromere, would not show the unit of its map.
    """
    placed = np.flatnonzero(~stores.lacks_distances(np.arange(stores.n_variants)))
    edges = stores.contig[placed].searchsorted(np.arange(len(stores.contigs) + 1))
    contigs = (placed[edges[code] : edges[code + 1]] for code in codes)
    return [(stores.position[rows], cm[rows]) for rows in contigs if len(rows)]


def _check_unit(
    maps: list[tuple[Ints, Floats]], options: ScoreOptions, warn: Callable[[str], None]
) -> None:
    """Refuse base positions as centimorgans, and the default window for an unlikely rate."""
    source = f"The centimorgans of {options.genetic_map or 'the genotypes'}"
    maps = [(positions, cm) for positions, cm in maps if positions[-1] > positions[0]]
    if any(np.array_equal(positions, cm) for positions, cm in maps):
        raise InputError(f"{source} are base positions. {_REMEDY}")
    megabases = sum(int(positions[-1] - positions[0]) for positions, _ in maps) / 1e6
    length = sum(float(cm.max()) - float(cm.min()) for _, cm in maps)
    if not 0 < length < np.inf:
        return
    rate = length / megabases
    finding = f"{source} grow by {rate:.2g} cM per Mb"
    if rate > _HIGHEST_RATE and options.window_cm is None:
        raise InputError(
            f"{finding}, so they look like base positions. {_REMEDY} If they are centimorgans, "
            "give --window-cm 1."
        )
    if rate < _LOWEST_RATE and options.centimorgans >= _WIDE_WINDOW:
        finding += ", so they look like Morgans. If they are, give --window-cm "
        finding += f"{options.centimorgans / 100:g}."
        if options.window_cm is None:
            raise InputError(f"{finding} If they are centimorgans, give --window-cm 1.")
        warn(finding)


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
