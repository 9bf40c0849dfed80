"""The `adapt` command, and the report with which it ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import ulimi
from ulimi.cli import options
from ulimi.cli.defaults import given
from ulimi.cli.model_output import check_model_output, save_model
from ulimi.cli.output import print_table, printable
from ulimi.common.wording import counted, listed
from ulimi.runtime.progress import show_progress

if TYPE_CHECKING:
    from ulimi.model.summary import Adaptation, ErrorBound, Threshold

_LANGUAGES_SHOWN, _WEAKEST_SHOWN = 12, 3


def adapt(
    audio: Annotated[list[Path], Argument(metavar="AUDIO...", help="Files, folders or lists.", readable=False)],
    output: options.OutputModel,
    languages: Annotated[
        list[str] | None, Option(metavar="sw,en", help="The languages of your lines, which become the candidates.")
    ] = None,
    region: options.Region = None,
    labels: Annotated[
        list[Path] | None, Option(metavar="CORPUS", help="Labelled clips, among AUDIO or not. May be repeated.")
    ] = None,
    max_error: Annotated[
        float | None, Option(metavar="P", help="Name a language only where at most this share of names is wrong.")
    ] = None,
    force: options.Force = False,
    model: options.ModelFile = None,
    effort: options.Effort = None,
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Fit a model to your own recordings, with or without labels."""
    check_model_output(output, force, [*audio, *(labels or []), model, label_map])
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    asked = given(languages=languages, region=region, labels=labels or None, max_error=max_error, label_map=label_map)
    with show_progress():
        adapted = ulimi.adapt(audio, loaded, jobs=jobs, scheduler=scheduler, **asked)
    save_model(adapted, output, force)
    if adapted.summary.adaptation:
        print_adaptation(adapted.summary.adaptation)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def print_adaptation(report: "Adaptation") -> None:
    commonest = sorted(report.shares.items(), key=lambda pair: -pair[1])[:_LANGUAGES_SHOWN]
    print(f"Adapted to {counted(report.talkers, 'talker')}, {report.labelled} of them labelled.")
    print(printable(f"Estimated shares: {', '.join(f'{label} {share:.0%}' for label, share in commonest)}."))
    if report.after:
        print(f"\nOn {counted(report.measured, 'labelled talker')}, each held out, at effort {report.effort}:")
        rows = (("before", report.before), ("after", report.after))
        cells = ([name, *map(_percent, vars(each).values())] for name, each in rows if each)
        print_table([["", "accuracy", "named", "of those, right"], *cells])
        weakest = sorted(report.recalls.items(), key=lambda pair: pair[1][0] / pair[1][1])[:_WEAKEST_SHOWN]
        if missed := [f"{label} ({right} of {total} right)" for label, (right, total) in weakest if right < total]:
            print(printable(f"Weakest: {', '.join(missed)}."))
        if untested := [label for label, _ in commonest if label not in report.recalls]:
            print(printable(f"Not measured, for lack of labels: {listed(untested)}."))
    else:
        print("Its accuracy is not measured. That takes labels on clips drawn at random: see `ulimi label`.")
    if bound := report.bound:
        print(f"\nFiles: {_promise(bound, bound.files)}\nLive calls: {_promise(bound, bound.calls)}")


def _promise(bound: "ErrorBound", threshold: "Threshold") -> str:
    rule = f"a language is named from a probability of {threshold.min_probability:g}"
    if threshold.named is not None:
        rule += f", which names {threshold.named:.0%} of talkers"
    limit = f"at most {100 * bound.max_error:g}% of the names are wrong"
    if threshold.promised:
        return f"{rule}. With {bound.confidence:.0%} confidence, {limit}."
    if threshold.more_labels:
        return f"{rule}. It is NOT promised that {limit}: that needs about {threshold.more_labels} more random labels."
    return f"{rule}. It is NOT promised that {limit}, as no threshold came near. Label more, or allow more errors."
