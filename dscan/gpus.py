"""Finding and trying this machine's GPUs, without starting CUDA in this process."""

import ctypes
import json
import logging
import os
import subprocess
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any, NamedTuple

from dscan.display import counted, size
from dscan.errors import GPU_EXTRA, DscanError, InputError

logger = logging.getLogger(__name__)

ENGINES = {"tensor": 80, "popc": 0}
"""Each way for a GPU to count, with the least compute capability that has it."""

_REPORT_SECONDS = 600


class Gpu(NamedTuple):
    number: int
    """Among the visible ones, as --gpus counts them."""
    name: str
    capability: int
    memory: int
    environment: dict[str, str]
    """In which a process sees this GPU alone."""

    def __str__(self) -> str:
        return f"GPU {self.number}, {self.name} (sm_{self.capability}, {size(self.memory)})"


class NoDriver(DscanError):
    pass


def find_gpus() -> list[Gpu]:
    """At least one; else an error that says why not."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1", "NoDevFiles"):
        raise NoDriver("CUDA_VISIBLE_DEVICES hides every GPU.")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoDriver("This machine has no NVIDIA driver (libcuda.so.1).") from None
    # Left to itself CUDA puts the fastest first, unlike nvidia-smi and dask-cuda.
    order = {"CUDA_DEVICE_ORDER": os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")}
    cards = _report(order, [])["cards"]
    names = visible.split(",") if visible else [str(n) for n in range(len(cards))]
    return [
        Gpu(
            number,
            card["name"],
            card["capability"],
            card["memory"],
            order | {"CUDA_VISIBLE_DEVICES": names[number].strip()},
        )
        for number, card in enumerate(cards)
    ]


class Trial(NamedTuple):
    """A kernel's check against the CPU."""

    engine: str
    screen: str
    speed: float = 0.0
    """Pairs x samples a second."""
    fault: str = ""
    is_settled: bool = True
    """False after an error that may pass, such as a full card."""


def try_engine(engine: str, screens: Iterable[str], environment: dict[str, str]) -> list[Trial]:
    """In a process of its own: a kernel that faults spoils CUDA for the rest of its process."""
    screens = list(screens)
    try:
        return [Trial(**trial) for trial in _report(environment, [engine, *screens])["trials"]]
    except DscanError as error:
        return [Trial(engine, s, fault=str(error).rstrip("."), is_settled=False) for s in screens]


def try_kernels(gpu: Gpu, screens: Collection[str]) -> list[Trial]:
    engines = engines_of(gpu.capability)
    return [trial for engine in engines for trial in try_engine(engine, screens, gpu.environment)]


def engines_of(capability: int) -> list[str]:
    return [engine for engine, least in ENGINES.items() if capability >= least]


def check_dask_cuda() -> None:
    if not find_spec("dask_cuda"):
        raise DscanError(f"dask-cuda is not installed. {GPU_EXTRA}")


def choose_gpus(wanted: str | None) -> list[Gpu]:
    """The GPUs for --gpus. Those that it names must work."""
    if wanted == "none":
        return []
    named = [] if wanted in (None, "auto") else [int(n) for n in str(wanted).split(",")]
    try:
        gpus = find_gpus()
        check_dask_cuda()
        if named:
            gpus = _usable(gpus, named)
    except DscanError as error:
        if named:
            raise InputError(
                f"--gpus {wanted} cannot be used. {error} To scan on CPUs, give --gpus none."
            ) from error
        if not isinstance(error, NoDriver):
            logger.warning("No GPU is used. %s --gpus none turns this message off.", error)
        elif wanted:
            logger.info("No GPU is used. %s", error)
        return []
    logger.info("Using %s.", "; ".join(map(str, gpus)))
    return gpus


def _usable(gpus: list[Gpu], named: list[int]) -> list[Gpu]:
    if max(named) >= len(gpus):
        raise DscanError(f"CUDA finds {counted(len(gpus), 'GPU')}, numbered from 0.")
    chosen = [gpus[number] for number in named]
    with ThreadPoolExecutor(len(chosen)) as pool:
        results = pool.map(lambda gpu: try_kernels(gpu, ["r2_haplotype"]), chosen)
        for gpu, trials in zip(chosen, results, strict=True):
            if all(trial.fault for trial in trials):
                raise DscanError(
                    f"No kernel passes its check on {gpu}: {trials[-1].fault}. "
                    "`dscan doctor` has the details."
                )
    return chosen


def _report(environment: dict[str, str], arguments: list[str]) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "dscan.kernels.cuda.report", *arguments]
    try:
        done = subprocess.run(
            command,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=_REPORT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise DscanError("CUDA does not answer. Check nvidia-smi.") from error
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise DscanError(f"Asking CUDA ended with status {done.returncode}: {last or 'a crash'}.")
    report: dict[str, Any] = json.loads(done.stdout.rpartition("\n")[2])
    if "error" in report:
        raise DscanError(report["error"])
    return report
