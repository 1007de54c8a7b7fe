"""The options of the LD tools and of PCA, which decide for themselves which pairs to scan."""

from collections.abc import Mapping
from typing import Any

from dscan.messages.errors import InputError
from dscan.options.covariates import COVARIATE_READING_OPTIONS, CovariateOptions
from dscan.options.declare import (
    Options,
    option,
    pick,
    same_option_as,
)
from dscan.options.kinds import (
    FILE,
    PATH,
    REGIONS,
    number,
    whole_number,
)
from dscan.options.ld import LdOptions
from dscan.options.statistics import STATISTICS_READING_OPTIONS, StatisticsOptions
from dscan.options.study import DataOptions

_WINDOW_CM = 1.0


class _ToolRegionOptions(Options):
    """The region to use. As a base class, it puts --region first in the help."""

    region: str | list[str] | None = option(
        None, REGIONS, "Use only this region, or several. Positions are 1-based and inclusive."
    )


class ToolOptions(DataOptions, _ToolRegionOptions):
    """The options that every LD tool and PCA take."""


class PruneOptions(ToolOptions):
    """The options of `dscan prune`."""

    max_r2: float = option(
        0.2, number(0, 1), "The highest r2 allowed between two kept variants of a window."
    )
    window_kb: float | None = option(
        None,
        number(0),
        "The greatest distance between two variants that are compared, in kilobases. By default "
        "500, unless --window-variants is given.",
    )
    window_variants: int | None = option(
        None, whole_number(1), "Compare only variants that are at most this many variants apart."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window_kb is not None and self.window_variants is not None:
            raise InputError("--window-kb and --window-variants both give the window. Give one.")
        if self.window_variants is None:
            self._set_default("window_kb", 500.0)


class PcaOptions(ToolOptions):
    """The options of `dscan pca`."""

    pcs: int = option(10, whole_number(1), "The number of principal components.")
    maf: float = option(
        0.05, number(0, 0.5), "Leave out variants whose minor allele frequency is below this."
    )
    max_r2: float = option(
        0.2, number(0, 1), "Prune the variants at this r2 first. With 1, all variants are used."
    )
    window_kb: float = option(
        500.0, number(0), "The window within which variants are pruned first, in kilobases."
    )
    plot: str | None = option(
        None, PATH, "The .png, .svg or .pdf to draw. By default, a .png beside the table."
    )


class KinshipOptions(ToolOptions):
    """The options of `dscan kinship`."""

    maf: float = same_option_as(PcaOptions, "maf")


class _PlottingToolOptions(ToolOptions):
    """The options of a tool that draws a picture on request."""

    plot: str | None = option(None, PATH, "Also draw a picture, as this .png, .svg or .pdf.")


class ClumpOptions(StatisticsOptions, _PlottingToolOptions):
    """The options of `dscan clump`."""

    not_compared = (*ToolOptions.not_compared, *STATISTICS_READING_OPTIONS)

    stats: str | None = option(
        None, FILE, "A table of summary statistics, with variants and their p."
    )
    p1: float = option(1e-4, number(0, 1), "The highest p of a variant that leads a clump.")
    p2: float = option(0.01, number(0, 1), "List the variants of a clump whose p is below this.")
    min_r2: float = option(
        0.5, number(0, 1), "A variant joins a clump if its r2 with the lead is above this."
    )
    window_kb: float = option(
        250.0,
        number(0.001),
        "A variant joins a clump only if it is less than this many kilobases from the lead.",
    )


class ScoreOptions(CovariateOptions, _PlottingToolOptions):
    """The options of `dscan ld-score`."""

    not_compared = (*ToolOptions.not_compared, *COVARIATE_READING_OPTIONS)

    window_cm: float | None = option(
        None,
        number(0, 1000),
        "The greatest distance between two variants whose r2 counts, in centimorgans. By "
        "default 1.",
    )
    window_kb: float | None = option(
        None,
        number(0),
        "The greatest distance between two variants whose r2 counts, in kilobases, for genotypes "
        "without a genetic map.",
    )
    genetic_map: str | None = option(
        None, FILE, "A table of positions and centimorgans. By default, those of the .bim or .map."
    )
    annotations: str | None = option(
        None,
        FILE,
        "A table of variants and numbers, such as ldsc's .annot. Each column gets a score.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window_kb is not None and (self.window_cm is not None or self.genetic_map):
            raise InputError(
                "--window-kb needs neither --window-cm nor --genetic-map. Give one kind of window."
            )

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` that tell two jobs apart, with the default for an absent window."""
        if values["window_kb"] is None and values["window_cm"] is None:
            values = {**values, "window_cm": _WINDOW_CM}
        return super().compared(values)

    @property
    def centimorgans(self) -> float:
        """Return --window-cm or its default. Only the default needs a map of a credible unit."""
        return _WINDOW_CM if self.window_cm is None else self.window_cm


class BlockOptions(_PlottingToolOptions):
    """The options of `dscan ld-blocks`."""

    window_kb: float = option(200.0, number(0), "The greatest length of a block, in kilobases.")
    maf: float = same_option_as(PcaOptions, "maf")


class WindowOptions(_PlottingToolOptions):
    """The options of `dscan ld-windows`."""

    window_kb: float = option(50.0, number(0.001, 1e9), "The length of a window, in kilobases.")
    step_kb: float | None = option(
        None,
        number(0.001, 1e9),
        "The distance between the starts of neighbouring windows, in kilobases. By default, the "
        "length of a window.",
    )
    method: str = same_option_as(LdOptions, "method")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_default("step_kb", self.window_kb)
        if self.window_kb > 100 * (self.step_kb or 0):
            raise InputError("A variant would lie in more than 100 windows. Raise --step-kb.")

    def as_scan(self) -> LdOptions:
        """Return the options of the LD scan whose hits are the pairs to sum up."""
        return pick(LdOptions, vars(self) | {"min_r2": 0})
