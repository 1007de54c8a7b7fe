"""No kernel runs a scan on a GPU before it has given the CPU's answers there."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dscan.errors import DscanError
from dscan.kernels.contract import SCREEN_SHAPES, Block, Kernel, Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda import CudaKernel
from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.program import ENGINES
from dscan.kernels.trial import measure, random_block


class Trial(NamedTuple):
    engine: str
    screen: str
    speed: float = 0.0
    """Pairs x samples a second."""
    fault: str = ""


@cache
def device() -> Device:
    return Device()


@cache
def trials(screen: str) -> list[Trial]:
    """Of every engine that the card has."""
    capability = device().card.capability
    return [_try(engine, screen) for engine, least in ENGINES.items() if capability >= least]


def best_kernel(screen: str) -> tuple[Kernel, list[str]]:
    """The fastest kernel that passed, and a warning for each that did not."""
    name = device().card.name
    faults = [
        f"The {trial.engine} kernel FAILED its check on {name} and is not used: {trial.fault}."
        for trial in trials(screen)
        if trial.fault
    ]
    advice = "Run `dscan doctor` there, and report its output."
    passed = [trial for trial in trials(screen) if not trial.fault]
    if not passed:
        raise DscanError(f"{' '.join(faults)} {advice} --gpus none scans without GPUs.")
    fastest = max(passed, key=lambda trial: trial.speed)
    return CudaKernel(device(), fastest.engine), [f"{fault} {advice}" for fault in faults]


def _try(engine: str, screen: str) -> Trial:
    kernel = CudaKernel(device(), engine)
    try:
        fault = _compare(kernel, screen)
        return Trial(engine, screen, 0.0 if fault else measure(kernel, screen), fault)
    except Exception as error:
        # Compilers, drivers and libraries that are missing each raise something else.
        return Trial(engine, screen, fault=f"{type(error).__name__}: {str(error)[:500]}".strip())


def _compare(kernel: Kernel, screen: str) -> str:
    """On tiles that span several patches and steps, with ragged edges. Empty if all is well."""
    rng, cpu = np.random.default_rng(0), CpuKernel()
    groups, levels = SCREEN_SHAPES[screen]
    sizes = (801, 555)[:groups]
    mask = np.sort(rng.integers(0, 134, (131, 4), np.int32), axis=1)
    # About a null pair's median, so that the screen keeps some and drops some.
    median = 7.0 if groups == 2 else 0.45 / sizes[0]
    for missing, spans, threshold in [
        ((0, 0), None, 0.0),
        ((0.1, 0.02), None, 0.0),
        ((0, 0.02), mask, 0.0),
        ((0, 0), mask, median),
        ((0.02, 0), None, median),
    ]:
        blocks = [
            random_block(rng, variants, sizes, levels, rate)
            for variants, rate in zip((131, 133), missing, strict=True)
        ]
        ours = _found(kernel, blocks, spans, Screen(screen, threshold))
        # Just at the threshold, two devices may round a pair to different sides.
        least, most = (
            _found(cpu, blocks, spans, Screen(screen, threshold * x)) for x in (1.01, 0.99)
        )
        if wrong := (least - ours) + (ours - most):
            return f"{wrong.total():,} of its {screen} results differ from the CPU's"
    return ""


def _found(
    kernel: Kernel, blocks: list[Block], mask: NDArray[np.int32] | None, screen: Screen
) -> Counter[bytes]:
    """Each candidate's places and counts."""
    a, b = map(kernel.prepare, blocks)
    found: Counter[bytes] = Counter()
    for _, batch in kernel.scan([Pairing(a, b, mask)], screen):
        rows = np.column_stack([batch.a, batch.b, batch.counts.reshape(len(batch.a), -1)])
        found.update(np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist())
    return found
