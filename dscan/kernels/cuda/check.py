"""No kernel runs a scan on a GPU before it has given the CPU's answers there."""

from collections import Counter
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dscan.errors import DscanError
from dscan.gpus import Trial, engines_of, try_engine
from dscan.kernels.contract import SCREEN_SHAPES, Block, Kernel, Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda import CudaKernel
from dscan.kernels.cuda.device import Device
from dscan.kernels.trial import measure, random_block

_settled: dict[tuple[str, str], Trial] = {}


@cache
def device() -> Device:
    return Device()


def _try(engine: str, screen: str) -> Trial:
    if (engine, screen) in _settled:
        return _settled[engine, screen]
    (trial,) = try_engine(engine, [screen], {})
    # A card in exclusive mode serves only the process that has it already.
    if "busy or unavailable" in trial.fault:
        trial = try_here(engine, screen)
    if trial.is_settled:
        _settled[engine, screen] = trial
    return trial


def best_kernel(screen: str) -> tuple[Kernel, list[str]]:
    """The fastest kernel that passed, and a warning for each that did not."""
    name = device().card.name
    trials = [_try(engine, screen) for engine in engines_of(device().card.capability)]
    faults = [
        f"The {trial.engine} kernel FAILED its check on {name} and is not used: {trial.fault}."
        for trial in trials
        if trial.fault
    ]
    advice = "Run `dscan doctor` there, and report its output."
    passed = [trial for trial in trials if not trial.fault]
    if not passed:
        raise DscanError(f"{' '.join(faults)} {advice}")
    fastest = max(passed, key=lambda trial: trial.speed)
    return CudaKernel(device(), fastest.engine), [f"{fault} {advice}" for fault in faults]


def try_here(engine: str, screen: str) -> Trial:
    kernel = CudaKernel(device(), engine)
    try:
        fault = _compare(kernel, screen)
        return Trial(engine, screen, 0.0 if fault else measure(kernel, screen), fault)
    except Exception as error:
        # Compilers, drivers and libraries that are missing each raise something else.
        cause = "the card is full" if isinstance(error, MemoryError) else type(error).__name__
        return Trial(engine, screen, 0.0, f"{cause}: {str(error)[:500]}".strip(), is_settled=False)


def _compare(kernel: Kernel, screen: str) -> str:
    """On tiles that span several patches and steps, with ragged edges. Empty if all is well."""
    rng, cpu = np.random.default_rng(0), CpuKernel()
    groups, levels = SCREEN_SHAPES[screen]
    sizes = (801, 555)[:groups]
    mask = np.sort(rng.integers(0, 134, (131, 4), np.int32), axis=1)
    # About a null pair's median, so that the screen keeps some and drops some.
    medians = {"boost": 3.5, "odds_ratio": 0.45, "correlation": 0.45, "r2_ml": 0.03}
    median = medians.get(screen, 7.0 if groups == 2 else 0.45 / sizes[0])

    def unlinked(*missing: float) -> list[Block]:
        return [
            random_block(rng, variants, sizes, levels, rate)
            for variants, rate in zip((131, 133), missing, strict=True)
        ]

    cases = [
        (unlinked(0, 0), None, 0.0),
        (unlinked(0.1, 0.02), None, 0.0),
        (unlinked(0, 0.02), mask, 0.0),
        (unlinked(0, 0), mask, median),
        (unlinked(0.02, 0), None, median),
    ]
    if groups == 1:
        cases += [([_nested(rng, sizes[0], levels, gone)] * 2, None, 0.9) for gone in (0, 5)]
    for blocks, spans, threshold in cases:
        ours = _found(kernel, blocks, spans, Screen(screen, threshold))
        # Just at the threshold, two devices may round a pair to different sides.
        least, most = (
            _found(cpu, blocks, spans, Screen(screen, threshold * x)) for x in (1.01, 0.99)
        )
        if wrong := (least - ours) + (ours - most):
            return f"{wrong.total():,} of its {screen} results differ from the CPU's"
    return ""


def _nested(rng: np.random.Generator, samples: int, levels: int, gone: int) -> Block:
    """Each variant's carriers include those of the rarer ones, so pairs lie on the bound. It rules
    out some patches, and only just allows others. Every other variant lacks `gone` calls."""
    carriers = rng.permutation(np.geomspace(4 * gone + 8, samples / 2, 260))[:, None]
    calls = np.sum([rng.permutation(samples) < carriers for _ in range(levels - 1)], axis=0)
    calls[::3] = levels - 1 - calls[::3]
    calls[::2, :gone] = levels
    planes = [np.packbits(calls == n + 1, axis=1, bitorder="little") for n in range(levels)]
    return Block((np.stack(planes),), (samples,))


def _found(
    kernel: Kernel, blocks: list[Block], mask: NDArray[np.int32] | None, screen: Screen
) -> Counter[bytes]:
    """Each candidate's tile, places and counts. A masked tile shares its launch with another."""
    a, b = map(kernel.prepare, blocks)
    found: Counter[bytes] = Counter()
    tiles = [Pairing(b, a, None, 0), Pairing(a, b, mask, 1)][mask is None :]
    for tile, batch in kernel.scan(tiles, screen):
        tag = np.full_like(batch.a, tile.tag)
        rows = np.column_stack([tag, batch.a, batch.b, batch.counts.reshape(len(batch.a), -1)])
        found.update(np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist())
    return found
