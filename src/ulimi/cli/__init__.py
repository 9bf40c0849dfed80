"""The `ulimi` command: a thin skin over the Python API. Heavy imports wait inside the commands."""

import contextlib
import io
import os
import sys
from typing import Annotated

import typer

import ulimi
from ulimi.cli import inference, serve, studies, training
from ulimi.cli.output import complain
from ulimi.common.errors import UlimiError, UsageError

_INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(inference.identify, inference.segment, serve.serve),
    *(training.train, training.add, training.evaluate, training.info, training.recipes),
    *(studies.prepare, studies.audit, studies.experiment, studies.features),
):
    app.command()(command)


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
