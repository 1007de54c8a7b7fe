"""The axes and the stream of hits from which a result's map is drawn."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.analyses.pictures.scanned import Scanned
from dscan.arrays import Floats
from dscan.messages.display import counted, printable
from dscan.messages.errors import InputError
from dscan.options import PlotOptions, Region, flag_of
from dscan.plots.genome import Extent, Genome, Hits, Loci
from dscan.plots.scene import Scene
from dscan.results.arrow import to_numpy
from dscan.results.rows import Rows

_CONTIGS, _POSITIONS = ["chrom_a", "chrom_b"], ["pos_a", "pos_b"]
_NEVER = np.iinfo(np.int64).max

Values = Callable[[pa.RecordBatch], Floats]


def rows_to_draw(
    rows: Rows, info: dict[str, Any], options: PlotOptions, refused: dict[str, str]
) -> Rows:
    """Those of the chosen region pair. `refused` has other scans' options, with those scans."""
    for name, scan in refused.items():
        if getattr(options, name) is not None:
            raise InputError(
                f"{flag_of(name)} is for results of `dscan {scan}`, and {info['path']} is one of "
                f"`dscan {info['scan']}`. Leave it out."
            )
    count, asked = len(info.get("region_pairs", ())), options.region_pair
    # One hit's table is the same in every region pair that holds it.
    if asked is None and (not count or options.pair or options.rank):
        return rows
    if not count:
        raise InputError(f"{info['path']} was scanned without --pairs. Leave out --region-pair.")
    if count > 1 if asked is None else asked >= count:
        raise InputError(
            f"{info['path']} has {counted(count, 'region pair')}. Choose one with --region-pair, "
            f"from 0 to {count - 1}."
        )
    return replace(rows, region_pair=asked or 0)


def selection(rows: Rows) -> list[str]:
    """A sentence on what its filters keep, if they leave anything out."""
    words = [printable(own) for one in rows.filters for own in one.words]
    return [f"This is only of the pairs with {', and '.join(words)}."] * bool(words)


def make_scene(
    scanned: Scanned, rows: Rows, info: dict[str, Any], columns: list[str], values: Values
) -> Scene:
    """A map of the `values` that come from `columns`. None of them is negative."""
    options, survey = info["options"], _Survey(rows)
    if rows.region_pair is not None:
        regions = info["region_pairs"][rows.region_pair]
    else:
        region = None if options.get("input_b") else options.get("region")
        regions = {"a": options.get("region"), "b": options.get("region_b") or region}
    paths = [info["input"]["path"], *info["input"]["further_paths"]]
    # Without a list, side b is in the last input.
    inputs = paths[regions.get("input_a", 0)], paths[regions.get("input_b", -1)]
    if regions.get("skipped"):
        raise InputError(
            f"Region pair {rows.region_pair} was not scanned, for a region without variants. "
            "Choose another."
        )
    has_sets = options.get("set_a") or options.get("variant_pairs")
    one_set = regions["a"] == regions["b"] and inputs[0] == inputs[1] and not has_sets

    def axis(side: str) -> Genome:
        if extents := info.get("extents"):
            return Genome(Extent(*extent) for extent in extents[side])
        found = survey.extents("ab" if one_set else side)
        region = Region.parse(regions[side]) if isinstance(regions[side], str) else None
        if region and region.bounds and (rows.region_pair is not None or not found):
            # The hits have the contig's own name, of which the region may lack the `chr`.
            found = [Extent(found[0].contig if found else region.contig, *region.bounds)]
        return Genome(found)

    reach = None
    if options.get("window_variants") is not None:
        reach = survey.farthest
    elif options.get("window_kb") is not None:
        reach = math.ceil(round(1000 * min(options["window_kb"], 1e12), 6))
    a = axis("a")
    if one_set and len(a.extents) > 1 and reach is None and not options.get("min_distance_kb"):
        a = _even_if_crowded(a, scanned.index_extents())
    return Scene(
        info=info,
        a=a,
        b=a if one_set else axis("b"),
        reduce=lambda function: function(hits_of(rows, columns, values)),
        reach=reach,
        region_pair=rows.region_pair,
        inputs=inputs,
        selection=selection(rows),
    )


def _even_if_crowded(genome: Genome, indexes: list[Extent]) -> Genome:
    """In a panel of genes, a chromosome with many variants may span next to no bases."""
    even = Genome(indexes, by_index=True)
    if even.extents.keys() == genome.extents.keys():
        for contig in genome.extents:
            of_variants, of_bases = (np.ptp(one.span(contig)) / len(one) for one in (even, genome))
            if of_variants > max(0.01, 5 * of_bases):
                return even
    return genome


def hits_of(rows: Rows, columns: list[str], values: Values) -> Iterator[Hits]:
    for batch in rows.read([*_POSITIONS, "index_a", "index_b", *columns], _CONTIGS):
        r2 = to_numpy(batch["r2"]) if "r2" in columns else None
        yield Hits(_loci(batch, "a"), _loci(batch, "b"), values(batch), r2)


def _loci(batch: pa.RecordBatch, side: str) -> Loci:
    contig = batch[f"chrom_{side}"]
    return Loci(
        contig.dictionary.to_pylist(),
        to_numpy(contig.indices),
        to_numpy(batch[f"pos_{side}"]),
        to_numpy(batch[f"index_{side}"]),
    )


class _Survey:
    """What only the hits can say. It costs a pass over them, so it is made only if asked for."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def extents(self, sides: str) -> list[Extent]:
        """In the order of the store."""
        merged: dict[str, Extent] = {}
        places = [place for side in sides for place in self._found[0][side].values()]
        for _, extent in sorted(places):
            merged[extent.contig] = _joined(merged.get(extent.contig, extent), extent)
        return list(merged.values())

    @property
    def farthest(self) -> int:
        return self._found[1]

    @cached_property
    def _found(self) -> tuple[dict[str, dict[str, tuple[int, Extent]]], int]:
        """For each side and contig, any one row of the store and the extent; then `farthest`."""
        found: dict[str, dict[str, tuple[int, Extent]]] = {"a": {}, "b": {}}
        farthest = 0
        for batch in self._rows.read([*_POSITIONS, "index_a", "index_b"], _CONTIGS):
            sides = {side: _loci(batch, side) for side in "ab"}
            farthest = max(farthest, int(np.abs(sides["a"].position - sides["b"].position).max()))
            for side, (names, contig, position, index) in sides.items():
                row, first, last = (np.full(len(names), start) for start in (0, _NEVER, -1))
                row[contig] = index
                np.minimum.at(first, contig, position)
                np.maximum.at(last, contig, position)
                for code in np.flatnonzero(last >= 0).tolist():
                    extent = Extent(names[code], int(first[code]), int(last[code]))
                    _, before = found[side].get(extent.contig, (0, extent))
                    found[side][extent.contig] = int(row[code]), _joined(before, extent)
        return found, farthest


def _joined(one: Extent, other: Extent) -> Extent:
    return Extent(one.contig, min(one.first, other.first), max(one.last, other.last))
