"""Real Dask workers that sleep in place of counting. As a program, it runs some until killed.

Each task adds a line to a log: when it began and ended, its tiles, and the blocks it would read.
"""

import asyncio
import json
import logging
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dask.config
import numpy as np
import pyarrow as pa
from distributed import get_worker

from benchmarks.tool_states import state_maker
from dscan.analyses.windows import CompressedColumn
from dscan.arrays import Array
from dscan.cluster import network
from dscan.cluster.work import Offer, OpenWork, TaskResult
from dscan.engine import Hits, PairSpec, Pass
from dscan.engine.counting import GENOTYPE_PLANES, CountSource
from dscan.kernels.cuda.budget import budget_for
from dscan.machine.resources import Resources
from dscan.results.parts import pack_rows
from dscan.results.parts.sink import Delivery
from dscan.tiles import Rectangle

_SECONDS_TO_COUNT_A_TILE = 0.003


class StandIn(NamedTuple):
    """The worker that a stand-in pretends to be."""

    tiles_a_second: float
    """On each thread."""
    threads: int = 1
    memory: int = 64 * 10**9
    gpu_memory: int = 0
    hits_a_task: int = 0


class _PretendCounter:
    """Stands in for an opened counting pass. It finds every variant the same, with MAF 0.25."""

    def __init__(self, source: CountSource, threads: int, log: str) -> None:
        """Prepare to log each task's start and end in a file beside `log`."""
        self.offer = Offer(threads=threads)
        self._source = source
        self._log = f"{log}.counting"

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Sleep for a task, and return made-up counts of its variants."""
        source = self._source
        began = time.time()
        time.sleep(_SECONDS_TO_COUNT_A_TILE * len(tiles))
        stop = min(tiles.partners.stop * source.step, source.ranges[0].stop)
        rows = np.arange(tiles.partners.start * source.step, stop)
        state = {"row": rows, "hwe_p": np.ones(len(rows))}
        # Of all samples, of which each of the two groups has half.
        for plane, share in zip(GENOTYPE_PLANES, (3 / 16, 1 / 32, 0), strict=True):
            for group in source.groups:
                state[f"{plane}_{group}"] = np.full(len(rows), share * source.samples, np.int32)
        for name in ("haploid", "haploid_alt", "phased"):
            state[name] = np.zeros(len(rows), np.int32)
        everyone = np.bitwise_or.reduce(list(source.groups.values()), keepdims=True)
        state |= {"diploid_samples": everyone, "haploid_samples": np.zeros_like(everyone)}
        with open(self._log, "a") as log:
            log.write(f"{began} {time.time()}\n")
        return TaskResult(len(rows), state)

    def close(self) -> None:
        """Do nothing, since it keeps nothing."""


class _PretendScanner:
    """Stands in for an opened scan. It has the real memory budget, and notes what it would read."""

    def __init__(self, work: Pass, threads: int, stand_in: StandIn, log: str) -> None:
        """Open the stores as a worker would, and work out the budget of `stand_in`."""
        spec = work.source
        hits = work.fold
        assert isinstance(spec, PairSpec)
        assert isinstance(hits, Hits)
        spec.addresses.open()
        needs = spec.needs(hits)
        if stand_in.gpu_memory:
            budget = budget_for(spec.workload(hits), threads, stand_in.memory, stand_in.gpu_memory)
        else:
            budget = needs.fit(threads, stand_in.memory)
        self.offer = Offer(threads=budget.threads, height=budget.height, device="stand-in")
        self._stand_in = stand_in
        self._log = log
        self._pairs_in_a_tile = spec.layout.block_size**2
        self._most_cached = budget.cache // needs.block
        self._cached: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()
        self._hit_rows = _made_up_rows(hits.table.schema, stand_in.hits_a_task)

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Sleep as long as the task would take, log it, and return made-up hits."""
        began = time.time()
        reads = self._count_reads(tiles)
        time.sleep(max(0, began + len(tiles) / self._stand_in.tiles_a_second - time.time()))
        with open(self._log, "a") as log:
            log.write(f"{began} {time.time()} {len(tiles)} {reads}\n")
        delivery = Delivery(hits=self._stand_in.hits_a_task, rows=self._hit_rows)
        return TaskResult(len(tiles) * self._pairs_in_a_tile, delivery)

    def close(self) -> None:
        """Do nothing, since it keeps no blocks."""

    def _count_reads(self, tiles: Rectangle) -> int:
        """Return how many of a task's blocks are not in the pretended cache, and update that."""
        rows = tiles.rows()
        panel = {block for _, block, _, _ in rows}
        is_partner = np.zeros(tiles.partners.stop, np.bool_)
        for start, stop in {(start, stop) for _, _, start, stop in rows}:
            is_partner[start:stop] = True
        partners = np.flatnonzero(is_partner).tolist()
        with self._lock:
            reads = len(panel.union(partners).difference(self._cached))
            # The panel stays while the partners pass it, so of those only the last few are kept.
            for block in [*partners[-self._most_cached :], *panel]:
                self._cached[block] = None
                self._cached.move_to_end(block)
            while len(self._cached) > self._most_cached:
                self._cached.popitem(last=False)
        return reads


class _PretendTool:
    """Stands in for the opened pass of an LD tool, and sends states that its reducer can use."""

    def __init__(self, work: Pass, threads: int, stand_in: StandIn, log: str) -> None:
        """Work out the budget of `stand_in`, and note the pass's tiles in a file beside `log`."""
        spec = work.source
        assert isinstance(spec, PairSpec)
        budget = spec.needs(work.fold).fit(threads, stand_in.memory)
        self.offer = Offer.within(budget, device="stand-in")
        self._make_state = state_maker(spec, work.fold)
        self._pairs_in_a_tile = spec.total // work.tile_count
        self._stand_in = stand_in
        self._log = log
        Path(f"{log}.tiles").write_text(str(work.tile_count))

    def run(self, tiles: Rectangle, floor: float, checkpoint: Callable[[], None]) -> TaskResult:
        """Sleep as long as the task would take, log it, and return a made-up state."""
        began = time.time()
        state = self._make_state(tiles)
        time.sleep(max(0, began + len(tiles) / self._stand_in.tiles_a_second - time.time()))
        with open(self._log, "a") as log:
            log.write(f"{began} {time.time()} {len(tiles)} 0\n")
        return TaskResult(len(tiles) * self._pairs_in_a_tile, state)

    def close(self) -> None:
        """Do nothing, since it keeps no blocks."""


def _made_up_rows(schema: pa.Schema, count: int) -> bytes:
    """Return `count` rows of a hit table, packed as a task sends them."""
    if not count:
        return b""
    numbers = range(count)
    lists = [[number] * 9 for number in numbers]
    columns = [pa.array(lists if pa.types.is_list(kind) else numbers) for kind in schema.types]
    return pack_rows([pa.record_batch(columns, schema.names).cast(schema)])


async def _run_workers(scheduler: str, stand_ins: dict[str, StandIn]) -> None:
    """Start a Dask worker for each named stand-in, print "ready", and wait until they close."""
    workers = [
        await network.WorkerWithoutWeb(
            scheduler,
            name=name,
            nthreads=stand_in.threads,
            memory_limit=0,
            host=network.LOOPBACK,
        )
        for name, stand_in in stand_ins.items()
    ]
    print("ready", flush=True)
    await asyncio.gather(*(worker.finished() for worker in workers))


def main(scheduler: str, log: str, stand_ins_as_json: str) -> None:
    """Run stand-ins as workers of `scheduler`, with their tasks logged in the file `log`."""
    stand_ins = {
        str(number): StandIn(*fields) for number, fields in enumerate(json.loads(stand_ins_as_json))
    }

    def open_stand_in(work: Pass, resources: Resources) -> OpenWork:
        """Open a pass as the calling worker's stand-in, in place of `Pass.open`."""
        if isinstance(work.source, CountSource):
            return _PretendCounter(work.source, resources.threads, log)
        pretender = _PretendScanner if isinstance(work.fold, Hits) else _PretendTool
        return pretender(work, resources.threads, stand_ins[get_worker().name], log)

    decompress = cache(CompressedColumn.decompress)
    decompressing = threading.Lock()

    def decompress_once(column: CompressedColumn) -> Array:
        """Return the one copy of a column that all stand-ins share, since they are one process."""
        with decompressing:
            return decompress(column)

    logging.disable(logging.ERROR)
    with (
        mock.patch.object(Pass, "open", open_stand_in),
        mock.patch.object(CompressedColumn, "decompress", decompress_once),
        dask.config.set(network.NO_PAGES),
    ):
        asyncio.run(_run_workers(scheduler, stand_ins))


if __name__ == "__main__":
    main(*sys.argv[1:])
