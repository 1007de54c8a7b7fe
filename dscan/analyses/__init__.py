"""The analyses, and their table. Only the options are imported here, so that --help is quick."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from dscan import options
from dscan.messages.errors import InputError

if TYPE_CHECKING:
    from dscan.jobs import Analysis


class Command(NamedTuple):
    """From this, an analysis becomes a command, and a `kind` in job files."""

    analysis: str
    """Its class, as module:name."""
    options: type[options.Options]
    help: str
    output: tuple[str, str] = ("RESULT", "The folder for the hit table.")
    input: tuple[str, str] = (
        "INPUT...",
        "A store, a genotype file or a PLINK prefix; or several files of the same samples.",
    )
    """The name and the help of each, on the command line."""


COMMANDS = {
    "epistasis": Command(
        "dscan.analyses.epistasis.analysis:Epistasis",
        options.EpistasisOptions,
        "Test pairs of variants for interaction, or for joint association with a trait.",
    ),
    "ld": Command(
        "dscan.analyses.ld.analysis:Ld",
        options.LdOptions,
        "Measure linkage disequilibrium between pairs of variants.",
    ),
    "refine": Command(
        "dscan.analyses.refine.analysis:Refine",
        options.RefineOptions,
        "Test hits for interaction with covariates, and group them into locus pairs by LD.",
        ("OUT", "The folder for the refined table."),
        ("RESULT", "The output of `dscan epistasis`."),
    ),
    "ld-matrix": Command(
        "dscan.analyses.matrix.analysis:Matrix",
        options.MatrixOptions,
        "Write the matrix of signed r for one region, or for two, as fine-mapping needs it.",
        (
            "OUT",
            "A .npy, or text as .ld, .txt or .tsv, with a .variants.tsv beside it; or a .zarr.",
        ),
    ),
    "ld-decay": Command(
        "dscan.analyses.decay.analysis:Decay",
        options.DecayOptions,
        "Average r2 by distance, for each group of samples, as a table and a picture.",
        ("FILE", "The table to write, as TSV."),
    ),
    "prune": Command(
        "dscan.analyses.prune.analysis:Prune",
        options.PruneOptions,
        "Thin the variants until no two in a window are in LD.",
        ("PREFIX", "For the lists PREFIX.prune.in and PREFIX.prune.out."),
    ),
    "pca": Command(
        "dscan.analyses.pca.analysis:Pca",
        options.PcaOptions,
        "Find the samples' principal components, for use as covariates, and draw them.",
        ("FILE", "The .eigenvec to write. The .eigenval and a picture go beside it."),
    ),
    "clump": Command(
        "dscan.analyses.clump:Clump",
        options.ClumpOptions,
        "Group the variants of summary statistics around the most significant ones, by LD.",
        ("FILE", "The table to write, as PLINK's .clumped."),
    ),
    "ld-score": Command(
        "dscan.analyses.scores.analysis:Score",
        options.ScoreOptions,
        "Sum each variant's r2 with its neighbours, for LD score regression.",
        ("PREFIX", "For ldsc's PREFIX.l2.ldscore.gz, .l2.M and .l2.M_5_50."),
    ),
    "ld-blocks": Command(
        "dscan.analyses.blocks:Blocks",
        options.BlockOptions,
        "Find haplotype blocks, by the confidence intervals of D'.",
        ("FILE", "The table to write, as PLINK's .blocks.det."),
    ),
    "ld-windows": Command(
        "dscan.analyses.sweeps:Windows",
        options.WindowOptions,
        "Give Kelly's ZnS and Kim and Nielsen's omega for each window, to look for sweeps.",
        ("FILE", "The table to write, as TSV."),
    ),
}


def find_analysis(kind: Any) -> "type[Analysis[Any]]":
    """By its name in the table; or, for one outside dscan, by its module:name."""
    from dscan.jobs import Analysis

    if not isinstance(kind, str) or not (kind in COMMANDS or ":" in kind):
        kinds = ", ".join(f'"{name}"' for name in COMMANDS)
        raise InputError(f"kind must be one of {kinds}" + (f", not {kind!r}." if kind else "."))
    try:
        found = resolve_name(COMMANDS[kind].analysis if kind in COMMANDS else kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The analysis {kind} cannot be imported ({error}). Install it."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Analysis)):
        raise InputError(f"{kind} is not an analysis. Name a subclass of dscan.jobs.Analysis.")
    return found
