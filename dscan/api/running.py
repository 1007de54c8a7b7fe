"""Running an analysis by its name, running a job file, and planning a scan."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dscan.analyses import find_analysis
from dscan.api.inputs import input_folders
from dscan.api.paths import Inputs, PathLike, output_folder
from dscan.fs import local_path
from dscan.messages.errors import InputError
from dscan.messages.meter import reporter
from dscan.options import ClusterOptions, PlanOptions, RunOptions, pick, refuse_unknown
from dscan.options.signatures import takes
from dscan.tables.in_memory import with_frames

if TYPE_CHECKING:
    from dscan.jobs.lazy import Plan


def run(kind: str, input: Inputs, output: PathLike | None, given: dict[str, Any]) -> Any:
    """Run an analysis by its name, or by its module:name. `given` are its function's keywords."""
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.driver import run_jobs
    from dscan.jobs.request import Request

    analysis = find_analysis(kind)
    options = dict(given)
    client = options.pop("client", None)
    progress = options.pop("progress", None)
    refuse_unknown(options, analysis.options_class, ClusterOptions, RunOptions)
    run_options = pick(RunOptions, options)
    cluster = pick(ClusterOptions, options)
    if not analysis.uses_gpus:
        if cluster.gpus not in (None, "auto", "none"):
            raise InputError(f"{kind} runs on cores alone. Leave out --gpus.")
        cluster = replace(cluster, gpus="none")
    setup = ClusterSetup(client, cluster)
    output_file = None if output is None or analysis.result_class else local_path(output)
    with reporter(progress) as report:
        # The options are checked before the input, since a Dataset takes long to import.
        analysis_options = pick(analysis.options_class, with_frames(options))
        request = Request(
            analysis=analysis,
            paths=input_folders(input, report),
            output=output_folder(output, kind) if analysis.result_class else output_file,
            options=analysis_options,
            overwrite=run_options.overwrite,
        )
        return run_jobs([request], setup, report, run_options.dry_run)[0]


@takes(ClusterOptions, RunOptions, also=("client", "progress"))
def submit(job: PathLike, **options: Any) -> list[Any]:
    """Check the scans of a TOML job file, then run them in turn on one cluster.

    Return a list of what each scan's function would return. `client` and the options override the
    job file. Calling this again continues what is unfinished.
    """
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.driver import run_jobs
    from dscan.jobs.job_file import read_job_file

    client = options.pop("client", None)
    progress = options.pop("progress", None)
    refuse_unknown(options, ClusterOptions, RunOptions)
    run_options = pick(RunOptions, options)
    overrides = {
        name: options[name] for name in ClusterOptions.declarations if options.get(name) is not None
    }
    path = local_path(job)
    job_file = read_job_file(path, overrides, run_options.overwrite, bool(client), find_analysis)
    if job_file.slurm:
        job_file.slurm.check(submitting=not run_options.dry_run)
    setup = ClusterSetup(client, job_file.cluster, job_file.slurm)
    with reporter(progress) as report:
        return run_jobs(job_file.requests, setup, report, run_options.dry_run, path)


@takes(PlanOptions, ClusterOptions, also=("client", "progress"))
def plan(kind: str, input: Inputs, **options: Any) -> "Plan":
    """Count the variants and cut a scan into partitions, without scanning any pair.

    `kind` is "epistasis" or "ld". The options are that scan's, less `overwrite` and `dry_run`.
    """
    from dscan.cluster.connect import ClusterSetup
    from dscan.jobs.lazy import Plan
    from dscan.jobs.request import Request

    if kind not in ("epistasis", "ld"):
        raise InputError(f"kind must be one of: epistasis, ld; not {kind!r}.")
    analysis = find_analysis(kind)
    client = options.pop("client", None)
    progress = options.pop("progress", None)
    refuse_unknown(options, analysis.options_class, ClusterOptions, PlanOptions)
    partitions = pick(PlanOptions, options).partitions
    if options.get("top"):
        raise InputError(
            "The best pairs are known only when all partitions are done. Use dscan.epistasis with "
            "top, or plan with max_p."
        )
    if options.get("permutations"):
        raise InputError(
            "A plan cannot run permutations. Use dscan.epistasis with them, or plan with max_p."
        )
    with reporter(progress) as report:
        scan_options = pick(analysis.options_class, with_frames(options))
        paths = input_folders(input, report)
        request = Request(analysis=analysis, paths=paths, output=None, options=scan_options)
        setup = ClusterSetup(client, pick(ClusterOptions, options))
        return Plan(request, partitions, setup, report)
