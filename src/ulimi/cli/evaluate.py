"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import ulimi
from ulimi.cli import options
from ulimi.cli.defaults import given
from ulimi.cli.output import fail_with, print_json, print_notes, print_table, printable
from ulimi.common.errors import UsageError
from ulimi.inference.options import RecognitionOptions
from ulimi.inference.stopping import StoppingRule
from ulimi.runtime.progress import show_progress

_BUILT_IN = "built-in"
_MAX_MATRIX_COLUMNS = 30


def evaluate(
    corpus: options.Corpora,
    models: Annotated[
        list[str] | None,
        Option(
            "--model", "-m", metavar="MODEL", help=f"A file, or {_BUILT_IN}. Repeat to compare.  [default: built in]"
        ),
    ] = None,
    scores: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Any system's log likelihoods, in place of a model or beside one."),
    ] = None,
    write_scores: Annotated[
        Path | None, Option(metavar="FILE.tsv", help="Write each clip's log likelihoods, as --scores reads them.")
    ] = None,
    force: options.Force = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    embed_audio: Annotated[bool, Option("--embed-audio", help="Put the worst errors' audio in the page.")] = False,
    families: Annotated[Path | None, Option(metavar="FILE", help="A table with language and family columns.")] = None,
    languages: options.Languages = None,
    prior: options.Prior = None,
    region: options.Region = None,
    closed_set: options.ClosedSet = RecognitionOptions.closed_set,
    min_probability: options.MinProbability = RecognitionOptions.min_probability,
    effort: options.Effort = RecognitionOptions.effort,
    seconds: Annotated[float | None, Option(help="Use only this much of each clip's speech.")] = None,
    live: Annotated[bool, Option("--live", help="Replay each clip as a call, and measure its final verdict.")] = False,
    target: options.Target = StoppingRule.target,
    max_speech: options.MaxSpeech = StoppingRule.max_speech,
    max_silence: options.MaxSilence = StoppingRule.max_silence,
    deadline: options.Deadline = StoppingRule.deadline,
    include_seen: Annotated[bool, Option("--include-seen", help="Count voices that it was trained on.")] = False,
    form: options.TableOrJson = "table",
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Measure a model, or any system's scores, on labelled recordings."""
    from ulimi.evaluation.scores import read_scores
    from ulimi.runtime.files import TABLE_SUFFIXES, check_output
    from ulimi.studies.side_by_side import System, evaluate_each, read_test_corpus

    if (embed_audio or families) and not report:
        raise UsageError("--embed-audio and --families go with --report. Add it")
    models, scores = models or ([] if scores else [_BUILT_IN]), scores or []
    if write_scores:
        if len(models) + len(scores) > 1:
            raise UsageError("--write-scores holds one system's scores. Give one model")
        inputs = [*corpus, *models, *scores, families, label_map]
        check_output(write_scores, force=force, inputs=inputs, suffixes=TABLE_SUFFIXES)
    systems: dict[str, System] = {
        name: ulimi.load(None if name == _BUILT_IN else name, **given(device=device)) for name in models
    }
    systems |= {str(path): read_scores(path) for path in scores}
    asked = given(
        languages=languages,
        prior=prior,
        region=region,
        closed_set=closed_set,
        min_probability=min_probability,
        effort=effort,
        seconds=seconds,
        live=live,
        include_seen=include_seen,
        jobs=jobs,
    )
    if (rule := StoppingRule(target, max_speech, deadline, max_silence)) != StoppingRule():
        asked |= vars(rule)
    with show_progress():
        if report:
            page = {"embed_audio": embed_audio, "families": families, "label_map": label_map}
            results = ulimi.report(corpus, systems, report, **given(**page), **asked)
        else:
            results = evaluate_each(read_test_corpus(corpus, systems, label_map), systems, **asked)
    first = next(iter(results.values()))
    if write_scores:
        first.write_scores(write_scores)
    _print_results(results, as_json=form == "json")
    fail_with(first.errors)


def _print_results(results: dict[str, "ulimi.Evaluation"], *, as_json: bool) -> None:
    from ulimi.studies.comparison import compare

    first_name, first = next(iter(results.items()))
    for name, evaluation in results.items():
        print_notes(evaluation.notes)  # before the figures, since a note may say that they mean nothing
        difference = None if evaluation is first else compare(first, evaluation)
        if as_json:
            comparison = {"against_first": vars(difference)} if difference else {}
            print_json({"model": name, **evaluation.to_dict(), **comparison})
            continue
        if evaluation is not first:
            print()
        _print_evaluation(name, evaluation)
        if difference:
            print(printable(f"Against {first_name}: {difference}"))


def _print_evaluation(name: str, evaluation: "ulimi.Evaluation") -> None:
    figures = evaluation.figures
    print_table([["Model", name], *evaluation.conditions.headlines().items(), *figures.headlines().items()])
    print()
    answers = sorted({answer for row in figures.confusion.values() for answer in row} | figures.confusion.keys())
    recalls = [([label, f"{figures.recall[label]:.0%}"], row) for label, row in figures.confusion.items()]
    if recalls and len(answers) <= _MAX_MATRIX_COLUMNS:
        cells = ([*start, *(row.get(answer, ".") for answer in answers)] for start, row in recalls)
        print_table([["truth \\ answer", "recall", *answers], *cells])
    elif recalls:
        cells = ([*start, ", ".join(f"{answer} {count}" for answer, count in row.items())] for start, row in recalls)
        print_table([["truth", "recall", "answers"], *cells])
