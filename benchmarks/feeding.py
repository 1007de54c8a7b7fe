"""What the host does for each tile of a GPU, timed with a device that does nothing."""

import io
import time
from pathlib import Path
from typing import Any, cast
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks import data
from benchmarks.timing import row
from dscan.cluster.work import Resources
from dscan.kernels.cuda import CudaKernel
from dscan.kernels.cuda.device import Card, Device
from dscan.options import EpistasisOptions
from dscan.scans import task
from dscan.scans.access import Access
from dscan.scans.census import CensusWork
from dscan.scans.job import SCANS, make_job
from dscan.scans.scanner import TileScanner
from dscan.scans.scope import Scope
from dscan.scans.variant_table import VariantTable, write_variants
from dscan.storage import folder_at
from dscan.store.reader import StoreReader

_TARGET_RATE = 1e14


class _Idle:
    """A device and its queues. Each launch reports `candidates` in every tile."""

    card = Card("idle", 90, 80 * 10**9, 132)
    candidates = 0

    def queue(self) -> "_Idle":
        return self

    def upload(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.copy()

    download = upload

    def empty(self, shape: tuple[int, ...]) -> NDArray[np.int32]:
        return np.empty(shape, np.int32)

    def launch(
        self, _: Any, grid: tuple[int, int], __: int, plan: Any, found: Any, *___: Any
    ) -> None:
        plan[0] = grid[1] * self.candidates
        # Cases and controls in different cells, which is a hit.
        found[: plan[0]] = [0, 0, 0, 900, *[0] * 16, 900]
        found[: plan[0], 0] = np.repeat(np.arange(grid[1]), self.candidates)

    def free_memory(self) -> int:
        return self.card.memory

    def function(self, *_: Any) -> int:
        return 0

    address = wait = function


def run(folder: Path) -> None:
    store, options = StoreReader(folder_at(data.gwas(folder).store)), EpistasisOptions()
    scan, resources = (
        SCANS["epistasis"](Scope(store, {}, options), options),
        Resources(1, 10**10, gpu=True),
    )
    access = Access.to(scan.scope.stores)
    counting = CensusWork(access, store.n_samples, scan.counted, scan.groups, scan.hwe_samples)
    census = counting.set_up(resources).run(counting.tiles(), lambda: None)
    job, design = make_job(scan, options, "", census)
    table, device = io.BytesIO(), _Idle()
    write_variants(table, census, design, job.tiles.block_size, None)
    kernel = CudaKernel(cast(Device, device), "tensor")
    with mock.patch.object(task, "choose_kernel", return_value=(kernel, [])):
        blocks = task.BlockSource(job.tiles, scan.scope.stores, VariantTable(table), resources)
    budget = job.tiles.block_size**2 * store.n_samples / _TARGET_RATE
    loading = np.median([blocks.block(n).seconds for n in range(job.tiles.blocks)])
    row("feeding", "loading a block, in tiles at the H100 target", f"{loading / budget:.0f}")
    # Apart by a block, so that no tile needs a mask.
    half = job.tiles.blocks // 2
    tiles = [(0, a, b) for b in range(half, job.tiles.blocks) for a in range(half - 1)] * 400
    for device.candidates in (0, 10):
        times = []
        for _ in range(3):
            started = time.perf_counter()
            hits = sum(map(len, TileScanner(blocks).hits(tiles)))
            times.append((time.perf_counter() - started) / len(tiles))
        measure = f"host time for a tile with {hits // len(tiles)} hits, against the H100 target's"
        figure = f"{min(times) / budget:.2f} ({min(times) * 1e6:.0f} us, {budget * 1e6:.0f} us)"
        row("feeding", measure, figure, "under 1")
