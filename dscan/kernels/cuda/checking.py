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
"""The time limit for one engine's kernels with one screen, which need a few seconds at most."""
STARTING_SECONDS = 600
"""The time limit for starting CUDA and compiling those kernels."""
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)

Wanted = list[tuple[str, str]]
"""Engines, each with a screen."""


def check_in_new_process(gpu: Gpu, wanted: Wanted) -> Iterator[Verdict]:
    """Check engines in a new process, and yield the verdicts. Each fault starts another."""
    return _check_each(wanted, lambda remaining: _check_in_subprocess(gpu, remaining))


def check_in_this_process(device: Device, wanted: Wanted) -> Iterator[Verdict]:
    """Check engines in this process, for a card in exclusive mode, which admits no other.

    An engine that hangs goes on holding the card, so its verdict is the last.
    """
    from dscan.kernels.cuda.check import check_all

    def attempt(remaining: Wanted) -> Iterator[Verdict]:
        """Check the remaining engines, up to the first fault."""
        return _follow(
            check_all(device, remaining), remaining, lambda _: ("its check stopped short", False)
        )

    for verdict in _check_each(wanted, attempt):
        yield verdict
        if verdict.hangs:
            return


def _check_each(
    wanted: Wanted, attempt: Callable[[Wanted], Iterator[Verdict]]
) -> Iterator[Verdict]:
    """Yield a verdict on each of `wanted`, from attempts that each end at their first fault."""
    remaining = list(wanted)
    while remaining:
        for verdict in attempt(list(remaining)):
            remaining.remove((verdict.engine, verdict.screen))
            yield verdict
        # Such a fault is not one screen's, and may be slow to find again. Other engines may work.
        if verdict.hangs or not verdict.is_settled:
            screens = [screen for engine, screen in remaining if engine == verdict.engine]
            remaining = [
                (engine, screen) for engine, screen in remaining if engine != verdict.engine
            ]
            yield from (verdict._replace(screen=screen) for screen in screens)


def _check_in_subprocess(gpu: Gpu, wanted: Wanted) -> Iterator[Verdict]:
    """Run the check in one new process, and yield its verdicts up to the first fault."""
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

        def describe_exit(was_running: bool) -> tuple[str, bool]:
            """Describe how the process ended, and say whether an engine crashed it."""
            status = process.wait()
            errors.seek(0)
            last = errors.read().decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
            fault = f"its process ended with status {status}: {last or 'a crash'}"
            return fault, was_running and -status in _CRASHES

        try:
            yield from _follow(_parse_events(process.stdout), wanted, describe_exit)
        finally:
            process.kill()
            process.stdin.close()
            # The card is free again once the process has gone, which a stuck driver may prevent.
            with suppress(subprocess.TimeoutExpired):
                process.wait(RUNNING_SECONDS)


def _parse_events(lines: IO[bytes]) -> Iterator[Verdict | None]:
    """Parse the events of `check_all` from what the checking process prints."""
    with lines:
        # Libraries may print too.
        for line in filter(lambda line: line.startswith(b'{"event"'), lines):
            fields = json.loads(line)["event"]
            yield Verdict(*fields) if fields else None


def _follow(
    events: Iterable[Verdict | None],
    wanted: Wanted,
    describe_exit: Callable[[bool], tuple[str, bool]],
) -> Iterator[Verdict]:
    """Yield the verdicts among the events of `check_all`, up to the first fault.

    If the events stop short, `describe_exit` is told whether kernels were running then. It returns
    the fault, and whether that is settled.
    """
    inbox: SimpleQueue[Verdict | bool] = SimpleQueue()

    def forward_events() -> None:
        """Queue each verdict, True when kernels start to run, and False at the end."""
        try:
            for event in events:
                inbox.put(event or True)
        finally:
            inbox.put(False)

    threading.Thread(target=forward_events, daemon=True).start()
    for engine, screen in wanted:
        event = _wait_for_event(inbox, STARTING_SECONDS)
        is_running = event is True
        if is_running:
            event = _wait_for_event(inbox, RUNNING_SECONDS)
        if isinstance(event, Verdict):
            verdict = event
        elif event is False:
            verdict = Verdict(engine, screen, 0.0, *describe_exit(is_running))
        elif is_running:
            fault = f"it did not finish within {RUNNING_SECONDS} seconds"
            verdict = Verdict(engine, screen, fault=fault, hangs=True)
        else:
            fault = "CUDA or its compiler does not answer"
            verdict = Verdict(engine, screen, fault=fault, is_settled=False)
        yield verdict
        if verdict.fault:
            return


def _wait_for_event(inbox: SimpleQueue[Verdict | bool], seconds: int) -> Verdict | bool | None:
    """Wait for the next event, and return None if it does not come in time."""
    # Second by second, since the clock also runs while the process is suspended.
    for _ in range(seconds):
        with suppress(Empty):
            return inbox.get(timeout=1)
    return None
