"""The model file that `train`, `add` or `adapt` writes."""

import itertools
from pathlib import Path

import ulimi
from ulimi.cli.output import print_notes, printable
from ulimi.common.errors import UlimiError
from ulimi.runtime.files import check_output, has_content


def check_model_output(path: Path, force: bool, inputs: list[object]) -> None:
    """Before the long work, not after it. Even with `force`, a model replaces no other kind of file."""
    from ulimi.model.file import check_replaceable

    check_replaceable(path)
    check_output(path, force=force, inputs=inputs)


def save_model(model: "ulimi.Model", path: Path, force: bool) -> None:
    if not force and has_content(path):
        names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        spare = next(name for name in names if not name.exists())
        model.save(spare)
        raise UlimiError(f"something else wrote {path} during training, so the model is in {spare}. Rename it")
    model.save(path)
    print_notes(model.notes)
    print(printable(f"Saved {path}: {len(model.languages)} languages, recipe {model.recipe.name}."))
