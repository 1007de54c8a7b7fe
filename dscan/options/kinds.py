"""The kinds of value that options take, and how each is checked and brought to its stored form."""

import math
import os
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NamedTuple

from dscan.messages.display import excerpt, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_DIGITS
from dscan.options.regions import Region


class Kind(NamedTuple):
    """The values that an option takes."""

    type: type
    """The type to which the command line converts its text."""
    metavar: str
    """The placeholder for the value in --help."""
    expected: str
    """The valid values in words, to follow "must be" in an error."""
    normalise: Callable[[Any], Any]
    """Returns a value in its stored form, or None if it is not valid."""
    adds_up: bool = False
    """Whether it takes a list, and so may be given several times on the command line."""
    may_be_file: bool = False
    """Whether its text may be a file's name instead."""
    files_of_prefix: Callable[[Any], list[str]] | None = None
    """If a value may be a prefix: lists the files that it could stand for, or none for a word."""
    largest: int | None = None
    """The limit of a whole number. It lies above real use, so `expected` does not mention it."""


class Repeated(list[Any]):
    """An option's values on a command line. Unlike Python's lists, it is never a file's content."""


class AwaitedFile(str):
    """The absolute path of a file that need not exist yet, since an earlier job will write it."""


UNSAVED = "dscan-unsaved-"
"""Marks a path that stands for a table from Python, or for a result that was given no path."""
IN_ORDER = " (in order)"
"""Ends such a path if the table has a row for each sample, in their order."""


class Frame(str):
    """A table from Python in place of a file. As text it is only a label, for messages.

    A copy or a pickle is an `UNSAVED` path alone, so that no manifest or worker gets the table.
    """

    table: Any
    """The columns, as a `pyarrow.Table`."""
    has_header: bool = True
    """Whether the columns' names are headings."""
    is_in_order: bool = False
    """Whether the rows name no samples, and there is one for each in their order."""

    def __reduce_ex__(self, _protocol: object) -> tuple[type[str], tuple[str]]:
        return str, (f"{UNSAVED}table/{self}{IN_ORDER if self.is_in_order else ''}",)


def as_list(value: Any) -> list[Any]:
    """Return an option's values as a list, whether it has none, one or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def collapse_list(values: list[Any]) -> Any:
    """Undo `as_list`: return None for no values, a lone value itself, and else the list."""
    return values if len(values) > 1 else next(iter(values), None)


def one_or_more(kind: Kind) -> Kind:
    """Make the kind that takes a value of `kind`, or a list of such values."""

    def normalise_each(value: Any) -> Any:
        """Normalise each value and drop repeats. Return None if any is invalid."""
        values = list(dict.fromkeys(map(kind.normalise, as_list(value))))
        return None if None in values else collapse_list(values)

    return kind._replace(normalise=normalise_each, adds_up=True)


def number(low: float, high: float = math.inf, *, above: bool = False) -> Kind:
    """Make the kind of a finite number from `low` to `high`. With `above`, `low` is excluded."""

    def normalise_number(value: Any) -> float | None:
        """Return the value as a float, or None if it is not a number within the range."""
        if isinstance(value, bool) or not isinstance(value, Real):
            return None
        x = float(value)
        is_high_enough = x > low if above else x >= low
        return x if math.isfinite(x) and is_high_enough and x <= high else None

    expected = f"a number above {low:g}" if above else f"a number of at least {low:g}"
    if high < math.inf:
        expected += f" and at most {high:g}"
    return Kind(float, "X", expected, normalise_number)


def whole_number(low: int, largest: int = 10**MAX_DIGITS) -> Kind:
    """Make the kind of an integer from `low` to `largest`."""

    def normalise_integer(value: Any) -> int | None:
        """Return the value as an int, or None if it is not an integer of at least `low`."""
        if isinstance(value, bool) or not isinstance(value, Integral):
            return None
        return int(value) if int(value) >= low else None

    return Kind(int, "N", f"a whole number of at least {low}", normalise_integer, largest=largest)


def choice(*words: str) -> Kind:
    """Make the kind that takes one of `words`."""
    return Kind(
        str,
        "|".join(words),
        f"one of: {', '.join(words)}",
        lambda value: value if isinstance(value, str) and value in words else None,
    )


def text(metavar: str) -> Kind:
    """Make the kind that takes any text that is not blank."""
    return Kind(str, metavar, "some text", _normalise_text)


def text_matching(metavar: str, expected: str, expression: str) -> Kind:
    """Make the kind that takes text which matches the regular `expression` in full."""

    def normalise_match(value: Any) -> str | None:
        """Return the value as stripped text, or None if it does not match the expression."""
        stripped = _normalise_text(value)
        return stripped if stripped and re.fullmatch(expression, stripped) else None

    return Kind(str, metavar, expected, normalise_match)


def name_list(metavar: str, expected: str) -> Kind:
    """Make the kind that takes names, as a list or as text with commas between them."""
    return Kind(str, metavar, expected, _join_names, adds_up=True)


def _join_names(value: Any) -> str | None:
    """Join a list of names with commas. Return None if it is empty or holds anything else."""
    if isinstance(value, Frame):
        return value
    # The text is split only where its file is known, since a name may itself hold a comma.
    names = value if isinstance(value, list | tuple) else [value]
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | int | float | os.PathLike):
            return None
    return ",".join(map(str, names)).strip(", ") or None


def _normalise_text(value: Any) -> str | None:
    """Return text, a path or a number as stripped text, or else None, as for a blank."""
    if isinstance(value, Frame):
        return value
    if not isinstance(value, str | Real | PurePath):
        return None
    return str(value).strip() or None


def _parse_size(value: Any) -> int | None:
    """Convert a size such as 8GB or 500MiB to bytes. Return None if it is not a size."""
    written = (_normalise_text(value) or "").lower()
    match = re.fullmatch(r"(\d++\.?\d*+) *(?:([kmgt])(i?)b?|b)?", written)
    if not match:
        return None
    digits, prefix, is_binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    size = int(float(digits) * (1024 if is_binary else 1000) ** power)
    # To PLINK a bare number is megabytes, so one that could be meant so is not taken for bytes.
    smallest = 1 if prefix else 10**7
    return size if smallest <= size <= 10**MAX_DIGITS else None


def _split_lines(value: Any) -> tuple[str, ...] | None:
    """Split a text, or each text of a list, into lines. Return None for anything else."""
    texts = value.splitlines() if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(item, str) for item in texts):
        return None
    return tuple(line for item in texts for line in item.splitlines())


def _absolute_path(value: Any) -> str | None:
    """Return a path as absolute, with ~ expanded. Return None if it is empty or not a path."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        return None
    return os.path.abspath(os.path.expanduser(os.fspath(value)))


def _existing_file(value: Any) -> str | None:
    """Return the absolute path of a file, or None if it neither exists nor is awaited."""
    if isinstance(value, AwaitedFile | Frame):
        return value
    path = _absolute_path(value)
    return path if path and os.path.isfile(path) else None


def _store_location(value: Any) -> Any:
    """Return the URL or the absolute path of a `Store`, or of a path to genotypes."""
    location = getattr(value, "path", value)
    return location if "://" in str(location) else _absolute_path(location)


def _normalise_region(value: Any) -> str | None:
    """Spell a region as CHR or CHR:START-END. Return None if it is blank."""
    written = _normalise_text(value)
    return str(Region.parse(written)) if written else None


FLAG = Kind(bool, "", "True or False", lambda value: value if isinstance(value, bool) else None)
SEED = whole_number(0, 2**256)
SIZE = Kind(str, "SIZE", "a size with its unit, such as 8GB or 500MiB", _parse_size)
LINES = Kind(str, "", "a list of lines of text", _split_lines)
REGIONS = one_or_more(Kind(str, "CHR[:START-END]", "CHR or CHR:START-END", _normalise_region))
PATH = Kind(str, "FILE", "a path", _absolute_path)
FILE = Kind(str, "FILE", "a file that exists", _existing_file)
FILES = one_or_more(FILE)
STORE = Kind(str, "INPUT", "a store or a genotype file", _store_location)
STORES = one_or_more(STORE)
PATHS = (FILE, FILES, PATH, STORE, STORES)
"""The kinds whose values are always paths."""


def check_value(flag: str, kind: Kind, value: Any) -> Any:
    """Return an option's value in its stored form, or raise an InputError that names `flag`."""
    refuse_nul({flag: value})
    try:
        normalised = kind.normalise(value)
    except InputError:
        raise
    except (ValueError, OverflowError, RecursionError):
        # Python cannot convert a number of very many digits, or print very deep lists.
        normalised = None
    if normalised is None:
        raise InputError(f"{flag} must be {kind.expected}, not {_quote_refused(value)}.")
    if kind.largest is not None and normalised > kind.largest:
        raise InputError(f"{flag} must be at most {kind.largest:,}, not {_quote_refused(value)}.")
    return normalised


def _quote_refused(value: Any) -> str:
    """Spell a refused value for an error message, on one line and shortened."""
    if isinstance(value, Repeated):
        value = collapse_list(value)
    try:
        spelled = repr(value) if isinstance(value, str) else str(value)
    except (ValueError, RecursionError):
        return quoted(value)
    # The excerpt is long, since the value may be a path.
    return f"a {type(value).__name__}" if "\n" in spelled else excerpt(spelled, 200)


def refuse_nul(given: Mapping[str, Any]) -> None:
    """Refuse text with a NUL character, which no path, name or command can hold."""
    for name, values in given.items():
        for value in as_list(values):
            if isinstance(value, str | os.PathLike) and "\0" in str(value):
                raise InputError(f"{excerpt(name)} holds a NUL character. Remove it.")
