import numpy as np
import pytest
from conftest import speech

from ulimi.audio.channels import TalkerSplitter, distinct_channels
from ulimi.audio.decode import open_audio
from ulimi.audio.surround import Layout


def test_channels_are_distinct_only_with_different_talkers():
    one, other = speech("en")[:96000], speech("sw")[:96000]
    cases = [([one, one], 1), ([one, -0.5 * one], 1), ([0 * one, one], 1), ([one, other], 2), ([one] * 6, 1)]
    for channels, expected in cases:
        with open_audio(np.array(channels), 16000) as audio:
            assert len(distinct_channels(audio)) == expected


@pytest.mark.parametrize("channels", [1, 2])
def test_a_recording_shorter_than_a_frame_has_one_talker(channels):
    with open_audio(np.ones((channels, 100)), 16000) as audio:
        assert distinct_channels(audio) == [0]


def split(channels):
    splitter = TalkerSplitter(16000, Layout(len(channels)))
    signals = np.hstack([splitter.feed(block) for block in np.array_split(np.array(channels), 77, axis=1)])
    return signals, splitter.distinct


@pytest.mark.parametrize("gain", [1, -1, -0.3])
def test_live_copies_are_muted(gain):
    one = speech("en")[:96000]
    signals, distinct = split([one, gain * one])
    assert distinct == [0]
    np.testing.assert_allclose(signals, [one, 0 * one], atol=1e-3)


def test_live_talkers_are_kept_apart_without_their_echoes():
    one, other = np.pad(speech("en")[:96000], (0, 96000)), np.pad(speech("sw")[:96000], (96000, 0))
    signals, distinct = split([one + 0.05 * other, other + 0.05 * one])
    assert distinct == [0, 1]
    assert not signals[1, :96000].any()
    assert signals[0, 100000:].std() < 1e-4
    assert signals[0, :96000].std() > 0.95 * one[:96000].std()
    assert signals[1, 96000:].std() > 0.95 * other[96000:].std()


def test_a_delayed_live_copy_is_no_second_talker():
    one = np.pad(speech("en")[16000:96000], (1500, 0))
    assert len(split([one, np.pad(one, (200, 0))[: len(one)]])[1]) == 1
