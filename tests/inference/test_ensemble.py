"""The cascade, on two small mixture systems."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, TEST, TRAIN, speech, toy_w2v_bert, toy_whisper

import ulimi
from ulimi.common.errors import RecipeError
from ulimi.decision.cascade import NEVER_SURE
from ulimi.inference.ensemble import Ensemble
from ulimi.inference.live.stream import ServedStream
from ulimi.inference.stopping import StoppingRule
from ulimi.recipes import Recipe
from ulimi.systems.base import window_features

SYSTEMS = [{"type": "gmm", "components": 8}, {"type": "gmm", "components": 8, "features": {"kind": "SDC"}}]
EFFORTS = {"fast": [1], "normal": [1, 2]}


@pytest.fixture(scope="module")
def stages():
    return [ulimi.train(TRAIN, Recipe(systems=SYSTEMS[:size], telephone=False)) for size in (1, 2)]


def cascade(stages, sure_from):
    light, both = stages
    first = replace(light.ensemble.decision(1), sure_from=np.array(sure_from, float))
    ensemble = Ensemble(
        Recipe(systems=SYSTEMS, efforts=EFFORTS), both.ensemble.systems, {1: first, 2: both.ensemble.decision(2)}
    )
    return ulimi.Model(ensemble, both.summary, both.seen)


def test_each_effort_gives_its_own_stage_and_normal_escalates_only_when_unsure(stages, tmp_path):
    cascade(stages, [0, 0, 2]).save(tmp_path / "m.ulimi")
    model = ulimi.load(tmp_path / "m.ulimi")
    for language, stage in [("en", 0), ("sw", 1)]:
        light, both = expected = [each.identify(speech(language), 16000) for each in stages]
        assert light != both
        found = [model.identify(speech(language), 16000, effort=effort) for effort in ("fast", None, "best")]
        assert found == [light, expected[stage], both]


def test_evaluation_follows_the_same_cascade(stages):
    model = cascade(stages, [0, 0, 2])
    for trial in model.evaluate(TEST).trials:
        assert trial.posterior.confidence == pytest.approx(max(model.identify(trial.clip.path).probabilities.values()))


def test_a_sure_window_never_runs_the_later_stage(stages, monkeypatch):
    model, used = cascade(stages, [0, 0, 0]), []
    scores = Ensemble.system_scores
    monkeypatch.setattr(Ensemble, "system_scores", lambda self, each: used.append(each[0].stage) or scores(self, each))
    model.identify(speech("fr"), 16000)
    assert set(used) == {1}


def test_the_candidates_and_the_prior_decide_whether_a_stage_is_sure(stages):
    clip = speech("fr")[:20000]
    among_all = stages[0].identify(clip, 16000, closed_set=True).probabilities["fr"]
    model = cascade(stages, [(1 + among_all) / 2] * 3)
    for options, stage in [({}, 1), ({"languages": "fr"}, 0), ({"prior": "fr=0.9"}, 0), ({"prior": "fr=0.1"}, 1)]:
        options["closed_set"] = True
        assert model.identify(clip, 16000, **options) == stages[stage].identify(clip, 16000, **options)


def seconds_heard(model, extractor, samples, **options):
    """The result, and the seconds of each part of the speech that `extractor` is given."""
    heard = []

    def features(used, window, device):
        heard.extend([window.seconds] * (used == extractor))
        return window_features(used, window, device)

    counting = ulimi.Model(replace(model.ensemble, features=features), model.summary, model.seen)
    return counting.identify(samples, 16000, **options), heard


def test_a_large_encoder_hears_the_rest_of_a_clip_only_if_its_opening_leaves_doubt(whisper_folder, w2v_bert_folder):
    systems = [{"type": "encoder", "features": {"encoder": str(each)}} for each in (whisper_folder, w2v_bert_folder)]
    recipe = Recipe(systems=systems, efforts=EFFORTS, opening_seconds=3, telephone=False, unknown_rate=0)
    model = ulimi.train(TEST, recipe, jobs=1)
    large, layers = model.recipe.systems[1].extractor, model.ensemble.decisions

    def heard(sure_from, effort="normal"):
        thresholds = {1: np.full(3, NEVER_SURE), 2: sure_from}
        decisions = {stage: replace(layer, sure_from=thresholds[stage]) for stage, layer in layers.items()}
        own = ulimi.Model(replace(model.ensemble, decisions=decisions), model.summary, model.seen)
        return seconds_heard(own, large, speech("fr"), effort=effort, shortest_turn=20)

    result, parts = heard(np.zeros(3))
    whole = pytest.approx(result.speech_seconds)
    assert parts == [3] and result.speech_seconds > 6
    assert np.cumsum(heard(np.full(3, NEVER_SURE))[1]).tolist() == [3, whole]
    assert heard(np.zeros(3), "best")[1] == [whole]


def test_a_talk_that_goes_on_in_one_language_spares_the_later_stage_and_a_change_is_still_found(stages):
    model = cascade(stages, [NEVER_SURE] * 3)
    talk = np.concatenate([np.resize(speech("sw"), 50 * 16000), np.resize(speech("fr", "f3"), 8 * 16000)])
    result, parts = seconds_heard(model, model.recipe.systems[1].extractor, talk, closed_set=True)
    assert sum(parts) < 0.6 * result.speech_seconds
    assert result.mixed == pytest.approx(model.identify(talk, 16000, effort="best", closed_set=True).mixed, abs=0.01)
    assert result.mixed == pytest.approx({"sw": 50 / 58, "fr": 8 / 58}, abs=0.05)


def test_a_hurried_call_gets_the_light_answer(stages):
    def verdict(effort, hurried):
        recognizer = cascade(stages, [2, 2, 2]).recognizer(effort=effort)
        stream = ServedStream(recognizer, 16000, "s16le", StoppingRule(target=1), follow=False)
        stream.hurried = hurried
        stream.feed(speech("fr"))
        return stream.finish()

    assert verdict("normal", True) == verdict("fast", False) != verdict("normal", False)


def test_training_keeps_the_efforts_and_fits_each_stage_as_a_model_of_its_own(stages):
    model = ulimi.train(TRAIN, Recipe(systems=SYSTEMS, efforts=EFFORTS, telephone=False))
    light, both = (each.identify(speech("sw"), 16000) for each in stages)
    assert [model.identify(speech("sw"), 16000, effort=effort) for effort in ("fast", "best")] == [light, both]
    assert model.ensemble.decision(1).sure_from.max() < 1


def test_stages_must_grow_within_the_systems():
    with pytest.raises(RecipeError, match="stages"):
        ulimi.load_recipe("gmm", {"efforts": {"normal": [1, 2]}})


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_a_released_cascade_gives_the_answers_that_it_gave(effort, tmp_path, monkeypatch):
    toy_whisper(tmp_path / "toy-whisper")
    toy_w2v_bert(tmp_path / "toy-w2v-bert")
    monkeypatch.chdir(tmp_path)
    model = ulimi.load(ROOT / "tests/models/v2/cascade.ulimi", effort=effort)
    for voice, expected in json.loads((ROOT / "tests/models/v2/cascade-efforts.json").read_text())[effort].items():
        assert model.identify(TEST / voice / "0.opus", closed_set=True).probabilities == pytest.approx(
            expected, abs=0.02
        )
