"""How an option is declared: once, for the command line and for Python alike."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dscan.errors import InputError
from dscan.options.regions import Region


class Kind(NamedTuple):
    """The values that an option takes."""

    type: type
    """What the command line converts its text to."""
    metavar: str
    expected: str
    normalise: Callable[[Any], Any]
    """Gives the value in its one stored form, or None if it is not valid."""


def number(low: float, high: float = math.inf, *, above: bool = False) -> Kind:
    """A finite number from `low`, or `above` it, to `high`."""

    def normalise(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, Real):
            return None
        x = float(value)
        return x if math.isfinite(x) and low <= x <= high and not (above and x == low) else None

    expected = f"a number above {low:g}" if above else f"a number of at least {low:g}"
    return Kind(float, "X", expected + (f" and at most {high:g}" * (high < math.inf)), normalise)


def whole(low: int) -> Kind:
    def normalise(value: Any) -> int | None:
        valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low
        return int(value) if valid else None

    return Kind(int, "N", f"a whole number of at least {low}", normalise)


def choice(*names: str) -> Kind:
    return Kind(
        str,
        "|".join(names),
        f"one of: {', '.join(names)}",
        lambda value: value if isinstance(value, str) and value in names else None,
    )


def _text(value: Any) -> str | None:
    return str(value).strip() or None if isinstance(value, str | Real) else None


def text(metavar: str) -> Kind:
    return Kind(str, metavar, "some text", _text)


FLAG = Kind(bool, "", "True or False", lambda value: value if isinstance(value, bool) else None)
FILE = Kind(
    str,
    "FILE",
    "a file that exists",
    lambda value: (
        os.path.abspath(path)
        if isinstance(value, str | os.PathLike)
        and (path := Path(os.path.expanduser(value))).is_file()
        else None
    ),
)
REGION = Kind(
    str,
    "CHR[:START-END]",
    "CHR or CHR:START-END",
    lambda value: str(Region.parse(written)) if (written := _text(value)) else None,
)


def option(default: Any, kind: Kind, help: str) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help})


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of options, checked and normalised when it is made."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is None and declared.default is None:
                continue
            kind: Kind = declared.metadata["kind"]
            normal = kind.normalise(value)
            if normal is None:
                shown = repr(value) if isinstance(value, str) else str(value)
                raise InputError(f"{flag_of(declared.name)} must be {kind.expected}, not {shown}.")
            object.__setattr__(self, declared.name, normal)


OptionsT = TypeVar("OptionsT", bound=Options)


def declared_in(*classes: type[Options]) -> list[Field[Any]]:
    return [found for cls in classes for found in fields(cls) if found.default is not MISSING]


def refuse_unknown(given: Mapping[str, Any], *classes: type[Options]) -> None:
    known = [declared.name for declared in declared_in(*classes)]
    for name in given:
        if name not in known:
            close = get_close_matches(name.replace("-", "_"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are: {', '.join(known)}."
            raise InputError(f"There is no option {name!r}. {hint}")


def pick(cls: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    """Make `cls` from those of the `given` options that it declares."""
    return cls(**{found.name: given[found.name] for found in fields(cls) if found.name in given})
