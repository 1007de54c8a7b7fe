"""The pictures of an epistasis result, refined or not."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dscan.analyses.epistasis.choosing import best_hits, hit_of_ids, hit_of_rank
from dscan.analyses.epistasis.result import EpistasisResult, TraitResult
from dscan.analyses.pictures import qq
from dscan.analyses.pictures.scanned import Scanned
from dscan.analyses.pictures.scenes import make_scene, rows_to_draw
from dscan.arrays import Floats
from dscan.fs import folder_at, reading
from dscan.messages.errors import InputError
from dscan.options import FilterOptions, PlotOptions
from dscan.plots.figure import label
from dscan.plots.genome import Extent, Genome
from dscan.plots.hit_map import draw_hits
from dscan.plots.leads import Lead
from dscan.plots.scene import Scene
from dscan.plots.table import draw_table
from dscan.results.arrow import to_numpy
from dscan.results.filtering import Filter
from dscan.results.rows import Rows
from dscan.results.summary import Info

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OF_LD = ("statistic", "aggregate", "stats", "genes", "blocks", "depth", "maf", "samples")
_MOST_LEADS, _AMONG_THE_BEST = 8, 2000
# Without `refine`, hits are one finding if both their ends are within this share of the axis.
_NEAR = 0.01


def draw_result(result: TraitResult, options: PlotOptions, ax: "Axes | None") -> "Figure":
    info = result.info()
    with reading(folder_at(result.path)):
        rows = result.rows()
        if options.kind != "qq":
            return draw_epistasis(result, rows, info, result.neglog10_p_column, options, ax)
        if rows.filters or options.region:
            raise InputError(
                "A QQ plot is of all the scan's pairs. Leave out the region or filter."
            )
        scan = (
            EpistasisResult(folder_at(info["refined_from"])) if "refined_from" in info else result
        )
        return qq.draw(scan, scan.rows(), scan.info(), ax)


def draw_epistasis(
    result: TraitResult,
    rows: Rows,
    info: Info,
    strength: str,
    options: PlotOptions,
    ax: "Axes | None",
) -> "Figure":
    """`strength` is the column of -log10(p)."""
    rows, rule = (
        rows_to_draw(rows, info, options, dict.fromkeys(_OF_LD, "ld")),
        result.significance(result.info_record()),
    )
    if options.region:
        rows = replace(
            rows, filters=(*rows.filters, Filter(FilterOptions(region=options.region), {}))
        )
    if options.pair or options.rank:
        hit = (
            hit_of_ids(rows, options.pair) if options.pair else hit_of_rank(rows, options.rank or 1)
        )
        return draw_table(hit, info, bool(rule.is_met_by(hit)), ax)

    def values(batch: pa.RecordBatch) -> Floats:
        is_significant = rule.is_met_by({name: to_numpy(batch[name]) for name in rule.columns})
        signed: Floats = np.copysign(to_numpy(batch[strength]), is_significant - 0.5)
        return signed

    scene = make_scene(Scanned(result, info), rows, info, [*rule.columns, strength], values)
    if options.kind == "arcs" and scene.has_two_inputs:
        raise InputError("Arcs need one genome, and this scan pairs two inputs. Give --kind map.")
    if options.kind != "map" and not scene.has_two_inputs and (options.kind or info["hits"] <= 300):
        genome = scene.a if scene.is_triangle else _joined(scene.a, scene.b)
        scene, options = (
            replace(scene, a=genome, b=genome),
            replace(options, kind="arcs" if len(genome) else None),
        )
    best = best_hits(
        replace(rows, flag="is_lead" if info["scan"] == "refine" else None), _AMONG_THE_BEST
    )
    hits = [hit for hit in best if rule.is_met_by(hit)] or [
        hit for hit in best[:1] if hit[strength] >= 0
    ]
    return draw_hits(scene, rule.words, _leads(scene, hits, strength), options.kind, ax)


def _joined(a: Genome, b: Genome) -> Genome:
    extents = dict(a.extents)
    for contig, first, last in b.extents.values():
        own = extents.get(contig, b.extents[contig])
        extents[contig] = Extent(contig, min(own.first, first), max(own.last, last))
    return Genome(extents.values())


def _leads(scene: Scene, hits: list[dict[str, Any]], strength: str) -> list[Lead]:
    leads, near = list[Lead](), 0 if scene.info["scan"] == "refine" else _NEAR
    has_several = len(scene.a.extents.keys() | scene.b.extents.keys()) > 1
    for hit in hits:
        a, b = (
            genome.offsets[hit[f"chrom_{side}"]]
            + hit[f"{'index' if genome.by_index else 'pos'}_{side}"]
            for genome, side in zip((scene.a, scene.b), "ab", strict=True)
        )
        if all(
            abs(a - one.a) > near * len(scene.a) or abs(b - one.b) > near * len(scene.b)
            for one in leads
        ):
            first, second = (
                f"{label(hit[f'chrom_{s}'], 12)}:{hit[f'pos_{s}']}"
                if hit[f"id_{s}"] == "."
                else label(hit[f"id_{s}"], 18) + f" ({label(hit[f'chrom_{s}'], 6)})" * has_several
                for s in "ab"
            )
            leads.append(Lead(a, b, (first, second), hit[strength]))
        if len(leads) == _MOST_LEADS:
            break
    return leads
