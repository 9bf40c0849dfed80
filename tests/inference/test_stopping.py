import pytest

from ulimi.common.errors import UsageError
from ulimi.inference.stopping import CallProgress, StoppingRule, turn_has_ended


@pytest.mark.parametrize(
    ("audio", "speech", "silence", "final"),
    [
        (59, 0, 59, False),
        (60, 0, 60, True),
        (4, 1, 2.9, False),
        (4, 1, 3, True),
        (12, 9.9, 0, False),
        (12, 10, 0, True),
    ],
)
def test_limits(audio, speech, silence, final):
    assert StoppingRule().limit_reached(CallProgress(audio, speech, silence)) is final


def test_estimates_come_each_second_at_first_and_then_every_other():
    rule, scored = StoppingRule(), [0.0]
    for speech in (step / 5 for step in range(1, 50)):
        if rule.estimate_due(CallProgress(speech, speech, 0), scored[-1]):
            scored.append(speech)
    assert scored[1:] == [1, 2, 3, 4, 6, 8]


def test_a_pause_brings_one_estimate():
    paused = CallProgress(audio=3, speech=0.5, silence=2)
    assert StoppingRule().estimate_due(paused, 0)
    assert not StoppingRule().estimate_due(paused, 0.5)


def test_an_early_verdict_needs_agreement_and_a_name():
    rule = StoppingRule(target=0.9)
    assert rule.is_confident(0.9, agreed=True)
    assert not any([rule.is_confident(0.99, agreed=False), rule.is_confident(0.89, agreed=True)])
    assert not rule.is_confident(None, agreed=True)
    assert rule.is_clearly_unknown((-4, -5), 4)
    assert not any([rule.is_clearly_unknown((-4, -1), 4), rule.is_clearly_unknown((-4, -5), 3)])


@pytest.mark.parametrize("wrong", [{"target": 0}, {"max_silence": 0}, {"deadline": float("nan")}])
def test_impossible_limits_are_refused(wrong):
    with pytest.raises(UsageError):
        StoppingRule(**wrong)


@pytest.mark.parametrize(
    ("audio", "speech", "silence", "final"),
    [(25, 19, 5.9, False), (25, 20, 0, True), (9, 1, 6, True), (60, 1, 0, True)],
)
def test_faint_speech_has_longer_limits_and_the_same_deadline(audio, speech, silence, final):
    assert StoppingRule().limit_reached(CallProgress(audio, speech, silence, faint=True)) is final


@pytest.mark.parametrize(
    ("speech", "silence", "settled", "ended"),
    [
        (0, 9, True, False),
        (0.5, 1, True, False),
        (0.5, 2, True, True),
        (2, 0.2, True, False),
        (2, 0.4, False, True),
        (4, 0, False, False),
        (4, 0, True, True),
    ],
)
def test_a_turn_ends_at_a_pause_or_when_it_is_long(speech, silence, settled, ended):
    assert turn_has_ended(CallProgress(30, speech, silence), settled=settled) is ended
