import io

import av
import numpy as np
import pytest
from audio_helpers import RATE, Pipe, sound_spans, tone

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.live import PipeDecoder
from ulimi.common.errors import AudioError

# The signature, the rate, and the type and size of a frame of speech and of a silence descriptor.
NARROW, WIDE = (b"#!AMR\n", 8000, (7, 32), (8, 6)), (b"#!AMR-WB\n", 16000, (8, 61), (9, 6))
NO_DATA = b"\x7c"


def frames(codec):
    """1 s of sound, 2 s of pause and 1 s of sound. Any bits are a valid frame of speech, which sounds like noise."""
    _, _, speech, descriptor = codec
    rng = np.random.default_rng(0)

    def frame(frame_type, size):
        return bytes([frame_type << 3 | 4]) + rng.bytes(size - 1)

    pause = [NO_DATA if number % 8 else frame(*descriptor) for number in range(100)]
    return [frame(*speech) for _ in range(50)] + pause + [frame(*speech) for _ in range(50)]


def in_3gp(content, frames_a_packet):
    file = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(file, "w", format="mov") as target:
        stream = target.add_stream_from_template(source.streams.audio[0], opaque=True)
        packets = [packet for packet in source.demux() if packet.size]
        for first in range(0, len(packets), frames_a_packet):
            joined = av.Packet(b"".join(map(bytes, packets[first : first + frames_a_packet])))
            joined.stream, joined.time_base = stream, packets[first].time_base
            joined.pts = joined.dts = packets[first].pts
            joined.duration = frames_a_packet * packets[first].duration
            target.mux(joined)
    return file.getvalue()


def sounding(samples):
    return samples.reshape(200, -1).any(axis=1).tolist()


EXPECTED = [True] * 50 + [False] * 100 + [True] * 50


@pytest.mark.parametrize("codec", [NARROW, WIDE])
def test_a_silence_frame_is_20_ms_of_silence(codec):
    content = codec[0] + b"".join(frames(codec))
    samples, rate = read_audio(content)
    assert (samples.shape, sounding(samples)) == ((1, 4 * codec[1]), EXPECTED)
    np.testing.assert_array_equal(read_audio(in_3gp(content, 1))[0], samples)
    piped = [block.samples for block in PipeDecoder(io.BufferedReader(Pipe(content)))]
    np.testing.assert_array_equal(np.hstack(piped), samples)
    with open_audio(content) as audio:
        late = np.hstack(list(audio.blocks(2.5, 3.5)))
    assert np.flatnonzero(late)[0] / rate == pytest.approx(0.5, abs=0.02)


def test_a_packet_may_hold_speech_and_silence():
    assert sounding(read_audio(in_3gp(WIDE[0] + b"".join(frames(WIDE)), 8))[0]) == EXPECTED


def test_one_channel_may_pause_while_another_speaks():
    left = frames(NARROW)
    right = left[100:] + left[:100]
    content = b"#!AMR_MC1.0\n" + (2).to_bytes(4, "little") + b"".join(map(bytes.__add__, left, right))
    assert [sounding(each) for each in read_audio(content)[0]] == [EXPECTED, EXPECTED[100:] + EXPECTED[:100]]


def test_damage_is_not_taken_for_silence():
    with pytest.raises(AudioError, match="damaged"):
        read_audio(NARROW[0] + b"".join(frames(NARROW)[:50]) + b"\xff" * 500)


@pytest.mark.parametrize("container_format", ["ogg", "webm"])
@pytest.mark.parametrize("as_sent", [False, True])
def test_opus_keeps_its_times_through_a_pause(container_format, as_sent):
    """In a pause the encoder's packets are empty. A recording of WebRTC has only every 20th of them."""
    samples = np.concatenate([tone(seconds=1), np.zeros(3 * RATE, "f4"), tone(seconds=1)])
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    options = {"page_duration": "1"} if container_format == "ogg" else {}
    with av.open(file := io.BytesIO(), "w", format=container_format, options=options) as container:
        stream = container.add_stream("libopus", rate=RATE, layout="mono")
        for number, packet in enumerate([*stream.encode(frame), *stream.encode(None)]):
            if not 60 <= number < 190:
                container.mux(packet)
            elif not as_sent or number % 20 == 0:
                empty = av.Packet(bytes(packet)[:1])
                empty.stream, empty.time_base, empty.duration = stream, packet.time_base, packet.duration
                empty.pts = empty.dts = packet.pts
                container.mux(empty)
    np.testing.assert_allclose(sound_spans(read_audio(file.getvalue())[0][0], RATE), [[0, 1], [4, 5]], atol=0.03)
