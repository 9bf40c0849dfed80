"""The defaults belong to the library, and the commands do not repeat them.

A default in a light module is used directly. Where reading one would import NumPy, the option's default is None, so
that the library's own applies, and only that command's --help looks the value up.
"""

from collections.abc import Callable, Mapping
from typing import Any

from typer.core import TyperCommand


def given(**options: object) -> dict[str, Any]:
    """The options that the user gave, as keywords for the library."""
    return {name: value for name, value in options.items() if value is not None}


def showing_defaults(look_up: Callable[[], Mapping[str, object]]) -> type[TyperCommand]:
    """A kind of command whose --help shows the defaults from `look_up`, by parameter name."""

    class Command(TyperCommand):
        def format_help(self, ctx: Any, formatter: Any) -> None:
            ctx.default_map = dict(look_up())
            super().format_help(ctx, formatter)

    return Command
