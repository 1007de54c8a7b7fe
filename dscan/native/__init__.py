"""The compiled extension, or an error that says why it is missing."""

from pathlib import Path

from dscan.messages.errors import DscanError

try:
    import dscan.native._core as native
except ImportError as error:
    raise DscanError(
        f"dscan's compiled extension cannot be loaded from {Path(__file__).parents[1]} ({error}). "
        "If that is a source checkout, it hides the installed package: run from another folder, "
        "or run `make install` in the checkout and use its .venv."
    ) from error

__all__ = ["native"]
