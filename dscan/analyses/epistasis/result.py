"""The result of an epistasis scan: its columns, its summary and its pictures."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dscan.fs import folder_at
from dscan.messages.display import counted, p_value
from dscan.messages.errors import InputError
from dscan.options import PlotOptions
from dscan.options.epistasis import JOINT_TESTS
from dscan.results.arrow import from_numpy, to_numpy
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.result import Result
from dscan.results.rows import Rows
from dscan.results.schema import BY_INDEX, FLOAT, INT, TEXT
from dscan.results.summary import Info, name_variant, unmatched

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Layout = tuple[str, dict[str, tuple[Any, ...]]]

PLINK_PAIR: dict[str, tuple[Any, ...]] = {
    "chrom_a": ("CHR1", 4),
    "id_a": ("SNP1", 12),
    "chrom_b": ("CHR2", 4),
    "id_b": ("SNP2", 12),
}


class TraitResult(Result):
    """What a scan's hits and refined ones have in common."""

    types = dict.fromkeys(["df", "n", "n_case", "n_control"], INT)
    types |= dict.fromkeys(["counts", "counts_case", "counts_control"], pa.list_(INT))
    types |= {"means": pa.list_(FLOAT), "rule": TEXT}
    strength = "neglog10_p"
    """The column that colours the map."""

    def _draw(self, rows: Rows, info: Info, options: PlotOptions, ax: "Axes | None") -> "Figure":
        from dscan.analyses.pictures import qq
        from dscan.analyses.pictures.of_epistasis import draw_epistasis

        if options.kind != "qq":
            return draw_epistasis(self, rows, info, self.strength, options, ax)
        if rows.filters or options.region:
            raise InputError(
                "A QQ plot is of all the scan's pairs. Leave out the region or filter."
            )
        scan = EpistasisResult(folder_at(info["refined_from"])) if "refined_from" in info else self
        return qq.draw(scan, scan.rows(), scan.info(), ax)


class EpistasisResult(TraitResult):
    limited = {"max_p": "p"}
    best_first = [("neglog10_p", "descending"), ("statistic", "descending"), *BY_INDEX]

    @classmethod
    def info_of(cls, manifest: Manifest, state: State) -> Info:
        info = super().info_of(manifest, state)
        if info.get("p_interaction"):
            info.setdefault("interacting_hits", 0)
        if "permutations" in info:
            ended, each = info.pop("permuted", {}), manifest.grid["tiles"]
            so_far = state.passes.get("permute-0", {})
            done = sum(
                max(0, stop // each + -start // each) for start, stop in so_far.get("tiles", [])
            )
            progress = {"done": done, "pairs_done": so_far.get("done", 0)}
            info["permutations"] = info["permutations"] | progress
            info["permutations"]["best_neglog10_p"] = ended.get("best")
            info["threshold"] = ended.get("threshold") or info["threshold"]
            info["warnings"] = info["warnings"] + ended.get("warnings", [])
        return info

    def _info(self, state: State) -> Info:
        info = super()._info(state)
        # The tasks of --top also count hits that better ones displace later.
        if self._manifest.top and (limit := info.get("p_interaction")):
            batches = Rows(self._folder, self._manifest, state, self._table).read(["p_interaction"])
            info["interacting_hits"] = sum(int((to_numpy(b[0]) <= limit).sum()) for b in batches)
        return info

    @classmethod
    def describe(cls, info: Info) -> list[tuple[str, str]]:
        *facts, threshold = super().describe(info)
        table = info["phenotype"]
        facts.append(("Phenotype", f"{table['source']}: {table['coding']}{unmatched(table)}"))
        facts.append(("Marginal", _marginal(info["marginal"], info["method"])))
        if (inflation := info.get("lambda")) is not None:
            facts.append(("Inflation", f"lambda {inflation:.2f}, of single variants' trend tests"))
        if permutations := info.get("permutations"):
            facts.append(("Permutations", _permutations(permutations)))
        if near := info.get("pairs_in_ld_width"):
            facts.append(("LD width", f"{counted(near, 'pair')} skipped as near"))
        return [*facts, threshold]

    def _share_done(self, info: Info) -> str:
        if not (shuffles := info.get("permutations")):
            return super()._share_done(info)
        done, scans = info["pairs_done"] + shuffles["pairs_done"], 1 + shuffles["count"]
        return f"{done / scans / info['pairs_tested']:.1%} of its pairs and permutations"

    def _among_hits(self, info: Info) -> str:
        if not info["hits"] or "interacting_hits" not in info:
            return ""
        return f"; {info['interacting_hits']:,} with p_interaction <= {info['p_interaction']:.3g}"

    def _figures(self, hit: Info) -> str:
        text = f"statistic {hit['statistic']:.2f}, p {p_value(hit['p'], hit['neglog10_p'])}"
        text += f", {hit['rule']}" if "rule" in hit else ""
        others = [name for name in ("beta", "p_fwer", "p_interaction") if hit.get(name) is not None]
        return text + "".join(f", {name} {hit[name]:.3g}" for name in others)

    def _plink_report(self) -> Layout:
        method, is_quantity = self._manifest.study["method"], "means" in self._schema.names
        columns = dict(PLINK_PAIR)
        if method == "additive":
            odds_ratio = "OR_INT", 12, lambda beta: from_numpy(np.exp(to_numpy(beta)))
            columns["beta"] = ("BETA_INT", 12) if is_quantity else odds_ratio
        columns["statistic"] = "STAT", 12
        # PLINK's own reports of these tests have no DF.
        if method not in ("odds-ratio", "additive"):
            columns["df"] = "DF", 4
        return ".epi.qt" if is_quantity else ".epi.cc", columns | {"p": ("P", 12)}


def _marginal(marginal: Info, test: str) -> str:
    text = f"{counted(marginal['count'], 'variant')} significant alone (p < {marginal['p']:.3g})"
    if not marginal["count"]:
        return text
    best = marginal["best"]
    text += f", led by {name_variant(best)}, p {best['p']:.5g}"
    if marginal["rule"] == "drop":
        return text + "; no pair with one is reported (see --marginal keep)"
    if marginal["rule"] == "interacting":
        return text + "; a pair with one is reported only if it interacts"
    return text + "; pairs with one may be hits without any interaction" * (test in JOINT_TESTS)


def _permutations(shuffles: Info) -> str:
    count, done = shuffles["count"], shuffles["done"]
    text = f"{count:,}" if done in (0, count) else f"{done:,} of {count:,} done"
    text += f", with seed {shuffles['seed']}"
    if strata := shuffles["strata"]:
        text += f", within {counted(strata['count'], 'group')} of {strata['source']}"
    return text
