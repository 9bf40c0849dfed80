"""The encoder model that `add` or `adapt` starts from."""

import os
from dataclasses import replace

from ulimi.common.effort import Effort
from ulimi.common.errors import ModelError
from ulimi.inference.ensemble import Ensemble
from ulimi.model.model import Model, load
from ulimi.systems.encoder.trained import TrainedEncoder


def encoders_of(ensemble: Ensemble) -> list[TrainedEncoder]:
    return [system for system in ensemble.systems if isinstance(system, TrainedEncoder)]


def open_base_model(model: Model | str | os.PathLike[str] | None, effort: Effort | None) -> Model:
    """The model at `effort`, without the systems that it then never runs, since they would not learn."""
    old = model if isinstance(model, Model) else load(model)
    if old.ensemble.site:
        raise ModelError("an adapted model learns more by being adapted again. Run `ulimi adapt` with --labels")
    has_backend = any(layer.backend is not None for layer in old.ensemble.decisions.values())
    if len(encoders_of(old.ensemble)) < len(old.recipe.systems) or has_backend:
        raise ModelError(
            f"a {old.recipe.name} model cannot learn more, since only encoder models with no back end keep what "
            "that needs. Train again on all the languages"
        )
    effort = effort or old.effort
    ensemble, summary = old.ensemble.up_to(old.recipe.stages(effort)[-1]), old.summary
    if len(ensemble.systems) < len(old.ensemble.systems):
        names = ", ".join(each.settings.features.encoder for each in encoders_of(ensemble))
        recipe = ensemble.recipe.model_copy(update={"description": f"Cut down to its effort {effort}: {names}."})
        languages = {
            label: replace(each, accuracy=dict.fromkeys(each.accuracy, each.accuracy.get(effort, 0)))
            for label, each in summary.languages.items()
        }
        ensemble, summary = replace(ensemble, recipe=recipe), replace(summary, languages=languages)
    return Model(ensemble, summary, old.seen, effort=effort)
