"""How an option is declared: once, for the command line, Python and job files alike."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import (
    MISSING,
    Field,
    FrozenInstanceError,
    astuple,
    dataclass,
    field,
    fields,
)
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from dscan.messages.display import excerpt, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_DIGITS
from dscan.options.regions import Region


class Kind(NamedTuple):
    """The values that an option takes."""

    type: type
    """What the command line converts its text to."""
    metavar: str
    expected: str
    normalise: Callable[[Any], Any]
    """Gives the value in its one stored form, or None if it is not valid."""
    adds_up: bool = False
    """Whether it takes a list, and so may be given several times on the command line."""
    may_be_file: bool = False
    """Whether its text may be a file's name instead."""
    largest: int | None = None
    """The limit of a whole number. It lies above real use, so only its own error states it."""


class Repeated(list[Any]):
    """An option's values on a command line. Unlike Python's lists, it is never a file's content."""


def as_list(value: Any) -> list[Any]:
    """The values of an option that adds up."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def single(values: list[Any]) -> Any:
    """The stored form of an option that adds up, which is a list only if there are several."""
    return values if len(values) > 1 else next(iter(values), None)


def several(kind: Kind) -> Kind:
    """One value of `kind`, or a list of them."""

    def normalise(value: Any) -> Any:
        values = [*dict.fromkeys(map(kind.normalise, as_list(value)))]
        return None if None in values else single(values)

    return kind._replace(normalise=normalise, adds_up=True)


def number(low: float, high: float = math.inf, *, above: bool = False) -> Kind:
    """A finite number from `low`, or `above` it, to `high`."""

    def normalise(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, Real):
            return None
        x = float(value)
        return x if math.isfinite(x) and low <= x <= high and not (above and x == low) else None

    expected = f"a number above {low:g}" if above else f"a number of at least {low:g}"
    return Kind(float, "X", expected + (f" and at most {high:g}" * (high < math.inf)), normalise)


def whole(low: int, largest: int = 10**MAX_DIGITS) -> Kind:
    def normalise(value: Any) -> int | None:
        valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low
        return int(value) if valid else None

    return Kind(int, "N", f"a whole number of at least {low}", normalise, largest=largest)


def choice(*values: str) -> Kind:
    return Kind(
        str,
        "|".join(values),
        f"one of: {', '.join(values)}",
        lambda value: value if isinstance(value, str) and value in values else None,
    )


def _text(value: Any) -> str | None:
    return str(value).strip() or None if isinstance(value, str | Real) else None


def text(metavar: str) -> Kind:
    return Kind(str, metavar, "some text", _text)


def pattern(metavar: str, expected: str, expression: str) -> Kind:
    def normalise(value: Any) -> str | None:
        written = _text(value)
        return written if written and re.fullmatch(expression, written) else None

    return Kind(str, metavar, expected, normalise)


def _size(value: Any) -> int | None:
    match = re.fullmatch(r"(\d++\.?\d*+) *(?:([kmgt])(i?)b?|b)?", (_text(value) or "").lower())
    if not match:
        return None
    count = int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
    # To PLINK a bare number is megabytes, so one that could be meant so is not taken for bytes.
    return count if (1 if match[2] else 10**7) <= count <= 10**MAX_DIGITS else None


def _path(value: Any) -> str | None:
    named = isinstance(value, str | os.PathLike) and os.fspath(value)
    return os.path.abspath(os.path.expanduser(named)) if named else None


def _lines(value: Any) -> tuple[str, ...] | None:
    lines = value.splitlines() if isinstance(value, str) else value
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        return None
    return tuple(part for line in lines for part in line.splitlines())


def _names(value: Any) -> str | None:
    # The text is split only beside the file, since a name may itself hold a comma.
    given = value if isinstance(value, list | tuple) else [value]
    if not all(
        isinstance(one, str | int | float | os.PathLike) and type(one) is not bool for one in given
    ):
        return None
    return ",".join(map(str, given)).strip(", ") or None


def names(metavar: str, expected: str) -> Kind:
    """A list, or text with commas."""
    return Kind(str, metavar, expected, _names, adds_up=True)


SIZE = Kind(str, "SIZE", "a size with its unit, such as 8GB or 500MiB", _size)
LINES = Kind(str, "", "a list of lines of text", _lines)
PATH = Kind(str, "FILE", "a path", _path)
STORE = Kind(
    str,
    "INPUT",
    "a store or a genotype file",
    lambda value: named if "://" in str(named := getattr(value, "path", value)) else _path(named),
)
FLAG = Kind(bool, "", "True or False", lambda value: value if isinstance(value, bool) else None)
FILE = Kind(
    str,
    "FILE",
    "a file that exists",
    lambda value: path if (path := _path(value)) and os.path.isfile(path) else None,
)
FILES, STORES = several(FILE), several(STORE)
PATHS = (FILE, FILES, PATH, STORE, STORES)
REGIONS = several(
    Kind(
        str,
        "CHR[:START-END]",
        "CHR or CHR:START-END",
        lambda value: str(Region.parse(written)) if (written := _text(value)) else None,
    )
)


SEED = whole(0, 2**256)


def option(default: Any, kind: Kind, help: str) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help})


def as_in(cls: "type[Options]", name: str) -> Any:
    """An option that is declared there already."""
    declared = next(found for found in fields(cls) if found.name == name)
    return option(declared.default, **declared.metadata)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass_transform(kw_only_default=True)
@dataclass(init=False, repr=False, eq=False, kw_only=True)
class Options:
    """A set of options, checked and normalised when it is made. Subclasses are dataclasses too."""

    of_files: ClassVar[tuple[str, ...]] = ()
    """Those that only say how to read a file."""
    listed_last: ClassVar[tuple[str, ...]] = ()
    """Those that help shows after all others."""

    def __init_subclass__(cls) -> None:
        # The methods below serve all. To compile them for each takes a tenth of a small scan's
        # time.
        dataclass(cls, init=False, repr=False, eq=False, kw_only=True)

    def __init__(self, **given: Any) -> None:
        defaults = {declared.name: declared.default for declared in fields(self)}
        if odd := given.keys() - defaults.keys():
            raise TypeError(f"{type(self).__name__} has no {', '.join(odd)}")
        vars(self).update(defaults | given)
        self.__post_init__()

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(name)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and astuple(self) == astuple(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        named = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self))
        return f"{type(self).__name__}({', '.join(named)})"

    @classmethod
    def only(cls, given: Mapping[str, Any]) -> Self:
        """From keywords, all of which it must declare."""
        refuse_unknown(given, cls)
        return cls(**given)

    @classmethod
    def is_path(cls, name: str) -> bool:
        return cls.__dataclass_fields__[name].metadata["kind"] in PATHS

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The `values` that tell two jobs apart. Files are compared by their content instead."""
        names = (one.name for one in fields(cls) if not cls.is_path(one.name))
        return {name: values.get(name) for name in names if name not in cls.of_files}

    def _settle(self, **defaults: Any) -> None:
        """Fill in those that were not given, whose defaults depend on others."""
        unnamed = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        vars(self).update(unnamed)

    def as_begun(self, earlier: Mapping[str, Any]) -> Self:
        """With the defaults that depend on the inputs, as a result's `earlier` options had them."""
        return self

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is None and declared.default is None:
                continue
            normal = _normalised(flag_of(declared.name), declared.metadata["kind"], value)
            object.__setattr__(self, declared.name, normal)


def _normalised(flag: str, kind: Kind, value: Any) -> Any:
    """Return an option's value in its stored form, or refuse it."""
    refuse_nul({flag: value})
    try:
        normal = kind.normalise(value)
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError):
        # Python cannot convert a number of very many digits, or print very deep lists.
        normal = None
    if normal is None:
        raise InputError(f"{flag} must be {kind.expected}, not {_shown(value)}.")
    if kind.largest is not None and normal > kind.largest:
        raise InputError(f"{flag} must be at most {kind.largest:,}, not {_shown(value)}.")
    return normal


def _shown(value: Any) -> str:
    """Spell a value that is refused, briefly."""
    value = single(value) if isinstance(value, Repeated) else value
    try:
        shown = repr(value) if isinstance(value, str) else str(value)
    except (ValueError, RecursionError):
        return quoted(value)
    # It may be a path.
    return f"a {type(value).__name__}" if "\n" in shown else excerpt(shown, 200)


def refuse_nul(given: Mapping[str, Any]) -> None:
    """Refuse text with a NUL character, which no path, name or command can hold."""
    for name, value in given.items():
        for one in as_list(value):
            if isinstance(one, str | os.PathLike) and "\0" in str(one):
                raise InputError(f"{excerpt(name)} holds a NUL character. Remove it.")


OptionsT = TypeVar("OptionsT", bound=Options)


def declared_in(*classes: type[Options]) -> list[Field[Any]]:
    last = {name for cls in classes for name in cls.listed_last}
    declared = [found for cls in classes for found in fields(cls) if found.default is not MISSING]
    return sorted(declared, key=lambda found: found.name in last)


def refuse_unknown(
    given: Mapping[str, Any], *classes: type[Options], also: tuple[str, ...] = ()
) -> None:
    known = [*also, *(declared.name for declared in declared_in(*classes))]
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            close = get_close_matches(name.replace("-", "_"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are: {', '.join(known)}."
            raise InputError(f"There is no option {quoted(name)}. {hint}")


def pick(cls: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    """Make `cls` from those of the `given` options that it declares."""
    return cls(**{found.name: given[found.name] for found in fields(cls) if found.name in given})
