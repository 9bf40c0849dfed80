"""The grid of windows on which everything is scored: stretches of speech, with the long pauses taken out."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ulimi.audio.decode import Audio
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.vad.detector import Detector, Method
from ulimi.vad.network import STEP, STEP_SECONDS

WINDOW_SECONDS = 10.0
MARGIN_STEPS = 5  # of quiet kept on each side of speech, so that weak sounds and deltas are whole
MIN_SPEECH_SECONDS = 0.2  # less than this in a whole recording is no speech


@dataclass(frozen=True)
class Window:
    samples: Floats
    """16 kHz, a whole number of steps."""
    speech: Mask
    """For each step, whether it is speech or margin."""
    steps: Ints
    """For each step, its place in the recording."""

    @property
    def seconds(self) -> float:
        """Of speech."""
        return float(self.speech.sum()) * STEP_SECONDS

    def part(self, start: int, stop: int) -> "Window":
        return Window(self.samples[start * STEP : stop * STEP], self.speech[start:stop], self.steps[start:stop])

    def then(self, later: "Window") -> "Window":
        return Window(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(later).values(), strict=True)))

    def excerpt(self, seconds: float, skip: float = 0.0) -> "Window":
        """`seconds` of speech after the first `skip`, or as much as there is."""
        spoken = np.flatnonzero(self.speech)
        first = min(round(skip / STEP_SECONDS), len(spoken) - 1)
        stop = first + max(round(seconds / STEP_SECONDS), 1)
        return self.part(spoken[first] if first else 0, spoken[stop] if stop < len(spoken) else len(self.speech))


class WindowBuilder:
    """Gathers one channel's speech into windows of about `seconds`, ending at a pause where there is one."""

    def __init__(self, seconds: float = WINDOW_SECONDS) -> None:
        self._size = round(seconds / STEP_SECONDS)
        self._held: list[tuple[Floats, bool, int]] = []
        self._lead: deque[tuple[Floats, bool, int]] = deque(maxlen=MARGIN_STEPS)
        self._position, self.quiet_steps = 0, MARGIN_STEPS
        self.spoken_steps = 0

    def feed(self, samples: Floats, speech: Mask) -> list[Window]:
        """Take steps (steps, STEP) from the detector, and return the windows that they complete."""
        windows = []
        for step, spoken in zip(samples, speech.tolist(), strict=True):
            self.quiet_steps = 0 if spoken else self.quiet_steps + 1
            if spoken:
                self._held.extend(self._lead)
                self._lead.clear()
                self.spoken_steps += 1
            # A copy, since a view would keep its whole block alive.
            (self._held if self.quiet_steps <= MARGIN_STEPS else self._lead).append(
                (step.copy(), spoken, self._position)
            )
            self._position += 1
            if spoken and len(self._held) >= self._size * 3 // 2:  # so that no recording ends in a stub
                pauses = [n for n in range(self._size * 2 // 3, self._size) if not self._held[n][1]]
                cut = pauses[-1] + 1 if pauses else self._size
                windows.append(_joined(self._held[:cut]))
                del self._held[:cut]
        return windows

    def rest(self) -> list[Window]:
        """The window in the making, if there is one. It stays held."""
        return [_joined(self._held)] if self.spoken_steps * STEP_SECONDS >= MIN_SPEECH_SECONDS else []


def _joined(steps: list[tuple[Floats, bool, int]]) -> Window:
    samples, speech, places = zip(*steps, strict=True)
    return Window(np.concatenate(samples), np.array(speech), np.array(places))


def detect(
    audio: Audio, channels: list[int], method: Method, start: float = 0.0, end: float | None = None
) -> Iterator[tuple[Floats, Mask]]:
    """The detector's output for `channels` of a recording, block by block."""
    resampler, detector = Resampler(audio.rate, WIDE_RATE, len(channels)), Detector(len(channels), method)
    yield from map(detector.feed, resampler.convert(block[channels] for block in audio.blocks(start, end)))
    yield detector.flush()


def windows_of(
    audio: Audio,
    channels: list[int],
    method: Method,
    *,
    start: float = 0.0,
    end: float | None = None,
    seconds: float = WINDOW_SECONDS,
) -> Iterator[tuple[int, Window]]:
    """Each window of a recording, with its channel."""
    builders = [WindowBuilder(seconds) for _ in channels]
    for samples, speech in detect(audio, channels, method, start, end):
        for row, channel in enumerate(channels):
            yield from ((channel, window) for window in builders[row].feed(samples[row], speech[row]))
    for channel, builder in zip(channels, builders, strict=True):
        yield from ((channel, window) for window in builder.rest())
