"""What each engine's check on a card has found, kept on disk."""

import json
from typing import NamedTuple

from dscan.kernels.cuda import kept
from dscan.kernels.cuda.program import source_digest
from dscan.machine.gpus import Gpu

_EVERY_SCREEN = "every"


class Verdict(NamedTuple):
    engine: str
    screen: str
    speed: float = 0.0
    """Pairs x samples a second."""
    fault: str = ""
    is_settled: bool = True
    """False after an error that may pass, such as a full card."""
    hangs: bool = False
    """An engine that hangs with one screen is not tried with any other."""


class Verdicts:
    """Those of one card. They hold for its driver, the compiler and dscan's source."""

    def __init__(self, gpu: Gpu, compiler: str) -> None:
        self._folder = f"{_folder(gpu)}/{kept.digest(compiler)}"
        self._unsaved: dict[str, Verdict] = {}

    @property
    def are_saved(self) -> bool:
        return not self._unsaved

    def get(self, engine: str, screen: str) -> Verdict | None:
        for name in (self._name(engine, _EVERY_SCREEN), self._name(engine, screen)):
            if verdict := self._unsaved.get(name) or _read(name):
                return verdict._replace(screen=screen)
        return None

    def put(self, verdict: Verdict) -> None:
        if not verdict.is_settled:
            return
        name = self._name(verdict.engine, _EVERY_SCREEN if verdict.hangs else verdict.screen)
        if not kept.write(name, json.dumps(verdict._asdict()).encode()):
            self._unsaved[name] = verdict

    def forget(self) -> None:
        self._unsaved.clear()
        for name in kept.names(f"{self._folder}/*"):
            kept.remove(name)

    def _name(self, engine: str, screen: str) -> str:
        return f"{self._folder}/{engine}-{screen}"


def has_passed(gpu: Gpu) -> bool:
    """Whether any engine has passed on this card with any compiler. Asking needs no CuPy."""
    verdicts = map(_read, kept.names(f"{_folder(gpu)}/*/*"))
    return any(verdict and not verdict.fault for verdict in verdicts)


def _folder(gpu: Gpu) -> str:
    return f"verdicts/{kept.digest(gpu.uuid, gpu.name, gpu.driver, source_digest())}"


def _read(name: str) -> Verdict | None:
    content = kept.read(name)
    return None if content is None else Verdict(**json.loads(content))
