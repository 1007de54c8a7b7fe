"""Formatting numbers, names and summaries. Text from users' files is never taken for markup."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

Facts = Sequence[tuple[str, str]]
"""Rows of a label and a text. An empty label continues the row above."""


def printable(text: str) -> str:
    """Return `text` with escape codes in place of characters that could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def as_text(title: str, facts: Facts) -> str:
    """Lay out a title and labelled facts as aligned lines of plain text."""
    width = max((len(label) for label, _ in facts), default=0)
    return printable("\n".join([title, *(f"  {label:{width}}  {text}" for label, text in facts)]))


class Summarised(ABC):
    """An object that shows a summary: as text under `print`, and as a table in a notebook."""

    @abstractmethod
    def facts(self) -> tuple[str, Facts]:
        """Return the summary's title and rows."""

    def __str__(self) -> str:
        return as_text(*self.facts())

    def _repr_html_(self) -> str:
        """Return the summary as an HTML table, for a notebook."""
        title, facts = self.facts()
        # MathJax would otherwise typeset whatever lies between two dollar signs.
        left = 'style="text-align:left" class="tex2jax_ignore mathjax_ignore"'
        rows = "".join(
            f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>"
            for label, text in facts
        )
        return f"<table><caption {left}>{escape(title)}</caption>{rows}</table>"


def excerpt(text: str, most: int = 60) -> str:
    """Shorten a user's text to about `most` characters, keeping both its ends."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-(most // 2) :]}"


def quoted(value: object) -> str:
    """Quote an excerpt of a user's text or other value, for a message."""
    if isinstance(value, str):
        return repr(excerpt(value))
    try:
        return excerpt(repr(value))
    except (ValueError, RecursionError):
        # Python prints neither a number of thousands of digits nor very deep lists.
        return "so large a value"


def listing(names: Sequence[str], most: int = 30) -> str:
    """Join names with commas, showing at most `most` and counting the rest."""
    # The names may be paths, so the excerpts are long.
    shown = ", ".join(excerpt(name, 200) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 variant` or `1,200 variants`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def p_value(p: float, neglog10_p: float) -> str:
    """Format a p-value, as a power of ten if it is too small for a float."""
    return f"{p:.3g}" if p > 1e-300 else f"10^-{neglog10_p:.1f}"


def duration(seconds: float) -> str:
    """Format seconds as `4.2 s`, `3 min 5 s` or `2 h 10 min`."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(count: float) -> str:
    """Format a number of bytes in decimal units, such as `1.5 GB`."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
