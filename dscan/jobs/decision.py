"""Deciding what a job does about the earlier run that it finds at its output."""

from dataclasses import dataclass
from enum import Enum, auto


class Action(Enum):
    START = auto()
    CONTINUE = auto()
    LEAVE = auto()
    """The same job is complete, so its output stays as it is."""
    REPLACE = auto()
    REFUSE = auto()


class Difference(Enum):
    """How an earlier run differs from the job that is asked for."""

    NONE = auto()
    REQUEST = auto()
    """It had other options or inputs, or has lost the manifest that would show them."""
    RULES = auto()
    """It had the same, but its release chose the pairs or computed their figures in another way."""


@dataclass(frozen=True, kw_only=True)
class EarlierFacts:
    """All that matters about an earlier run."""

    difference: Difference = Difference.NONE
    is_complete: bool = False
    has_progress: bool = False
    """Whether any of its tiles is done."""
    is_marked_for_replacing: bool = False
    """Whether this same command was given --overwrite, and was interrupted before it got here."""


@dataclass(frozen=True, kw_only=True)
class Intent:
    """All that matters about the request."""

    overwrite: bool = False
    replace_other: bool = False
    """As `overwrite`, but only for the output of a different job."""
    has_hidden_log: bool = False
    """Whether the output is plain files. The log is then nobody's result, and may always go."""


def decide(earlier: EarlierFacts | None, intent: Intent) -> Action:
    """Return what a job does, given any earlier run at its output."""
    if intent.overwrite and not intent.has_hidden_log:
        return Action.REPLACE
    if earlier is None:
        return Action.START
    if earlier.difference is not Difference.NONE:
        is_allowed = (
            intent.replace_other or intent.has_hidden_log or earlier.is_marked_for_replacing
        )
        loses_nothing = earlier.difference is Difference.RULES and not earlier.has_progress
        return Action.REPLACE if is_allowed or loses_nothing else Action.REFUSE
    if not earlier.is_complete:
        return Action.CONTINUE
    return Action.REPLACE if intent.overwrite else Action.LEAVE
