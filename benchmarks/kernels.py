"""The kernels alone, on one thread, beside the dense ceiling."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.data import CASES, CONTROLS
from benchmarks.timing import row
from dscan.kernels import Pairing, Screen
from dscan.kernels.cpu import CpuKernel, CpuOperand
from dscan.kernels.trial import SyntheticBlock, random_calls, synthetic_block
from dscan.native import native
from dscan.study.pairs import block_size_for

_CHI8, _GROUPS = Screen("chi8_paper", 64), (CASES, CONTROLS)
# So low that no bound skips a pair, and yet none passes.
_UNBOUNDED = 0.02
_SECONDS = 5

# Name, screen, sample groups, levels, missing rates, target.
_CASES = [
    ("chi8", _CHI8, _GROUPS, 3, (0.0, 0.005), "1.3"),
    ("wide: haplotype r2, 100,000", Screen("r2_haplotype", 0.2), (100_000,), 2, (0.0,), "0.85"),
    ("haplotype r2, 5,008", Screen("r2_haplotype", _UNBOUNDED), (5008,), 2, (0.0,), ""),
    ("genotype r2, 2,504", Screen("r2_genotype", _UNBOUNDED), (2504,), 3, (0.0,), ""),
]


def run(folder: Path) -> None:
    program = folder / "ceiling"
    source = Path(__file__).with_name("ceiling.cpp")
    subprocess.run(
        [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", source, "-o", program], check=True
    )
    rng, sets = np.random.default_rng(5), native.instruction_sets()
    kernels = {isa: CpuKernel(isa) for isa in sets} | {"dense only": CpuKernel().dense_only()}
    for name, screen, sizes, levels, rates, target in _CASES:
        variants = block_size_for(sum(sizes) * (levels - 1), sum(sizes), 40_000)
        products = variants**2 * sum(sizes) * (levels - 1) ** 2
        studies = [
            [
                synthetic_block(
                    random_calls(rng, variants, sum(sizes), levels, rate), sizes, levels
                )
                for _ in "abc"
            ]
            for rate in rates
        ]
        # Measured beside each kernel, since a shared machine's speed drifts.
        ceiling = _ceiling(program)
        seconds = {way: _seconds(kernel, studies, screen) for way, kernel in kernels.items()}
        ceiling = max(ceiling, _ceiling(program))
        shares = ", ".join(f"{way} {products / s[0] / ceiling:.2f}" for way, s in seconds.items())
        row("kernel", f"{name}: share of the ceiling ({ceiling:.3g} bit pairs/s)", shares, target)
        if len(rates) > 1:
            costs = ", ".join(f"{way} {s[1] / s[0] - 1:.0%}" for way, s in seconds.items())
            row("kernel", f"{name}: time added by {rates[1]:.1%} missing calls", costs, "25%")
        if "avx512" in sets:
            share = seconds["avx512"][0] / seconds["avx2"][0]
            row("kernel", f"{name}: avx2 against avx512", f"{share:.2f}", "0.3")


def _ceiling(program: Path) -> float:
    lines = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return max(map(float, lines.split()[1::2]))


def _seconds(kernel: CpuKernel, studies: list[list[SyntheticBlock]], screen: Screen) -> list[float]:
    """Each study's best time for a tile, as the ceiling is the best of its attempts.

    As in a scan, a tile shares one block with the one before, and the other is new.
    """
    operands = [[made.operand(kernel) for made in blocks] for blocks in studies]
    stamps: list[list[float]] = []

    def tiles(a: CpuOperand, *partners: CpuOperand) -> Iterator[Pairing]:
        stamps.append([time.perf_counter()])
        for b in partners * 2:
            yield Pairing(a, b, None)
            stamps[-1].append(time.perf_counter())

    while not stamps or time.perf_counter() - stamps[0][0] < _SECONDS * len(studies):
        for study in operands:
            for _ in kernel.scan(tiles(*study), screen):
                pass
    return [np.diff(stamps[i :: len(studies)]).min() for i in range(len(studies))]
