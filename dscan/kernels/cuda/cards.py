"""The cards that this process drives, and the best engine on each."""

import logging
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress

from dscan.kernels.cuda import kept
from dscan.kernels.cuda.checking import check_apart, check_here
from dscan.kernels.cuda.device import Compiler, Device
from dscan.kernels.cuda.engines import engines_for
from dscan.kernels.cuda.kernel import CudaKernel
from dscan.kernels.cuda.program import packing_program
from dscan.kernels.cuda.verdicts import Verdict, Verdicts, has_passed
from dscan.machine.gpus import Gpu, gpu_at
from dscan.messages.errors import DscanError, UnusableGpu

logger = logging.getLogger(__name__)

_ADVICE = "Run `dscan doctor` there, and report its output."


class _OpenCard:
    def __init__(self, gpu: Gpu | bool) -> None:
        # A MIG instance has its card's bus ID, but is the only one that CUDA shows.
        self.device = Device(gpu.bus_id if isinstance(gpu, Gpu) and not gpu.is_mig else None)
        self.gpu = gpu if isinstance(gpu, Gpu) else gpu_at(self.device.bus_id)
        self.verdicts = Verdicts(self.gpu, self.device.compiler.version)
        self.is_stuck = False

    def judge(self, screens: Sequence[str]) -> list[Verdict]:
        """Return a verdict on each engine that serves all `screens`: its first fault, or else
        that for the first screen. Only what has no verdict yet is checked."""
        own = [engines_for(self.gpu.capability, screen) for screen in screens]
        engines = [engine for engine in own[0] if all(engine in others for others in own)]
        known = {(e, screen): self.verdicts.get(e, screen) for e in engines for screen in screens}
        if wanted := [key for key, verdict in known.items() if not verdict]:
            new = _check(self.gpu, wanted, self.verdicts)
            locked_out = [(v.engine, v.screen) for v in new if "unavailable" in v.fault.lower()]
            for verdict in check_here(self.device, locked_out) if locked_out else ():
                self.verdicts.put(verdict)
                self.is_stuck |= verdict.hangs
                new.append(verdict)
            known |= {(verdict.engine, verdict.screen): verdict for verdict in new}
        each = ([v for s in screens if (v := known[engine, s])] for engine in engines)
        return [max(verdicts, key=lambda verdict: bool(verdict.fault)) for verdicts in each]


_lock = threading.Lock()
_open: dict[Gpu | bool, _OpenCard] = {}


def _card(gpu: Gpu | bool) -> _OpenCard:
    if gpu not in _open:
        _open[gpu] = _OpenCard(gpu)
    return _open[gpu]


def start_card(gpu: Gpu | bool) -> None:
    """Import CuPy and make the card's context, on a thread of its own."""

    def start() -> None:
        # Whatever goes wrong here does so again in `best_kernel`, which reports it.
        with _lock, suppress(Exception):
            card = _card(gpu)
            # A check needs a context of its own, and a card in exclusive mode has but one.
            if has_passed(card.gpu) and not card.device.card.is_exclusive:
                card.device.function(packing_program(), "count")

    if gpu not in _open and not _lock.locked():
        threading.Thread(target=start, name="dscan-card").start()


def best_kernel(
    gpu: Gpu | bool, screens: Sequence[str], is_named: bool = False
) -> tuple[CudaKernel, tuple[str, ...]]:
    """The fastest kernel that has passed its check, and warnings about the others."""
    try:
        with _lock:
            card = _card(gpu)
            verdicts = [] if card.is_stuck else card.judge(screens)
        if card.is_stuck:
            raise DscanError("An engine hangs on it. The next run does without that engine.")
        faults = _faults(card.gpu, verdicts)
    except DscanError as error:
        if is_named:
            raise UnusableGpu(f"{error} To scan on CPUs, give --gpus none.") from error
        raise
    warnings = [f"{fault} {_ADVICE}" for fault in faults]
    if not card.verdicts.are_saved:
        warnings.append(
            f"{kept.folder()} cannot be written, so every run compiles and checks the GPU's "
            "kernels again. Set DSCAN_CACHE_DIR to a folder that can."
        )
    fastest = max((one for one in verdicts if not one.fault), key=lambda one: one.speed)
    return CudaKernel(card.device, fastest.engine, fastest.speed), tuple(warnings)


def check_card(gpu: Gpu) -> None:
    """Raise an error unless some engine works on a card. This process makes no context there."""
    if not has_passed(gpu):
        screen, verdicts = "r2_haplotype", Verdicts(gpu, Compiler().version)
        engines = engines_for(gpu.capability, screen)
        known = [verdict for engine in engines if (verdict := verdicts.get(engine, screen))]
        is_whole = len(known) == len(engines)
        _faults(gpu, known if is_whole else _check(gpu, [(e, screen) for e in engines], verdicts))


def check_again(gpu: Gpu, screens: Collection[str]) -> list[Verdict]:
    """Check every engine with each of `screens`, whatever was found before."""
    verdicts = Verdicts(gpu, Compiler().version)
    verdicts.forget()
    wanted = [(engine, s) for s in screens for engine in engines_for(gpu.capability, s)]
    return _check(gpu, wanted, verdicts)


def _check(gpu: Gpu, wanted: list[tuple[str, str]], verdicts: Verdicts) -> list[Verdict]:
    logger.info("Checking the kernels on %s. Later scans on that card skip this.", gpu)
    found = []
    for verdict in check_apart(gpu, wanted):
        verdicts.put(verdict)
        found.append(verdict)
    return found


def _faults(gpu: Gpu, verdicts: list[Verdict]) -> list[str]:
    """A sentence on each engine that has failed; an error if all have."""
    faults = [
        f"The {verdict.engine} kernel FAILED its check on {gpu.name} and is not used: "
        f"{verdict.fault}."
        for verdict in verdicts
        if verdict.fault
    ]
    if len(faults) == len(verdicts):
        raise DscanError(f"No kernel passes its check on {gpu}. {' '.join(faults)} {_ADVICE}")
    return faults
