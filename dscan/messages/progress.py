"""How long-running work reports on itself. The library reports; the command line draws."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where a piece of work stands."""

    stage: str
    """`import` (counted in bytes); `count`, `pca`, `kinship` or `simulate` (in variants); `scan`,
    `permute`, `correlate`, `decay`, `group`, `plot` or an LD tool's name (in pairs); or `refine`
    (in hits)."""
    done: int
    total: int
    hits: int = 0


Reporter = Callable[[Progress], None]


def ignore(_: Progress) -> None:
    """Discard a report of progress, for callers who did not ask for any."""
