"""Refusing options of `dscan plot` that do not apply to what is drawn."""

from collections.abc import Iterable
from typing import Any

from dscan.messages.errors import InputError
from dscan.options import PlotOptions, flag_of
from dscan.results.records import ResultInfo


def refuse_options(options: PlotOptions, names: Iterable[str], source: str) -> None:
    """Refuse any of the named options that is given, as one that does not apply to `source`."""
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(f"{flag_of(name)} does not apply to {source}. Leave it out.")


def refuse_options_of_scan(
    options: PlotOptions, names: Iterable[str], other_scan: str, info: ResultInfo[Any]
) -> None:
    """Refuse any of the named options that is given, as one for results of `other_scan`."""
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(
                f"{flag_of(name)} is for results of `dscan {other_scan}`, and {info.path} is one "
                f"of `dscan {info.scan}`. Leave it out."
            )
