"""Running an analysis by its name, running a job file, and planning a scan."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dscan import options as declared
from dscan.analyses import find_analysis
from dscan.api.inputs import input_folders
from dscan.api.paths import Inputs, PathLike, output_folder
from dscan.fs import local_path
from dscan.messages.errors import InputError
from dscan.messages.meter import reporter
from dscan.options import ClusterOptions, RunOptions, pick, refuse_unknown
from dscan.options.signatures import takes
from dscan.tables.in_memory import as_files

if TYPE_CHECKING:
    from dscan.jobs.lazy import Plan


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
            paths=input_folders(input, report),
            output=output_folder(output, kind) if analysis.result_class else file,
            options=chosen,
            overwrite=how.overwrite,
        )
        return run_jobs([request], setup, report, how.dry_run)[0]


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
            analysis=analysis, paths=input_folders(input, report), output=None, options=scan
        )
        return Plan(
            request, partitions, ClusterSetup(client, pick(ClusterOptions, options)), report
        )
