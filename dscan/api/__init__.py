"""The public functions."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast, overload

from dscan import options as declared
from dscan.analyses import COMMANDS, find_analysis
from dscan.api.store import Store
from dscan.fs import Folder, LocalFolder, folder_at, local_path, reading, writing
from dscan.fs.targets import InputPaths, check_place
from dscan.genotypes.store.layout import ALL_ARRAYS, looks_like_store
from dscan.messages.errors import InputError
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.options import ClusterOptions, OutputOptions, RunOptions, pick, refuse_unknown
from dscan.options.signatures import takes
from dscan.results.manifest import INTERNAL, existing_manifest
from dscan.results.result import Result
from dscan.tables.in_memory import UNSAVED, as_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike
    from xarray import Dataset

    from dscan.analyses.decay.result import LdDecay
    from dscan.analyses.matrix.result import LdMatrix
    from dscan.analyses.table import Table
    from dscan.analyses.tool_tables import Components
    from dscan.jobs.dry_run import Projection
    from dscan.jobs.lazy import Plan
    from dscan.simulation.study import Simulation

PathLike = str | os.PathLike[str]
Input = Store | Result | PathLike
Inputs = Input | Iterable[PathLike]
T = TypeVar("T", covariant=True)


class _Runs(Protocol[T]):
    """A function that runs a job, or with `dry_run` only projects it."""

    @overload
    def __call__(self, *paths: Any, dry_run: Literal[False] = False, **options: Any) -> T: ...
    @overload
    def __call__(self, *paths: Any, dry_run: Literal[True], **options: Any) -> "Projection": ...


def _analysis(options: type[declared.Options]) -> Callable[[Callable[..., T]], _Runs[T]]:
    """As `takes`, with the keywords that every analysis has."""
    return cast(Any, takes(options, ClusterOptions, RunOptions, also=("client", "progress")))  # type: ignore[no-any-return]


@takes(declared.ImportOptions, OutputOptions)
def import_genotypes(
    input: "PathLike | Iterable[PathLike] | Dataset",
    output: PathLike | None = None,
    *,
    progress: Reporter | None = None,
    **options: Any,
) -> Store:
    """Import a genotype file, several with the same samples, or an sgkit Dataset into a store.

    Without an `output`, the store lasts until Python ends. One that is already at `output` is kept
    if it came from the same files and options. Another is replaced only with `overwrite`.
    `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.genotypes.source import find_source

    refuse_unknown(options, declared.ImportOptions, OutputOptions)
    how = pick(declared.ImportOptions, options)
    if hasattr(input, "data_vars"):
        from dscan.genotypes.formats.dataset import DatasetSource

        return _import(
            DatasetSource(input, how), [], output, pick(OutputOptions, options), progress
        )
    inputs = input if isinstance(input, Iterable) and not isinstance(input, str) else [input]
    source = find_source([local_path(one) for one in inputs], how)
    return _import(source, source.all_files, output, pick(OutputOptions, options), progress)


def _import(
    source: Any,
    files: Sequence[Path],
    output: PathLike | None,
    how: OutputOptions,
    progress: Reporter | None,
) -> Store:
    """Import `source`, which reads `files`."""
    from dscan.genotypes.importing import import_source

    path = _output(output, "store.zarr")
    check_place(path, InputPaths(files), ALL_ARRAYS)
    with reporter(progress) as report, writing(path):
        import_source(source, source.digest(), path, how.overwrite, report)
    return Store(path)


def from_array(
    genotypes: "ArrayLike",
    output: PathLike | None = None,
    *,
    samples: "ArrayLike | None" = None,
    phenotype: "ArrayLike | None" = None,
    contigs: "ArrayLike | None" = None,
    positions: "ArrayLike | None" = None,
    ids: "ArrayLike | None" = None,
    ref: "ArrayLike | None" = None,
    alt: "ArrayLike | None" = None,
    phased: bool = False,
    overwrite: bool = False,
    progress: Reporter | None = None,
) -> Store:
    """Write an array with a row for each variant as a store.

    `genotypes` is [variant, sample] counts of ALT, with negative numbers or NaN for missing calls.
    Or it is [variant, sample, copy] alleles, which may be `phased`: 0 for REF, 1 for ALT, -1 if
    missing, and -2 for the second copy of a haploid call.

    `samples` (names) and `phenotype` (1/0, 2/1 or True/False for case/control) have a value for
    each sample. `contigs`, `positions`, `ids`, `ref` and `alt` have one for each variant, and all
    but `positions` may be one text for all. By default, samples and positions count from 1, on
    contig 1. `output`, `overwrite` and `progress` are as for `dscan.import_genotypes`.
    """
    from dscan.genotypes.formats.array import ArraySource

    of_variants = {"contigs": contigs, "positions": positions, "ids": ids, "ref": ref, "alt": alt}
    source = ArraySource(genotypes, phased, samples=samples, phenotype=phenotype, **of_variants)
    return _import(source, [], output, OutputOptions(overwrite=overwrite), progress)


@takes(declared.SimulationOptions, OutputOptions)
def simulate(
    output: PathLike | None = None, *, progress: Reporter | None = None, **options: Any
) -> "Simulation":
    """Write a seeded study with planted pairs, which the scans take as their input.

    `output` becomes a store or, by its suffix, a .bed fileset or a .vcf.gz with a phenotype table.
    A study that is already there is kept if it has the same options. Another is replaced only
    with `overwrite`. `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.simulation.generator import Generator
    from dscan.simulation.saving import save

    refuse_unknown(options, declared.SimulationOptions, OutputOptions)
    overwrite, path = pick(OutputOptions, options).overwrite, _output(output, "study.zarr")
    check_place(path, InputPaths())
    study = Generator(pick(declared.SimulationOptions, options))
    with reporter(progress) as report, writing(path):
        return save(study, path, overwrite, report)


def open_store(path: PathLike) -> Store:
    """Open a store that `import_genotypes` wrote."""
    return Store(folder_at(path))


def open_result(path: PathLike, *, warn: bool = True) -> Result:
    """Open the result of a scan, finished or not. An unfinished one logs a warning."""
    with reading(folder := folder_at(path)):
        kind = existing_manifest(folder).scan
        if kind not in COMMANDS or not (result_class := find_analysis(kind).result_class):
            raise InputError(
                f"{folder} is the work of {kind!r}, which has no result that this dscan can open. "
                "Upgrade dscan, or read its Parquet files with pandas."
            )
        return result_class(folder, warn)


def verify(path: Input) -> list[str]:
    """Read all of a store or a result. Returns a sentence on each fault; none if it is sound."""
    from dscan.api.verification import find_faults

    with reading(where := _input(path)):
        return find_faults(where)


def open_either(path: PathLike) -> Store | Result:
    with reading(where := folder_at(path)):
        if where.exists(INTERNAL):
            return open_result(path, warn=False)
        if looks_like_store(where):
            return Store(where)
        cause = "is neither a store nor a result" if where.exists() else "does not exist"
    raise InputError(f"{where} {cause}. Give the output path of `dscan import` or of a scan.")


def run(kind: str, input: Inputs, output: PathLike | None, given: dict[str, Any]) -> Any:
    """Run an analysis by its name, or by its module:name. `given` are its function's keywords."""
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.driver import run_jobs
    from dscan.jobs.request import Request

    analysis, options = find_analysis(kind), dict(given)
    client, progress = options.pop("client", None), options.pop("progress", None)
    refuse_unknown(options, analysis.options_class, ClusterOptions, RunOptions)
    how, where = pick(RunOptions, options), pick(ClusterOptions, options)
    if not analysis.uses_gpus:
        if where.gpus not in (None, "auto", "none"):
            raise InputError(f"{kind} runs on cores alone. Leave out --gpus.")
        where = replace(where, gpus="none")
    setup, file = (
        ClusterSetup(client, where),
        None if output is None or analysis.result_class else local_path(output),
    )
    with reporter(progress) as report, as_files(options, analysis.options_class) as own:
        chosen = pick(analysis.options_class, own)
        request = Request(
            analysis=analysis,
            paths=_inputs(input, report),
            output=_output(output, kind) if analysis.result_class else file,
            options=chosen,
            overwrite=how.overwrite,
        )
        return run_jobs([request], setup, report, how.dry_run)[0]


@_analysis(declared.EpistasisOptions)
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


@_analysis(declared.LdOptions)
def ld(input: Inputs, output: PathLike | None = None, **options: Any) -> Result:
    """Measure linkage disequilibrium between pairs of variants.

    With no region or window, all pairs are scanned, across chromosomes too. `input`, `output`,
    `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast(Result, run("ld", input, output, options))


@_analysis(declared.DecayOptions)
def ld_decay(input: Inputs, output: PathLike | None = None, **options: Any) -> "LdDecay":
    """Average r2 by distance, for all samples or for each group of `groups`.

    With `output`, the table is written there as TSV, and its picture beside it. `input`, `client`
    and `progress` are as for `dscan.epistasis`.
    """
    return cast("LdDecay", run("ld-decay", input, output, options))


@_analysis(declared.MatrixOptions)
def ld_matrix(input: Inputs, output: PathLike | None = None, **options: Any) -> "LdMatrix":
    """Make the matrix of signed correlations between the variants of one region, or of two.

    r is Pearson's, of ALT counts, with each missing call at its variant's mean. Variants are in
    the store's order, less those that do not vary or fail a filter, so match z-scores to the
    result's `variants`, or give them as `stats`. The matrix stays in memory, unless `output` names
    a .npy, a .zarr or text. `input`, `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("LdMatrix", run("ld-matrix", input, output, options))


@_analysis(declared.PruneOptions)
def prune(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Thin the variants until no two in a window have a genotype r2 above `max_r2`.

    The table says of each variant whether it is `kept`. With `output`, the lists go to that
    prefix's .prune.in and .prune.out. `input`, `client` and `progress` are as for
    `dscan.epistasis`.
    """
    return cast("Table", run("prune", input, output, options))


@_analysis(declared.PcaOptions)
def pca(input: Inputs, output: PathLike | None = None, **options: Any) -> "Components":
    """Find the samples' principal components, from common autosomal variants that are not in LD.

    With `output`, the table is written there, and its `eigenvalues` and picture beside it. `input`,
    `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("Components", run("pca", input, output, options))


@_analysis(declared.ClumpOptions)
def clump(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Group the variants of the summary statistics `stats` around the most significant, by LD.

    The table has a row for each clump. With `output`, it is written there as PLINK's .clumped.
    `input`, `client` and `progress` are as for `dscan.epistasis`.
    """
    return cast("Table", run("clump", input, output, options))


@_analysis(declared.ScoreOptions)
def ld_score(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Sum each variant's r2 with those in its window, for each of any `annotations`.

    With `output`, ldsc's files are written under that prefix. `input`, `client` and `progress` are
    as for `dscan.epistasis`.
    """
    return cast("Table", run("ld-score", input, output, options))


@_analysis(declared.BlockOptions)
def ld_blocks(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Find haplotype blocks, by the confidence intervals of D'.

    With `output`, the table is written there as PLINK's .blocks.det. `input`, `client` and
    `progress` are as for `dscan.epistasis`.
    """
    return cast("Table", run("ld-blocks", input, output, options))


@_analysis(declared.WindowOptions)
def ld_windows(input: Inputs, output: PathLike | None = None, **options: Any) -> "Table":
    """Give Kelly's ZnS and Kim and Nielsen's omega for each window along the genome.

    With `output`, the table is written there as TSV. `input`, `client` and `progress` are as for
    `dscan.epistasis`.
    """
    return cast("Table", run("ld-windows", input, output, options))


@_analysis(declared.RefineOptions)
def refine(result: Result | PathLike, output: PathLike | None = None, **options: Any) -> Result:
    """Test the hits of `dscan.epistasis` for interaction with covariates, and group them by LD.

    The folder `output` gets the hits with the figures of their regressions and their
    `locus_pair`, best first. `output`, `client` and `progress` are as for `dscan.epistasis`.
    The fits use no GPU.
    """
    return cast(Result, run("refine", result, output, options))


@takes(ClusterOptions, RunOptions, also=("client", "progress"))
def submit(job: PathLike, **options: Any) -> list[Any]:
    """Check the scans of a TOML job file, then run them in turn on one cluster.

    It returns what each one's function would. `client` and the options take the place of what the
    file says. Calling this again continues what is unfinished.
    """
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.driver import run_jobs
    from dscan.jobs.job_file import read_job_file

    client, progress = options.pop("client", None), options.pop("progress", None)
    refuse_unknown(options, ClusterOptions, RunOptions)
    how = pick(RunOptions, options)
    given = {
        o.name: options[o.name] for o in declared.declared_in(ClusterOptions) if o.name in options
    }
    overrides = {name: value for name, value in given.items() if value is not None}
    file = read_job_file(local_path(job), overrides, how.overwrite, bool(client), find_analysis)
    if file.slurm:
        file.slurm.check(submitting=not how.dry_run)
    setup = ClusterSetup(client, file.cluster, file.slurm)
    with reporter(progress) as report:
        return run_jobs(file.requests, setup, report, how.dry_run, local_path(job))


@takes(declared.PlanOptions, ClusterOptions, also=("client", "progress"))
def plan(kind: str, input: Inputs, **options: Any) -> "Plan":
    """Count the variants and cut a scan into partitions, without scanning any pair.

    `kind` is "epistasis" or "ld". The options are that scan's, less `overwrite` and `dry_run`.
    """
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.lazy import Plan
    from dscan.jobs.request import Request

    if kind not in ("epistasis", "ld"):
        raise InputError(f"kind must be one of: epistasis, ld; not {kind!r}.")
    analysis, client, progress = (
        find_analysis(kind),
        options.pop("client", None),
        options.pop("progress", None),
    )
    refuse_unknown(options, analysis.options_class, ClusterOptions, declared.PlanOptions)
    partitions = pick(declared.PlanOptions, options).partitions
    if options.get("top"):
        raise InputError(
            "The best pairs are known only when all partitions are done. Use dscan.epistasis with "
            "top, or plan with max_p."
        )
    if options.get("permutations"):
        raise InputError(
            "A plan cannot run permutations. Use dscan.epistasis with them, or plan with max_p."
        )
    with reporter(progress) as report, as_files(options, analysis.options_class) as own:
        scan = pick(analysis.options_class, own)
        request = Request(
            analysis=analysis, paths=_inputs(input, report), output=None, options=scan
        )
        return Plan(
            request, partitions, ClusterSetup(client, pick(ClusterOptions, options)), report
        )


@takes(declared.PlotOptions, also=("ax",))
def plot(
    source: "Input | LdMatrix | Dataset", path: PathLike | None = None, **options: Any
) -> "Figure":
    """Draw a result, or the LD of a `region` of genotypes or of a matrix.

    It draws on `ax` if that is given, and saves the picture if a .png, .svg or .pdf is named.
    """
    from dscan.analyses.matrix.result import LdMatrix, matrix_at
    from dscan.analyses.pictures.region import of_genotypes
    from dscan.results.drawing import drawn

    if isinstance(source, Result | LdMatrix):
        return source.plot(path, **options)
    with reporter(None) as report:
        (where,) = _inputs(source, report)
    with reading(where):
        if where.exists(INTERNAL):
            return open_result(str(where)).plot(path, **options)
        matrix = matrix_at(where.root) if isinstance(where, LocalFolder) else None
    return (
        matrix.plot(path, **options)
        if matrix
        else drawn(partial(of_genotypes, where), [where], path, options)
    )


def report(result: Result | PathLike, path: PathLike, *, overwrite: bool = False) -> None:
    """Write one web page with a result's summary, figures, best rows, command and versions."""
    from dscan.analyses.report.page import write_report

    opened = result if isinstance(result, Result) else open_result(result)
    write_report(opened, local_path(path), OutputOptions(overwrite=overwrite).overwrite)


def _input(input: Input) -> Folder:
    return folder_at(input.path if isinstance(input, Store | Result) else input)


def _inputs(input: Any, report: Reporter) -> tuple[Folder, ...]:
    if hasattr(input, "data_vars"):
        input = import_genotypes(input, progress=report)
    if isinstance(input, str) or not isinstance(input, Iterable):
        return (_input(input),)
    if not (paths := tuple(map(_input, input))):
        raise InputError("The list of inputs is empty. Give a store, or at least one file.")
    return paths


def _output(output: PathLike | None, name: str) -> Folder:
    if output is None:
        # What was made from it may outlive the object that stands for it.
        atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix=UNSAVED), True)
        output = os.path.join(folder, name)
    return folder_at(output)
