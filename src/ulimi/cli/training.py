"""The commands that make, fetch and measure models: train, add, evaluate, download, info and recipes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ulimi
from ulimi.cli import options
from ulimi.cli.adapt import print_adaptation
from ulimi.cli.defaults import given
from ulimi.cli.model_output import check_model_output, save_model
from ulimi.cli.output import fail_with, print_json, print_notes, print_table, printable
from ulimi.common.errors import UlimiError, UsageError
from ulimi.common.wording import counted
from ulimi.inference.options import RecognitionOptions
from ulimi.runtime.progress import show_progress

if TYPE_CHECKING:
    from ulimi.model.summary import LanguageData

_MAX_MATRIX_COLUMNS = 30


def train(
    corpus: options.Corpora,
    output: options.OutputModel,
    force: options.Force = False,
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE.toml", help="In place of the default recipe. See `ulimi recipes`.")
    ] = None,
    changes: options.Changes = None,
    seed: Annotated[int | None, Option(metavar="N", help="In place of the fixed seed, to vary the model.")] = None,
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = None,
) -> None:
    """Train a model on labelled recordings."""
    check_model_output(output, force, [*corpus, recipe, label_map])
    chosen = given(recipe=recipe, seed=seed, device=device)
    with show_progress():
        model = ulimi.train(corpus, settings=changes, label_map=label_map, jobs=jobs, scheduler=scheduler, **chosen)
    save_model(model, output, force)
    if model.summary.accuracy is not None:
        print(f"Cross-validated accuracy: {model.summary.accuracy:.1%}")
    if model.summary.confused:
        pairs = (f"{truth} as {answer} ({count})" for truth, answer, count in model.summary.confused)
        print(printable(f"Most confused: {', '.join(pairs)}"))


def add(
    corpus: options.Corpora,
    output: options.OutputModel,
    force: options.Force = False,
    model: options.ModelFile = None,
    extend: Annotated[bool, Option("--extend", help="Allow languages that the model already has.")] = False,
    effort: options.Effort = None,
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Teach an encoder model more languages or accents."""
    check_model_output(output, force, [*corpus, model, label_map])
    loaded = ulimi.load(model, **given(device=device, effort=effort))
    with show_progress():
        extended = ulimi.add(corpus, loaded, extend=extend, label_map=label_map, jobs=jobs)
    save_model(extended, output, force)


def download(effort: options.Effort = None, model: options.ModelFile = None) -> None:
    """Fetch and build a model's encoders, for an image or an offline machine."""
    from ulimi.runtime import cache

    if cache.is_temporary():
        raise UlimiError("the cache folder cannot be written, so nothing would be kept. Set ULIMI_CACHE to another")
    with show_progress():
        ulimi.download(effort, model)
    print(printable(f"Ready to run with no network. Encoders are kept in {cache.folder() / 'encoders'}."))


def evaluate(
    corpus: options.Corpora,
    models: Annotated[
        list[Path] | None, Option("--model", "-m", metavar="MODEL", help="Repeat to compare.  [default: built in]")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    embed_audio: Annotated[bool, Option("--embed-audio", help="Put the worst errors' audio in the page.")] = False,
    families: Annotated[Path | None, Option(metavar="FILE", help="A table with language and family columns.")] = None,
    languages: options.Languages = None,
    min_probability: options.MinProbability = RecognitionOptions.min_probability,
    effort: options.Effort = None,
    seconds: Annotated[float | None, Option(help="Use only this much of each clip's speech.")] = None,
    include_seen: Annotated[bool, Option("--include-seen", help="Count voices that it was trained on.")] = False,
    form: options.TableOrJson = "table",
    label_map: options.LabelMap = None,
    jobs: options.Jobs = None,
    device: options.Device = None,
) -> None:
    """Measure a model on labelled recordings."""
    from ulimi.studies.comparison import compare

    if (embed_audio or families) and not report:
        raise UsageError("--embed-audio and --families go with --report. Add it")
    paths: dict[str, Path | None] = {str(path): path for path in models} if models else {"built in": None}
    loaded = {name: ulimi.load(path, **given(device=device, effort=effort)) for name, path in paths.items()}
    asked = given(
        languages=languages,
        min_probability=min_probability,
        seconds=seconds,
        include_seen=include_seen,
        label_map=label_map,
        jobs=jobs,
    )
    with show_progress():
        if report:
            results = ulimi.report(corpus, loaded, report, embed_audio=embed_audio, families=families, **asked)
        else:
            results = {name: model.evaluate(corpus, **asked) for name, model in loaded.items()}
    first_name, first = next(iter(results.items()))
    for name, evaluation in results.items():
        print_notes(evaluation.notes)  # before the figures, since a note may say that they mean nothing
        difference = None if evaluation is first else compare(first, evaluation)
        if form == "json":
            comparison = {"against_first": vars(difference)} if difference else {}
            print_json({"model": name, **evaluation.to_dict(), **comparison})
        else:
            _print_evaluation(name, evaluation)
            if difference:
                print(printable(f"Against {first_name}: {difference}"))
    fail_with(first.errors)


def _print_evaluation(name: str, evaluation: "ulimi.Evaluation") -> None:
    figures = evaluation.figures
    print_table([["Model", name], *figures.headlines().items()])
    print()
    answers = sorted({answer for row in figures.confusion.values() for answer in row} | figures.confusion.keys())
    recalls = [([label, f"{figures.recall[label]:.0%}"], row) for label, row in figures.confusion.items()]
    if recalls and len(answers) <= _MAX_MATRIX_COLUMNS:
        cells = ([*start, *(row.get(answer, ".") for answer in answers)] for start, row in recalls)
        print_table([["truth \\ answer", "recall", *answers], *cells])
    elif recalls:
        cells = ([*start, ", ".join(f"{answer} {count}" for answer, count in row.items())] for start, row in recalls)
        print_table([["truth", "recall", "answers"], *cells])


def info(
    model: Annotated[Path | None, Argument(help="A model file.  [default: built in]")] = None,
    form: options.TableOrJson = "table",
) -> None:
    """Show a model's languages, recipe, training data and format version."""
    loaded = ulimi.load(model)
    about, summary = loaded.info(), loaded.summary
    if form == "json":
        print_json(about)
        return
    facts = {
        "Format version": about["format_version"],
        "Fingerprint": about["fingerprint"],
        "Recipe": f"{loaded.recipe.name}: {loaded.recipe.description}",
        **{f"System {n}": _settings(system) for n, system in enumerate(about["recipe"]["systems"])},
        "Languages": len(loaded.languages),
        "Cross-validated accuracy": summary.accuracy is not None and f"{summary.accuracy:.1%}",
        "Sources": summary.sources,
    }
    print_table((key, value) for key, value in facts.items() if value)
    print()
    if summary.adaptation:
        print(printable(f"Candidates: {', '.join(loaded.languages)}."))
        print_adaptation(summary.adaptation)
        return
    rows = [["language", "name", "seconds of speech", "clips", "named speakers"]]
    rows += [
        [label, each.name, f"{each.seconds:.0f}", str(each.clips), str(each.speakers)]
        for label, each in summary.languages.items()
    ]
    if any(each.tested_clips for each in summary.languages.values()):
        measured = [f"right on new sources, at effort {loaded.effort}"]
        measured += [_reliability(each, loaded.effort) for each in summary.languages.values()]
        rows = [[*row, cell] for row, cell in zip(rows, measured, strict=True)]
    print_table(rows)


def _reliability(language: "LanguageData", effort: str) -> str:
    if language.tested_clips:
        return f"{language.accuracy[effort]:.0%} of {counted(language.tested_clips, 'clip')}"
    return "not measured" if language.clips else "not measured, and not trained: do not rely on it"


def _settings(section: dict[str, Any]) -> str:
    def shown(key: str, value: Any) -> str:
        if key == "features" and isinstance(value, list):
            return " ".join(f"features.{number}: {_settings(each)}" for number, each in enumerate(value))
        return _settings(value) if isinstance(value, dict) else f"{key}={value}"

    return " ".join(shown(key, value) for key, value in section.items())


def recipes(name: Annotated[str | None, Argument(help="Print this one, to edit.")] = None) -> None:
    """List the recipes, or print one."""
    from ulimi.recipes import EVERYDAY_RECIPES, recipe_text

    if name:
        print(recipe_text(name), end="")
        return
    others = [each for each in ulimi.recipe_names() if each not in EVERYDAY_RECIPES]
    for heading, names in [("Everyday recipes:", EVERYDAY_RECIPES), ("\nThe papers' systems, and variants:", others)]:
        print(heading)
        print_table([f"  {each}", ulimi.load_recipe(each).description] for each in names)
