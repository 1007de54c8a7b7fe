"""The public function of each analysis in `COMMANDS`.

They are written out, and not generated, so that editors can show their types and docstrings.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast, overload

from dscan.analyses import COMMANDS
from dscan.api.paths import Inputs, PathLike
from dscan.api.running import run
from dscan.options import ClusterOptions, RunOptions
from dscan.options.signatures import takes
from dscan.results.result import Result

if TYPE_CHECKING:
    from dscan.analyses.decay.result import LdDecay
    from dscan.analyses.kinship.result import Kinship
    from dscan.analyses.matrix.result import LdMatrix
    from dscan.analyses.table import Table
    from dscan.analyses.tool_tables import Components
    from dscan.jobs.dry_run import Projection

T = TypeVar("T", covariant=True)


class _AnalysisFunction(Protocol[T]):
    """A function that runs a job, or with `dry_run` only projects it."""

    @overload
    def __call__(self, *paths: Any, dry_run: Literal[False] = False, **options: Any) -> T: ...
    @overload
    def __call__(self, *paths: Any, dry_run: Literal[True], **options: Any) -> "Projection": ...


def _analysis(function: Callable[..., T]) -> _AnalysisFunction[T]:
    """Give an analysis's function the keywords and the help of the command of the same name."""
    options = COMMANDS[function.__name__.replace("_", "-")].options
    document = takes(options, ClusterOptions, RunOptions, also=("client", "progress"))
    return cast(_AnalysisFunction[T], document(function))


@_analysis
def epistasis(input: Inputs, output: PathLike | None = None, **options: Any) -> Result:
    """Test pairs of variants for interaction, or for joint association with a trait.

    `input` is a store, a genotype file, a list of files with the same samples, or an sgkit Dataset.
    A Series, DataFrame, array, dict or list may stand for any side file. The hits go to the folder
    `output`, or else to one that lasts until Python ends. Calling this again continues an
    unfinished result and leaves a finished one alone. The scan runs on `client`, else on Dask's
    active client, else on threads of this process. `progress` is called now and then with a
    `dscan.Progress`; in a notebook it is by default a bar, which False hides. With `dry_run`, this
    returns a `dscan.Projection`.
    """
    return cast(Result, run("epistasis", input, output, options))


@_analysis
def ld(input: Inputs, output: PathLike | None = None, **options: Any) -> Result:
    """Measure linkage disequilibrium between pairs of variants.

    With no region or window, all pairs are scanned, across chromosomes too. `input`, `output`,
    `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast(Result, run("ld", input, output, options))


@_analysis
def ld_decay(input: Inputs, output: PathLike | None = None, **options: Any) -> "LdDecay":
    """Average r2 by distance, for all samples or for each group of `groups`.

    With `output`, the table is written there as TSV, and its picture beside it. `input`, `client`
    and `progress` are as for `dscan.epistasis`.
    """
    return cast("LdDecay", run("ld-decay", input, output, options))


@_analysis
def ld_matrix(input: Inputs, output: PathLike | None = None, **options: Any) -> "LdMatrix":
    """Make the matrix of signed correlations between the variants of one region, or of two.

    r is Pearson's, of ALT counts, with each missing call at its variant's mean. Variants are in
    the store's order, less those that do not vary or fail a filter, so match z-scores to the
    result's `variants`, or give them as `stats`. The matrix stays in memory, unless `output` names
    a .npy, a .zarr or text. `input`, `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("LdMatrix", run("ld-matrix", input, output, options))


@_analysis
def prune(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Thin the variants until no two in a window have a genotype r2 above `max_r2`.

    The table's column `kept` marks the variants that stay. With `output`, the lists go to that
    prefix's .prune.in and .prune.out. `input`, `client` and `progress` are as for
    `dscan.epistasis`.
    """
    return cast("Table", run("prune", input, output, options))


@_analysis
def pca(input: Inputs, output: PathLike | None = None, **options: Any) -> "Components":
    """Find the samples' principal components, from common autosomal variants that are not in LD.

    With `output`, the table is written there, and its `eigenvalues` and picture beside it. `input`,
    `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("Components", run("pca", input, output, options))


@_analysis
def kinship(input: Inputs, output: PathLike | None = None, **options: Any) -> "Kinship":
    """Measure the genomic relationship of each two samples, from common autosomal variants.

    The value has the `matrix` and its `samples`. With `output`, GCTA's files are written under that
    prefix. `input`, `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("Kinship", run("kinship", input, output, options))


@_analysis
def clump(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Group the variants of the summary statistics `stats` around the most significant, by LD.

    The table has a row for each clump. With `output`, it is written there as PLINK's .clumped.
    `input`, `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("Table", run("clump", input, output, options))


@_analysis
def ld_score(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Sum each variant's r2 with the variants in its window, once for each annotation.

    With `output`, ldsc's files are written under that prefix. `input`, `client` and `progress` are
    as for `dscan.epistasis`.
    """
    return cast("Table", run("ld-score", input, output, options))


@_analysis
def ld_blocks(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Find haplotype blocks, by the confidence intervals of D'.

    With `output`, the table is written there as PLINK's .blocks.det. `input`, `client` and
    `progress` are as for `dscan.epistasis`.
    """
    return cast("Table", run("ld-blocks", input, output, options))


@_analysis
def ld_windows(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Give Kelly's ZnS and Kim and Nielsen's omega for each window along the genome.

    With `output`, the table is written there as TSV. `input`, `client` and `progress` are as for
    `dscan.epistasis`.
    """
    return cast("Table", run("ld-windows", input, output, options))


@_analysis
def refine(result: Result | PathLike, output: PathLike | None = None, **options: Any) -> Result:
    """Test the hits of `dscan.epistasis` for interaction with covariates, and group them by LD.

    The folder `output` gets the hits with the statistics of their regressions and their
    `locus_pair`, best first. `output`, `client` and `progress` are as for `dscan.epistasis`.
    The fits use no GPU.
    """
    return cast(Result, run("refine", result, output, options))
