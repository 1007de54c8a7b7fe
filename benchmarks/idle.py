"""A card that does nothing, so that all the time is the host's. As a program, `dscan` with one."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any, cast
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from dscan.cli import main
from dscan.cluster import gpu_choice
from dscan.kernels.cuda import cards
from dscan.kernels.cuda.device import Card, Device
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.machine.gpus import Gpu

TARGET_RATE = 4e14
"""Pairs x samples a second, of chi8 on an H100."""
_PINNED_ARRAYS, _PINNED_BYTES = 12, 32 << 20


class IdleDevice:
    """A device and its queues. Each launch reports `hits`, one tile after another."""

    card = Card("idle", 90, 80 * 10**9, 132, is_exclusive=False)
    # At the size of the Crohn's study, that is about as many as the benchmarks plant.
    hits = 3

    def __init__(self) -> None:
        # As CuPy's pool does, it hands out the same few pinned arrays again and again.
        self._pinned = cycle([np.empty(_PINNED_BYTES, np.uint8) for _ in range(_PINNED_ARRAYS)])

    @contextmanager
    def queue(self, is_urgent: bool = False) -> Iterator["IdleDevice"]:
        yield self

    def empty(self, shape: tuple[int, ...], dtype: type = np.int32) -> NDArray[Any]:
        return np.empty(shape, dtype)

    def pinned(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        return next(self._pinned)[: math.prod(shape)].reshape(shape)

    def upload(self, source: NDArray[Any], target: Any = None) -> Any:
        return source if source.dtype == np.int32 else self.empty(source.shape, np.uint8)

    def download(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.copy()

    def launch(self, name: str, grid: tuple[int, ...], _: int, *arguments: Any, **__: int) -> None:
        if name == "count":
            arguments[-1].fill(1)
        if name == "scan":
            plan, found = arguments[:2]
            plan[0] = self.hits
            # Cases and controls in different cells, which is a hit.
            found[: self.hits] = [0, 0, 1, 900, *[0] * 16, 900]
            found[: self.hits, 0] = np.arange(self.hits) * grid[1] // max(1, self.hits)

    def free_memory(self) -> int:
        return self.card.memory

    def function(self, _: Any, name: str, __: int = 0) -> str:
        return name

    def address(self, *_: Any) -> int:
        return 0

    wait = release = address


@contextmanager
def installed() -> Iterator[IdleDevice]:
    """It stands in for CuPy and NVML, on a machine whose card has passed its check."""
    device = IdleDevice()
    gpu = Gpu(0, *device.card[:3], uuid="GPU-idle", bus_id="", driver="")
    kernel = CudaKernel(cast(Device, device), "wgmma", TARGET_RATE)
    with (
        mock.patch.object(gpu_choice, "find_gpus", return_value=[gpu]),
        mock.patch.multiple(cards, start_card=id, best_kernel=lambda *_: (kernel, ())),
    ):
        yield device


if __name__ == "__main__":
    sys.argv[0] = "dscan"
    with installed():
        main()
