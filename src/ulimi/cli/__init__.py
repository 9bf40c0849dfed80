"""The `ulimi` command: a thin layer over the Python API. Heavy imports are inside the commands, so --help is quick."""

import contextlib
import io
import os
import sys
from typing import Annotated

import typer

import ulimi
from ulimi.cli import curation, inference, serve, studies, training
from ulimi.cli.defaults import showing_defaults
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
app.command()(inference.identify)
app.command()(inference.segment)
app.command()(serve.serve)
app.command()(curation.check)
app.command()(curation.group)
app.command()(curation.embed)
app.command()(training.train)
app.command()(training.add)
app.command()(training.evaluate)
app.command()(training.download)
app.command()(training.info)
app.command()(training.recipes)
app.command(cls=showing_defaults(studies.prepare_defaults))(studies.prepare)
app.command()(studies.audit)
app.command()(studies.experiment)
app.command(cls=showing_defaults(studies.features_defaults))(studies.features)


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
