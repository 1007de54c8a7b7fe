"""Progress and messages, on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dscan.cli.interruption import INTERRUPTED
from dscan.messages.display import printable
from dscan.messages.meter import Meter
from dscan.messages.progress import Progress, Reporter, ignore

# The delay before progress is first shown, and the interval between updates.
TERMINAL_SECONDS = (0.3, 0.1)
PLAIN_SECONDS = (5.0, 30.0)


class _StderrHandler(logging.Handler):
    """Prints the library's log messages."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print a log message on stderr, with its control characters escaped."""
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # sys.stderr is looked up each time, since Rich replaces it to print above a bar.
        sys.stderr.write(f"{prefix}{printable(record.getMessage())}\n")


class _ConsoleMeter(Meter):
    """Shows progress as a bar on a terminal, and as an occasional plain line elsewhere."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        super().__init__(*(TERMINAL_SECONDS if self._is_terminal else PLAIN_SECONDS))
        self._bar: Any = None

    def show(self, progress: Progress, label: str, detail: str) -> None:
        """Redraw the progress bar, or print a line of progress if there is no terminal."""
        if not self._is_terminal:
            sys.stderr.write(f"{label}: {detail}\n")
            return
        if self._bar is None:
            self._bar = _start_bar()
        self._bar.update(
            self._bar.task_ids[0],
            total=progress.total,
            completed=progress.done,
            description=label,
            detail=detail,
        )
        self._bar.refresh()

    def close(self) -> None:
        """Remove the progress bar, if one is shown."""
        if self._bar:
            self._bar.stop()


def _start_bar() -> Any:
    """Start and return a Rich progress bar on stderr."""
    from rich import console, progress

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(16),
        "{task.fields[detail]}",
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    bar.add_task("", detail="")
    bar.start()
    return bar


@contextmanager
def reporting(quiet: bool = False, on_interrupt: str = "") -> Iterator[Reporter]:
    """Print the library's messages within the block, and yield a reporter that shows progress.

    An interrupt prints `on_interrupt`, and exits.
    """
    logger = logging.getLogger("dscan")
    handler = _StderrHandler()
    meter = _ConsoleMeter()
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
