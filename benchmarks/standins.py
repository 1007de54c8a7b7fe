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
from typing import NamedTuple

import dask.config
import numpy as np
import pyarrow as pa
from distributed import get_worker

from dscan.cluster import network
from dscan.cluster.work import Offer, TaskResult
from dscan.engine import Hits, PairSource, Pass
from dscan.engine.counting import GENOTYPE_PLANES, CountSource
from dscan.kernels.cuda.budget import budget_for
from dscan.machine.resources import Resources
from dscan.results.parts import pack_rows
from dscan.results.parts.sink import Delivery
from dscan.tiles import Rectangle


class StandIn(NamedTuple):
    tiles_a_second: float
    """On each thread."""
    threads: int = 1
    memory: int = 64 * 10**9
    gpu_memory: int = 0
    hits_a_task: int = 0


class _Counter:
    """Finds every variant the same, with a MAF of 0.25."""

    def __init__(self, source: CountSource, threads: int, log: str) -> None:
        self._source, self.offer, self._log = source, Offer(threads=threads), f"{log}.counting"

    def run(self, tiles: Rectangle, *_: object) -> TaskResult:
        work, steps, began = self._source, tiles.partners, time.time()
        time.sleep(0.003 * len(steps))
        rows = np.arange(steps.start * work.step, min(steps.stop * work.step, work.ranges[0].stop))
        each = dict(zip(GENOTYPE_PLANES, (3 / 16, 1 / 32, 0), strict=True))
        shares = {f"{plane}_{group}": each[plane] for plane in each for group in work.groups}
        shares |= dict.fromkeys(("haploid", "haploid_alt", "phased"), 0)
        counts = {n: np.full(len(rows), s * work.samples, np.int32) for n, s in shares.items()}
        everyone = np.bitwise_or.reduce(list(work.groups.values()), keepdims=True)
        ploidies = {"diploid_samples": everyone, "haploid_samples": 0 * everyone}
        with open(self._log, "a") as log:
            log.write(f"{began} {time.time()}\n")
        return TaskResult(len(rows), {"row": rows, "hwe_p": np.ones(len(rows))} | counts | ploidies)


class _Sleeper:
    def __init__(self, work: Pass, threads: int, stand_in: StandIn, log: str) -> None:
        source, fold = work.source, work.fold
        assert isinstance(source, PairSource)
        assert isinstance(fold, Hits)
        source.addresses.open()
        budget = (needs := source.needs(fold)).fit(threads, stand_in.memory)
        if stand_in.gpu_memory:
            budget = budget_for(
                source.workload(fold), threads, stand_in.memory, stand_in.gpu_memory
            )
        self.offer = Offer(threads=budget.threads, height=budget.height, device="stand-in")
        self._stand_in, self._log, self._pairs = stand_in, log, source.block_size**2
        self._room, self._lock = budget.cache // needs.block, threading.Lock()
        self._cached: OrderedDict[int, None] = OrderedDict()
        self._rows = b""
        if count := stand_in.hits_a_task:
            schema = fold.table.schema
            columns = [
                pa.array(
                    [[n] * 9 for n in range(count)] if pa.types.is_list(kind) else range(count)
                )
                for kind in schema.types
            ]
            self._rows = pack_rows([pa.record_batch(columns, schema.names).cast(schema)])

    def run(self, tiles: Rectangle, *_: object) -> TaskResult:
        began, reads = time.time(), self._reads(tiles)
        time.sleep(max(0, began + len(tiles) / self._stand_in.tiles_a_second - time.time()))
        with open(self._log, "a") as log:
            log.write(f"{began} {time.time()} {len(tiles)} {reads}\n")
        delivery = Delivery(hits=self._stand_in.hits_a_task, rows=self._rows)
        return TaskResult(len(tiles) * self._pairs, delivery)

    def _reads(self, tiles: Rectangle) -> int:
        """The panel stays while partners pass it, so of those only the last few are kept."""
        rows = tiles.rows()
        panel = {block for _, block, _, _ in rows}
        wanted = np.zeros(tiles.partners.stop, np.bool_)
        for start, stop in {(start, stop) for _, _, start, stop in rows}:
            wanted[start:stop] = True
        partners = np.flatnonzero(wanted).tolist()
        with self._lock:
            reads = len(panel.union(partners).difference(self._cached))
            for block in [*partners[-self._room :], *panel]:
                self._cached[block] = None
                self._cached.move_to_end(block)
            while len(self._cached) > self._room:
                self._cached.popitem(last=False)
        return reads


async def _serve(scheduler: str, stand_ins: dict[str, StandIn]) -> None:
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


def main(scheduler: str, log: str, described: str) -> None:
    stand_ins = {str(n): StandIn(*fields) for n, fields in enumerate(json.loads(described))}

    def set_up(work: Pass, resources: Resources) -> Offer:
        own: _Counter | _Sleeper
        if isinstance(work.source, CountSource):
            own = _Counter(work.source, resources.threads, log)
        else:
            own = _Sleeper(work, resources.threads, stand_ins[get_worker().name], log)
        vars(work).update(run=own.run, close=bool)
        return own.offer

    setattr(Pass, "set_up", set_up)  # noqa: B010
    logging.disable(logging.ERROR)
    with dask.config.set(network.NO_PAGES):
        asyncio.run(_serve(scheduler, stand_ins))


if __name__ == "__main__":
    main(*sys.argv[1:])
