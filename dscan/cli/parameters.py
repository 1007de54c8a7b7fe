"""Commands whose options come from their declarations."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import click

from dscan.cli import INTERRUPTED
from dscan.messages.display import excerpt
from dscan.messages.errors import InputError
from dscan.options import Options, Repeated, declared_in, flag_of

F = TypeVar("F", bound=Callable[..., None])


class Argument(click.Argument):
    def __init__(self, name: str, metavar: str, about: str, **how: Any) -> None:
        super().__init__([name], required="default" not in how, metavar=metavar, **how)
        self.about = about


def output(metavar: str, about: str) -> click.Option:
    return click.Option(["--output", "-o"], metavar=metavar, help=about, required=True)


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a second value for an option, where Click would drop the first."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                how_often = "twice" if times == 2 else f"{times} times"
                raise InputError(
                    f"{parameter.opts[0]} is given {how_often}, but takes one value. Keep one."
                )
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # Click quotes all of a value that it refuses.
            if (brief := excerpt(error.format_message(), 400)) != error.format_message():
                raise click.UsageError(brief, ctx) from None
            raise

    def invoke(self, ctx: click.Context) -> None:
        # Click has tuples for what may be repeated, even if it is not given.
        repeated = {name: own for name, own in ctx.params.items() if isinstance(own, tuple)}
        ctx.params |= {name: Repeated(own) or None for name, own in repeated.items()}
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if rows := [(str(p.metavar), p.about) for p in self.params if isinstance(p, Argument)]:
            with formatter.section("Arguments"):
                formatter.write_dl(rows)
        super().format_options(ctx, formatter)


class Commands(click.Group):
    """Each is put together only when it is asked for."""

    def __init__(self, **how: Any) -> None:
        super().__init__(**how)
        self._makers: dict[str, Callable[[], click.Command]] = {}

    def add(
        self,
        *own: click.Parameter | type[Options],
        name: str | None = None,
        about: str | None = None,
        quiet: str = "Print only warnings and errors.",
    ) -> Callable[[F], F]:
        """Decorates a function that takes those parameters and options, and `quiet`."""

        def decorate(function: F) -> F:
            def make() -> click.Command:
                parameters = [one for one in own if isinstance(one, click.Parameter)]
                parameters += _options(*(one for one in own if isinstance(one, type)))
                parameters.append(click.Option(["--quiet", "-q"], is_flag=True, help=quiet))
                text = about or function.__doc__
                return _Command(called, callback=function, params=parameters, help=text)

            self._makers[called := name or function.__name__] = make
            return function

        return decorate

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._makers)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._makers:
            # Click suggests the nearest of those that it has.
            self.commands = {name: make() for name, make in self._makers.items()}
            return None
        return self._makers[cmd_name]()


def _options(*classes: type[Options]) -> list[click.Option]:
    options = []
    for declared in declared_in(*classes):
        kind, default = declared.metadata["kind"], declared.default
        how: dict[str, Any] = {"type": kind.type, "metavar": kind.metavar, "show_default": True}
        if kind.type is bool:
            how = {"is_flag": True}
        options.append(
            click.Option(
                [flag_of(declared.name)],
                default=default,
                multiple=kind.adds_up,
                help=declared.metadata["help"],
                **how,
            )
        )
    return options
