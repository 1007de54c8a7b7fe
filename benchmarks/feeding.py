"""What the host does for a GPU, timed with a device that does nothing."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import data, idle
from benchmarks.stages import stages
from benchmarks.timing import Word, dscan, row, timed
from dscan.analyses.epistasis.analysis import Epistasis
from dscan.cluster.connect import ClusterSetup
from dscan.engine import Hits, PairSpec, Pass, Task
from dscan.engine.blocks import BlockKey
from dscan.fs import folder_at
from dscan.jobs.job import open_job
from dscan.jobs.request import Request
from dscan.jobs.session import Session
from dscan.machine.resources import Resources
from dscan.messages.progress import ignore
from dscan.options import ClusterOptions, EpistasisOptions

_TURNS = 7


def run(folder: Path) -> None:
    store = data.crohns(folder).store
    _whole_command(folder, store)
    input, output = folder_at(store), folder_at(folder / "planned")
    request = Request(analysis=Epistasis, paths=(input,), output=output, options=EpistasisOptions())
    session = Session(ClusterSetup(None, ClusterOptions()), ignore, dry_run=True)
    with (
        open_job(request, session) as job,
        session.setup.opening(uses_gpus=False) as session.runner,
        idle.installed(),
    ):
        job.choose()
        _blocks_and_tiles(job.plan().plan.passes[0])


def _whole_command(folder: Path, store: Path) -> None:
    out, tiny = folder / "result", data.tiny(folder).store
    scan: list[Word] = [sys.executable, "-m", idle.__name__, "epistasis", store, "-o", out, "-q"]
    # In turns, so that a drift in the machine's speed falls on both.
    turns = [
        (timed(*scan, output=out).seconds, dscan("epistasis", tiny, "-o", out).seconds)
        for _ in range(_TURNS)
    ]
    ours, start = np.median(turns, axis=0)
    figure = f"{ours / start:.2f} ({ours:.2f} s, {start:.2f} s)"
    row("feeding", "the whole command on crohns, against start", figure, "at most 5")
    row("feeding", "its stages", stages("epistasis", store, out, is_idle=True))


def _blocks_and_tiles(scan: Pass) -> None:
    spec, fold = scan.source, scan.fold
    assert isinstance(spec, PairSpec)
    assert isinstance(fold, Hits)
    reader = spec.open(fold, Resources(1, 10**10, gpu=True))
    store, count = reader.loader.stores.first, spec.layout.blocks

    def turn(number: int) -> tuple[float, float]:
        rows = reader.loader.variants_of(number)["row"]
        reading = _seconds(lambda: store.calls(spec.packings.typical.planes, rows))
        return _seconds(lambda: reader.loader.block(BlockKey(0, number))), reading

    loading, reading = np.sum([turn(number) for number in range(count)], axis=0) / count
    figure = f"{loading / reading:.2f} ({loading * 1e3:.1f} ms, {reading * 1e3:.1f} ms)"
    row("feeding", "loading a block, against reading and decompressing it", figure, "at most 1.5")

    # Apart by a block, so that no tile needs a mask.
    tiles = [(0, a, b) for b in range(count) for a in range(b - 1)]
    host = min(_seconds(lambda: fold.measure_output(Task(reader, tiles))) for _ in range(3))
    host, card = host / len(tiles), spec.layout.block_size**2 * store.n_samples / idle.TARGET_RATE
    figure = f"{host / card:.2f} ({host * 1e6:.0f} us, {card * 1e6:.0f} us)"
    row("feeding", "the host's time for a tile, against an H100's at its target", figure, "under 1")


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
