"""The commands for curating data: check, group and embed."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Option

import ulimi
from ulimi.cli import options
from ulimi.cli.defaults import given
from ulimi.cli.output import fail_with, print_notes, print_table, printable
from ulimi.common.wording import counted, listed
from ulimi.runtime.progress import show_progress

if TYPE_CHECKING:
    from ulimi.curation.check import CheckedCorpus
    from ulimi.curation.grouping import Grouping

Recordings = Annotated[
    list[Path], Argument(metavar="AUDIO...", help="Files, folders, lists or shards.", readable=False)
]
_HEARD_SHOWN = 3


def check(
    corpus: options.Corpora,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The list again, with verdicts: .tsv or .csv.")
    ] = None,
    expect: Annotated[
        str | None, Option(metavar="LANG", help="The language of every clip. The list or folder then needs no labels.")
    ] = None,
    keep: Annotated[
        Path | None, Option(metavar="PATH", help="Write the matching clips: a list for a list, a folder for a folder.")
    ] = None,
    force: options.Force = False,
    model: options.ModelFile = None,
    effort: options.Effort = None,
    codes: options.Codes = None,
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Check that each clip of a corpus is in the language that it claims."""
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    asked = given(expect=expect, keep=keep, codes=codes, label_map=label_map, jobs=jobs, scheduler=scheduler)
    with show_progress():
        checked = ulimi.check(corpus, output, model=loaded, force=force, **asked)
    _print_verdicts(checked)
    print_notes(checked.notes)
    if output:
        print_notes([f"wrote {counted(len(checked.rows), 'row')} to {output}"])
    if not (output or keep):
        print_notes(["add -o checked.tsv for each clip's verdict"])
    fail_with([str(row.message) for row in checked.rows if row.verdict == "error"])


def _print_verdicts(checked: "CheckedCorpus") -> None:
    from ulimi.curation.check import ClipVerdict

    heard: dict[str, Counter[str]] = {label: Counter() for label in checked.summary}
    for row in checked.rows:
        if row.verdict == "mismatch":
            heard[row.clip.language][row.heard or "another"] += 1
    table: list[list[object]] = [["language", "clips", *get_args(ClipVerdict), "mismatches heard as"]]
    for label, counts in checked.summary.items():
        commonest = ", ".join(f"{language} {count}" for language, count in heard[label].most_common(_HEARD_SHOWN))
        table.append([label or "(none)", counts.total(), *(counts[each] for each in get_args(ClipVerdict)), commonest])
    print_table(table)
    for speaker in checked.wrong_speakers:
        print(printable(f"Listen again: {speaker}."))


def group(
    audio: Recordings,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Each file's group: .csv or .tsv.")
    ] = None,
    groups: Annotated[int | None, Option(min=1, metavar="N", help="How many to make.  [default: found]")] = None,
    languages: Annotated[
        list[str] | None, Option(metavar="hi,ur", help="The known languages to expect. Others are still grouped.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with a map of the clips.")] = None,
    embed_audio: Annotated[bool, Option("--embed-audio", help="Put the typical clips' audio in the page.")] = False,
    label_map: Annotated[
        Path | None, Option(metavar="FILE", help="A table with from and to columns, to name the groups.")
    ] = None,
    force: options.Force = False,
    model: options.ModelFile = None,
    effort: options.Effort = None,
    codes: options.Codes = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Sort unlabelled recordings by language, even languages that no model knows."""
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    asked = given(groups=groups, languages=languages, report=report, label_map=label_map, codes=codes, jobs=jobs)
    with show_progress():
        grouping = ulimi.group(audio, output, model=loaded, embed_audio=embed_audio, force=force, **asked)
    _print_groups(grouping)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in grouping.rows).items())
    written = f"wrote {counted(len(grouping.rows), 'row')} to {output}" if output else "add -o groups.csv for each row"
    print_notes([*grouping.notes, f"{written}: {counts}"])
    fail_with([str(row.message) for row in grouping.rows if row.status == "error"])


def _print_groups(grouping: "Grouping") -> None:
    table: list[list[object]] = [["group", "clips", "minutes", "nearest known languages", "typical clips"]]
    for each in grouping.groups:
        name = f"{each.name} ({each.language})" if each.language else each.name
        nearest = ", ".join(f"{label} {share:.2f}" for label, share in each.nearest.items())
        first, *others = (clip.description for clip in each.typical)
        table.append([name, each.clips, f"{each.speech_seconds / 60:.1f}", nearest, first])
        table += [[None, None, None, None, other] for other in others]
    print_table(table)


def embed(
    audio: Recordings,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="NumPy's .npz or .npy, or Kaldi's .ark.")],
    force: options.Force = False,
    model: options.ModelFile = None,
    effort: options.Effort = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Write a vector for each talker of each recording, for your own tools."""
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    with show_progress():
        embeddings = ulimi.embed(audio, output, model=loaded, force=force, jobs=jobs, scheduler=scheduler)
    count, dimensions = embeddings.vectors.shape
    print_notes([f"wrote {counted(count, 'vector')} of {dimensions} dimensions to {output}"])
    if embeddings.no_speech:
        print_notes([f"no speech, and so no vector, in {listed(embeddings.no_speech, 3)}"])
    fail_with(embeddings.errors)
