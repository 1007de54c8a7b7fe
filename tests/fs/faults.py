"""Small jobs with many files, the ways in which one file can be damaged, and kills."""

import itertools
import multiprocessing
import os
import re
import signal
import sys
from pathlib import Path

import pytest

import dscan

JOBS = {
    "ld": ("ld", {"min_r2": 0.02}),
    "top": ("epistasis", {"top": 40, "ld_width": 0}),
    "shuffled": ("epistasis", {"max_p": 0.6, "ld_width": 0, "permutations": 2}),
}
DAMAGES = ("delete", "empty", "cut", "flip", "older", "newer", "foreign")
_WRITES = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir")


def make_eager(patch):
    """Small chunks and tasks, each committed at once, and some with files of their own."""
    for name, value in {
        "dscan.machine.seams.block_size": 16,
        "dscan.genotypes.store.layout.plane_chunk": lambda _: 32,
        "dscan.results.parts.ROW_GROUP": 150,
        "dscan.machine.seams.commit_seconds": 0,
        "dscan.results.parts.PART_ROWS": 400,
        "dscan.machine.seams.task_tiles": 3,
        "dscan.jobs.identity.MOST_EXTENTS": 2,
    }.items():
        patch.setattr(name, value)


def run_job(job, input, output, **more):
    if job == "import":
        return dscan.import_genotypes(input, output, **more)
    if job == "refine":
        return dscan.refine(input, output, **more)
    kind, options = JOBS[job]
    return getattr(dscan, kind)(input, output, threads=1, **options | more)


def files_in(folder):
    """As a copy finds them, while they may change. Each name is what follows the folder's path."""
    found = {}
    for top, _, names in itertools.chain(os.walk(folder), os.walk(f"{folder}.private")):
        for path in (Path(top, name) for name in names):
            try:
                found[str(path).removeprefix(str(folder))] = path.read_bytes()
            except FileNotFoundError:
                continue
    return found


def history(job, input, output):
    """Its files after each commit, and at the end."""
    copies = []

    def copy(progress):
        if progress.stage in ("permute", "scan") and (files := files_in(output)) not in copies[-1:]:
            copies.append(files)

    run_job(job, input, output, progress=copy)
    return [*copies, files_in(output)]


def kind_of(name):
    return re.sub(r"[0-9a-f]{8,}|\d+", "", name)


def damage(rng, how, content, others):
    """None for no file. `others` are what could be swapped in."""
    if how == "delete":
        return None
    if how == "empty" or not content:
        return b""
    if how == "cut":
        return content[: rng.integers(len(content))]
    if how != "flip" and (others := [other for other in others if other != content]):
        return others[rng.integers(len(others))]
    flipped = bytearray(content)
    flipped[rng.integers(len(content))] ^= 1 << rng.integers(8)
    return bytes(flipped)


def kill_at_write(number, place, *arguments, **options):
    """Run a job in a process that gets SIGKILL at its write of that number under `place`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "dscan.api", "dscan.jobs.driver", "zarr"])
    process = context.Process(
        target=_doomed, args=(number, place, dict(os.environ), arguments, options)
    )
    process.start()
    process.join(120)
    assert process.exitcode in (0, -signal.SIGKILL)


def _doomed(number, place, environment, arguments, options):
    os.environ.clear()
    os.environ.update(environment)
    make_eager(pytest.MonkeyPatch())
    writes = itertools.count()

    def write():
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, facts):
        is_write = event in _WRITES or (event == "open" and facts[2] & os.O_WRONLY)
        if is_write and str(facts[0]).startswith(place):
            write()

    if place.startswith("s3://"):
        from aiobotocore.client import AioBaseClient

        async def call(client, operation, request, real=AioBaseClient._make_api_call):
            if not operation.startswith(("Get", "Head", "List")):
                write()
            return await real(client, operation, request)

        AioBaseClient._make_api_call = call
    sys.addaudithook(audit)
    # A file that is made but not yet on the disk is cut short by a kill only here.
    os.fsync = lambda descriptor, real=os.fsync: (write(), real(descriptor))
    run_job(*arguments, **options)
    os._exit(0)
