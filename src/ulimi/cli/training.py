"""The commands that make, fetch and describe models: train, add, download, info and recipes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ulimi
from ulimi.cli import options
from ulimi.cli.adapt import print_adaptation
from ulimi.cli.defaults import given
from ulimi.cli.model_output import check_model_output, save_model
from ulimi.cli.output import print_json, print_table, printable
from ulimi.cli.region import print_region, region_rows
from ulimi.common.errors import UlimiError
from ulimi.common.wording import counted
from ulimi.runtime.progress import show_progress

if TYPE_CHECKING:
    from ulimi.model.summary import LanguageData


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


def info(
    model: Annotated[Path | None, Argument(help="A model file.  [default: built in]")] = None,
    region: Annotated[str | None, Option(metavar="CC", help="Show only this country's main languages.")] = None,
    form: options.TableOrJson = "table",
) -> None:
    """Show a model's languages, recipe, training data and format version."""
    loaded = ulimi.load(model)
    about, summary = loaded.info(), loaded.summary
    if form == "json":
        print_json(about | {"region": region_rows(loaded, region)} if region else about)
        return
    if region:
        print_region(region_rows(loaded, region), lambda label: _reliability(summary.languages[label], loaded.effort))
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
