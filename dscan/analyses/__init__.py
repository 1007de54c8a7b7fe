"""The table of analyses. Only their options are imported here, so that --help is quick.

An entry makes an analysis a command and a `kind` in job files. Editors cannot read a table, so its
Python function is written out in api/analyses.py, and has a line in dscan/__init__.pyi.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from dscan import options
from dscan.messages.errors import InputError

if TYPE_CHECKING:
    from dscan.jobs import Analysis


class PathHelp(NamedTuple):
    """How --help presents a command's input or output."""

    metavar: str
    help: str


class AnalysisCommand(NamedTuple):
    """What the command line, Python and job files need to know of an analysis before it runs."""

    analysis: str
    """Its class, as module:name."""
    options: type[options.Options]
    help: str
    output: PathHelp = PathHelp("RESULT", "The folder for the hit table.")
    input: PathHelp = PathHelp(
        "INPUT...",
        "A store, a genotype file or a PLINK prefix, or several files with the same samples.",
    )


COMMANDS = {
    "epistasis": AnalysisCommand(
        "dscan.analyses.epistasis.analysis:Epistasis",
        options.EpistasisOptions,
        "Test pairs of variants for interaction, or for joint association with a trait.",
    ),
    "ld": AnalysisCommand(
        "dscan.analyses.ld.analysis:Ld",
        options.LdOptions,
        "Measure linkage disequilibrium between pairs of variants.",
    ),
    "refine": AnalysisCommand(
        "dscan.analyses.refine.analysis:Refine",
        options.RefineOptions,
        "Test hits for interaction with covariates, and group them into locus pairs by LD.",
        output=PathHelp("OUT", "The folder for the refined table."),
        input=PathHelp("RESULT", "The output of `dscan epistasis`."),
    ),
    "ld-matrix": AnalysisCommand(
        "dscan.analyses.matrix.analysis:Matrix",
        options.MatrixOptions,
        "Write the matrix of signed r for one region, or for two, as fine-mapping needs it.",
        output=PathHelp(
            "OUT",
            "The matrix to write: a .zarr, a .npy, or text as .ld, .txt or .tsv. All but a .zarr "
            "get a .variants.tsv beside them.",
        ),
    ),
    "ld-decay": AnalysisCommand(
        "dscan.analyses.decay.analysis:Decay",
        options.DecayOptions,
        "Average r2 by distance, for each group of samples, as a table and a picture.",
        output=PathHelp("FILE", "The table to write, as TSV."),
    ),
    "prune": AnalysisCommand(
        "dscan.analyses.prune.analysis:Prune",
        options.PruneOptions,
        "Thin the variants until no two in a window are in LD.",
        output=PathHelp("PREFIX", "The prefix of the lists PREFIX.prune.in and PREFIX.prune.out."),
    ),
    "pca": AnalysisCommand(
        "dscan.analyses.pca.analysis:Pca",
        options.PcaOptions,
        "Find the samples' principal components, for use as covariates, and draw them.",
        output=PathHelp(
            "FILE", "The .eigenvec to write. The .eigenval and a picture go beside it."
        ),
    ),
    "kinship": AnalysisCommand(
        "dscan.analyses.kinship.analysis:KinshipAnalysis",
        options.KinshipOptions,
        "Measure the genomic relationship of each two samples, for mixed models.",
        output=PathHelp("PREFIX", "The prefix of GCTA's PREFIX.grm.bin, .grm.N.bin and .grm.id."),
    ),
    "clump": AnalysisCommand(
        "dscan.analyses.clump:Clump",
        options.ClumpOptions,
        "Group the variants of summary statistics around the most significant ones, by LD.",
        output=PathHelp("FILE", "The table to write, as PLINK's .clumped."),
    ),
    "ld-score": AnalysisCommand(
        "dscan.analyses.scores.analysis:Score",
        options.ScoreOptions,
        "Sum each variant's r2 with its neighbours, for LD score regression.",
        output=PathHelp(
            "PREFIX", "The prefix of ldsc's PREFIX.l2.ldscore.gz, .l2.M and .l2.M_5_50."
        ),
    ),
    "ld-blocks": AnalysisCommand(
        "dscan.analyses.blocks:Blocks",
        options.BlockOptions,
        "Find haplotype blocks, by the confidence intervals of D'.",
        output=PathHelp("FILE", "The table to write, as PLINK's .blocks.det."),
    ),
    "ld-windows": AnalysisCommand(
        "dscan.analyses.sweeps:Windows",
        options.WindowOptions,
        "Give Kelly's ZnS and Kim and Nielsen's omega for each window, to look for sweeps.",
        output=PathHelp("FILE", "The table to write, as TSV."),
    ),
}


def find_analysis(kind: Any) -> "type[Analysis[Any]]":
    """Import an analysis's class by its name in `COMMANDS`, or else by its module:name."""
    from dscan.jobs import Analysis

    if not isinstance(kind, str) or not (kind in COMMANDS or ":" in kind):
        kinds = ", ".join(f'"{name}"' for name in COMMANDS)
        raise InputError(f"kind must be one of {kinds}" + (f", not {kind!r}." if kind else "."))
    try:
        analysis = resolve_name(COMMANDS[kind].analysis if kind in COMMANDS else kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The analysis {kind} cannot be imported ({error}). Install it."
        ) from error
    if not (isinstance(analysis, type) and issubclass(analysis, Analysis)):
        raise InputError(f"{kind} is not an analysis. Name a subclass of dscan.jobs.Analysis.")
    return analysis
