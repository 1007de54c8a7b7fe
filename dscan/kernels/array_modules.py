"""NumPy or CuPy, for arithmetic that is written once for cores and GPUs."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from dscan.arrays import Array
from dscan.machine.gpus import Gpu
from dscan.machine.resources import Resources
from dscan.messages.errors import GPU_EXTRA, DscanError, UnusableGpu


class ArrayModule:
    """Arithmetic on the cores, with NumPy."""

    device = "cpu"

    def computing(self) -> AbstractContextManager[Any]:
        """Return a context that gives the calling thread the module, `numpy` or `cupy`."""
        return nullcontext(np)

    def to_host(self, array: Any) -> Array:
        """Return one of the module's arrays as a NumPy array."""
        return np.asarray(array)

    def release(self) -> None:
        """Give back the memory that the module keeps for later arrays."""


class _CardArrayModule(ArrayModule):
    """Arithmetic on a GPU, with CuPy and cuBLAS."""

    def __init__(self, gpu: Gpu | bool) -> None:
        """Open the card, and raise an error unless it can multiply matrices."""
        from dscan.kernels.cuda.device import Device

        # A MIG instance has its card's bus ID, but is the only one that CUDA shows.
        self._card = Device(gpu.bus_id if isinstance(gpu, Gpu) and not gpu.is_mig else None)
        self.device = self._card.card.name
        try:
            is_right = self._multiplies_rightly()
        except Exception as error:
            # CuPy loads cuBLAS and its headers on first use, and their errors share no class.
            raise DscanError(f"CuPy cannot multiply matrices ({error}). {GPU_EXTRA}") from error
        if not is_right:
            raise DscanError("It gives a wrong product of two matrices.")

    def _multiplies_rightly(self) -> bool:
        """Tell whether the card gets a small product of whole numbers exactly right."""
        matrix = np.random.default_rng(0).integers(-9, 10, (64, 48)).astype(np.float32)
        with self.computing() as xp:
            rows = xp.asarray(matrix).take(xp.arange(32) * 2, axis=0)
            return np.array_equal(self.to_host(rows.T @ rows), matrix[::2].T @ matrix[::2])

    def check_room(self, needed: int) -> None:
        """Raise an error unless so many bytes are free on the card."""
        free = self._card.free_memory()
        if free < needed:
            raise DscanError(f"It has {free // 10**6:,} MB free, and needs {needed // 10**6:,} MB.")

    def computing(self) -> AbstractContextManager[Any]:
        return self._card.array_module()

    def to_host(self, array: Any) -> Array:
        """Copy an array from the card."""
        with self.computing() as cupy:
            on_host: Array = cupy.asnumpy(array)
        return on_host

    def release(self) -> None:
        self._card.release()


_open_card = cache(_CardArrayModule)


def choose_array_module(
    resources: Resources, card_bytes: int
) -> tuple[ArrayModule, tuple[str, ...]]:
    """Return CuPy if the worker has a usable GPU with so much room, or else NumPy, and warnings."""
    if not resources.gpu:
        return ArrayModule(), ()
    try:
        on_card = _open_card(resources.gpu)
        on_card.check_room(card_bytes)
    except DscanError as error:
        if resources.needs_gpu:
            advice = "To compute on CPUs, give --gpus none."
            raise UnusableGpu(f"Its GPU cannot be used. {error} {advice}") from error
        return ArrayModule(), (f"Its GPU is NOT USED, and it computes on its cores. {error}",)
    return on_card, ()
