"""The cascade, on two small mixture systems."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, TEST, TRAIN, speech, toy_w2v_bert, toy_whisper

import ulimi
from ulimi.common.errors import RecipeError
from ulimi.inference.ensemble import Ensemble
from ulimi.inference.live.stream import ServedStream
from ulimi.inference.stopping import StoppingRule
from ulimi.recipes import Recipe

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
