"""Running the check where a kernel that hangs or crashes does no harm: in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO

from dscan.kernels.cuda.device import Device
from dscan.kernels.cuda.verdicts import Verdict
from dscan.machine.gpus import Gpu

RUNNING_SECONDS = 60
"""For one engine's kernels with one screen, which need a few seconds at most."""
STARTING_SECONDS = 600
"""For starting CUDA and compiling those kernels."""
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

Wanted = list[tuple[str, str]]
"""Engines, each with a screen."""


def check_apart(gpu: Gpu, wanted: Wanted) -> Iterator[Verdict]:
    """Yield a verdict on each of `wanted`. After a fault, the rest get a new process."""
    return _check_each(wanted, lambda left: _in_a_process(gpu, left))


def check_here(device: Device, wanted: Wanted) -> Iterator[Verdict]:
    """Check a card in exclusive mode, which serves only the process that has it already.

    An engine that hangs goes on holding the card, so the verdicts end with its own.
    """
    from dscan.kernels.cuda.check import check_all

    def attempt(left: Wanted) -> Iterator[Verdict]:
        return _follow(check_all(device, left), left, lambda _: ("its check stopped short", False))

    for verdict in _check_each(wanted, attempt):
        yield verdict
        if verdict.hangs:
            return


def _check_each(
    wanted: Wanted, attempt: Callable[[Wanted], Iterator[Verdict]]
) -> Iterator[Verdict]:
    """Yield a verdict on each of `wanted`, from attempts that each end at their first fault."""
    left = list(wanted)
    while left:
        for verdict in attempt(list(left)):
            left.remove((verdict.engine, verdict.screen))
            yield verdict
        # Such a fault is not one screen's, and may be slow to find again. Other engines may work.
        if verdict.hangs or not verdict.is_settled:
            screens = [screen for engine, screen in left if engine == verdict.engine]
            left = [(engine, screen) for engine, screen in left if engine != verdict.engine]
            yield from (verdict._replace(screen=screen) for screen in screens)


def _in_a_process(gpu: Gpu, wanted: Wanted) -> Iterator[Verdict]:
    """Yield the verdicts of one new process, up to the first fault."""
    # With -P, a checkout in the working folder cannot shadow the installed package.
    command = [sys.executable, "-P", "-m", "dscan.kernels.cuda.check", *map(":".join, wanted)]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | gpu.environment,
        )
        assert process.stdin is not None
        assert process.stdout is not None

        def ending(was_running: bool) -> tuple[str, bool]:
            status = process.wait()
            errors.seek(0)
            last = errors.read().decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
            fault = f"its process ended with status {status}: {last or 'a crash'}"
            return fault, was_running and -status in _CRASHES

        try:
            yield from _follow(_events(process.stdout), wanted, ending)
        finally:
            process.kill()
            process.stdin.close()
            # The card is free again once the process has gone, which a stuck driver may prevent.
            with suppress(subprocess.TimeoutExpired):
                process.wait(RUNNING_SECONDS)


def _events(lines: IO[bytes]) -> Iterator[Verdict | None]:
    with lines:
        # Libraries may print too.
        for line in filter(lambda line: line.startswith(b'{"event"'), lines):
            fields = json.loads(line)["event"]
            yield Verdict(*fields) if fields else None


def _follow(
    events: Iterable[Verdict | None],
    wanted: Wanted,
    ending: Callable[[bool], tuple[str, bool]],
) -> Iterator[Verdict]:
    """Yield the verdicts among the events of `check_all`, up to the first fault.

    If the events stop short, `ending` is told whether kernels were running then. It returns the
    fault, and whether that is settled.
    """
    inbox: SimpleQueue[Verdict | bool] = SimpleQueue()

    def pass_on() -> None:
        try:
            for event in events:
                inbox.put(event or True)
        finally:
            inbox.put(False)

    threading.Thread(target=pass_on, daemon=True).start()
    for engine, screen in wanted:
        event = _next(inbox, STARTING_SECONDS)
        if is_running := event is True:
            event = _next(inbox, RUNNING_SECONDS)
        if isinstance(event, Verdict):
            verdict = event
        elif event is False:
            verdict = Verdict(engine, screen, 0.0, *ending(is_running))
        elif is_running:
            fault = f"it did not finish within {RUNNING_SECONDS} seconds"
            verdict = Verdict(engine, screen, fault=fault, hangs=True)
        else:
            fault = "CUDA or its compiler does not answer"
            verdict = Verdict(engine, screen, fault=fault, is_settled=False)
        yield verdict
        if verdict.fault:
            return


def _next(inbox: SimpleQueue[Verdict | bool], seconds: int) -> Verdict | bool | None:
    # Second by second, since the clock also runs while the process is suspended.
    for _ in range(seconds):
        with suppress(Empty):
            return inbox.get(timeout=1)
    return None
