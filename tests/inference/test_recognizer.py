import numpy as np
import pytest
from conftest import TEST, speech

from ulimi.common.errors import UsageError


def test_a_language_is_named_only_from_the_threshold_up(model):
    sure = model.identify(speech("sw"), 16000)
    assert model.identify(speech("sw"), 16000, min_probability=sure.probability - 1e-3) == sure
    unsure = model.identify(speech("sw"), 16000, min_probability=sure.probability + 1e-3)
    assert (unsure.status, unsure.language, unsure.name, unsure.probability) == ("uncertain", None, None, None)
    assert unsure.probabilities == sure.probabilities


def test_the_threshold_holds_for_timelines_streams_and_evaluation(model):
    assert {(s.status, s.language) for s in model.segment(speech("sw"), 16000, min_probability=1)} == {
        ("uncertain", None)
    }
    verdicts = list(model.stream(16000, min_probability=1, target=0.4).listen(np.array_split(speech("sw"), 40)))
    assert verdicts[-1].status == "uncertain"
    assert not any(each.language for each in verdicts)
    strict, usual = (model.evaluate(TEST, min_probability=threshold).figures for threshold in (1, 0.5))
    assert (strict.named, strict.named_accuracy, strict.accuracy) == (0, None, 1)
    assert (usual.named, usual.named_accuracy) == (1, 1)


def test_a_lone_candidate_is_not_shown_as_certain(model):
    result = model.identify(speech("en"), 16000, languages="sw")
    assert (result.status, [*result.probabilities]) == ("unknown", ["sw"])
    assert result.unknown_probability > 0.9
    assert model.identify(speech("sw"), 16000, languages="sw").probability < 1
    assert model.identify(speech("en"), 16000, languages="sw", closed_set=True).unknown_probability == 0


@pytest.mark.parametrize("options", [{}, {"languages": "sw,fr"}, {"languages": "en"}, {"closed_set": True}])
def test_there_is_one_set_of_probabilities_and_a_threshold_of_zero_always_guesses(model, options):
    result = model.identify(speech("sw"), 16000, min_probability=0, **options)
    assert sum(result.probabilities.values()) + result.unknown_probability == pytest.approx(1, abs=1e-6)
    assert (result.status, result.language) == ("ok", next(iter(result.probabilities)))
    assert result.probability == result.probabilities[result.language]


def test_repeated_languages_and_priors_all_count(model):
    recognizer = model.recognizer(languages=["sw,en", "fr"], prior=["en=0.5", "sw=0.3"])
    assert recognizer.labels == ("en", "fr", "sw")
    np.testing.assert_allclose(np.exp(recognizer.candidates.log_priors), [0.5, 0.2, 0.3])


@pytest.mark.parametrize("wrong", [{"min_probability": 50}, {"effort": "most"}, {"prior": ["en=0.5", "English=0.2"]}])
def test_wrong_options_are_refused(model, wrong):
    with pytest.raises(UsageError):
        model.recognizer(**wrong)
