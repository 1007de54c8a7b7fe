"""The cards that this process drives, and the best engine on each."""

import logging
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress

from dscan.kernels.cuda import disk_cache
from dscan.kernels.cuda.checking import check_in_new_process, check_in_this_process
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
    """A card that this process uses, with the verdicts on its engines."""

    def __init__(self, gpu: Gpu | bool) -> None:
        # A MIG instance has its card's bus ID, but is the only one that CUDA shows.
        self.device = Device(gpu.bus_id if isinstance(gpu, Gpu) and not gpu.is_mig else None)
        self.gpu = gpu if isinstance(gpu, Gpu) else gpu_at(self.device.bus_id)
        self.verdicts = Verdicts(self.gpu, self.device.compiler.version)
        self.is_stuck = False
        """Whether an engine has hung in this process, and so still holds the card."""

    def judge(self, screens: Sequence[str]) -> list[Verdict]:
        """Return a verdict on each engine that serves all `screens`, checking any that has none.

        It is the engine's first fault, or else its verdict for the first screen.
        """
        by_screen = [engines_for(self.gpu.capability, screen) for screen in screens]
        engines = [name for name in by_screen[0] if all(name in names for names in by_screen)]
        known = {(e, screen): self.verdicts.get(e, screen) for e in engines for screen in screens}
        unchecked = [key for key, verdict in known.items() if not verdict]
        if unchecked:
            known |= {(new.engine, new.screen): new for new in self._check_anywhere(unchecked)}
        worst = []
        for engine in engines:
            verdicts = filter(None, (known[engine, screen] for screen in screens))
            worst.append(max(verdicts, key=lambda verdict: bool(verdict.fault)))
        return worst

    def _check_anywhere(self, wanted: list[tuple[str, str]]) -> list[Verdict]:
        """Check engines in a new process, and again in this one if the card admits no other."""
        verdicts = _check_and_save(self.gpu, wanted, self.verdicts)
        locked_out = [(v.engine, v.screen) for v in verdicts if "unavailable" in v.fault.lower()]
        if locked_out:
            for verdict in check_in_this_process(self.device, locked_out):
                self.verdicts.put(verdict)
                self.is_stuck |= verdict.hangs
                verdicts.append(verdict)
        return verdicts


_lock = threading.Lock()
_open: dict[Gpu | bool, _OpenCard] = {}


def _card(gpu: Gpu | bool) -> _OpenCard:
    """Return this process's handle on a card, opening it the first time."""
    if gpu not in _open:
        _open[gpu] = _OpenCard(gpu)
    return _open[gpu]


def start_card(gpu: Gpu | bool) -> None:
    """Import CuPy and make the card's context, in a background thread."""

    def open_card() -> None:
        """Open the card, and load the packing kernels if that cannot hinder a check."""
        # Whatever goes wrong here does so again in `best_kernel`, which reports it.
        with _lock, suppress(Exception):
            card = _card(gpu)
            # A check needs a context of its own, and a card in exclusive mode has but one.
            if has_passed(card.gpu) and not card.device.card.is_exclusive:
                card.device.function(packing_program(), "count")

    if gpu not in _open and not _lock.locked():
        threading.Thread(target=open_card, name="dscan-card").start()


def best_kernel(
    gpu: Gpu | bool, screens: Sequence[str], is_named: bool = False
) -> tuple[CudaKernel, tuple[str, ...]]:
    """Return the fastest kernel that has passed its check, and warnings about the others.

    `is_named` says that the user asked for this card, which an error then takes into account.
    """
    try:
        with _lock:
            card = _card(gpu)
            verdicts = [] if card.is_stuck else card.judge(screens)
        if card.is_stuck:
            raise DscanError("An engine hangs on it. The next run does without that engine.")
        faults = _describe_faults(card.gpu, verdicts)
    except DscanError as error:
        if is_named:
            raise UnusableGpu(f"{error} To scan on CPUs, give --gpus none.") from error
        raise
    warnings = [f"{fault} {_ADVICE}" for fault in faults]
    if not card.verdicts.are_saved:
        warnings.append(
            f"{disk_cache.folder()} cannot be written, so every run compiles and checks the GPU's "
            "kernels again. Set DSCAN_CACHE_DIR to a folder that can."
        )
    fastest = max((v for v in verdicts if not v.fault), key=lambda verdict: verdict.speed)
    return CudaKernel(card.device, fastest.engine, fastest.speed), tuple(warnings)


def check_card(gpu: Gpu) -> None:
    """Raise an error unless some engine works on a card. This process makes no context there."""
    if has_passed(gpu):
        return
    screen = "r2_haplotype"
    saved = Verdicts(gpu, Compiler().version)
    wanted = [(engine, screen) for engine in engines_for(gpu.capability, screen)]
    verdicts = list(filter(None, (saved.get(*key) for key in wanted)))
    if len(verdicts) < len(wanted):
        verdicts = _check_and_save(gpu, wanted, saved)
    _describe_faults(gpu, verdicts)


def check_again(gpu: Gpu, screens: Collection[str]) -> list[Verdict]:
    """Check every engine with each of `screens`, whatever was found before."""
    verdicts = Verdicts(gpu, Compiler().version)
    verdicts.forget()
    wanted = [(engine, s) for s in screens for engine in engines_for(gpu.capability, s)]
    return _check_and_save(gpu, wanted, verdicts)


def _check_and_save(gpu: Gpu, wanted: list[tuple[str, str]], verdicts: Verdicts) -> list[Verdict]:
    """Check engines with their screens in a new process, and save and return the verdicts."""
    logger.info("Checking the kernels on %s. Later scans on that card skip this.", gpu)
    new = []
    for verdict in check_in_new_process(gpu, wanted):
        verdicts.put(verdict)
        new.append(verdict)
    return new


def _describe_faults(gpu: Gpu, verdicts: list[Verdict]) -> list[str]:
    """Return a sentence on each engine that has failed, or raise an error if all have."""
    faults = [
        f"The {verdict.engine} kernel FAILED its check on {gpu.name} and is not used: "
        f"{verdict.fault}."
        for verdict in verdicts
        if verdict.fault
    ]
    if len(faults) == len(verdicts):
        raise DscanError(f"No kernel passes its check on {gpu}. {' '.join(faults)} {_ADVICE}")
    return faults
