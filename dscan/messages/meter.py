"""Showing progress: in words, and as a bar in a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib import import_module
from typing import Any

from dscan.messages.display import duration, size
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter, ignore

NOTEBOOK_SECONDS = (0.5, 0.2)
"""The delay before a notebook's bar appears, and the interval between its updates."""
_STAGE_LABELS = {
    "decay": "Averaging",
    "import": "Importing",
    "count": "Counting variants",
    "permute": "Permuting",
    "scan": "Scanning",
    "correlate": "Correlating",
    "simulate": "Simulating",
    "refine": "Refining",
    "group": "Grouping by LD",
    "prune": "Pruning",
    "clump": "Clumping",
    "ld-score": "Summing r2",
    "ld-blocks": "Finding blocks",
    "ld-windows": "Summing r2",
    "plot": "Drawing",
    "kinship": "Measuring kinship",
    "pca": "Finding principal components",
}


class Meter:
    """A reporter that calls `show` every `interval` seconds, once `delay` seconds have passed."""

    def __init__(self, delay: float, interval: float) -> None:
        self._next_show = time.monotonic() + delay
        self._interval = interval
        self._stage: tuple[str, int] | None = None
        self._stage_started = 0.0
        self._done_at_start = 0

    def __call__(self, progress: Progress) -> None:
        """Take a report, and show it with the stage's rate so far if an update is due."""
        now = time.monotonic()
        if self._stage != (progress.stage, progress.total):
            self._stage = progress.stage, progress.total
            self._stage_started = now
            self._done_at_start = progress.done
        if now < self._next_show:
            return
        self._next_show = now + self._interval
        elapsed = now - self._stage_started
        rate = (progress.done - self._done_at_start) / elapsed if elapsed > 0 else 0.0
        label = _STAGE_LABELS.get(progress.stage, progress.stage.capitalize())
        self.show(progress, label, _describe_progress(progress, rate))

    def show(self, progress: Progress, label: str, detail: str) -> None:
        """Display the progress, given its stage's label and a line of figures."""
        raise NotImplementedError


def _describe_progress(progress: Progress, rate: float) -> str:
    """Return a line with the share that is done, and any speed, hits and time left."""
    parts = [f"{progress.done / max(progress.total, 1):.0%}"]
    if rate > 0 and progress.stage == "import":
        parts.append(f"{size(rate)}/s")
    if rate > 0 and progress.stage in ("scan", "permute", "decay"):
        parts.append(f"{rate:.3g} pairs/s")
    if progress.stage == "scan":
        parts.append(f"{progress.hits:,} hits")
    if rate > 0:
        parts.append(f"{duration((progress.total - progress.done) / rate)} left")
    return ", ".join(parts)


class _NotebookMeter(Meter):
    """A meter that keeps one HTML progress bar up to date in a notebook."""

    shown: Any = None

    def show(self, progress: Progress, label: str, detail: str) -> None:
        """Draw the bar in the notebook's output, or update it."""
        bar = f'<progress value="{progress.done}" max="{progress.total}"></progress>'
        data = {"text/html": f"{escape(label)} {bar} {detail}", "text/plain": f"{label}: {detail}"}
        if self.shown:
            self.shown.update(data, raw=True)
        else:
            self.shown = import_module("IPython.display").display(data, raw=True, display_id=True)


@contextmanager
def reporter(progress: Any) -> Iterator[Reporter]:
    """Yield the reporter for a public function's `progress` argument.

    By default it is a bar in a notebook, which is cleared at the end, and elsewhere shows nothing.
    """
    if callable(progress) or progress is False:
        yield progress or ignore
    elif progress is not None:
        raise InputError("progress must be a function that takes a dscan.Progress, such as print.")
    elif "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        meter = _NotebookMeter(*NOTEBOOK_SECONDS)
        try:
            yield meter
        finally:
            if meter.shown:
                meter.shown.update({"text/plain": ""}, raw=True)
    else:
        yield ignore
