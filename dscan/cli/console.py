"""Progress and messages, on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dscan.cli import INTERRUPTED
from dscan.messages.display import printable
from dscan.messages.meter import Meter
from dscan.messages.progress import Progress, Reporter, ignore

# Work that ends sooner than the first figure shows no progress at all.
TERMINAL_SECONDS = (0.3, 0.1)
PLAIN_SECONDS = (5.0, 30.0)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: while a bar is drawn, Rich replaces it to print above the bar.
        sys.stderr.write(f"{prefix}{printable(record.getMessage())}\n")


class _Meter(Meter):
    """A bar on a terminal, and an occasional plain line elsewhere."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        super().__init__(*TERMINAL_SECONDS if self._terminal else PLAIN_SECONDS)
        self._bar: Any = None

    def show(self, progress: Progress, label: str, detail: str) -> None:
        if not self._terminal:
            sys.stderr.write(f"{label}: {detail}\n")
            return
        self._bar = bar = self._bar or _start_bar()
        fields: dict[str, Any] = {"description": label, "detail": detail}
        bar.update(*bar.task_ids, total=progress.total, completed=progress.done, **fields)
        bar.refresh()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _start_bar() -> Any:
    from rich import console, progress

    columns = "{task.description}", progress.BarColumn(16), "{task.fields[detail]}"
    how: dict[str, Any] = {"transient": True, "auto_refresh": False, "redirect_stdout": False}
    bar = progress.Progress(*columns, console=console.Console(stderr=True), **how)
    bar.add_task("", detail="")
    bar.start()
    return bar


@contextmanager
def reporting(quiet: bool = False, on_interrupt: str = "") -> Iterator[Reporter]:
    """Show the library's messages, and give the reporter for its progress."""
    logger, handler, meter = logging.getLogger("dscan"), _Messages(), _Meter()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield ignore if quiet else meter
    except KeyboardInterrupt:
        meter.close()
        sys.stderr.write(f"Interrupted. {on_interrupt}".strip() + "\n")
        sys.exit(INTERRUPTED)
    finally:
        meter.close()
        logger.removeHandler(handler)
