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
_STAGES = {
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
    "pca": "Finding principal components",
}


class Meter:
    """A reporter that calls `show` now and then. Work that ends within `delay` shows nothing."""

    def __init__(self, delay: float, interval: float) -> None:
        self._due, self._interval = time.monotonic() + delay, interval
        self._first: tuple[Progress, float] | None = None

    def __call__(self, progress: Progress) -> None:
        now, first = time.monotonic(), self._first
        if first is None or (first[0].stage, first[0].total) != (progress.stage, progress.total):
            first = self._first = progress, now
        if now >= self._due:
            self._due = now + self._interval
            rate = (progress.done - first[0].done) / (now - first[1]) if now > first[1] else 0.0
            self.show(
                progress,
                _STAGES.get(progress.stage, progress.stage.capitalize()),
                _detail(progress, rate),
            )

    def show(self, progress: Progress, label: str, detail: str) -> None:
        raise NotImplementedError


def _detail(progress: Progress, rate: float) -> str:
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


class _InNotebook(Meter):
    shown: Any = None

    def show(self, progress: Progress, label: str, detail: str) -> None:
        bar = f'<progress value="{progress.done}" max="{progress.total}"></progress>'
        data = {"text/html": f"{escape(label)} {bar} {detail}", "text/plain": f"{label}: {detail}"}
        if self.shown:
            self.shown.update(data, raw=True)
        else:
            self.shown = import_module("IPython.display").display(data, raw=True, display_id=True)


@contextmanager
def reporter(progress: Any) -> Iterator[Reporter]:
    """For a function's `progress`. By default it is a bar in a notebook, and else nothing."""
    if callable(progress) or progress is False:
        yield progress or ignore
    elif progress is not None:
        raise InputError("progress must be a function that takes a dscan.Progress, such as print.")
    elif "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        try:
            yield (meter := _InNotebook(*NOTEBOOK_SECONDS))
        finally:
            if meter.shown:
                meter.shown.update({"text/plain": ""}, raw=True)
    else:
        yield ignore
