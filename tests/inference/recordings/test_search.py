from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import speech

from ulimi.audio.decode import open_audio
from ulimi.common.errors import AudioError, UsageError
from ulimi.inference.recordings.identify import identify_channels
from ulimi.systems.base import window_features
from ulimi.vad.windows import windows_of

RATE = 16000


def spliced(*turns):
    """From (language, voice, seconds)."""
    return np.concatenate([np.resize(speech(*who), round(seconds * RATE)) for *who, seconds in turns])


def timeline(model, samples, **options):
    return [(each.label, each.start) for each in model.segment(samples, RATE, jobs=1, **options)]


def test_identify_segment_and_evaluate_read_the_same_turns(model, tmp_path):
    (tmp_path / "en").mkdir()
    soundfile.write(path := tmp_path / "en/a.wav", spliced(*[("en", "m3", 7), ("fr", "f3", 5)] * 3), RATE)
    result, seconds = model.identify(path), Counter()
    for each in model.segment(path, jobs=1):
        seconds[each.label] += each.end - each.start
    assert result.mixed == pytest.approx({"en": 7 / 12, "fr": 5 / 12}, abs=0.04)
    assert result.mixed == pytest.approx({label: own / seconds.total() for label, own in seconds.items()}, abs=0.03)
    (trial,) = model.evaluate(tmp_path, jobs=1).trials
    assert trial.posterior.confidence == pytest.approx(max(result.probabilities.values()))


def test_speech_in_no_candidate_is_a_turn_of_its_own(model):
    samples = spliced(("en", "m3", 14), ("sw", "f3", 6))
    (first, _), (second, start) = timeline(model, samples, languages="en,fr")
    assert (first, second, start) == ("en", "unknown", pytest.approx(14, abs=0.3))
    result = model.identify(samples, RATE, languages="en,fr")
    assert result.mixed == pytest.approx({"en": 0.7, "unknown": 0.3}, abs=0.04)
    assert result.unknown_probability == pytest.approx(0.3, abs=0.06)


def test_a_brief_turn_is_found_unless_only_longer_ones_are_asked_for(model):
    samples = spliced(("sw", "m3", 5), ("en", "f3", 2.5), ("sw", "m3", 5))
    labels, starts = zip(*timeline(model, samples), strict=True)
    assert (labels, starts[1:]) == (("sw", "en", "sw"), pytest.approx((5, 7.5), abs=0.3))
    assert model.identify(samples, RATE).mixed == pytest.approx({"sw": 0.8, "en": 0.2}, abs=0.05)
    assert len(timeline(model, samples, shortest_turn=8)) == 1
    with pytest.raises(UsageError, match="from 1 to 20"):
        model.recognizer(shortest_turn=0)


def test_a_change_of_language_needs_no_change_of_voice_and_the_reverse(model):
    labels, starts = zip(*timeline(model, spliced(("fr", "m3", 7), ("sw", "m3", 7))), strict=True)
    assert (labels, starts[1]) == (("fr", "sw"), pytest.approx(7, abs=1))
    assert [label for label, _ in timeline(model, spliced(*[("fr", "m3", 6), ("fr", "f3", 6)] * 7))] == ["fr"]


def test_a_short_clip_of_one_language_is_encoded_once_and_whole(model):
    calls, recognizer = [], model.recognizer()

    def features(extractor, window, device):
        calls.append(window.seconds)
        return window_features(extractor, window, device)

    counting = replace(recognizer, ensemble=replace(recognizer.ensemble, features=features))
    (result,) = identify_channels(counting, speech("fr"), RATE)
    with open_audio(speech("fr"), RATE) as audio:
        ((_, window),) = windows_of(audio, [0], model.recipe.speech)
    assert calls == [window.seconds]
    assert result == recognizer.decide(recognizer.score([recognizer.extract(window)]), window.seconds)
    assert [each.probability for each in model.segment(speech("fr"), RATE, jobs=1)] == [round(result.probability, 4)]


def test_no_segment_lies_before_a_long_pause_that_its_turn_follows(model):
    samples = np.concatenate([spliced(("en", "m3", 8)), np.zeros(20 * RATE, "f4"), spliced(("fr", "f3", 8))])
    assert timeline(model, samples) == [("en", pytest.approx(0, abs=0.3)), ("fr", pytest.approx(28, abs=0.3))]


def test_a_channel_can_be_heard_alone(model):
    call = np.vstack([np.outer(speech("en"), [1, 0, 0]), np.outer(speech("fr")[: 5 * RATE], [0, 1, 0])])
    results = [model.identify(call, RATE, channel=channel) for channel in (1, 2)]
    assert [(each.channel, each.language, each.status) for each in results] == [(1, "fr", "ok"), (2, None, "no_speech")]
    assert [(each.channel, each.language) for each in model.segment(call, RATE, channel=1, jobs=1)] == [(1, "fr")]
    assert model.identify(np.outer(speech("en"), [1, 0.1]), RATE, channel=1).language == "en"
    with pytest.raises(AudioError, match="no channel 3"):
        model.identify(call, RATE, channel=3)
