"""The kernels alone, on one thread, beside the dense ceiling."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.data import CASES, CONTROLS
from benchmarks.timing import row
from dscan import simulation
from dscan.kernels import Block, Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.native import native

# Name, screen, variants in a block, sample groups, levels, missing rate, target.
_CASES = [
    ("chi8, complete", Screen("chi8_paper", 64), 2048, (CASES, CONTROLS), 3, 0.0, "0.7"),
    ("chi8, 0.5% missing", Screen("chi8_paper", 64), 2048, (CASES, CONTROLS), 3, 0.005, ""),
    ("haplotype r2, 5,008", Screen("r2_haplotype", 0.8), 2048, (5008,), 2, 0.0, ""),
    ("haplotype r2, 100,000", Screen("r2_haplotype", 0.2), 1024, (100_000,), 2, 0.0, ""),
    ("genotype r2, 2,504", Screen("r2_genotype", 0.2), 2048, (2504,), 3, 0.0, ""),
]


def run(folder: Path) -> None:
    program = folder / "ceiling"
    source = Path(__file__).with_name("ceiling.cpp")
    subprocess.run(
        [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", source, "-o", program], check=True
    )
    rng = np.random.default_rng(5)
    for name, screen, variants, sizes, levels, missing, target in _CASES:
        blocks = [_block(rng, variants, sizes, levels, missing) for _ in "ab"]
        products = variants**2 * sum(sizes) * (levels - 1) ** 2
        # Measured beside each kernel, since a shared machine's speed drifts.
        ceiling = _ceiling(program)
        seconds = {
            isa: _seconds(CpuKernel(isa), blocks, screen) for isa in native.instruction_sets()
        }
        ceiling = max(ceiling, _ceiling(program))
        shares = ", ".join(f"{isa} {products / s / ceiling:.2f}" for isa, s in seconds.items())
        row("kernel", f"{name}: share of the ceiling ({ceiling:.3g} bit pairs/s)", shares, target)


def _ceiling(program: Path) -> float:
    lines = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return max(map(float, lines.split()[1::2]))


def _block(
    rng: np.random.Generator, variants: int, sizes: tuple[int, ...], levels: int, missing: float
) -> Block:
    copies = simulation.haplotypes(rng, variants, sum(sizes) // (4 - levels))
    calls = copies[..., 0] + copies[..., 1] if levels == 3 else copies.reshape(variants, -1)
    if missing:
        calls[rng.random(calls.shape, np.float32) < missing] = levels
    groups = tuple(
        np.stack([np.packbits(part == i + 1, axis=1, bitorder="little") for i in range(levels)])
        for part in np.split(calls, np.cumsum(sizes)[:-1], axis=1)
    )
    return Block(groups, sizes)


def _seconds(kernel: CpuKernel, blocks: list[Block], screen: Screen) -> float:
    """The best time for one tile, as the ceiling is the best of its attempts."""
    a, b = map(kernel.prepare, blocks)
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1.5:
        start = time.perf_counter()
        for _ in kernel.scan([Pairing(a, b, None)], screen):
            pass
        times.append(time.perf_counter() - start)
    return min(times)
