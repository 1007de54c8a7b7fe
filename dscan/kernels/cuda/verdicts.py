"""What each engine's check on a card has found, kept on disk."""

import json
from typing import NamedTuple

from dscan.kernels.cuda import disk_cache
from dscan.kernels.cuda.program import source_digest
from dscan.machine.gpus import Gpu

_EVERY_SCREEN = "every"


class Verdict(NamedTuple):
    """The outcome of checking one engine with one screen."""

    engine: str
    screen: str
    speed: float = 0.0
    """Pairs x samples a second."""
    fault: str = ""
    """Empty if the engine passed."""
    is_settled: bool = True
    """False after an error that may pass, such as a full card."""
    hangs: bool = False
    """An engine that hangs with one screen is not tried with any other."""


class Verdicts:
    """The saved verdicts of one card. They hold for one driver, compiler and source of dscan."""

    def __init__(self, gpu: Gpu, compiler: str) -> None:
        self._folder = f"{_folder(gpu)}/{disk_cache.digest(compiler)}"
        self._unsaved: dict[str, Verdict] = {}

    @property
    def are_saved(self) -> bool:
        """Say whether every verdict could be written to disk."""
        return not self._unsaved

    def get(self, engine: str, screen: str) -> Verdict | None:
        """Return the verdict on an engine with a screen, or None if it has not been checked."""
        for name in (self._file_name(engine, _EVERY_SCREEN), self._file_name(engine, screen)):
            if verdict := self._unsaved.get(name) or _read(name):
                return verdict._replace(screen=screen)
        return None

    def put(self, verdict: Verdict) -> None:
        """Save a verdict, unless its fault may pass."""
        if not verdict.is_settled:
            return
        name = self._file_name(verdict.engine, _EVERY_SCREEN if verdict.hangs else verdict.screen)
        if not disk_cache.write(name, json.dumps(verdict._asdict()).encode()):
            self._unsaved[name] = verdict

    def forget(self) -> None:
        """Delete all of these verdicts."""
        self._unsaved.clear()
        for name in disk_cache.names(f"{self._folder}/*"):
            disk_cache.remove(name)

    def _file_name(self, engine: str, screen: str) -> str:
        """Return the name of a verdict's file in the disk cache."""
        return f"{self._folder}/{engine}-{screen}"


def has_passed(gpu: Gpu) -> bool:
    """Say whether any engine has passed on this card with any compiler. It needs no CuPy."""
    verdicts = map(_read, disk_cache.names(f"{_folder(gpu)}/*/*"))
    return any(verdict and not verdict.fault for verdict in verdicts)


def _folder(gpu: Gpu) -> str:
    """Return the cache folder for the verdicts on this card, driver and source."""
    return f"verdicts/{disk_cache.digest(gpu.uuid, gpu.name, gpu.driver, source_digest())}"


def _read(name: str) -> Verdict | None:
    """Load a verdict from the disk cache, or return None if it is absent or damaged."""
    content = disk_cache.read(name)
    return None if content is None else Verdict(**json.loads(content))
