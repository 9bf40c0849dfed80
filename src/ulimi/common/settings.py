"""The base of everything that a recipe or plan can set, and its error messages."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ulimi.common.errors import RecipeError

_MAX_BYTES = 1 << 20


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


Kind = TypeVar("Kind", bound=Settings)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that helps with a misspelt `word`."""
    known = sorted(set(choices))
    close = difflib.get_close_matches(word.lower()[:100], known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}"


def _keys(kind: type[Settings] = Settings) -> Iterator[str]:
    yield from kind.model_fields
    for child in kind.__subclasses__():
        yield from _keys(child)


def validate(kind: type[Kind], values: Mapping[str, Any], source: str) -> Kind:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            key = str(problem["loc"][-1])
            advice = "It belongs in another section" if key in _keys() else suggest(key, _keys())
            raise RecipeError(f"{source}: there is no setting {place!r}. {advice}") from None
        given = "" if isinstance(problem["input"], dict) else f" is {problem['input']!r:.80}"
        reason = problem["msg"].removeprefix("Value error, ")
        raise RecipeError(f"{source}: {f'{place}{given}: ' if place else ''}{reason}") from None


def shipped_names(package: str) -> list[str]:
    """The TOML files that come with a package."""
    files = resources.files(package).iterdir()
    return sorted(file.name.removesuffix(".toml") for file in files if file.name.endswith(".toml"))


def toml_text(name: str | os.PathLike[str], package: str) -> str:
    """A TOML file that comes with `package`, by name, or the user's own, by path."""
    if isinstance(name, str) and name.lower() in shipped_names(package):
        return (resources.files(package) / f"{name.lower()}.toml").read_text("utf-8")
    try:
        with Path(name).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        advice = suggest(str(name), shipped_names(package))
        raise RecipeError(f"{name} is neither a name that Ulimi knows nor a readable file. {advice}") from error
    except UnicodeError as error:
        raise RecipeError(f"{name} is not UTF-8 text. Save it as UTF-8") from error
    if len(text) > _MAX_BYTES:
        raise RecipeError(f"{name} is over 1 MB, so it is not a recipe or a plan. Check the path")
    return text


def read_toml(name: str | os.PathLike[str], package: str) -> dict[str, Any]:
    text = toml_text(name, package)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{name} is not valid TOML: {error}. Correct that line") from None
