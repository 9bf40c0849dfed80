"""Where decoded frames lie in time, as a player shows it: audio may start late, and may have gaps."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import av
from av.container import InputContainer

from ulimi.audio.ffmpeg.containers import demuxer_name
from ulimi.common.errors import TooLongError

MIN_GAP_SECONDS = 0.2
"""Timestamps are rounded, and some codecs' run a frame early or late, so less than this is no gap."""
_MIN_FURTHER_GAP_SECONDS = 0.015  # in a pause Opus sends a lone frame every 0.4 s, and the last gap has any length
MAX_GAP_SECONDS = 2 * 3600.0
"""By how much a recording's gaps may exceed its sound. Filling them takes time, which a tiny file must not command."""
BROADCAST_DEMUXERS = ("mpegts", "mpeg")
"""The clocks of these formats restart wherever recordings were joined."""
_BACKWARD_RESTART_SECONDS = 1.0  # a smaller step back is jitter, which later frames make up
_FORWARD_RESTART_SECONDS = 600.0  # of a broadcast clock; a smaller step forward is lost reception
# Other formats store no times. FFmpeg makes some up, and gets them wrong where the rate changes.
_TIMESTAMPED = (*BROADCAST_DEMUXERS, "asf", "avi", "flv", "matroska", "mov", "mxf", "nut", "ogg", "rm", "wtv")


def frame_seconds(frame: av.AudioFrame) -> float:
    return frame.samples / frame.sample_rate


class TrackClock:
    """Compares a track's timestamps with the audio decoded so far. Time 0 is the start of the earliest track."""

    def __init__(self, container: InputContainer, stream: av.AudioStream) -> None:
        self.tick = float(stream.time_base or 0)
        """Seconds in one unit of its timestamps."""
        self._timestamped = demuxer_name(container) in _TIMESTAMPED
        self._broadcast = demuxer_name(container) in BROADCAST_DEMUXERS
        self._container_start = math.inf if container.start_time is None else container.start_time / av.time_base
        self._started = self._after_gap = False
        self.origin = 0.0
        """The timestamp of time 0, in seconds. Known from the first frame on."""
        self.seconds = 0.0
        """The time at which the latest frame ends."""

    def timestamp(self, frame: av.AudioFrame) -> float | None:
        """Return the frame's timestamp in seconds, by the container's own clock."""
        return None if frame.pts is None else frame.pts * self.tick

    def start_of(self, first: av.AudioFrame) -> float:
        """Take the track's first frame, and return the time at which it starts."""
        timestamp = self.timestamp(first) or 0.0
        self.origin = self._container_start if timestamp - self._container_start > MIN_GAP_SECONDS else timestamp
        self._started = True
        return timestamp - self.origin

    def advance(self, frame: av.AudioFrame) -> float:
        """Take the next frame, and return the seconds of silence that come before it."""
        if not self._started:
            self.start_of(frame)
        gap = 0.0
        if self._timestamped and (pts := frame.pts) is not None:
            ahead = pts * self.tick - self.origin - self.seconds
            if self.is_restart(ahead):
                self.origin += ahead
            elif ahead > (_MIN_FURTHER_GAP_SECONDS if self._after_gap else MIN_GAP_SECONDS):
                gap = ahead
        self._after_gap = gap > 0
        self.seconds += gap + frame_seconds(frame)
        return gap

    def is_restart(self, step: float) -> bool:
        """Whether timestamps that move by so many seconds have started again."""
        return step < -_BACKWARD_RESTART_SECONDS or (self._broadcast and step > _FORWARD_RESTART_SECONDS)

    def restarts(self, packets: Iterable["av.Packet[Any]"]) -> bool:
        """Whether the clock restarts among these packets. If so, a timestamp does not say where a packet lies."""
        timestamps = (packet.pts * self.tick for packet in packets if packet.pts is not None)
        return any(self.is_restart(later - earlier) for earlier, later in itertools.pairwise(timestamps))


def check_gaps(gap_seconds: float, sound_seconds: float) -> None:
    """Refuse a total of gaps that is past the limit."""
    if gap_seconds - sound_seconds > MAX_GAP_SECONDS:
        raise TooLongError(
            f"its timestamps leave {gap_seconds / 3600:.1f} hours without sound, and the limit is "
            f"{MAX_GAP_SECONDS / 3600:g}. Close the gaps with: ffmpeg -i IN OUT.wav"
        )
