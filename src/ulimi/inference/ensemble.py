"""A recipe's trained systems: from a window of speech to evidence, and from evidence to probabilities."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ulimi.common.arrays import Arrays, Floats, Ints, log_softmax, nest, unnest
from ulimi.decision.candidates import Candidates
from ulimi.decision.cascade import cascade_answers
from ulimi.decision.layer import DecisionLayer
from ulimi.encoders.extractors import EncoderExtractor, adds_up_over_parts
from ulimi.features.extractors import FeatureExtractor
from ulimi.inference.site import Site
from ulimi.recipes import Recipe
from ulimi.runtime.cores import map_on_idle_cores
from ulimi.systems.base import TrainedSystem, TrialScores, window_features
from ulimi.systems.encoder.trained import TrainedEncoder
from ulimi.vad.windows import Window

WindowFeatures = Callable[[FeatureExtractor, Window, str], Floats]
_SURE_BY_PRIORS = 0.98  # the probability that an answer needs if the priors gave it most of that
_LEAST_REST_SECONDS = 1.5  # of speech after a window's opening; less is not worth leaving for later


@dataclass(frozen=True)
class Evidence:
    """Sufficient statistics of some speech, from each of the systems of one stage. That of several windows adds up."""

    statistics: tuple[Floats, ...]
    seconds: float
    """Of speech."""

    @property
    def stage(self) -> int:
        """How many of the recipe's first systems it is from."""
        return len(self.statistics)

    def up_to(self, stage: int) -> "Evidence":
        """The evidence of an earlier stage."""
        return Evidence(self.statistics[:stage], self.seconds)

    def scaled(self, factor: float) -> "Evidence":
        """The evidence of `factor` times as much of the same speech."""
        return Evidence(tuple(each * factor for each in self.statistics), self.seconds * factor)

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(tuple(map(operator.add, self.statistics, other.statistics)), self.seconds + other.seconds)


def pooled(evidence: Iterable[Evidence]) -> list[Evidence]:
    """One sum for each stage."""
    sums: dict[int, Evidence] = {}
    for each in evidence:
        sums[each.stage] = sums[each.stage] + each if each.stage in sums else each
    return list(sums.values())


def _decision_prefix(stage: int, systems: int) -> str:
    """Where the arrays of a stage's decision layer are kept."""
    return "decision" if stage == systems else f"decision-{stage}"


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trained systems of a recipe, and the decision layers of its stages."""

    recipe: Recipe
    systems: tuple[TrainedSystem, ...]
    decisions: Mapping[int, DecisionLayer] = field(default_factory=dict)
    """By stage. One that has none adds up its systems' scores."""
    device: str = "cpu"
    site: Site | None = None
    """What `adapt` has learnt, which turns the decision layers' answers into those for a site's own languages."""
    features: WindowFeatures = window_features
    """How a window's rows are got: computed, or perhaps found in a cache."""

    @classmethod
    def from_arrays(
        cls, recipe: Recipe, arrays: Arrays, device: str = "cpu", features: WindowFeatures = window_features
    ) -> Self:
        systems = tuple(system.load(unnest(str(number), arrays)) for number, system in enumerate(recipe.systems))
        decisions = {
            stage: DecisionLayer.from_arrays(unnest(_decision_prefix(stage, len(systems)), arrays))
            for stage in recipe.all_stages
        }
        site = Site.from_arrays(own, recipe.all_stages) if (own := unnest("site", arrays)) else None
        return cls(recipe, systems, decisions, device, site, features)

    def to_arrays(self) -> Arrays:
        arrays = nest("site", self.site.to_arrays()) if self.site else {}
        for number, system in enumerate(self.systems):
            arrays |= nest(str(number), system.to_arrays())
        for stage, layer in self.decisions.items():
            arrays |= nest(_decision_prefix(stage, len(self.systems)), layer.to_arrays())
        return arrays

    def __reduce__(self) -> tuple[Callable[..., "Ensemble"], tuple[object, ...]]:
        """Only the arrays travel to other processes, and not the tables that scorers make from them."""
        return Ensemble.from_arrays, (self.recipe, self.to_arrays(), self.device, self.features)

    def decision(self, stage: int) -> DecisionLayer:
        return self.decisions.get(stage) or DecisionLayer()

    def up_to(self, stage: int) -> Self:
        """The ensemble without the systems after the first `stage`."""
        efforts = {
            effort: tuple(sorted({min(each, stage) for each in stages}))
            for effort, stages in self.recipe.efforts.items()
        }
        recipe = self.recipe.model_copy(update={"systems": self.recipe.systems[:stage], "efforts": efforts})
        decisions = {each: layer for each, layer in self.decisions.items() if each <= stage}
        return replace(self, recipe=recipe, systems=self.systems[:stage], decisions=decisions)

    def encoders(self, stage: int) -> list[EncoderExtractor]:
        """The pretrained networks that a stage needs."""
        extractors = (system.extractor for system in self.recipe.systems[:stage])
        return [extractor for extractor in extractors if isinstance(extractor, EncoderExtractor)]

    def extract(
        self,
        window: Window,
        stages: Sequence[int],
        features: WindowFeatures | None = None,
        candidates: Candidates | None = None,
        *,
        opening_first: bool = False,
    ) -> Evidence:
        """The evidence of the first of `stages` that is sure, given the `candidates`, or else of the last.

        With `opening_first`, a later stage that can hear a window in parts hears the rest only if it is then unsure.
        """

        def rows(extractor: FeatureExtractor, part: Window) -> Floats:
            return (features or self.features)(extractor, part, self.device)

        evidence = Evidence((), window.seconds)
        for stage in stages:
            if evidence.stage and self._is_sure(evidence, candidates):
                break
            extractors = self.extractors(evidence.stage, stage)
            if opening_first and evidence.stage and self._hears_in_parts(stage, extractors, window):
                opening = window.excerpt(self.recipe.opening_seconds)
                found = {each: rows(each, opening) for each in extractors}
                # It is judged as a trial of the opening's length, so that it is not believed too readily.
                if not self._is_sure(replace(self.extend(evidence, stage, found), seconds=opening.seconds), candidates):
                    rest = window.part(len(opening.steps), len(window.steps))
                    found = {each: np.concatenate([own, rows(each, rest)]) for each, own in found.items()}
            elif self.device == "cpu" and all(isinstance(each, EncoderExtractor) for each in extractors):
                # Only encoders gain from threads, since ONNX Runtime releases Python's lock for a whole window.
                found = dict(zip(extractors, map_on_idle_cores(lambda e: rows(e, window), extractors), strict=True))
            else:
                found = {each: rows(each, window) for each in extractors}
            evidence = self.extend(evidence, stage, found)
        return evidence

    def extractors(self, done: int, stage: int) -> list[FeatureExtractor]:
        """Those of a stage's systems after the first `done`. Systems may share one."""
        return list(dict.fromkeys(system.extractor for system in self.recipe.systems[done:stage]))

    def extend(self, evidence: Evidence, stage: int, rows: Mapping[FeatureExtractor, Floats]) -> Evidence:
        """An earlier stage's `evidence`, with that of the further systems from their extractors' `rows`."""
        more = (system.evidence(rows[system.settings.extractor]) for system in self.systems[evidence.stage : stage])
        return Evidence((*evidence.statistics, *more), evidence.seconds)

    def _hears_in_parts(self, stage: int, extractors: Sequence[FeatureExtractor], window: Window) -> bool:
        is_long = 0 < self.recipe.opening_seconds <= window.seconds - _LEAST_REST_SECONDS
        can_stop = self._last_layer(stage).sure_from is not None
        return is_long and can_stop and all(adds_up_over_parts(each, self.device) for each in extractors)

    def _is_sure(self, evidence: Evidence, candidates: Candidates | None) -> bool:
        logs, known_log_odds = self.score_trials([evidence])
        if candidates:
            [heard], (logs, known_log_odds) = logs, candidates.reweighted(logs, known_log_odds)
            # The thresholds were fitted with no priors, which can make a candidate of speech in another language.
            best = np.exp(logs.max())
            if best < _SURE_BY_PRIORS and np.exp(heard[logs.argmax()]) < best / 2:
                return False
        return bool(self._last_layer(evidence.stage).is_sure(logs, known_log_odds)[0])

    def _last_layer(self, stage: int) -> DecisionLayer:
        return self.site.decisions[stage] if self.site else self.decision(stage)

    def system_scores(self, evidence: Sequence[Evidence]) -> list[TrialScores]:
        """Each system's scores, with a trial for each of `evidence`, which is all of one stage."""
        stacked = (np.stack(column) for column in zip(*(each.statistics for each in evidence), strict=True))
        return [system.score(rows) for system, rows in zip(self.systems, stacked, strict=False)]

    def score_trials(self, evidence: Sequence[Evidence]) -> tuple[Floats, Floats]:
        """Log probabilities (trials, languages) and log odds of a known language, for evidence of one stage."""
        found, seconds = TrialScores.join(self.system_scores(evidence)), np.array([each.seconds for each in evidence])
        stage = evidence[0].stage
        logs, known = self.decision(stage).apply(found.scores, found.rejection_features, seconds)
        return self.site.apply(stage, self.embeddings(evidence), logs, known, seconds) if self.site else (logs, known)

    def embeddings(self, evidence: Sequence[Evidence]) -> Floats:
        """(trials, dimensions): the encoders' standardised mean embeddings side by side, for evidence of one stage."""
        columns = zip(self.systems, zip(*(each.statistics for each in evidence), strict=True), strict=False)
        encoders = [(system.classifier, rows) for system, rows in columns if isinstance(system, TrainedEncoder)]
        return np.hstack([each.standardised(each.mean_embeddings(np.stack(rows)).vector) for each, rows in encoders])

    def best_languages(self, evidence: Sequence[Evidence], stages: Sequence[int]) -> Ints:
        """The language that a cascade through `stages` names for each of `evidence`, which is all of the last."""
        by_stage = {stage: self.score_trials([each.up_to(stage) for each in evidence]) for stage in stages}
        return cascade_answers([(self._last_layer(stage), *scored) for stage, scored in by_stage.items()])

    def score(self, evidence: Sequence[Evidence]) -> tuple[Floats, float]:
        """Log probabilities of the model's languages, and the log odds that the speech is in one of them.

        Where windows ended at different stages, each stage's answer counts by its share of the speech.
        """
        sums = pooled(evidence)
        logs, known = map(np.concatenate, zip(*(self.score_trials([each]) for each in sums), strict=True))
        shares = np.array([each.seconds for each in sums]) / sum(each.seconds for each in sums)
        return log_softmax(shares @ logs), float(shares @ known)

    def score_dummy_input(self) -> Floats:
        """Log probabilities for made-up features. Arrays that do not fit together raise NumPy's errors here."""
        evidence = Evidence(tuple(system.evidence(system.dummy_rows()) for system in self.systems), 1.0)
        return self.score([evidence.up_to(stage) for stage in self.recipe.all_stages])[0]
