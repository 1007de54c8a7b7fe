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
from dscan.machine.cores import core_count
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
    """One section of the doctor's output."""

    title: str
    facts: Facts
    passed: bool = True


def examine_machine() -> Iterator[Finding]:
    """Yield a finding on the software, one on the CPU, and one on each GPU."""
    yield _examine_software()
    yield _examine_cpu()
    try:
        gpus = find_gpus()
        yield from map(_examine_gpu, gpus)
        if needs_dask_cuda(gpus):
            check_dask_cuda()
    except DscanError as error:
        # A machine without a driver is not broken. It only has no GPU.
        yield Finding("No GPU is used", [("Cause", str(error))], isinstance(error, NoDriver))


def _examine_software() -> Finding:
    """Report the versions of dscan, Python and the main packages, and any missing package."""
    software = [("Packages", _versions(_PACKAGES)), ("Extras", _versions(_EXTRAS) or "none")]
    if missing := _missing_packages():
        advice = "Scans need them. In a clone of dscan, run: pip install ."
        software.append(("Missing", f"{', '.join(missing)}. {advice}"))
    title = f"dscan {__version__} on Python {platform.python_version()}, {platform.machine()}"
    return Finding(title, software)


def _examine_cpu() -> Finding:
    """Measure the CPU kernel's speed on one core, with each screen."""
    kernel = CpuKernel()
    return Finding(
        ", ".join([kernel.device, *_cores_and_memory()]),
        [(screen, f"{measure(kernel, screen):.2g} {_UNIT} on a core") for screen in SCREEN_SHAPES],
    )


def _missing_packages() -> list[str]:
    """Name the packages that dscan always requires, and that this Python does not have."""
    requirements = metadata.requires("dscan-gwas") or []
    names = [re.split(r"[^\w.]", line)[0] for line in requirements if ";" not in line]
    return [name for name in names if not find_spec(name)]


def _cores_and_memory() -> list[str]:
    """Describe the usable cores and the free memory, or nothing if psutil is missing."""
    try:
        return [counted(core_count(), "core"), f"{size(available_memory())} free"]
    except ImportError:
        return []


def _examine_gpu(gpu: Gpu) -> Finding:
    """Check each of a GPU's engines against the CPU, with each screen, and report its speed."""
    trials = check_again(gpu, SCREEN_SHAPES)
    facts = []
    for screen in SCREEN_SHAPES:
        screen_trials = [trial for trial in trials if trial.screen == screen]
        fastest = max(screen_trials, key=lambda trial: trial.speed, default=None)
        for trial in screen_trials:
            if trial.fault:
                verdict = f"FAILED: {trial.fault}"
            else:
                verdict = f"matches the CPU, {trial.speed:.2g} {_UNIT}"
                if trial is fastest:
                    verdict += " (used)"
            facts.append((f"{screen}, {trial.engine}", verdict))
    return Finding(str(gpu), facts, not any(trial.fault for trial in trials))


def _versions(names: tuple[str, ...]) -> str:
    """List those of the named packages that are installed, each with its version."""
    return ", ".join(
        f"{name} {distribution.version}"
        for name in names
        for distribution in metadata.distributions(name=name)
    )
