"""Writing recordings with chosen tracks, layouts and timestamps, and reading them as from a pipe."""

import io
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
import soundfile
from av.stream import Disposition

RATE = 48000
_FRAME = 960


def tone(hertz=440, seconds=2.0, rate=RATE):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f4")


def pitch(samples, rate):
    return round(np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples), -1)


def sound_spans(samples, rate):
    """The start and end of each stretch of sound, in seconds."""
    loud = np.flatnonzero(np.abs(samples) > 0.1) / rate
    return np.array([[run[0], run[-1]] for run in np.split(loud, np.flatnonzero(np.diff(loud) > 0.15) + 1)])


@dataclass
class TrackPlan:
    parts: dict
    """Samples, mono or (channels, samples), by the second at which they start."""
    layout: str = "mono"
    rate: int = RATE
    flags: int = 0


def encode(container_format, codec, *tracks, video_seconds=0):
    """The bytes of a file. A track is a `TrackPlan`, or mono samples."""
    plans = [each if isinstance(each, TrackPlan) else TrackPlan({0: each}) for each in tracks]
    file, packets = io.BytesIO(), []
    with av.open(file, "w", format=container_format) as container:
        if video_seconds:
            video = container.add_stream("flv" if container_format == "flv" else "mpeg2video", rate=25)
            video.width = video.height = 16
        streams = [container.add_stream(codec, rate=plan.rate, layout=plan.layout) for plan in plans]
        for plan, stream in zip(plans, streams, strict=True):
            stream.disposition = Disposition(plan.flags)
        for plan, stream in zip(plans, streams, strict=True):
            packets += _audio_packets(plan, stream)
        if video_seconds:
            picture = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            for picture.pts in range(25 * video_seconds):
                packets += video.encode(picture)
            packets += video.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


def _audio_packets(plan, stream):
    """Encode the parts end to end, and then move each part's packets to its start."""
    parts = [np.atleast_2d(part) for part in plan.parts.values()]
    samples, packets = np.hstack(parts), []
    for position in range(0, samples.shape[1], _FRAME):
        frame = av.AudioFrame.from_ndarray(samples[:, position : position + _FRAME].copy(), "fltp", plan.layout)
        frame.sample_rate, frame.pts, frame.time_base = plan.rate, position, Fraction(1, plan.rate)
        packets += stream.encode(frame)
    packets += stream.encode(None)
    joins = np.cumsum([0, *(part.shape[1] / plan.rate for part in parts[:-1])])
    for packet in packets:
        part = max(np.searchsorted(joins, float(packet.pts * packet.time_base), "right") - 1, 0)
        packet.pts = packet.dts = packet.pts + round(([*plan.parts][part] - joins[part]) / packet.time_base)
    return packets


def written(samples, rate, file_format="WAV", subtype=None, **options):
    """The bytes of a file that libsndfile writes, from mono samples or (channels, samples)."""
    soundfile.write(file := io.BytesIO(), np.transpose(samples), rate, subtype, format=file_format, **options)
    return file.getvalue()


class Pipe(io.RawIOBase):
    """Cannot seek, and gives a few bytes at a time."""

    def __init__(self, content, size=333):
        self.source, self._size = io.BytesIO(content), size

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.source.readinto(memoryview(buffer)[: self._size])
