"""What the analyses take that choose their own pairs."""

from dataclasses import asdict

from dscan.messages.errors import InputError
from dscan.options.covariates import READING_COVARIATES, CovariateOptions
from dscan.options.declare import (
    FILE,
    PATH,
    REGIONS,
    Options,
    as_in,
    number,
    option,
    pick,
    text,
    whole,
)
from dscan.options.ld import LdOptions
from dscan.options.study import DataOptions


class _Region(Options):
    region: str | list[str] | None = option(
        None, REGIONS, "Use only this region, or several. Positions are 1-based and inclusive."
    )


class ToolOptions(DataOptions, _Region):
    """What every analysis takes that chooses its own pairs."""


class PruneOptions(ToolOptions):
    max_r2: float = option(0.2, number(0, 1), "No two kept variants of a window have a higher r2.")
    window_kb: float | None = option(
        None,
        number(0),
        "The window, in kilobases. By default 500, unless --window-variants is given.",
    )
    window_variants: int | None = option(
        None, whole(1), "The window, as the most variants that two are apart."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window_kb is not None and self.window_variants is not None:
            raise InputError("--window-kb and --window-variants both give the window. Give one.")
        self._settle(window_kb=None if self.window_variants else 500.0)


class PcaOptions(ToolOptions):
    pcs: int = option(10, whole(1), "The number of principal components.")
    maf: float = option(
        0.05, number(0, 0.5), "Leave out variants whose minor allele frequency is below this."
    )
    max_r2: float = option(
        0.2, number(0, 1), "Prune the variants at this r2 first. With 1, all are used."
    )
    window_kb: float = option(500.0, number(0), "The window of that pruning, in kilobases.")
    plot: str | None = option(
        None, PATH, "The .png, .svg or .pdf to draw. By default, a .png beside the table."
    )


class _Drawn(ToolOptions):
    plot: str | None = option(None, PATH, "Also draw a picture, as this .png, .svg or .pdf.")


class ClumpOptions(_Drawn):
    of_files = (*ToolOptions.of_files, "p_column", "id_column")

    stats: str | None = option(None, FILE, "Summary statistics: a table of variants and their p.")
    p1: float = option(1e-4, number(0, 1), "The highest p of a variant that leads a clump.")
    p2: float = option(0.01, number(0, 1), "Those with a lower p are listed beside their lead.")
    min_r2: float = option(0.5, number(0, 1), "A lead takes in variants with more than this r2.")
    window_kb: float = option(
        250.0, number(0.001), "And which are less than this many kilobases away."
    )
    p_column: str | None = option(
        None, text("COLUMN"), "The heading of p or of -log10 p, if it is not a usual one."
    )
    id_column: str | None = option(
        None, text("COLUMN"), "The heading of the variants' IDs, if it is not a usual one."
    )


class ScoreOptions(CovariateOptions, _Drawn):
    of_files = (*ToolOptions.of_files, *READING_COVARIATES)

    window_cm: float | None = option(
        None, number(0, 1000), "How far a variant's partners may be, in centimorgans. By default 1."
    )
    window_kb: float | None = option(
        None, number(0), "The same in kilobases, for genotypes without a genetic map."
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
        self._settle(window_cm=1.0 if self.window_kb is None else None)


class BlockOptions(_Drawn):
    window_kb: float = option(200.0, number(0), "The longest block, in kilobases.")
    maf: float = as_in(PcaOptions, "maf")


class WindowOptions(_Drawn):
    window_kb: float = option(50.0, number(0.001, 1e9), "The length of a window, in kilobases.")
    step_kb: float | None = option(
        None, number(0.001, 1e9), "From one window's start to the next's. By default, its length."
    )
    method: str = as_in(LdOptions, "method")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(step_kb=self.window_kb)
        if self.window_kb > 100 * (self.step_kb or 0):
            raise InputError("A variant would lie in more than 100 windows. Raise --step-kb.")

    def as_scan(self) -> LdOptions:
        """The scan whose hits are the pairs to sum up."""
        return pick(LdOptions, asdict(self) | {"min_r2": 0})
