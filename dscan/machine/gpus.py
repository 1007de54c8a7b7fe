"""Finding this machine's GPUs through NVML, which needs neither CUDA nor a process of its own."""

import ctypes
import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from dscan.messages.display import size
from dscan.messages.errors import GPU_EXTRA, DscanError

logger = logging.getLogger(__name__)


class Gpu(NamedTuple):
    """A card, or a MIG instance of one."""

    number: int
    """Its number among the visible GPUs, as --gpus counts them."""
    name: str
    capability: int
    """The compute capability, such as 80 for sm_80."""
    memory: int
    uuid: str
    bus_id: str
    driver: str
    is_in_reach: bool = True
    """Whether CUDA is sure to see it in this process. A process with `environment` always does."""
    has_cpu_affinity: bool = True
    """Whether NVML tells which cores are nearest to it, which it does not on WSL2."""

    @property
    def is_mig(self) -> bool:
        """Tell whether this is a MIG instance, and not a whole card."""
        return self.uuid.startswith("MIG-")

    @property
    def suits_dask_cuda(self) -> bool:
        """Tell whether a dask-cuda worker can start on this GPU. A plain worker always can.

        dask-cuda asks for the whole card's memory, which NVML may not tell a MIG instance's user.
        Without an affinity it fails while formatting a warning, if the GPU is named by its UUID.
        """
        return self.has_cpu_affinity and not self.is_mig

    @property
    def environment(self) -> dict[str, str]:
        """Return the environment variables under which a process sees this GPU alone."""
        return {"CUDA_VISIBLE_DEVICES": self.uuid}

    def __str__(self) -> str:
        return f"GPU {self.number}, {self.name} (sm_{self.capability}, {size(self.memory)})"


class NoDriver(DscanError):
    """There is no driver, or all GPUs are hidden, so their absence deserves no warning."""


def find_gpus() -> list[Gpu]:
    """List the visible GPUs in the order of nvidia-smi, or raise an error that says why none is."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = None if visible is None else [name.strip() for name in visible.split(",")]
    if names and (names[0] in ("", "NoDevFiles") or names[0].startswith("-")):
        raise NoDriver("CUDA_VISIBLE_DEVICES hides every GPU.")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoDriver("This machine has no NVIDIA driver (libcuda.so.1).") from None
    if not find_spec("cupy"):
        raise DscanError(f"CuPy is not installed. {GPU_EXTRA}")
    with _open_nvml() as nvml:
        cards = _list_cards(nvml)
        everything = [gpu for card in cards for gpu in card]
        gpus = everything if names is None else list(_gpus_named(nvml, names, cards))
    if not gpus:
        raise DscanError("No GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    # Left to itself CUDA numbers the fastest first, and it shows a process one MIG instance only.
    is_renumbered = (
        any(name.isdecimal() for name in names or ())
        and len({gpu.name for gpu in everything}) > 1
        and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    )
    is_in_reach = not is_renumbered and (len(gpus) == 1 or not any(gpu.is_mig for gpu in gpus))
    return [gpu._replace(number=n, is_in_reach=is_in_reach) for n, gpu in enumerate(gpus)]


def gpu_at(bus_id: str) -> Gpu:
    """Return the GPU that has this PCI bus ID, or else the first visible one."""
    visible = find_gpus()
    with _open_nvml() as nvml:
        known = [*visible, *(gpu for card in _list_cards(nvml) for gpu in card)]
    return next((gpu for gpu in known if gpu.bus_id == bus_id.upper()), visible[0])


def check_dask_cuda() -> None:
    """Raise an error that says how to install dask-cuda, if it is missing."""
    if not find_spec("dask_cuda"):
        raise DscanError(f"dask-cuda is not installed. {GPU_EXTRA}")


@contextmanager
def _open_nvml() -> Iterator[Any]:
    """Yield the initialised pynvml module, and turn its errors into DscanError."""
    try:
        import pynvml
    except ImportError as error:
        raise DscanError(f"nvidia-ml-py is not installed. {GPU_EXTRA}") from error
    try:
        # It is left open, since on a card that idles each start of NVML wakes the driver anew.
        pynvml.nvmlInit()
        yield pynvml
    except pynvml.NVMLError as error:
        raise DscanError(f"NVML cannot list the GPUs ({error}). Check nvidia-smi.") from error


def _list_cards(nvml: Any) -> list[list[Gpu]]:
    """List each card that this process may use: as itself, or as its MIG instances.

    A card that does not answer keeps its number, as an empty list.
    """
    cards = []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            card = nvml.nvmlDeviceGetHandleByIndex(index)
            cards.append(
                [_describe_gpu(nvml, handle, card) for handle in _instance_handles(nvml, card)]
            )
        except nvml.NVMLError_NoPermission:
            continue
        except nvml.NVMLError as error:
            _warn_of_broken(index, str(error))
            cards.append([])
    return cards


@cache
def _warn_of_broken(index: int, error: str) -> None:
    """Warn, once for each card and error, that a card does not answer."""
    logger.warning("Card %d of nvidia-smi does not answer (%s), and is NOT USED.", index, error)


def _instance_handles(nvml: Any, card: Any) -> list[Any]:
    """Return NVML's handles of a card's MIG instances, or the card's if it is not split."""
    try:
        is_split = nvml.nvmlDeviceGetMigMode(card)[0] == nvml.NVML_DEVICE_MIG_ENABLE
    except nvml.NVMLError_NotSupported:
        is_split = False
    if not is_split:
        return [card]
    instances = []
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(nvml.NVMLError_NotFound, nvml.NVMLError_NoPermission):
            instances.append(nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index))
    return instances


def _describe_gpu(nvml: Any, handle: Any, card: Any) -> Gpu:
    """Make the `Gpu` for the NVML handle of `card` itself, or of a MIG instance on it."""
    major, minor = nvml.nvmlDeviceGetCudaComputeCapability(card)
    pci = nvml.nvmlDeviceGetPciInfo(card)
    memory = 0
    # A card that shares the host's memory has none to report.
    with suppress(nvml.NVMLError_NotSupported):
        memory = nvml.nvmlDeviceGetMemoryInfo(handle).total
    return Gpu(
        number=0,
        name=nvml.nvmlDeviceGetName(handle),
        capability=10 * major + minor,
        memory=memory,
        uuid=nvml.nvmlDeviceGetUUID(handle),
        bus_id=f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0",
        driver=nvml.nvmlSystemGetDriverVersion(),
        has_cpu_affinity=_has_cpu_affinity(nvml, card),
    )


def _has_cpu_affinity(nvml: Any, card: Any) -> bool:
    """Tell whether NVML can say which cores are nearest to a card."""
    words = math.ceil((os.cpu_count() or 1) / 64)
    try:
        nvml.nvmlDeviceGetCpuAffinity(card, words)
    except nvml.NVMLError:
        return False
    return True


def _gpus_named(nvml: Any, names: list[str], cards: list[list[Gpu]]) -> Iterator[Gpu]:
    """Yield the GPUs in CUDA_VISIBLE_DEVICES, stopping as CUDA does at an unknown name."""
    for name in names:
        if name.startswith("MIG-GPU-"):
            # An instance's older form of name, which only NVML can resolve.
            with suppress(nvml.NVMLError):
                name = nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetHandleByUUID(name))
        if name.isdecimal():
            if int(name) >= len(cards):
                return
            # A number means a card's first instance, and a broken card has none.
            yield from cards[int(name)][:1]
            continue
        matching = [gpu for card in cards for gpu in card if name and gpu.uuid.startswith(name)]
        if len(matching) != 1:
            return
        yield matching[0]
