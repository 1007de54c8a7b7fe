"""The options that say how to read summary statistics."""

from typing import Any

from dscan.options.declare import Options, option
from dscan.options.kinds import FILE, choice, text


def _column_of(content: str) -> Any:
    """Declare an option that names the column of --stats which holds `content`."""
    return option(None, text("COLUMN"), f"The heading in --stats of {content}.")


class StatisticsOptions(Options):
    """The columns of summary statistics, where their headings are not usual ones.

    A subclass declares `stats` again, with what it uses the file for.
    """

    stats: str | None = option(None, FILE, "A table of summary statistics.")
    id_column: str | None = _column_of("the variants' IDs")
    chrom_column: str | None = _column_of("the chromosomes")
    position_column: str | None = _column_of("the positions")
    effect_allele_column: str | None = _column_of("the alleles that effects are for")
    other_allele_column: str | None = _column_of("the other alleles")
    effect_allele_in_id: str | None = option(
        None,
        choice("first", "last"),
        "Which of the two alleles in an ID of --stats, such as 1:500:A:G, is the effect allele.",
    )
    effect_column: str | None = _column_of("the effects, such as betas or log odds ratios")
    ratio_column: str | None = _column_of("the odds ratios or hazard ratios")
    se_column: str | None = _column_of("the effects' standard errors")
    z_column: str | None = _column_of("the z-scores")
    frequency_column: str | None = _column_of("the effect alleles' frequencies")
    p_column: str | None = _column_of("the p-values")
    p_scale: str | None = option(
        None,
        choice("plain", "neglog10", "log10", "ln"),
        "What the column of p in --stats holds. By default plain p, unless it is headed like "
        "LOG10P.",
    )


STATISTICS_READING_OPTIONS = tuple(StatisticsOptions.declarations)
