"""Echo is removed from files by the detector, and from pipes by the splitter. Each test runs on both."""

import numpy as np
import pytest
from conftest import speech

from ulimi.audio.channels import TalkerSplitter
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.audio.surround import Layout
from ulimi.vad.detector import Detector
from ulimi.vad.network import STEP_SECONDS

RATE = 16000


def detected(samples, size=10**6):
    detector = Detector(len(samples))
    parts = [detector.feed(samples[:, start : start + size])[1] for start in range(0, samples.shape[1], size)]
    return np.hstack([*parts, detector.flush()[1]])


def detected_live(samples):
    signals = TalkerSplitter(RATE, Layout(len(samples))).feed(samples)
    return np.vstack([detected(signal[None]) for signal in signals])


def placed(samples, start, decibels=0):
    """Five seconds of speech from `start` in a call of 12 s, at that level relative to a usual talker."""
    samples = samples[: 5 * RATE]
    scaled = samples * 0.07 / samples.std() * 10 ** (decibels / 20)
    return np.pad(scaled, (round(start * RATE), 7 * RATE - round(start * RATE))).astype("f4")


def call(caller, agent):
    return np.array([caller, agent]) + np.random.default_rng(0).normal(0, 2e-4, (2, len(agent))).astype("f4")


def share_kept(found, alone):
    expected = detected(call(alone, alone)[:1])[0]
    return (found & expected).sum() / expected.sum()


@pytest.fixture(scope="module")
def greeting():
    return speech("en")


@pytest.fixture(scope="module")
def echo(greeting):
    return simulate_line(greeting, RATE, np.random.default_rng(1))


@pytest.mark.parametrize("detect", [detected, detected_live])
@pytest.mark.parametrize(("delay", "decibels"), [(0, -12), (0.31, -25), (0.5, -12)])
def test_an_echo_is_no_speech_of_the_side_that_it_leaks_into(greeting, echo, detect, delay, decibels):
    agent, caller = placed(greeting, 0.5), placed(speech("sw", "f3"), 6.5)
    near, far = detect(call(caller + placed(echo, 0.5 + delay, decibels), agent))
    assert near[: round(6.3 / STEP_SECONDS)].sum() * STEP_SECONDS < 0.2
    assert share_kept(near, caller) > 0.95
    assert share_kept(far, agent) > 0.95


@pytest.mark.parametrize("detect", [detected, detected_live])
def test_a_caller_who_talks_over_the_echo_is_heard(greeting, echo, detect):
    agent, caller = placed(greeting, 0.5), placed(speech("sw", "f3"), 1.5)
    near, far = detect(call(caller + placed(echo, 0.8, -12), agent))
    assert share_kept(near, caller) > 0.9
    assert share_kept(far, agent) > 0.95


@pytest.mark.parametrize("detect", [detected, detected_live])
def test_a_quiet_caller_who_talks_over_the_agent_is_heard(greeting, detect):
    caller = placed(speech("sw", "f3"), 1.5, -20)
    assert share_kept(detect(call(caller, placed(greeting, 0.5)))[0], caller) > 0.9


@pytest.mark.parametrize("detect", [detected, detected_live])
def test_an_echo_straight_after_the_caller_is_no_speech(greeting, echo, detect):
    near, _ = detect(call(placed(speech("sw", "f3"), 0.5) + placed(echo, 5.8, -12), placed(greeting, 5.5)))
    assert near[round(5.8 / STEP_SECONDS) :].sum() * STEP_SECONDS < 0.2


def test_the_size_of_blocks_changes_no_decision_on_echo(greeting, echo):
    samples = call(placed(speech("sw", "f3"), 3, -6) + placed(echo, 0.8, -12), placed(greeting, 0.5))[:, :-77]
    np.testing.assert_array_equal(detected(samples, 333), detected(samples))
