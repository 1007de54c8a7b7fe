"""Reading and checking the job file of `dscan submit`, in time linear in its number of scans."""

import os
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dscan.cluster.slurm import Slurm
from dscan.fs import Folder, folder_at, local_path
from dscan.fs.documents import read_job_toml
from dscan.jobs.analysis import Analysis
from dscan.jobs.request import Request
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options import Options, OutputOptions, declared_in, flag_of, pick, refuse_unknown
from dscan.options.cluster import ClusterOptions, NetworkOptions, SlurmOptions
from dscan.options.kinds import FILE, FILES, PATHS, AwaitedFile, as_list, collapse_list, refuse_nul
from dscan.options.limits import MAX_SCANS
from dscan.options.variant_sets import is_file_name, words_in
from dscan.results.private import private_folder

TomlTable = dict[str, Any]
AnalysisFinder = Callable[[Any], type[Analysis[Any]]]
"""Returns the analysis that a scan's `kind` names."""

_SCHEDULER_KEYS = {"scheduler", "scheduler_file"}
_WORKER_KEYS = {"slurm", "interface", "threads", "workers"}
_TLS_KEYS = {"tls_ca_file", "tls_cert", "tls_key"}


@dataclass(frozen=True)
class JobFile:
    """A job file's scans, and where to run them."""

    requests: list[Request]
    cluster: ClusterOptions
    slurm: Slurm | None


def read_job_file(
    path: Path,
    overrides: Mapping[str, Any],
    overwrite: bool,
    has_client: bool,
    find_analysis: AnalysisFinder,
) -> JobFile:
    """Read and check a job file. `overrides` are cluster options that replace the file's."""
    document = read_job_toml(path)
    unknown = [key for key in document if key not in ("cluster", "scan")]
    if unknown:
        raise InputError(
            f"{path} has {quoted(unknown[0])} at its top level. A job file holds one [cluster] "
            "table and [[scan]] tables, and every option goes in one of them."
        )
    requests = _read_scans(document.get("scan", []), path, overwrite, find_analysis)
    table = _cluster_table(document.get("cluster", {}), path, overrides, has_client)
    with _locating_errors(f"{path}, [cluster]", ClusterOptions):
        cluster = pick(ClusterOptions, _anchor_paths(table, path, ClusterOptions) | dict(overrides))
    return JobFile(requests, cluster, _read_slurm(table, path, cluster))


@contextmanager
def _locating_errors(location: str, *classes: type[Options]) -> Iterator[None]:
    """Prefix an InputError with its `location`, and spell its flags as the file's keys."""
    try:
        yield
    except InputError as error:
        keys = {flag_of(option.name): option.name for option in declared_in(*classes)}
        message = re.sub(r"--[\w-]+", lambda flag: keys.get(flag[0], flag[0]), str(error))
        raise InputError(f"{location}: {message}") from error


def _as_tables(value: Any, job_file: Path, name: str) -> list[TomlTable]:
    """Return the value of the key `name` as a list of TOML tables, or refuse it."""
    tables = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise InputError(
            f"In {job_file}, {name} must be a table. Start each with a line [[{name}]]."
        )
    return tables


def _read_scans(
    value: Any, job_file: Path, overwrite: bool, find_analysis: AnalysisFinder
) -> list[Request]:
    """Make a request of each [[scan]] table, and check that they fit together."""
    tables = _as_tables(value, job_file, "scan")
    if not tables:
        raise InputError(f"{job_file} has no [[scan]] table. Add one, with kind, input and output.")
    if len(tables) > MAX_SCANS:
        raise InputError(
            f"{job_file} has more than {MAX_SCANS:,} scans, which is dscan's limit. Split the file."
        )
    requests: list[Request] = []
    writers: dict[Folder, Request] = {}
    for number, table in enumerate(tables, 1):
        label = f"{job_file}, scan {number}"
        with _locating_errors(label):
            refuse_nul(table)
            analysis = find_analysis(table.get("kind"))
        with _locating_errors(label, analysis.options_class):
            request = _make_request(analysis, table, job_file, label, overwrite, writers)
            writers |= dict.fromkeys(request.outputs, request)
        requests.append(request)
    _refuse_reading_ahead(requests, _claim_outputs(requests))
    return requests


def _make_request(
    analysis: type[Analysis[Any]],
    table: TomlTable,
    job_file: Path,
    label: str,
    overwrite: bool,
    writers: Mapping[Folder, Request],
) -> Request:
    """Make the request of one [[scan]] table. `writers` has the earlier scans, by their outputs."""
    options_class = analysis.options_class
    for option in declared_in(ClusterOptions):
        if option.name in table:
            raise InputError(f"{option.name} is for all scans. Move it to [cluster].")
    refuse_unknown(table, options_class, OutputOptions, also=("kind", "input", "output"))
    inputs = _required_paths("input", as_list(table.get("input")), job_file)
    (output,) = _required_paths("output", [table.get("output")], job_file)
    # This key is the scan's INPUT, even where the analysis has an option of the same name.
    given = {key: value for key, value in table.items() if key != "input"}
    given = _anchor_paths(given, job_file, options_class, writers)
    given, awaited = _mark_awaited_files(given, options_class, writers)
    paths_read = map(_resolve, [*inputs, *awaited])
    return Request(
        analysis=analysis,
        options=pick(options_class, given),
        paths=tuple(map(folder_at, inputs)),
        output=folder_at(output) if analysis.result_class else local_path(output),
        overwrite=overwrite,
        # A file is run again to continue it, so its `overwrite` cannot mean "start again".
        replace_other=pick(OutputOptions, table).overwrite,
        label=label,
        needs=tuple(writers[path] for path in paths_read if path in writers),
    )


def _required_paths(key: str, values: list[Any], job_file: Path) -> list[str]:
    """Return the paths of a scan's `input` or `output`, and refuse a scan that has none."""
    if not values or not all(isinstance(value, str) for value in values):
        raise InputError(f'It has no {key} path. Add a line such as {key} = "PATH".')
    return [_anchor(value, job_file) for value in values]


def _resolve(path: str) -> Folder:
    """Return a path or URL with its links followed, so that equal locations compare equal."""
    return folder_at(path).resolved()


def _anchor(value: Any, job_file: Path) -> Any:
    """Join a relative path, or each of a list, to the job file's folder. Leave other values."""
    if isinstance(value, list):
        return [_anchor(item, job_file) for item in value]
    if not isinstance(value, str) or not value or "://" in value:
        return value
    return os.path.join(job_file.parent, os.path.expanduser(value))


def _anchor_paths(
    table: TomlTable,
    job_file: Path,
    options_class: type[Options],
    earlier_outputs: Container[Folder] = (),
) -> TomlTable:
    """Return a table of options with its relative paths joined to the job file's folder."""
    anchored = dict(table)
    for option in declared_in(options_class):
        if option.name not in table:
            continue
        kind = option.metadata["kind"]
        if kind in PATHS or (kind.files_of_prefix and kind.files_of_prefix(table[option.name])):
            anchored[option.name] = _anchor(table[option.name], job_file)
        elif kind.may_be_file:
            anchored[option.name] = [
                word
                for value in as_list(table[option.name])
                for word in _anchor_files_among_names(value, job_file, earlier_outputs)
            ]
    return anchored


def _anchor_files_among_names(
    value: Any, job_file: Path, earlier_outputs: Container[Folder]
) -> list[Any]:
    """Split text into files and variants' names, and join the files to the job file's folder.

    That holds even for a file that exists only in the current folder.
    """
    if not isinstance(value, str):
        return [value]

    def is_beside_job_file(word: str) -> bool:
        """Tell whether a word names a file that exists, or that an earlier scan will write."""
        path = _anchor(word, job_file)
        return os.path.isfile(path) or _resolve(path) in earlier_outputs

    words = [value] if is_beside_job_file(value) else words_in(value)
    return [
        _anchor(word, job_file) if is_beside_job_file(word) or is_file_name(word) else word
        for word in words
    ]


def _mark_awaited_files(
    given: TomlTable, options_class: type[Options], earlier_outputs: Container[Folder]
) -> tuple[TomlTable, list[str]]:
    """Find the side files that earlier scans will write, and which so need not exist yet.

    Return the options with each such file as an `AwaitedFile`, and a list of those files.
    """
    marked = dict(given)
    all_awaited = []
    for option in declared_in(options_class):
        kind = option.metadata["kind"]
        must_exist = kind in (FILE, FILES)
        values = as_list(given.get(option.name))
        if kind.files_of_prefix:
            values = kind.files_of_prefix(given.get(option.name))
        elif not (must_exist or kind.may_be_file):
            continue
        awaited = [
            value
            for value in values
            if isinstance(value, str) and _resolve(value) in earlier_outputs
        ]
        all_awaited += awaited
        if awaited and must_exist:
            marked[option.name] = collapse_list(
                [AwaitedFile(os.path.abspath(file)) if file in awaited else file for file in values]
            )
    return marked, all_awaited


def _claim_outputs(requests: list[Request]) -> dict[Folder, Request]:
    """Return the scan that writes each output and private folder, and refuse any that overlap."""
    owners: dict[Folder, Request] = {}
    for request in requests:
        paths = request.outputs
        if request.analysis.result_class:
            paths = [*paths, *map(private_folder, paths)]
        for path in paths:
            if owners.setdefault(path, request) is not request:
                raise _overlap_error(request, path, "also")
    for path, request in owners.items():
        if any(owners.get(parent, request) is not request for parent in path.parents()):
            raise _overlap_error(request, path, "inside")
    return owners


def _overlap_error(request: Request, output: Folder, relation: str) -> InputError:
    """Make the error for an output that is `also` another scan's, or `inside` it."""
    return InputError(
        f"{request.label}: Its output {output} is {relation} another scan's. Give each scan a "
        "path of its own."
    )


def _refuse_reading_ahead(requests: list[Request], owners: Mapping[Folder, Request]) -> None:
    """Refuse a scan whose input is the output of another that will not have run before it."""
    for request in requests:
        writer = owners.get(request.input.resolved(), request)
        if writer is not request and request.round <= writer.round:
            raise InputError(
                f"{request.label}: It reads a later scan's output. Move it below that one."
            )


def _cluster_table(
    table: Any, job_file: Path, overrides: Mapping[str, Any], has_client: bool
) -> TomlTable:
    """Check the keys of [cluster], and drop those that a given scheduler or client replaces."""
    if not isinstance(table, dict):
        raise InputError(
            f"{job_file} must have one [cluster] table. Write it with single brackets."
        )
    with _locating_errors(f"{job_file}, [cluster]", ClusterOptions, NetworkOptions):
        refuse_nul(table)
        refuse_unknown(table, ClusterOptions, NetworkOptions, also=("slurm",))
    replaced: set[str] = set()
    if has_client or overrides.keys() & _SCHEDULER_KEYS:
        replaced |= _SCHEDULER_KEYS | _WORKER_KEYS
    if has_client:
        replaced |= _TLS_KEYS
    return {key: value for key, value in table.items() if key not in replaced}


def _read_slurm(table: TomlTable, job_file: Path, cluster: ClusterOptions) -> Slurm | None:
    """Return the Slurm jobs that the [cluster] table asks for, or None if it asks for none."""
    pools = []
    for number, pool in enumerate(_as_tables(table.get("slurm", []), job_file, "cluster.slurm"), 1):
        with _locating_errors(f"{job_file}, slurm table {number}", SlurmOptions):
            pools.append(SlurmOptions.only(pool))
    with _locating_errors(f"{job_file}, [cluster]", NetworkOptions):
        interface = pick(NetworkOptions, table).interface
        if not pools and not interface:
            return None
        if not pools:
            raise InputError("interface is for Slurm. Add a [[cluster.slurm]] table, or remove it.")
        if cluster.names_scheduler:
            raise InputError("It has both a scheduler and Slurm jobs. Keep one.")
        if not interface:
            raise InputError(
                "Slurm's nodes cannot reach this machine's loopback. Name the network interface "
                'to listen on, such as interface = "ib0"; `ip address` lists them.'
            )
    return Slurm(tuple(pools), interface, job_file.with_name(f"{job_file.stem}-slurm"))
