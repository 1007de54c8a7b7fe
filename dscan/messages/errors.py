"""The exceptions that dscan raises."""

import re

from dscan.messages.display import excerpt

_LONGEST_MESSAGE = 1500
_LONG_WORD = re.compile(r"\S{300,}")


class DscanError(Exception):
    """dscan could not do what was asked. The message gives the cause and the remedy."""


class InputError(DscanError, ValueError):
    """A file, an option or an output path cannot be used. Nothing on disk has changed."""

    def __str__(self) -> str:
        # Any name may be very long. The message's two ends hold the file and the remedy.
        message = excerpt(super().__str__(), _LONGEST_MESSAGE)
        return _LONG_WORD.sub(lambda word: excerpt(word[0], 120), message)


class Damaged(InputError):
    """A file of a store or a result is missing, or is not the one that was written."""

    fault = ""
    """The message without its remedy, for a run that goes on to repair it."""


class UnusableGpu(InputError):
    """A GPU that --gpus names does not work."""


GPU_EXTRA = "In a clone of dscan, run: pip install '.[cu13]' (or cu12, for a driver before 580)."
