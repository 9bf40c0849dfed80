"""A recipe names systems and settings. The TOML files beside this one are those that ship."""

import contextlib
import copy
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import (
    Field,
    PlainSerializer,
    PositiveInt,
    SerializationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from ulimi.common.effort import Effort
from ulimi.common.errors import ModelError, RecipeError
from ulimi.common.plugins import SYSTEMS, load_plugin, plugin_names
from ulimi.common.settings import Settings, read_toml, shipped_names, suggest, toml_text, validate
from ulimi.encoders.extractors import fetch_encoders
from ulimi.systems.base import System
from ulimi.systems.embedded import Embedded
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.systems.fisher import Fisher
from ulimi.systems.gmm import Gmm
from ulimi.systems.gmm_ubm import GmmUbm
from ulimi.systems.hmm import Hmm
from ulimi.systems.ivector import Ivector
from ulimi.systems.phonotactic import Phonotactic
from ulimi.systems.supervector import Supervector
from ulimi.systems.tokenizer import Tokenizer
from ulimi.systems.units import Units
from ulimi.vad.detector import Method

_OwnSystem = (
    Embedded | EncoderSystem | Fisher | Gmm | GmmUbm | Hmm | Ivector | Phonotactic | Supervector | Tokenizer | Units
)
_OWN_TYPES = [name for kind in get_args(_OwnSystem) for name in get_args(kind.model_fields["type"].annotation)]


def _own_or_plugged_in(given: Any, validate_own: ValidatorFunctionWrapHandler) -> Any:
    """Validate a system's settings by the class that its `type` names: one of Ulimi's, or else a plug-in's."""
    name = given.get("type") if isinstance(given, Mapping) else getattr(given, "type", None)
    if not isinstance(name, str) or name in _OWN_TYPES:
        return validate_own(given)
    if name not in (installed := plugin_names(SYSTEMS)):
        advice = suggest(name, [*_OWN_TYPES, *installed])
        # Pydantic passes this error on, so a model that lacks only its plug-in is not called damaged.
        raise ModelError(f"no system has the type {name!r:.40}. If it is a plug-in's, install its package. {advice}")
    kind = load_plugin(SYSTEMS, name)
    if not (isinstance(kind, type) and issubclass(kind, System)):
        raise ModelError(f"the plug-in {name!r} is no subclass of ulimi.systems.base.System. Correct its entry point")
    return kind.model_validate(given)


def _dump(system: System, info: SerializationInfo) -> dict[str, Any]:
    return system.model_dump(mode=info.mode)


AnySystem = Annotated[
    _OwnSystem, Field(discriminator="type"), WrapValidator(_own_or_plugged_in), PlainSerializer(_dump)
]
Overrides = Mapping[str, Any] | Iterable[str] | None
"""Settings to change: {"components": 128}, or ["components=128"]."""
EVERYDAY_RECIPES = ("default", "best", "fast", "classic")


class Recipe(Settings):
    name: str = ""
    description: str = ""
    systems: tuple[AnySystem, ...] = Field(min_length=1, max_length=32)
    speech: Method = "trained"
    telephone: bool = True
    """Also train on copies that went through a simulated line."""
    augment: bool = False
    """Also train on copies with a random speed, room, noise, microphone, clipping and codec."""
    speeds: tuple[Annotated[float, Field(ge=0.7, le=1.4)], ...] = Field((), max_length=8)
    """Also train on a copy at each of these speeds, which stands for another voice."""
    excerpts: bool = False
    """Also train on short excerpts. Calibration always uses them."""
    crops: bool = False
    """In place of copies and excerpts, train on each second once, in crops of which half are distorted."""
    whole_window_systems: int = Field(0, ge=0)
    """With `crops`: how many of the first systems are cheap enough to train on every whole window too."""
    head_languages: bool = False
    """Also name the languages that an encoder's own head knows and the corpus lacks."""
    population_power: float = Field(0.0, ge=0, le=1)
    """If above 0, a language's prior is its number of speakers, by Unicode's CLDR, to this power."""
    backend: bool = False
    folds: int = Field(3, ge=0, le=20)
    """The number of folds of cross-validation. 0 leaves raw scores: no back end, calibration or unknown."""
    calibration_seconds: float = Field(600.0, ge=10)
    """The most speech of each language that cross-validation uses."""
    unknown_rate: float = Field(0.05, ge=0, le=0.5)
    """The most known speech that may be called unknown. At 0, none is."""
    min_probability: float | None = Field(None, ge=0, le=1)
    """The probability from which the model names a language, unless a caller gives another. None is 0.6."""

    split_seconds: float = Field(0.0, ge=0)
    """A window with more speech than this is scored in halves, which shows a second language sooner. 0 is never."""
    opening_seconds: float = Field(0.0, ge=0)
    """A later stage that adds only encoders with no head hears this much of a window first, and the rest if it is then
    unsure. 0 is never."""
    efforts: dict[Effort, tuple[PositiveInt, ...]] = Field(default_factory=dict)
    """For each effort, the stages of its cascade, each as how many of the first systems it uses. A later stage runs
    only where the one before is unsure. An effort that is not listed uses every system."""

    def stages(self, effort: Effort) -> tuple[int, ...]:
        return self.efforts.get(effort) or (len(self.systems),)

    @property
    def all_stages(self) -> list[int]:
        """The stages that any effort uses, smallest first. Each has a decision layer."""
        return sorted({stage for effort in get_args(Effort) for stage in self.stages(effort)} | {len(self.systems)})

    def pinned(self) -> Self:
        """Return the recipe with all that could later change, such as an encoder's revision, written down."""
        fetch_encoders(system.extractor for system in self.systems)
        return self.model_copy(update={"systems": tuple(system.pinned() for system in self.systems)})

    @model_validator(mode="after")
    def _suits_the_systems(self) -> Self:
        for stages in self.efforts.values():
            if list(stages) != sorted(set(stages)) or max(stages, default=0) > len(self.systems):
                raise ValueError("an effort's stages must grow, up to the number of systems")
        if self.head_languages and not all(isinstance(system, EncoderSystem) for system in self.systems):
            raise ValueError("head_languages needs every system to be an encoder. Set it to false")
        return self

    @field_validator("folds")
    @classmethod
    def _not_one(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("give 2 or more, or 0 for no cross-validation")
        return folds


def recipe_names() -> list[str]:
    return shipped_names(__name__)


def recipe_text(name: str) -> str:
    return toml_text(name, __name__)


def load_recipe(recipe: str | os.PathLike[str] | Recipe = "default", settings: Overrides = None) -> Recipe:
    """A recipe by name or from a TOML file, with `settings` changed."""
    if not isinstance(recipe, Recipe):
        name = os.path.basename(recipe).removesuffix(".toml")  # noqa: PTH119
        try:
            recipe = validate(Recipe, {"name": name, **read_toml(recipe, __name__)}, str(recipe))
        except ModelError as error:
            raise RecipeError(f"{recipe}: {error}") from error
    values = recipe.model_dump(mode="json")
    for key, value in settings.items() if isinstance(settings, Mapping) else map(_parse, settings or ()):
        _change(values, key, value)
    return validate(Recipe, values, f"recipe {recipe.name}")


def _parse(assignment: str) -> tuple[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise RecipeError(f"the setting {assignment!r} has no value. Write it as key=value")
    with contextlib.suppress(ValueError, RecursionError):
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    return key.strip(), text.strip()


def _leaves(section: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each setting's dotted path, with its section and key."""
    for key, value in section.items():
        if key in ("systems", "features") and isinstance(value, list):
            for number, member in enumerate(value):
                yield from _leaves(member, f"{path}.{key}.{number}")
        elif isinstance(value, dict) and key == "features":
            yield from _leaves(value, f"{path}.{key}")
        elif key != "type":
            yield f"{path}.{key}", section, key


def _change(values: dict[str, Any], key: str, value: Any) -> None:
    """Set every setting whose path ends in `key`."""
    leaves = list(_leaves(values))
    found = [(section, name) for path, section, name in leaves if path.endswith(f".{key.lower().replace('-', '_')}")]
    if not found:
        advice = suggest(key.rpartition(".")[2], (name for _, _, name in leaves))
        raise RecipeError(f"recipe {values['name']} has no setting {key!r}. {advice}")
    for section, name in found:
        wants_list = isinstance(section[name], list) and isinstance(value, str)
        section[name] = [part.strip() for part in value.split(",")] if wants_list else copy.copy(value)
