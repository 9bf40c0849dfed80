"""The `label` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ulimi
from ulimi.cli import options
from ulimi.cli.curation import Recordings
from ulimi.cli.defaults import given
from ulimi.cli.output import print_notes, print_table
from ulimi.common.wording import counted
from ulimi.runtime.progress import show_progress


def label(
    audio: Recordings,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The answers: .csv or .tsv. If it exists, go on from it.")
    ],
    model: options.ModelFile = None,
    languages: options.Languages = None,
    effort: options.Effort = None,
    port: Annotated[int | None, Option(metavar="PORT", help="The page's port.  [default: any free one]")] = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Listen to recordings on a local page, and name their languages with one key each."""
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    with show_progress():
        progress = ulimi.label(audio, output, model=loaded, **given(languages=languages, port=port, jobs=jobs))
    if not progress.labelled:
        print_notes(["no clip was given a language"])
        return
    print_table([["label", "clips"], *sorted(progress.labelled.items())])
    if progress.before is not None and progress.after is not None:
        accuracies = f"{progress.before:.0%} right without the labels, and {progress.after:.0%} with them"
        print_notes([f"on {counted(progress.measured, 'clip')} chosen at random, the model is {accuracies}"])
    print_notes([f"the answers are in {output}. Give it to `ulimi adapt` as --labels"])
