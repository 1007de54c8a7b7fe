"""Checking and timing an engine on a tile that fills the card, where a race would show.

The CPU would take long over such a tile. So the tile repeats a few hundred variants along each
side, and the CPU scans only the pairs of those.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from dscan.arrays import Counts, Ints
from dscan.kernels import trial
from dscan.kernels.contract import Kernel, Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda.engines import Engine, Form
from dscan.kernels.cuda.launch import CAPACITY
from dscan.kernels.cuda.operand import steps_by_group
from dscan.kernels.trial import ScanResults, SyntheticBlock
from dscan.messages.errors import DscanError

# Thread blocks for each multiprocessor, so that some start while others are running.
_WAVES = 2
# The distinct variants of the two sides. They are primes, so that neighbouring patches differ.
_DISTINCT = (251, 257)
_DISTINCT_IF_WIDE = (61, 67)
# Candidates all over the tile, but too few for their launch to be cut up.
_CANDIDATES = CAPACITY // 8
_LARGEST_SHARE = 1 / 16
# No screen keeps a pair of unlinked variants at this threshold.
_HIGHEST_THRESHOLD = 80.0
_THRESHOLD_STEP = 0.9


class WrongResults(DscanError):
    """An engine's candidates are not the CPU's."""


class _ExpectedCandidates(NamedTuple):
    """The CPU's candidates among the distinct variants."""

    pairs: Ints
    """For each, in ascending order: a * (distinct variants of b) + b."""
    counts: Counts


def check_under_load(kernel: Kernel, engine: Engine, screen: str, multiprocessors: int) -> float:
    """Compare each form of `engine` with the CPU on a full card, and return its speed.

    The speed is in pairs x samples a second. The runs that measure it are compared too.
    """
    speed = 0.0
    for form in engine.forms(screen):
        tile = _FullTile(kernel, engine, form, multiprocessors)
        tile.compare()
        if form.missing and not form.wide:
            speed = tile.measure()
    return speed


@cache
def _distinct_blocks(form: Form, narrow: int | None) -> tuple[SyntheticBlock, ...]:
    """Make the distinct variants of both sides, with samples that call for `form`."""
    rng = np.random.default_rng(0)
    sizes = trial.SIZES
    distinct = _DISTINCT
    if narrow and form.wide:
        sizes = narrow // 2, narrow // 2 + 1000
        distinct = _DISTINCT_IF_WIDE
    missing = trial.MISSING if form.missing else 0.0
    return tuple(trial.random_block(rng, form.screen, count, sizes, missing) for count in distinct)


class _FullTile:
    """A tile with enough thread blocks of one form of an engine for every multiprocessor."""

    def __init__(self, kernel: Kernel, engine: Engine, form: Form, multiprocessors: int) -> None:
        a, b = _distinct_blocks(form, engine.narrow if form.wide else None)
        patch = engine.launch(form, sum(steps_by_group(a.packing)))
        width = trial.VARIANTS * trial.COPIES_ON_A_CARD
        rows_of_patches = math.ceil(_WAVES * multiprocessors / math.ceil(width / patch.b))
        height = max(width, rows_of_patches * patch.a)
        self._kernel = kernel
        self._screen = form.screen
        self._samples = sum(a.packing.sizes)
        self._shape = height, width
        self._operands = a.operand(kernel, height), b.operand(kernel, width)
        self._cpu = CpuKernel()
        self._distinct = Pairing(
            a.operand(self._cpu, min(height, a.variants)),
            b.operand(self._cpu, min(width, b.variants)),
            None,
        )

    def compare(self) -> None:
        """Scan the tile once, at a threshold that leaves candidates in most patches."""
        screen = self._screen_keeping(min(_LARGEST_SHARE, _CANDIDATES / math.prod(self._shape)))
        batches = list(self._kernel.scan([Pairing(*self._operands, None, 0)], screen))
        self._check(screen, 1, batches)

    def measure(self) -> float:
        """Time the tile at a threshold that leaves as few candidates as will still show a loss."""
        screen = self._screen_keeping(0.0)
        rate = trial.time_tile(
            self._kernel,
            *self._operands,
            screen,
            lambda tiles, batches: self._check(screen, tiles, batches),
        )
        return rate * math.prod(self._shape) * self._samples

    def _screen_keeping(self, share: float) -> Screen:
        """Return a screen that certainly keeps a little more than this share of the pairs."""
        wanted = share * self._distinct.a.variants * self._distinct.b.variants
        threshold = _HIGHEST_THRESHOLD
        while len(self._scan_on_cpu(1.01 * threshold).pairs) <= wanted:
            threshold *= _THRESHOLD_STEP
        return Screen(self._screen, threshold)

    def _scan_on_cpu(self, threshold: float) -> _ExpectedCandidates:
        """Scan the pairs of the distinct variants on the CPU, and return their candidates."""
        batches = list(self._cpu.scan([self._distinct], Screen(self._screen, threshold)))
        if not batches:
            return _ExpectedCandidates(np.empty(0, np.int64), np.empty(0, np.int32))
        a, b, counts = map(np.concatenate, zip(*(batch for _, batch in batches), strict=True))
        pairs = self._distinct_pairs(a, b)
        order = np.argsort(pairs)
        return _ExpectedCandidates(pairs[order], counts[order])

    def _distinct_pairs(self, a: Counts, b: Counts) -> Ints:
        """Return the number of the distinct pair that each of the tile's pairs repeats."""
        rows = self._distinct.a.variants
        columns = self._distinct.b.variants
        pairs: Ints = a.astype(np.int64) % rows * columns + b % columns
        return pairs

    def _check(self, screen: Screen, tiles: int, batches: ScanResults) -> None:
        """Raise WrongResults unless each of so many copies of the tile had the CPU's candidates."""
        height, width = self._shape
        # Just at the threshold, two devices may round a pair to different sides.
        required = self._scan_on_cpu(1.01 * screen.threshold).pairs
        allowed = self._scan_on_cpu(0.99 * screen.threshold)
        reported = 0
        right = [np.empty(0, np.int64)]
        right_and_required = 0
        for tile, (a, b, counts) in batches:
            pairs = self._distinct_pairs(a, b)
            offsets = allowed.pairs.searchsorted(pairs).clip(max=len(allowed.pairs) - 1)
            is_right = (a >= 0) & (a < height) & (b >= 0) & (b < width)
            is_right &= allowed.pairs[offsets] == pairs
            is_right &= (allowed.counts[offsets] == counts).all(axis=(1, 2, 3))
            reported += len(pairs)
            right.append(((tile.tag * height + a.astype(np.int64)) * width + b)[is_right])
            right_and_required += int(np.isin(pairs[is_right], required).sum())
        wrong_or_repeated = reported - len(np.unique(np.concatenate(right)))
        lost = max(0, tiles * self._count_repeats(required) - right_and_required)
        wrong = max(wrong_or_repeated, lost)
        if wrong:
            raise WrongResults(
                f"on a full card, {wrong:,} of its {screen.name} results differ from the CPU's"
            )

    def _count_repeats(self, pairs: Ints) -> int:
        """Count the tile's pairs that repeat one of these distinct pairs."""
        height, width = self._shape
        rows = self._distinct.a.variants
        columns = self._distinct.b.variants
        copies_a = np.bincount(np.arange(height) % rows)
        copies_b = np.bincount(np.arange(width) % columns)
        return int(copies_a[pairs // columns] @ copies_b[pairs % columns])
