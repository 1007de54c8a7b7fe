"""The result of an epistasis scan: its records, its columns and its summary."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import UNSET, UnsetType, field

from dscan.analyses.epistasis.significance import Significance
from dscan.analyses.null_model.summary import NullModelSummary, describe_null_model
from dscan.analyses.pair_result import PairResult
from dscan.arrow import from_numpy, to_numpy
from dscan.messages.display import counted, p_value
from dscan.options import EpistasisOptions
from dscan.options.epistasis import JOINT_TESTS
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.records import (
    Hit,
    JsonRecord,
    ResultInfo,
    SampleFileSummary,
    StudySummary,
    ThresholdSummary,
    VariantLabel,
)
from dscan.results.result import PlinkColumns
from dscan.results.rows import Rows
from dscan.results.schema import BY_INDEX, FLOAT, INT, TEXT
from dscan.results.summary import SummaryRows, describe_unmatched, name_variant

PLINK_PAIR: PlinkColumns = {
    "chrom_a": ("CHR1", 4),
    "id_a": ("SNP1", 12),
    "chrom_b": ("CHR2", 4),
    "id_b": ("SNP2", 12),
}


class PhenotypeSummary(SampleFileSummary, frozen=True, kw_only=True):
    """Where the phenotype came from, and how its values were read."""

    coding: str = ""
    residual_sd: float | UnsetType = UNSET
    """Of a quantitative trait, after any covariates."""


class MarginalVariant(VariantLabel, frozen=True, kw_only=True):
    """A variant that is significant alone, with its p."""

    p: float


class MarginalSummary(JsonRecord, frozen=True, kw_only=True):
    """The variants that are significant alone, at p below `p`, and the --marginal rule."""

    rule: str = "keep"
    p: float = 0.0
    count: int = 0
    best: MarginalVariant | None = None


class StrataSummary(JsonRecord, frozen=True, kw_only=True):
    """The groups of samples within which the phenotype is permuted."""

    source: str
    count: int


class PermutationSummary(JsonRecord, frozen=True, kw_only=True):
    """The permutations that were asked for. A result adds the last three from its commit log."""

    count: int
    seed: int = 0
    strata: StrataSummary | None = None
    done: int | UnsetType = UNSET
    pairs_done: int | UnsetType = UNSET
    best_neglog10_p: list[float] | UnsetType | None = UNSET


class PermutationOutcome(JsonRecord, frozen=True, kw_only=True):
    """What the finished permutations showed. The commit log keeps it under `permuted`."""

    best: list[float] | None = None
    """The highest -log10 p of each permutation."""
    threshold: ThresholdSummary | None = None
    warnings: list[str] = []


class EpistasisSummary(StudySummary, frozen=True, kw_only=True):
    """What an epistasis scan says of its study."""

    method: str = ""
    """The name of the test."""
    threshold: ThresholdSummary = ThresholdSummary(rule="")
    phenotype: PhenotypeSummary = PhenotypeSummary(source="")
    marginal: MarginalSummary = MarginalSummary()
    pairs_in_ld_width: int | UnsetType = UNSET
    inflation: float | UnsetType | None = field(default=UNSET, name="lambda")
    """The genomic inflation factor of the single variants' trend tests."""
    p_interaction: float | UnsetType | None = UNSET
    """The highest p_interaction at which a hit counts among the `interacting_hits`."""
    interacting_hits: int | UnsetType = UNSET
    permutations: PermutationSummary | UnsetType = UNSET
    null_model: NullModelSummary | UnsetType = UNSET
    """Unset before format 3."""

    @property
    def is_quantitative(self) -> bool:
        """Tell whether the phenotype is a quantitative trait, and not cases and controls."""
        return self.samples.cases is UNSET


class TraitResult(PairResult):
    """What an epistasis scan's result and a refined one have in common."""

    figure_function = "dscan.figures.content.epistasis:plot_epistasis_result"
    types = dict.fromkeys(["df", "n", "n_case", "n_control"], INT)
    types |= dict.fromkeys(["counts", "counts_case", "counts_control"], pa.list_(INT))
    types |= {"means": pa.list_(FLOAT), "rule": TEXT}
    neglog10_p_column: ClassVar[str]

    @staticmethod
    @abstractmethod
    def significance(info: ResultInfo[Any]) -> Significance:
        """Return the rule that tells which of the hits are significant."""


class EpistasisResult(TraitResult):
    study_class = EpistasisSummary
    threshold_columns = {"max_p": "p"}
    best_first = [("neglog10_p", "descending"), ("statistic", "descending"), *BY_INDEX]
    neglog10_p_column = "neglog10_p"

    @staticmethod
    def significance(info: ResultInfo[EpistasisSummary]) -> Significance:
        """Return the rule by `p_fwer` after permutations, and otherwise Bonferroni's."""
        alpha = info.provenance.options_as(EpistasisOptions).alpha
        if info.study.permutations:
            return Significance("p_fwer", alpha, f"p_fwer <= {alpha:g}")
        rule = Significance.by_bonferroni("p", alpha, info.pairs_tested)
        marginal = info.study.marginal
        return rule._replace(marginal_p=marginal.p) if marginal.rule == "interacting" else rule

    @classmethod
    def _study_of(cls, manifest: Manifest, state: State) -> EpistasisSummary:
        """Return the manifest's summary, with the progress and the outcome of any permutations."""
        study = EpistasisSummary.from_json(state.tallies | manifest.study)
        if study.p_interaction:
            study = study.replace(interacting_hits=study.interacting_hits or 0)
        if not study.permutations:
            return study
        outcome = PermutationOutcome.from_json(state.summary.get("permuted", {}))
        progress = state.passes.get("permute-0", {})
        permutations = study.permutations.replace(
            done=_count_finished_permutations(progress.get("tiles", []), manifest.grid["tiles"]),
            pairs_done=progress.get("done", 0),
            best_neglog10_p=outcome.best,
        )
        return study.replace(
            permutations=permutations,
            threshold=outcome.threshold or study.threshold,
            warnings=study.warnings + outcome.warnings,
        )

    def _add_counts_from_rows(self, study: EpistasisSummary, state: State) -> EpistasisSummary:
        """Return the study with the interacting hits of --top counted from the rows."""
        # The tasks of --top also count hits that better ones displace later.
        if not (self._manifest.top and study.p_interaction):
            return study
        batches = Rows(self._folder, self._manifest, state, self._table).read(["p_interaction"])
        count = sum(int((to_numpy(batch[0]) <= study.p_interaction).sum()) for batch in batches)
        return study.replace(interacting_hits=count)

    @classmethod
    def describe(cls, info: ResultInfo[EpistasisSummary]) -> SummaryRows:
        """Return the summary's rows on the study, its phenotype and its single variants."""
        study = info.study
        phenotype = study.phenotype
        *rows, threshold_row = super().describe(info)
        unmatched = describe_unmatched(phenotype)
        rows.append(("Phenotype", f"{phenotype.source}: {phenotype.coding}{unmatched}"))
        rows.append(("Marginal", _describe_marginal(study)))
        if study.null_model:
            rows += describe_null_model(study.null_model)
        elif isinstance(study.inflation, float):
            inflation = f"lambda {study.inflation:.2f}, of single variants' trend tests"
            rows.append(("Inflation", inflation))
        if study.permutations:
            rows.append(("Permutations", _describe_permutations(study.permutations)))
        if study.pairs_in_ld_width:
            rows.append(("LD width", f"{counted(study.pairs_in_ld_width, 'pair')} skipped as near"))
        return [*rows, threshold_row]

    def _describe_share_done(self, info: ResultInfo[EpistasisSummary]) -> str:
        """Say what share of the scan is done, counting any permutations."""
        permutations = info.study.permutations
        if not permutations:
            return super()._describe_share_done(info)
        pairs_done = info.pairs_done + (permutations.pairs_done or 0)
        scans = 1 + permutations.count
        return f"{pairs_done / scans / info.pairs_tested:.1%} of its pairs and permutations"

    def _describe_hits(self, info: ResultInfo[EpistasisSummary]) -> str:
        """Say how many hits there are, and how many of them interact."""
        study = info.study
        text = super()._describe_hits(info)
        if info.hits and study.p_interaction:
            text += f"; {study.interacting_hits:,} with p_interaction <= {study.p_interaction:.3g}"
        return text

    def _describe_hit(self, hit: Hit) -> str:
        """Give a hit's statistic, its p, and any other figures of its test."""
        words = [f"statistic {hit['statistic']:.2f}", f"p {p_value(hit['p'], hit['neglog10_p'])}"]
        if "rule" in hit:
            words.append(hit["rule"])
        for name in ("beta", "p_fwer", "p_interaction"):
            if hit.get(name) is not None:
                words.append(f"{name} {hit[name]:.3g}")
        return ", ".join(words)

    def _plink_report(self) -> tuple[str, PlinkColumns]:
        """Return the suffix and the columns of PLINK's .epi.cc or .epi.qt for this test."""
        study = EpistasisSummary.from_json(self._manifest.study)
        columns = dict(PLINK_PAIR)
        if study.method == "additive" and study.is_quantitative:
            columns["beta"] = "BETA_INT", 12
        elif study.method == "additive":
            columns["beta"] = "OR_INT", 12, lambda beta: from_numpy(np.exp(to_numpy(beta)))
        columns["statistic"] = "STAT", 12
        # PLINK's own reports of these tests have no DF.
        if study.method not in ("odds-ratio", "additive"):
            columns["df"] = "DF", 4
        columns["p"] = "P", 12
        return ".epi.qt" if study.is_quantitative else ".epi.cc", columns


def _count_finished_permutations(tile_ranges: list[list[int]], tiles_each: int) -> int:
    """Count the permutations all of whose tiles lie in one of the half-open ranges."""
    count = 0
    for start, stop in tile_ranges:
        first_whole = -(-start // tiles_each)
        count += max(0, stop // tiles_each - first_whole)
    return count


def _describe_marginal(study: EpistasisSummary) -> str:
    """Say how many variants are significant alone, and what becomes of their pairs."""
    marginal = study.marginal
    caveat = ", without the kinship" if study.null_model and study.null_model.kinship else ""
    text = f"{counted(marginal.count, 'variant')} significant alone (p < {marginal.p:.3g}{caveat})"
    best = marginal.best
    if not best:
        return text
    text += f", led by {name_variant(best.id, best.chrom, best.pos)}, p {best.p:.5g}"
    if marginal.rule == "drop":
        return text + "; no pair with one is reported (see --marginal keep)"
    if marginal.rule == "interacting":
        return text + "; a pair with one is reported only if it interacts"
    if study.method in JOINT_TESTS:
        return text + "; pairs with one may be hits without any interaction"
    return text


def _describe_permutations(permutations: PermutationSummary) -> str:
    """Say how many permutations there are and how many are done, with their seed and strata."""
    if permutations.done in (0, permutations.count):
        text = f"{permutations.count:,}"
    else:
        text = f"{permutations.done:,} of {permutations.count:,} done"
    text += f", with seed {permutations.seed}"
    if strata := permutations.strata:
        text += f", within {counted(strata.count, 'group')} of {strata.source}"
    return text
