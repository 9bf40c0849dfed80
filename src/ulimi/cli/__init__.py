"""The `ulimi` command: a thin layer over the Python API. Heavy imports are inside the commands, so --help is quick."""

import contextlib
import io
import itertools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import ulimi
from ulimi.cli import adapt, curation, evaluate, inference, label, serve, studies, training
from ulimi.cli.defaults import showing_defaults
from ulimi.cli.output import complain
from ulimi.common.errors import UlimiError, UsageError

_INTERRUPTED = 130
_HELP_WIDTH = 100

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Naming languages": [inference.identify, inference.segment, serve.serve],
    "Models": [
        adapt.adapt,
        label.label,
        training.train,
        training.add,
        evaluate.evaluate,
        training.info,
        training.recipes,
        training.download,
    ],
    "Curating recordings": [curation.check, curation.group, curation.embed, studies.prepare, studies.audit],
    "The papers": [studies.experiment, studies.features],
}
"""In the order of --help, under its headings."""
_SHOWN_DEFAULTS: dict[object, Callable[[], Mapping[str, object]]] = {
    studies.prepare: studies.prepare_defaults,
    studies.features: studies.features_defaults,
}


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                names = [command.__name__ for command in commands]
                formatter.write_dl([(name, self.commands[name].get_short_help_str(_HELP_WIDTH)) for name in names])


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in itertools.chain(*_COMMANDS.values()):
    app.command(cls=showing_defaults(_SHOWN_DEFAULTS.get(_command, dict)))(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ulimi {ulimi.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Tell which language is being spoken."""


def main() -> None:
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors, line_buffering=True)
    try:
        app()
    except UlimiError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        complain("there is not enough memory. Use fewer --jobs, or a smaller recipe")
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename or 'the output'}: {error.strerror or error}. Check the path and the free space")
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try again, and print the same error as a traceback
        sys.exit(1)
    except SystemExit as leaving:
        if leaving.code == _INTERRUPTED:
            os._exit(_INTERRUPTED)  # a thread may be an hour into one file, and every write is atomic
        raise
