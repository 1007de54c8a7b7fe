"""Turns declared options into command-line ones."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from dscan.options.declare import Options, declared_in, flag_of

F = TypeVar("F", bound=Callable[..., Any])


def with_options(*classes: type[Options], listed: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Put the options of `classes` in place of a command's `**options`.

    Of an option that is repeated the last counts, but those that are `listed` come as lists.
    """

    def decorate(command: F) -> F:
        signature = inspect.signature(command)
        own = list(signature.parameters.values())[:-1]
        added = []
        for declared in declared_in(*classes):
            kind = declared.metadata["kind"]
            option = typer.Option(
                flag_of(declared.name), help=declared.metadata["help"], metavar=kind.metavar or None
            )
            given: Any = list[str] if declared.name in listed else kind.type
            added.append(
                inspect.Parameter(
                    declared.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=declared.default,
                    annotation=Annotated[given, option],
                )
            )
        # Keyword-only parameters, such as --quiet, are listed after the declared ones.
        first = [parameter for parameter in own if parameter.kind != parameter.KEYWORD_ONLY]
        parameters = [*first, *added, *own[len(first) :]]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
