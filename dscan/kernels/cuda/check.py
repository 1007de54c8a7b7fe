"""No engine runs a scan on a card before it has given the CPU's answers there.

As a program, it checks each ENGINE:SCREEN of its arguments on CUDA's first card, and prints a line
of JSON for each event of `check_all`.
"""

import json
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dscan.arrays import Counts, pack
from dscan.kernels import trial
from dscan.kernels.contract import SCREEN_SHAPES, Kernel, Pairing, Screen
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.cuda.device import CompileError, Device
from dscan.kernels.cuda.engines import ENGINES
from dscan.kernels.cuda.full_card import WrongResults, check_under_load
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.kernels.cuda.program import packing_program, scan_program
from dscan.kernels.cuda.verdicts import Verdict
from dscan.kernels.packing import HaplotypePacking
from dscan.kernels.trial import SyntheticBlock, random_calls, synthetic_block

# CUDA's names for trouble that is the machine's or another program's doing, and may pass.
_TRANSIENT_ERRORS = re.compile(r"out.of.memory|memory.?allocation|unavailable|\becc|_ecc", re.I)


def check_all(device: Device, wanted: Sequence[tuple[str, str]]) -> Iterator[Verdict | None]:
    """Yield the verdict on each engine and screen in turn, and None before its kernels run.

    It ends after the first fault, which may have spoilt CUDA for the rest of the process.
    """
    for engine, screen in wanted:
        is_running = False
        try:
            programs = [scan_program(engine, form) for form in ENGINES[engine].forms(screen)]
            for program in (packing_program(), *programs):
                device.compiler.code(program, device.card.capability)
            device.free_memory()
            yield None
            is_running = True
            kernel = CudaKernel(device, engine)
            _compare(kernel, screen, ENGINES[engine].narrow)
            speed = check_under_load(kernel, ENGINES[engine], screen, device.card.multiprocessors)
        except Exception as error:
            # Drivers, and libraries that are missing, each raise something else.
            yield Verdict(engine, screen, 0.0, *_describe_failure(error, is_running))
            return
        yield Verdict(engine, screen, speed)


def _describe_failure(error: Exception, is_running: bool) -> tuple[str, bool]:
    """Return the fault in words, and whether the engine is to blame, so that it would recur."""
    if isinstance(error, WrongResults):
        return str(error), True
    if isinstance(error, CompileError):
        return f"it does not compile: {_one_line(error)}", True
    if isinstance(error, MemoryError):
        return f"the card is full: {_one_line(error)}", False
    is_settled = is_running and not _TRANSIENT_ERRORS.search(str(error))
    return f"{type(error).__name__}: {_one_line(error)}", is_settled


def _one_line(error: Exception) -> str:
    """Return an error's message on one line of at most 500 characters."""
    return " ".join(str(error).split())[:500].rstrip(".")


class _SmallTile(NamedTuple):
    """A small tile on which an engine is compared with the CPU."""

    a: SyntheticBlock
    b: SyntheticBlock
    mask: Counts | None
    threshold: float


def _compare(kernel: Kernel, screen: str, narrow: int | None) -> None:
    """Raise WrongResults unless the kernel gives the CPU's candidates on small, awkward tiles."""
    cpu = CpuKernel()
    for case in _small_tiles(screen, narrow):
        on_card = _candidates(kernel, case, Screen(screen, case.threshold))
        # Just at the threshold, two devices may round a pair to different sides.
        required = _candidates(cpu, case, Screen(screen, case.threshold * 1.01))
        allowed = _candidates(cpu, case, Screen(screen, case.threshold * 0.99))
        wrong = (required - on_card) + (on_card - allowed)
        if wrong:
            raise WrongResults(f"{wrong.total():,} of its {screen} results differ from the CPU's")


@cache
def _small_tiles(screen: str, narrow: int | None) -> list[_SmallTile]:
    """Make tiles that span several patches and steps, with ragged edges and scattered samples."""
    rng = np.random.default_rng(0)
    groups, levels = SCREEN_SHAPES[screen]
    sizes = trial.group_sizes_for(screen, (801, 555)) if groups == 2 else (801,)
    mask = np.sort(rng.integers(0, 134, (131, 4), np.int32), axis=1)
    # About a null pair's median, so that the screen keeps some and drops some.
    medians = {"boost": 3.5, "odds_ratio": 0.45, "correlation": 0.45, "r2_ml": 0.03}
    medians |= {"ld_contrast": 1.7, "rule": 4.5, "trait_additive": 3.5, "trait_joint": 5.5}
    median = medians.get(screen, 7.0 if groups == 2 else 0.45 / sizes[0])

    def unlinked(
        *missing: float, sizes: tuple[int, ...] = sizes, variants: tuple[int, int] = (131, 133)
    ) -> tuple[SyntheticBlock, SyntheticBlock]:
        """Make two blocks of unlinked variants, with these rates of missing calls."""
        order = rng.permutation(sum(sizes) + 99)
        a, b = (
            synthetic_block(
                random_calls(rng, count, sum(sizes), levels, rate), sizes, levels, order
            )
            for count, rate in zip(variants, missing, strict=True)
        )
        return trial.with_trait(a, screen), trial.with_trait(b, screen)

    cases = [
        _SmallTile(*unlinked(0, 0), None, 0.0),
        _SmallTile(*unlinked(0.1, 0.02), None, 0.0),
        _SmallTile(*unlinked(0, 0.02), mask, 0.0),
        _SmallTile(*unlinked(0, 0), mask, median),
        _SmallTile(*unlinked(0.02, 0), None, median),
    ]
    if groups == 1:
        nested = (_nested_variants(rng, sizes[0], levels, missing) for missing in (0, 5))
        cases += [_SmallTile(made, made, None, 0.9) for made in nested]
    if levels == 2:
        mixed = _mixed_ploidy_variants(rng, sizes[0])
        cases.append(_SmallTile(mixed, mixed, None, 0.0))
    if narrow:
        # Steps that go round the ring of slots; the highest counts that fit; and the wide form.
        for many in (2500, 3000), (narrow - 300, 300), (narrow - 300, 9000):
            pairs = (unlinked(rate, rate, sizes=many, variants=(9, 133)) for rate in (0, 0.01))
            cases += [_SmallTile(*pair, None, median) for pair in pairs]
    return cases


def _nested_variants(
    rng: np.random.Generator, samples: int, levels: int, missing: int
) -> SyntheticBlock:
    """Make variants whose carriers include those of all rarer ones, so pairs lie on the r2 bound.

    The bound rules out some patches, and only just allows others. Every other variant lacks
    `missing` calls.
    """
    carriers = rng.permutation(np.geomspace(4 * missing + 8, samples / 2, 260))[:, None]
    calls = np.sum([rng.permutation(samples) < carriers for _ in range(levels - 1)], axis=0)
    calls[::3] = levels - 1 - calls[::3]
    calls[::2, :missing] = -1
    return synthetic_block(calls, (samples,), levels)


def _mixed_ploidy_variants(rng: np.random.Generator, samples: int) -> SyntheticBlock:
    """Make random phased calls, of which some are diploid, some haploid and some missing."""
    # 0|0, 0|1, 1|0, 1|1, a haploid 0, a haploid 1, and a missing call.
    kinds = rng.integers(0, 7, (40, samples))
    planes = {
        "het": (1, 2),
        "hom_alt": (3, 5),
        "missing": (6,),
        "haploid": (4, 5),
        "alt_first": (2,),
    }
    diploid, haploid = pack(rng.random((2, samples)) < 0.7)
    return SyntheticBlock(
        {name: pack(np.isin(kinds, marked)) for name, marked in planes.items()},
        len(kinds),
        HaplotypePacking(diploid, haploid),
    )


def _candidates(kernel: Kernel, case: _SmallTile, screen: Screen) -> Counter[bytes]:
    """Scan a case, and return each candidate's tile, offsets and counts as one byte string."""
    a = case.a.operand(kernel)
    b = case.b.operand(kernel)
    candidates: Counter[bytes] = Counter()
    tiles = [Pairing(a, b, case.mask, 1)]
    if case.mask is not None:
        # A mask is then not the first thing in its launch's plan.
        tiles.insert(0, Pairing(b, a, None, 0))
    for tile, batch in kernel.scan(tiles, screen):
        tag = np.full_like(batch.a, tile.tag)
        rows = np.column_stack([tag, batch.a, batch.b, batch.counts.reshape(len(batch.a), -1)])
        candidates.update(np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist())
    return candidates


def _end_with_parent() -> None:
    """Exit as soon as the parent process closes this one's standard input."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    """Check the engines that the arguments name, and print each event as a line of JSON."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    wanted = [argument.partition(":")[::2] for argument in sys.argv[1:]]
    for event in check_all(Device(), wanted):
        sys.stdout.write(f"\n{json.dumps({'event': event})}\n")
        sys.stdout.flush()
    # An orderly end may wait for ever on a card that has faulted.
    os._exit(0)


if __name__ == "__main__":
    main()
