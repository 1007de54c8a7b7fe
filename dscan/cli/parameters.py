"""Click commands whose options are made from their declarations in `dscan.options`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import Field
from functools import partial
from typing import Any, TypeVar

import click

from dscan.cli.interruption import INTERRUPTED
from dscan.messages.display import excerpt
from dscan.messages.errors import InputError
from dscan.options import Options, Repeated, declared_in, flag_of

F = TypeVar("F", bound=Callable[..., None])


class DescribedArgument(click.Argument):
    """A positional argument with a line of help, which Click's arguments lack."""

    def __init__(self, name: str, metavar: str, description: str, **settings: Any) -> None:
        super().__init__([name], required="default" not in settings, metavar=metavar, **settings)
        self.description = description


def output_option(metavar: str, help: str) -> click.Option:
    """Make the required option `--output`, or `-o`."""
    return click.Option(["--output", "-o"], metavar=metavar, help=help, required=True)


class _StrictCommand(click.Command):
    """A command that refuses an option given twice, and describes its arguments in --help."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the arguments, and shorten an error that quotes a very long value."""
        self._refuse_repeated_options(ctx, args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            shortened = excerpt(error.format_message(), 400)
            if shortened != error.format_message():
                raise click.UsageError(shortened, ctx) from None
            raise

    def _refuse_repeated_options(self, ctx: click.Context, args: list[str]) -> None:
        """Refuse a second value for an option that takes one, where Click would drop the first."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                how_often = "twice" if times == 2 else f"{times} times"
                raise InputError(
                    f"{parameter.opts[0]} is given {how_often}, but takes one value. Keep one."
                )

    def invoke(self, ctx: click.Context) -> None:
        """Call the command's function, with each repeatable option as a `Repeated` or None."""
        for name, value in ctx.params.items():
            # Click has a tuple for what may be repeated, even if it is not given.
            if isinstance(value, tuple):
                ctx.params[name] = Repeated(value) or None
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help of the arguments, and then that of the options."""
        arguments = [
            (str(parameter.metavar), parameter.description)
            for parameter in self.params
            if isinstance(parameter, DescribedArgument)
        ]
        if arguments:
            with formatter.section("Arguments"):
                formatter.write_dl(arguments)
        super().format_options(ctx, formatter)


class LazyCommandGroup(click.Group):
    """A group that builds each of its commands only when it is needed, so as to start quickly."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._builders: dict[str, Callable[[], click.Command]] = {}

    def add(
        self,
        *parameters: click.Parameter | type[Options],
        name: str | None = None,
        help: str | None = None,
        quiet_help: str = "Print only warnings and errors.",
    ) -> Callable[[F], F]:
        """Make a decorator that adds a function as a command with `parameters` and --quiet.

        A class among the `parameters` stands for all of its options. By default, the command has
        the function's name, and its docstring as help.
        """

        def register_command(function: F) -> F:
            """Add the function to the group, to be built into a command later."""
            command_name = name or function.__name__
            self._builders[command_name] = partial(
                _build_command, command_name, function, parameters, help, quiet_help
            )
            return function

        return register_command

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Name the commands, in the order in which they were added."""
        return list(self._builders)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Build the command of that name. Return None if there is none."""
        if cmd_name not in self._builders:
            # Click suggests the nearest name among `commands`.
            self.commands = {name: build() for name, build in self._builders.items()}
            return None
        return self._builders[cmd_name]()


def _build_command(
    name: str,
    function: Callable[..., None],
    parameters: Sequence[click.Parameter | type[Options]],
    help: str | None,
    quiet_help: str,
) -> click.Command:
    """Build the Click command that calls `function` with `parameters` and `quiet`."""
    classes = [parameter for parameter in parameters if isinstance(parameter, type)]
    params = [parameter for parameter in parameters if isinstance(parameter, click.Parameter)]
    params += map(_as_click_option, declared_in(*classes))
    params.append(click.Option(["--quiet", "-q"], is_flag=True, help=quiet_help))
    return _StrictCommand(name, callback=function, params=params, help=help or function.__doc__)


def _as_click_option(declared: Field[Any]) -> click.Option:
    """Convert an option's declaration to a Click option."""
    kind = declared.metadata["kind"]
    settings: dict[str, Any] = {"type": kind.type, "metavar": kind.metavar, "show_default": True}
    if kind.type is bool:
        settings = {"is_flag": True}
    return click.Option(
        [flag_of(declared.name)],
        default=declared.default,
        multiple=kind.adds_up,
        help=declared.metadata["help"],
        **settings,
    )
