import io

import av
import numpy as np
import pytest
from audio_helpers import RATE, TrackPlan, encode, pitch, tone, written
from conftest import speech

from ulimi.audio.channels import TalkerSplitter, distinct_channels, distinct_channels_in
from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.surround import Layout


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


def meeting(channels, bleed, rate=RATE):
    """Each microphone's talker speaks for 2 s in turn, and reaches the others with the gain `bleed`."""
    turns = [speech(("en", "fr", "sw")[n % 3], rate=rate)[(1 + n // 3) * rate :][: 2 * rate] for n in range(channels)]
    gains = np.where(np.eye(channels), 1, bleed).astype("f4")
    return np.hstack([np.outer(gain, turn) for gain, turn in zip(gains, turns, strict=True)])


@pytest.mark.parametrize(
    ("channels", "bleed", "file_format"), [(5, 0, "FLAC"), (6, 0.2, "FLAC"), (8, 0.05, "FLAC"), (5, 0.1, "OGG")]
)
def test_five_or_more_microphones_are_all_heard(channels, bleed, file_format):
    with open_audio(written(meeting(channels, bleed, 16000), 16000, file_format)) as audio:
        assert audio.layout.dialogue
        assert (distinct_channels(audio), audio.remarks) == (list(range(channels)), [])


def film_with_music(dialogue):
    rng = np.random.default_rng(0)
    swell = np.repeat(rng.uniform(0.002, 0.05, 10), 3 * RATE // 10)
    music = {name: (swell * rng.normal(size=3 * RATE)).astype("f4") for name in ("FL", "FR", "BL", "BR")}
    return film("5.1", FC=dialogue, LFE=0.2 * tone(50, 3), **music)


def test_what_is_left_out_of_a_film_is_said(voices):
    with open_audio(encode("flac", "flac", film_with_music(voices[0]))) as audio:
        assert distinct_channels(audio) == [2]
        assert "dialogue in channel 2, so it leaves out channels 0, 1, 3, 4, 5" in audio.remarks[0]
        audio.remarks = []
        assert distinct_channels_in(audio, list(audio.blocks()), RATE) == [2]
        assert len(audio.remarks) == 1


def test_a_timeline_says_what_was_left_out_too(voices, model, caplog):
    content = encode("flac", "flac", film("5.1(side)", FC=voices[0], FL=voices[1], SR=voices[1]))
    model.segment(content, jobs=1)
    assert caplog.messages == [model.identify(content).message]


def test_a_film_codec_is_believed():
    with open_audio(encode("ac3", "ac3", TrackPlan({0: meeting(5, 0)}, "5.0"))) as audio:
        assert distinct_channels(audio) == [2]
        assert "channels 0, 1, 3, 4" in audio.remarks[0]


def test_live_microphones_and_film_sound_are_told_apart(voices):
    layout = Layout.of(av.AudioLayout("5.1"), "flac")
    splitter = TalkerSplitter(16000, layout)
    turns = np.split(splitter.feed(meeting(6, 0.05, 16000)), 6, axis=1)
    assert ([turn.std(axis=1).argmax() for turn in turns], splitter.remarks) == (list(range(6)), [])
    splitter = TalkerSplitter(RATE, layout)
    signals = splitter.feed(film_with_music(voices[0]).parts[0])
    assert np.flatnonzero(signals[:, RATE:].any(axis=1)).tolist() == [2]
    assert "dialogue in channel 2" in splitter.remarks[0]
