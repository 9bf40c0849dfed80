"""The grid of windows on which everything is scored: stretches of speech, with the long pauses taken out."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ulimi.audio.decode import Audio
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.vad.detector import VARIANTS, Detector, Method
from ulimi.vad.network import FRAME, HOP, STEP, STEP_SECONDS, band_powers

WINDOW_SECONDS = 10.0
MARGIN_STEPS = 5  # of quiet kept on each side of speech, so that weak sounds and deltas are whole
MIN_SPEECH_SECONDS = 0.2  # less than this in a whole recording is no speech
# A blip is taken back if, for this share of the steps that follow it, other sound comes within so many dB of it.
_BLIP_LOUD_SHARE, _BLIP_FOLLOWING_STEPS, _BLIP_DB = 0.5, 125, 10.0


@dataclass(frozen=True)
class Window:
    """Speech from one channel, with a margin around each stretch of it."""

    samples: Floats
    """The audio at 16 kHz, with the shape (steps * STEP,)."""
    speech: Mask
    """For each step, true for speech and false for margin."""
    steps: Ints
    """For each step, its index in the recording."""

    @property
    def seconds(self) -> float:
        """Seconds of speech, without the margins."""
        return float(self.speech.sum()) * STEP_SECONDS

    def part(self, start: int, stop: int) -> "Window":
        """Return the window's own steps from `start` up to `stop`."""
        return Window(self.samples[start * STEP : stop * STEP], self.speech[start:stop], self.steps[start:stop])

    def then(self, later: "Window") -> "Window":
        """Return this window followed by `later`."""
        return Window(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(later).values(), strict=True)))

    def excerpt(self, seconds: float, skip: float = 0.0) -> "Window":
        """Return `seconds` of speech after the first `skip`, or as much as there is."""
        spoken = np.flatnonzero(self.speech)
        first = min(round(skip / STEP_SECONDS), len(spoken) - 1)
        stop = first + max(round(seconds / STEP_SECONDS), 1)
        return self.part(spoken[first] if first else 0, spoken[stop] if stop < len(spoken) else len(self.speech))


class _Step(NamedTuple):
    samples: Floats
    speech: bool
    position: int


class WindowBuilder:
    """Gathers one channel's speech into windows of about `seconds`, ending at a pause where there is one.

    The first notes of a piece of music can pass for a word, since the detector cannot yet hear what follows. So a
    blip, a little speech with none before it, is taken back if sound about as loud carries on after it.
    `spoken_steps` then returns to 0.
    """

    def __init__(self, seconds: float = WINDOW_SECONDS, method: Method = "trained") -> None:
        self._max_blip_steps = VARIANTS[method].max_blip_steps if method in VARIANTS else 0
        self._following: list[Floats] = []  # the samples of each step since a blip
        self._size = round(seconds / STEP_SECONDS)
        # A window is cut only once half of another is held, so that no recording ends in a stub.
        self._cut_at, self._shortest = self._size * 3 // 2, self._size * 2 // 3
        self._held: list[_Step] = []
        self._pre_roll: deque[_Step] = deque(maxlen=MARGIN_STEPS)
        self._position, self.quiet_steps = 0, MARGIN_STEPS
        self.spoken_steps = 0

    def feed(self, samples: Floats, speech: Mask) -> list[Window]:
        """Take the detector's samples (steps, STEP) and decisions (steps,), and return finished windows."""
        windows = []
        for step, spoken in zip(samples, speech.tolist(), strict=True):
            self.quiet_steps = 0 if spoken else self.quiet_steps + 1
            if spoken:
                self._held.extend(self._pre_roll)
                self._pre_roll.clear()
                self.spoken_steps += 1
            # A copy, since a view would keep its whole block alive.
            (self._held if self.quiet_steps <= MARGIN_STEPS else self._pre_roll).append(
                _Step(step.copy(), spoken, self._position)
            )
            self._position += 1
            if 0 < self.spoken_steps <= self._max_blip_steps:
                self._check_blip(step)
            if spoken and len(self._held) >= self._cut_at:
                pauses = [n for n in range(self._shortest, self._size) if not self._held[n].speech]
                cut = pauses[-1] + 1 if pauses else self._size
                windows.append(_joined(self._held[:cut]))
                del self._held[:cut]
        return windows

    def _check_blip(self, step: Floats) -> None:
        if not self.quiet_steps:
            self._following.clear()
        elif self.quiet_steps <= _BLIP_FOLLOWING_STEPS:
            self._following.append(step.copy())
        if self.quiet_steps == _BLIP_FOLLOWING_STEPS:
            blip = [_power(held.samples) for held in self._held if held.speech]
            following = np.quantile([_power(each) for each in self._following], 1 - _BLIP_LOUD_SHARE)
            if len(blip) == self.spoken_steps and following > np.mean(blip) * 10 ** (-_BLIP_DB / 10):
                self._held.clear()
                self.spoken_steps = 0

    def rest(self) -> list[Window]:
        """Return the window in the making, if there is one. It stays held."""
        return [_joined(self._held)] if self.spoken_steps * STEP_SECONDS >= MIN_SPEECH_SECONDS else []


def _power(step: Floats) -> float:
    """Return the power of one step's samples in the detector's band."""
    return float(band_powers(np.pad(step, (0, FRAME - HOP))).sum())


def _joined(steps: list[_Step]) -> Window:
    samples, speech, positions = zip(*steps, strict=True)
    return Window(np.concatenate(samples), np.array(speech), np.array(positions))


def detect(
    audio: Audio, channels: list[int], method: Method, start: float = 0.0, end: float | None = None
) -> Iterator[tuple[Floats, Mask]]:
    """Yield the detector's samples and decisions for `channels` of a recording, from `start` to `end` seconds."""
    resampler, detector = Resampler(audio.rate, WIDE_RATE, len(channels)), Detector(len(channels), method)
    rows = slice(None) if channels == list(range(audio.channels)) else channels  # a slice makes no copy
    yield from map(detector.feed, resampler.convert(block[rows] for block in audio.blocks(start, end)))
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
    """Yield each window of a recording, with its channel."""
    builders = [WindowBuilder(seconds, method) for _ in channels]
    for samples, speech in detect(audio, channels, method, start, end):
        for row, channel in enumerate(channels):
            yield from ((channel, window) for window in builders[row].feed(samples[row], speech[row]))
    for channel, builder in zip(channels, builders, strict=True):
        yield from ((channel, window) for window in builder.rest())
