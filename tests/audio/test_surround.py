import io

import av
import numpy as np
import pytest
from audio_helpers import RATE, TrackPlan, encode, pitch, tone, written
from conftest import speech

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import open_audio, read_audio


def talkers(content):
    with open_audio(io.BytesIO(content)) as audio:
        return distinct_channels(audio)


def film(layout, **signals):
    silence = np.zeros(3 * RATE, "f4")
    channels = [signals.get(channel.name, silence)[: 3 * RATE] for channel in av.AudioLayout(layout).channels]
    return TrackPlan({0: np.array(channels)}, layout)


@pytest.fixture(scope="module")
def voices():
    return speech("en", rate=RATE), speech("sw", rate=RATE)


@pytest.mark.parametrize(
    ("container", "codec", "layout"),
    [("wav", "pcm_s16le", "5.1"), ("flac", "flac", "5.1(side)"), ("ac3", "ac3", "3.0"), ("mp4", "aac", "5.1")],
)
def test_surround_sound_has_one_talker_in_its_centre(voices, container, codec, layout):
    dialogue, other = voices
    assert talkers(encode(container, codec, film(layout, FC=dialogue, FL=other, BL=other, SR=other))) == [2]


def test_with_a_silent_centre_the_front_pair_is_used(voices):
    dialogue, other = voices
    assert talkers(encode("wav", "pcm_s16le", film("5.1", FL=dialogue, FR=dialogue, BL=other))) == [0]


@pytest.mark.parametrize(("channels", "file_format"), [(3, "FLAC"), (4, "FLAC"), (6, "WAV")])
def test_a_microphone_for_each_talker_is_not_surround_sound(voices, channels, file_format):
    samples = np.zeros((channels, 3 * RATE), "f4")
    samples[0], samples[2] = (voice[: 3 * RATE] for voice in voices)
    assert talkers(written(samples, RATE, file_format)) == [0, 2]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_speech_stays_in_one_channel_when_the_layout_changes(order):
    signal = tone(seconds=3)
    plans = [
        film("5.1", FC=signal, BL=2 * tone(900, 3)),
        film("stereo", FL=signal, FR=-signal),
        film("mono", FC=signal),
    ]
    content = b"".join(encode("ac3", "ac3", plans[index]) for index in order)
    [channel] = talkers(content)
    for part in np.array_split(read_audio(io.BytesIO(content))[0][channel], 3):
        assert (pitch(part, RATE), part.std()) == (440, pytest.approx(signal.std(), rel=0.1))
