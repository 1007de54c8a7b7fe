"""All that dscan asks of CuPy. A process uses its first visible GPU, as dask-cuda arranges."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.errors import GPU_EXTRA, DscanError
from dscan.kernels.cuda.program import OPTIONS


class Card(NamedTuple):
    name: str
    capability: int
    """80 for sm_80."""
    memory: int
    multiprocessors: int


def _cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise DscanError(f"CuPy cannot be imported. {GPU_EXTRA}") from error
    return cupy


def cards() -> list[Card]:
    """The visible GPUs; at least one."""
    runtime = _cupy().cuda.runtime
    try:
        found = [runtime.getDeviceProperties(n) for n in range(runtime.getDeviceCount())]
    except RuntimeError as error:
        raise DscanError(
            f"CUDA finds no GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that the "
            "driver is new enough for the installed CuPy."
        ) from error
    if not found:
        raise DscanError("CUDA finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    return [
        Card(
            card["name"].decode(),
            10 * card["major"] + card["minor"],
            card["totalGlobalMem"],
            card["multiProcessorCount"],
        )
        for card in found
    ]


class Queue:
    """Work that the GPU does in order, and beside that of other queues."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._sources: list[NDArray[Any]] = []

    def upload(self, array: NDArray[Any]) -> Any:
        """The caller must keep the copy until it has waited for all work that uses it."""
        copy = self._cupy.empty(array.shape, array.dtype)
        # Where the GPU can read ordinary memory, as on Grace Hopper, it does so only later.
        self._sources.append(array)
        copy.set(array, stream=self._stream)
        return copy

    def launch(self, function: Any, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        with self._stream:
            function(grid, (threads,), arguments)

    def wait(self) -> None:
        # Waiting on the stream itself would spin on a core.
        event = self._cupy.cuda.Event(block=True, disable_timing=True)
        event.record(self._stream)
        event.synchronize()
        self._sources.clear()

    def download(self, array: Any) -> NDArray[Any]:
        copy: NDArray[Any] = array.get(stream=self._stream)
        return copy


class Device:
    def __init__(self) -> None:
        self.card = cards()[0]
        self._cupy = _cupy()
        self._functions: dict[str, Any] = {}
        self._lock = threading.Lock()

    def queue(self) -> Queue:
        return Queue(self._cupy)

    def empty(self, shape: tuple[int, ...]) -> Any:
        return self._cupy.empty(shape, np.int32)

    @staticmethod
    def address(array: Any) -> int:
        return int(array.data.ptr)

    def function(self, source: str, name: str) -> Any:
        with self._lock:
            if source not in self._functions:
                module = self._cupy.RawModule(code=source, options=OPTIONS)
                self._functions[source] = module.get_function(name)
            return self._functions[source]

    def free_memory(self) -> int:
        unused = self._cupy.get_default_memory_pool().free_bytes()
        return int(self._cupy.cuda.runtime.memGetInfo()[0] + unused)

    def release(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()
