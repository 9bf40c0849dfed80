"""Long recordings: sampling against hearing everything, and one timeline on two cores."""

import functools
import json
import math

import av
import numpy as np
from common import CORPUS, ULIMI, best_seconds, measure, mono, work_folder

import ulimi
from ulimi.audio.resample import WIDE_RATE, resample

HOUR = 3600
HOURS = {  # the language, and the codec's name, rate, layout and bits a second
    "hour.mp3": ("es", "libmp3lame", 44100, "stereo", 128_000),
    "hour.opus": ("nl", "libopus", 48000, "mono", 24_000),
}


def _clips():
    return ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips


@functools.cache
def _speech(language):
    """All of a language's clips, end to end."""
    return np.concatenate([mono(clip.path, WIDE_RATE) for clip in _clips() if clip.language == language])


def _made_once(name, write):
    if not (path := work_folder() / "long-files" / name).exists():
        path.parent.mkdir(exist_ok=True)
        write(unfinished := path.with_stem("unfinished"))
        unfinished.rename(path)
    return path


def _write_hour(language, codec, rate, layout, bit_rate, path):
    """The language's few minutes are encoded once, and their packets are repeated."""
    samples = np.tile(resample(_speech(language), WIDE_RATE, rate), (av.AudioLayout(layout).nb_channels, 1))
    frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
    frame.sample_rate, frame.pts = rate, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout, bit_rate=bit_rate)
        encoded = stream.encode(frame)
        first, size = encoded[0].pts, encoded[0].duration
        for number in range(math.ceil(HOUR * rate / size)):
            packet = av.Packet(bytes(encoded[number % len(encoded)]))
            packet.stream, packet.time_base, packet.duration = stream, encoded[0].time_base, size
            packet.pts = packet.dts = first + number * size
            container.mux(packet)


def _hour(name):
    return _made_once(name, functools.partial(_write_hour, *HOURS[name]))


def listen():
    """Calls in a process whose encoder is open, and then whole commands."""
    model = ulimi.load(effort="fast")
    model.warm_up()
    yield "An hour, at fast", "Speech heard", "Call: seconds, against all", "Times faster", "Command", "Times faster"
    for name, (language, _, rate, layout, _) in HOURS.items():
        path, command = _hour(name), [*ULIMI, "identify", "--effort", "fast", "--format", "json"]
        calls = [
            best_seconds(functools.partial(model.identify, path, listen=listen), repeats)
            for listen, repeats in [(None, 2), ("all", 1)]
        ]
        runs = [measure(*command, path), measure(*command, path, "--listen", "all")]
        sampled, whole = (json.loads(run.output) for run in runs)
        assert sampled["language"] == whole["language"] == language
        yield (
            f"{path.suffix[1:]}, {layout} at {rate / 1000:g} kHz, in {sampled['name']}",
            f"{sampled['speech_seconds']:.0f} s of {whole['speech_seconds']:.0f} s",
            "{:.1f}, {:.1f}".format(*calls),
            f"{calls[1] / calls[0]:.1f}",
            f"{runs[0].seconds:.1f}, {runs[1].seconds:.1f}",
            f"{runs[1].seconds / runs[0].seconds:.1f}",
        )
