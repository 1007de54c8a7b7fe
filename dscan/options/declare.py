"""How an option is declared: once, for the command line, Python and job files alike."""

import threading
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.kinds import PATHS, Kind, check_value

_DATACLASS_LOCK = threading.RLock()


def option(default: Any, kind: Kind, help: str) -> Any:
    """Declare an option, as a field of a subclass of `Options`."""
    # Several values are stored as a list, which has no hash.
    return field(default=default, hash=not kind.adds_up, metadata={"kind": kind, "help": help})


def same_option_as(cls: "type[Options]", name: str) -> Any:
    """Declare an option with the default, kind and help that it has in `cls`."""
    declared = cls.declarations[name]
    return option(declared.default, **declared.metadata)


def flag_of(name: str) -> str:
    """Return an option's flag on the command line, such as `--max-p` for `max_p`."""
    return "--" + name.replace("_", "-")


class _DataclassOnFirstUse:
    """A stand-in for a class's `__dataclass_fields__`, which makes it a dataclass when read.

    To compile the methods of every options class would add 50% to the time of `dscan --help`, and
    a command uses only a few of them.
    """

    def __get__(self, instance: object, cls: type) -> Any:
        with _DATACLASS_LOCK:
            if vars(cls)["__dataclass_fields__"] is self:
                dataclass(frozen=True, kw_only=True)(cls)
            return vars(cls)["__dataclass_fields__"]


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True, kw_only=True)
class Options:
    """A set of options, checked and normalised when it is made.

    Every subclass is a frozen dataclass with keyword-only fields, and needs no decorator.
    """

    declarations: ClassVar[dict[str, Field[Any]]] = {}
    """The field of each option, inherited ones first. To read them compiles nothing."""
    not_compared: ClassVar[tuple[str, ...]] = ()
    """The options that only say how to read a file. Jobs are compared by what was read instead."""
    earlier_values: ClassVar[dict[str, Any]] = {}
    """For an option that is newer than a result: the value that does what its release did."""
    listed_last: ClassVar[tuple[str, ...]] = ()
    """The options that help shows after all others."""

    def __init_subclass__(cls) -> None:
        """Collect the subclass's declarations, and arrange for it to become a dataclass."""
        declarations: dict[str, Field[Any]] = {}
        for base in reversed(cls.__mro__[1:]):
            declarations |= getattr(base, "declarations", {})
        for name, declared in vars(cls).items():
            if isinstance(declared, Field):
                declared.name = name
                declared.type = cls.__annotations__[name]
                declarations[name] = declared
        cls.declarations = declarations
        cls.__dataclass_fields__ = _DataclassOnFirstUse()  # type: ignore[assignment]

    def __new__(cls, **given: Any) -> Self:
        """Make an instance, once the class is a dataclass and so has its `__init__`."""
        with _DATACLASS_LOCK:
            fields(cls)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        """Check each value, and bring it to its stored form."""
        for name, declared in self.declarations.items():
            value = getattr(self, name)
            if value is not None or declared.default is not None:
                normalised = check_value(flag_of(name), declared.metadata["kind"], value)
                object.__setattr__(self, name, normalised)

    def _set_default(self, name: str, default: Any) -> None:
        """Give an option that is None a default that depends on others, in `__post_init__`."""
        if getattr(self, name) is None:
            object.__setattr__(self, name, default)

    @classmethod
    def only(cls, given: Mapping[str, Any]) -> Self:
        """Make the options from keywords, and refuse any that this class does not declare."""
        refuse_unknown(given, cls)
        return cls(**given)

    @classmethod
    def compared(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `values` that tell two jobs apart. Files are compared by content instead."""
        return {
            name: values.get(name)
            for name, declared in cls.declarations.items()
            if declared.metadata["kind"] not in PATHS and name not in cls.not_compared
        }

    def with_earlier_defaults(self, earlier: Mapping[str, Any]) -> Self:
        """Return these options with the defaults that an earlier run took from its inputs.

        Some defaults, such as the test, are known only once the inputs are read. `earlier` holds
        the options that the run stored, from which they follow without reading the inputs again.
        """
        return self


OptionsT = TypeVar("OptionsT", bound=Options)


def declared_in(*classes: type[Options]) -> list[Field[Any]]:
    """Return the fields of all options of `classes`, in the order in which help lists them."""
    last = {name for cls in classes for name in cls.listed_last}
    declarations = [declared for cls in classes for declared in cls.declarations.values()]
    return sorted(declarations, key=lambda declared: declared.name in last)


def refuse_unknown(
    given: Mapping[str, Any], *classes: type[Options], also: tuple[str, ...] = ()
) -> None:
    """Refuse a keyword that is neither an option of `classes` nor in `also`, and suggest one."""
    known = [*also, *(declared.name for declared in declared_in(*classes))]
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            close = get_close_matches(name.replace("-", "_"), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are: {', '.join(known)}."
            raise InputError(f"There is no option {quoted(name)}. {hint}")


def pick(cls: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    """Make `cls` from those of the `given` options that it declares, and ignore the others."""
    return cls(**{name: given[name] for name in cls.declarations if name in given})
