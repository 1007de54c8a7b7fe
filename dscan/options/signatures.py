"""Showing declared options in the signature of a function that takes them as `**options`."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeVar

from dscan.options.declare import Options, declared_in

F = TypeVar("F", bound=Callable[..., Any])


def takes(*classes: type[Options], also: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Make a decorator that documents a function's `**options` as the options of `classes`.

    `also` names further keywords, which default to None.
    """

    def document_options(function: F) -> F:
        """Put the options in the function's signature, and their help in its docstring."""
        signature = inspect.signature(function)
        *parameters, _options = signature.parameters.values()
        parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in also]
        lines = [f"{inspect.getdoc(function)}", "", "Options:"]
        for option in declared_in(*classes):
            keyword = Parameter(
                option.name, Parameter.KEYWORD_ONLY, default=option.default, annotation=option.type
            )
            parameters.append(keyword)
            lines.append(f"    {option.name}: {option.metadata['help']}")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return document_options
