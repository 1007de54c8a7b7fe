"""What `dscan doctor` finds: the software, and each device's kernels with their speed.

It is the first thing to run on a new machine, so of dscan's dependencies it needs only NumPy.
"""

import platform
import re
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

from dscan.cluster.gpu_choice import needs_dask_cuda
from dscan.kernels import CpuKernel
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.cuda.cards import check_again
from dscan.kernels.trial import measure
from dscan.machine.gpus import Gpu, NoDriver, check_dask_cuda, find_gpus
from dscan.machine.resources import available_memory
from dscan.messages.display import Facts, counted, size
from dscan.messages.errors import DscanError
from dscan.version import __version__

_PACKAGES = ("dask", "distributed", "zarr", "pyarrow", "numpy")
_EXTRAS = (
    "cupy-cuda12x",
    "cupy-cuda13x",
    "cupy",
    "dask-cuda",
    "nvidia-ml-py",
    "s3fs",
    "dask-jobqueue",
)
_UNIT = "pairs x samples a second"


class Finding(NamedTuple):
    title: str
    facts: Facts
    is_well: bool = True


def examine() -> Iterator[Finding]:
    software = [("Packages", _versions(_PACKAGES)), ("Extras", _versions(_EXTRAS) or "none")]
    if missing := _missing_packages():
        advice = "Scans need them. In a clone of dscan, run: pip install ."
        software.append(("Missing", f"{', '.join(missing)}. {advice}"))
    yield Finding(
        f"dscan {__version__} on Python {platform.python_version()}, {platform.machine()}",
        software,
    )
    kernel = CpuKernel()
    yield Finding(
        ", ".join([kernel.device, *_cores_and_memory()]),
        [(screen, f"{measure(kernel, screen):.2g} {_UNIT} on a core") for screen in SCREEN_SHAPES],
    )
    try:
        yield from map(_examine_gpu, gpus := find_gpus())
        if needs_dask_cuda(gpus):
            check_dask_cuda()
    except DscanError as error:
        yield Finding("No GPU is used", [("Cause", str(error))], isinstance(error, NoDriver))


def _missing_packages() -> list[str]:
    """Name the packages that dscan always requires, and that this Python does not have."""
    requirements = metadata.requires("dscan-gwas") or []
    names = [re.split(r"[^\w.]", line)[0] for line in requirements if ";" not in line]
    return [name for name in names if not find_spec(name)]


def _cores_and_memory() -> list[str]:
    """Describe what a scan could use of this machine. Only Dask and psutil can tell."""
    try:
        from dask.system import CPU_COUNT

        return [counted(CPU_COUNT, "core"), f"{size(available_memory())} free"]
    except ImportError:
        return []


def _examine_gpu(gpu: Gpu) -> Finding:
    trials, facts = check_again(gpu, SCREEN_SHAPES), []
    for screen in SCREEN_SHAPES:
        rivals = [trial for trial in trials if trial.screen == screen]
        for trial in rivals:
            verdict = f"matches the CPU, {trial.speed:.2g} {_UNIT}"
            verdict += " (used)" * (trial is max(rivals, key=lambda rival: rival.speed))
            verdict = f"FAILED: {trial.fault}" if trial.fault else verdict
            facts.append((f"{screen}, {trial.engine}", verdict))
    return Finding(str(gpu), facts, not any(trial.fault for trial in trials))


def _versions(names: tuple[str, ...]) -> str:
    return ", ".join(
        f"{name} {found.version}" for name in names for found in metadata.distributions(name=name)
    )
