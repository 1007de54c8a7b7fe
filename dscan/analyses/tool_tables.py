"""The tables that the LD tools and `pca` return, and the records of their summaries."""

import numpy as np
import pyarrow as pa
from msgspec import field

from dscan.analyses.ld.result import LdSummary
from dscan.analyses.table import Table
from dscan.arrays import Floats
from dscan.messages.display import counted, listing
from dscan.options import ClumpOptions
from dscan.results.records import AnalysisInfo, StudySummary
from dscan.results.summary import SummaryRows, describe_columns


class HaplotypeBlocks(Table):
    name = "ld-blocks"
    figure_function = "dscan.figures.content.tables:plot_blocks"

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's row on how many blocks there are, and what they cover."""
        variants = counted(sum(self._rows["NSNPS"].to_pylist()), "variant")
        kb = sum(self._rows["KB"].to_pylist())
        return [("Blocks", f"{len(self):,}, with {variants} in {kb:,.1f} kb")]


class ClumpSummary(StudySummary, frozen=True, kw_only=True):
    significant: int = 0
    """How many variants have a p of at most --p1."""
    stats_columns: dict[str, str] = {}
    """The heading in --stats that was taken for each role."""


class Clumps(Table):
    name = "clump"
    study_class = ClumpSummary
    figure_function = "dscan.figures.content.tables:plot_clumps"
    _info: AnalysisInfo[ClumpSummary]

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's rows on the columns that were read, and on the clumps."""
        variants = counted(self._info.study.significant, "variant")
        p1 = self._info.provenance.options_as(ClumpOptions).p1
        return [
            *describe_columns(self._info.study.stats_columns),
            ("Clumps", f"{len(self):,}, from {variants} with p <= {p1:g}"),
        ]


class WindowSummaries(Table):
    name = "ld-windows"
    study_class = LdSummary
    figure_function = "dscan.figures.content.tables:plot_windows"

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's rows on how many windows there are, and on the highest omega."""
        findings = [("Windows", f"{len(self):,}")]
        windows_with_omega = [row for row in self._rows.to_pylist() if row["split"]]
        if windows_with_omega:
            highest = max(windows_with_omega, key=lambda row: row["omega"])
            text = "{chrom}:{start}-{end}, omega {omega:.3g} at {split}".format(**highest)
            findings.append(("Highest", text))
        return findings


class ScoreSummary(StudySummary, frozen=True, kw_only=True):
    annotation_sums: list[float] = field(default_factory=list, name="M")
    """The sum of each annotation over all variants."""
    common_annotation_sums: list[float] = field(default_factory=list, name="M_5_50")
    """The same over the variants with a minor allele frequency above 5%."""
    mean_score: float = 0.0


class Scores(Table):
    name = "ld-score"
    study_class = ScoreSummary
    figure_function = "dscan.figures.content.tables:plot_scores"
    _info: AnalysisInfo[ScoreSummary]

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's row on the mean LD score."""
        first, *others = self._rows.column_names[3:]
        text = f"mean {first} {self._info.study.mean_score:.4g}"
        if others:
            text += f"; and {counted(len(others), 'more annotation')}"
        return [("Scores", text)]


class PruneSummary(StudySummary, frozen=True, kw_only=True):
    kept: int = 0
    """How many variants are left after pruning."""


class Pruned(Table):
    name = "prune"
    study_class = PruneSummary
    _info: AnalysisInfo[PruneSummary]

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's row on how many variants are kept."""
        return [("Kept", f"{self._info.study.kept:,} of {counted(len(self), 'variant')}")]


class PcaSummary(PruneSummary, frozen=True, kw_only=True):
    eigenvalues: list[float] = []


def component_names(rows: pa.Table) -> list[str]:
    """Return the headings of the principal components, which follow the IID and any FID."""
    return [name for name in rows.column_names if name.startswith("PC")]


class Components(Table):
    name = "pca"
    study_class = PcaSummary
    figure_function = "dscan.figures.content.tables:plot_components"
    _info: AnalysisInfo[PcaSummary]

    @property
    def eigenvalues(self) -> Floats:
        """Return the eigenvalue of each principal component, from the largest."""
        return np.array(self._info.study.eigenvalues)

    def _describe_findings(self) -> SummaryRows:
        """Return the summary's rows on the variants left after pruning, and the eigenvalues."""
        eigenvalues = listing([f"{value:.4g}" for value in self.eigenvalues], 10)
        kept = counted(self._info.study.kept, "variant")
        return [("Pruned", f"to {kept}"), ("Eigenvalues", eigenvalues)]
