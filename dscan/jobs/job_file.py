"""Reads the job file of `dscan submit`."""

import os
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

from dscan.cluster.slurm import Slurm
from dscan.fs import Folder, folder_at, local_path
from dscan.fs.documents import read_job_toml
from dscan.jobs.analysis import Analysis
from dscan.jobs.request import Request
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options import (
    FILE,
    FILES,
    PATHS,
    Options,
    OutputOptions,
    as_list,
    declared_in,
    flag_of,
    pick,
    refuse_unknown,
    single,
)
from dscan.options.cluster import ClusterOptions, NetworkOptions, SlurmOptions
from dscan.options.declare import refuse_nul
from dscan.options.limits import MAX_SCANS
from dscan.options.variant_sets import is_file_name, words_in
from dscan.results.private import private_folder

Table = dict[str, Any]
Finder = Callable[[Any], type[Analysis[Any]]]
"""Gives the analysis of a kind."""

_NAMING_A_SCHEDULER = ("scheduler", "scheduler_file")
_TLS = ("tls_ca_file", "tls_cert", "tls_key")


@dataclass(frozen=True)
class JobFile:
    requests: list[Request]
    cluster: ClusterOptions
    slurm: Slurm | None


def read_job_file(
    path: Path, overrides: Mapping[str, Any], overwrite: bool, has_client: bool, find: Finder
) -> JobFile:
    """`overrides` are cluster options that take the place of the file's."""
    document = read_job_toml(path)
    for key in document.keys() - {"cluster", "scan"}:
        raise InputError(
            f"{path} has {quoted(key)} at its top level. A job file holds one [cluster] table and "
            "[[scan]] tables, and every option goes in one of them."
        )
    scans = _tables(document.get("scan", []), path, "scan")
    if not scans:
        raise InputError(f"{path} has no [[scan]] table. Add one, with kind, input and output.")
    if len(scans) > MAX_SCANS:
        raise InputError(
            f"{path} has more than {MAX_SCANS:,} scans, which is dscan's limit. Split the file."
        )
    requests: list[Request] = []
    for number, scan in enumerate(scans, 1):
        requests.append(_request(scan, path, f"{path}, scan {number}", overwrite, find, requests))
    _check_outputs(requests)
    table = document.get("cluster", {})
    if not isinstance(table, dict):
        raise InputError(f"{path} must have one [cluster] table. Write it with single brackets.")
    with _within(f"{path}, [cluster]", ClusterOptions, NetworkOptions):
        refuse_nul(table)
        refuse_unknown(table, ClusterOptions, NetworkOptions, also=("slurm",))
    if has_client or overrides.keys() & _NAMING_A_SCHEDULER:
        replaced = ("slurm", "interface", "threads", "workers", *_NAMING_A_SCHEDULER)
        table = {k: v for k, v in table.items() if k not in replaced + _TLS * has_client}
    with _within(f"{path}, [cluster]", ClusterOptions):
        cluster = pick(ClusterOptions, _anchored(table, path, ClusterOptions) | dict(overrides))
    return JobFile(requests, cluster, _slurm(table, path, cluster))


def _tables(value: Any, path: Path, name: str) -> list[Table]:
    tables = value if isinstance(value, list) else [value]
    if not all(isinstance(table, dict) for table in tables):
        raise InputError(f"In {path}, {name} must be a table. Start each with a line [[{name}]].")
    return tables


@contextmanager
def _within(place: str, *classes: type[Options]) -> Iterator[None]:
    """Errors say where they are, and spell options as the file does."""
    try:
        yield
    except InputError as error:
        keys = {flag_of(option.name): option.name for option in declared_in(*classes)}
        message = re.sub(r"--[\w-]+", lambda flag: keys.get(flag[0], flag[0]), str(error))
        raise InputError(f"{place}: {message}") from error


def _beside(path: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(path, one) for one in value]
    if not isinstance(value, str) or not value or "://" in value:
        return value
    return os.path.join(path.parent, os.path.expanduser(value))


def _files_and_names(path: Path, value: Any, written: Container[Folder]) -> list[Any]:
    """Files are taken from the job file's folder, even one that is only in the current folder."""
    if not isinstance(value, str):
        return [value]

    def is_there(word: str) -> bool:
        return os.path.isfile(file := _beside(path, word)) or _place(file) in written

    return [
        _beside(path, word) if is_there(word) or is_file_name(word) else word
        for word in ([value] if is_there(value) else words_in(value))
    ]


def _anchored(
    table: Table, path: Path, options: type[Options], written: Container[Folder] = ()
) -> Table:
    """`table` with its paths taken from the job file's folder. `written` is by earlier jobs."""
    anchored = dict(table)
    for one in declared_in(options):
        kind, value = one.metadata["kind"], _beside(path, table.get(one.name))
        if one.name in table and kind in PATHS:
            anchored[one.name] = value
        elif one.name in table and kind.may_be_file:
            texts = as_list(table[one.name])
            anchored[one.name] = [w for t in texts for w in _files_and_names(path, t, written)]
    return anchored


def _request(
    table: Table, path: Path, label: str, overwrite: bool, find: Finder, earlier: list[Request]
) -> Request:
    with _within(label):
        refuse_nul(table)
        analysis = find(table.get("kind"))
    kind = analysis.options_class
    with _within(label, kind):
        for option in declared_in(ClusterOptions):
            if option.name in table:
                raise InputError(f"{option.name} is for all scans. Move it to [cluster].")
        refuse_unknown(table, kind, OutputOptions, also=("kind", "input", "output"))
        inputs = _beside(path, as_list(table.get("input")))
        output = _beside(path, table.get("output"))
        for key, named in (("input", inputs), ("output", [output])):
            if not named or not all(isinstance(one, str) for one in named):
                raise InputError(f'It has no {key} path. Add a line such as {key} = "PATH".')
        writers = {place: one for one in earlier for place in one.outputs}
        given = _anchored({key: table[key] for key in table if key != "input"}, path, kind, writers)
        read, standing_in, awaited = list(inputs), {}, {}
        for one in declared_in(kind):
            takes = one.metadata["kind"]
            is_file = takes in (FILE, FILES)
            files = as_list(given.get(one.name)) if is_file or takes.may_be_file else []
            later = [f for f in files if isinstance(f, str) and _place(f) in writers]
            read += later
            if later and is_file:
                # A file that an earlier job will write cannot be checked yet, so this stands in.
                standing_in[one.name] = single([path if f in later else f for f in files])
                awaited[one.name] = single([os.path.abspath(str(file)) for file in files])
        options = pick(kind, given | standing_in)
        vars(options).update(awaited)
        return Request(
            analysis=analysis,
            paths=tuple(map(folder_at, inputs)),
            output=folder_at(output) if analysis.result_class else local_path(output),
            options=options,
            overwrite=overwrite,
            # A file is run again to continue it, so it cannot mean "start again".
            replace_other=pick(OutputOptions, table).overwrite,
            label=label,
            needs=tuple(writers[place] for place in map(_place, read) if place in writers),
        )


def _place(path: object) -> Folder:
    return folder_at(str(path)).resolved()


def _claimed_paths(request: Request) -> list[Folder]:
    """Return a job's outputs, and any private folder beside them."""
    if not request.analysis.result_class:
        return request.outputs
    return [*request.outputs, *map(private_folder, request.outputs)]


def _check_outputs(requests: list[Request]) -> None:
    claimed = {request: _claimed_paths(request) for request in requests}
    for one, other in permutations(requests, 2):
        for outer, output in product(claimed[one], claimed[other]):
            if output == outer or outer in output.parents():
                raise InputError(
                    f"{other.label}: Its output {output} is "
                    f"{'also' if output == outer else 'inside'} another scan's. Give each scan a "
                    "path of its own."
                )
        if _place(one.input) in claimed[other] and one.round <= other.round:
            raise InputError(
                f"{one.label}: It reads a later scan's output. Move it below that one."
            )


def _slurm(table: Table, path: Path, cluster: ClusterOptions) -> Slurm | None:
    pools = []
    for number, pool in enumerate(_tables(table.get("slurm", []), path, "cluster.slurm"), 1):
        with _within(f"{path}, slurm table {number}", SlurmOptions):
            pools.append(SlurmOptions.only(pool))
    with _within(f"{path}, [cluster]", NetworkOptions):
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
    return Slurm(tuple(pools), interface, path.with_name(f"{path.stem}-slurm"))
