"""Scoring a corpus's examples from their cached features."""

from collections.abc import Sequence

from ulimi.common.arrays import Floats
from ulimi.dataset.examples import TrainingExample, load_features
from ulimi.features.extractors import FeatureExtractor
from ulimi.inference.ensemble import Ensemble, Evidence


def load_evidence(
    ensemble: Ensemble, examples: Sequence[TrainingExample], stages: Sequence[int] = ()
) -> list[Evidence]:
    """What `Ensemble.extract` gives for each example. With no `stages`, every system is used."""

    def load(numbers: Sequence[int], extractors: Sequence[FeatureExtractor]) -> list[list[Floats]]:
        return load_features([examples[number] for number in numbers], extractors, ensemble.device)

    return ensemble.cascade([example.seconds for example in examples], stages or [len(ensemble.recipe.systems)], load)
