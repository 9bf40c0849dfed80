"""Samples of each talker's speech from across a long recording, in an order that keeps them evenly spread.

They are found by seeking where there is plenty of speech. Otherwise the detector scans the whole recording, which
costs far less than scoring it, and misses nothing.
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ulimi.audio.channels import distinct_channels_in
from ulimi.audio.decode import Audio, open_audio
from ulimi.audio.excerpts import Excerpts
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.common.arrays import Floats
from ulimi.inference.recordings.talkers import Talkers
from ulimi.vad.detector import Method
from ulimi.vad.network import STEP
from ulimi.vad.parts import equal_parts
from ulimi.vad.windows import Window, windows_of

SAMPLE_SECONDS = 5.0
"""The length of an excerpt of audio, and so the most speech in a sample."""
_LEAST_EXCERPT_SECONDS = 0.5  # of audio, at the end of a recording
_DOUBTFUL_SECONDS = 3.0  # of speech in an excerpt; hold music never passed for as much
_OPENING_EXCERPTS = 24  # which show the talkers, and how much each speaks
_MIN_SPOKEN_EXCERPTS = 6  # among those, for a talker to be sampled by seeking
_SEED = 0  # fixed, so that a recording always gives the same samples


class Sample(NamedTuple):
    window: Window
    total_seconds: float
    """The length of the talker's speech in the whole recording, as far as this sample and those before it tell."""


def spread(numbers: range, rng: random.Random) -> Iterator[int]:
    """Every number once. The first two come from different halves, the first four from different quarters, and so on.

    Within its part each is drawn at random, since even steps could fall in with turns that come at a regular pace.
    """
    if len(numbers) <= 1:
        yield from numbers
        return
    middle = math.ceil(len(numbers) / 2)
    halves = [spread(numbers[:middle], rng), spread(numbers[middle:], rng)]
    if rng.random() < 0.5:
        halves.reverse()
    for _ in range(middle):
        for half in halves:
            yield from itertools.islice(half, 1)


class SeekingSampler:
    """Takes samples of each talker by seeking. `only` is the one channel to hear, if the user gave one."""

    def __init__(self, audio: Audio, excerpts: Excerpts, method: Method, only: int | None) -> None:
        self._audio, self._excerpts, self._method = audio, excerpts, method
        self._count = math.ceil(excerpts.seconds / SAMPLE_SECONDS)
        opening = {number: self._read(number) for number in itertools.islice(self._order(), _OPENING_EXCERPTS)}
        self._talkers = Talkers.choose(audio, distinct_channels_in(audio, opening.values(), WIDE_RATE), only)
        self.channels = self._talkers.channels
        self._opening = [self._speech(number, samples) for number, samples in opening.items()]

    def has_more_speech_than(self, seconds: float) -> bool:
        """Whether every talker seems to have that much, from the opening excerpts."""
        openings = (list(self._samples(channel, self._opening)) for channel in self.channels)
        return all(len(each) >= _MIN_SPOKEN_EXCERPTS and each[-1].total_seconds > seconds for each in openings)

    def samples(self, channel: int) -> Iterator[Sample]:
        numbers = itertools.islice(self._order(), len(self._opening), None)
        later = (self._speech(number, self._read(number)) for number in numbers)
        return self._samples(channel, itertools.chain(self._opening, later))

    def _order(self) -> Iterator[int]:
        return spread(range(self._count), random.Random(_SEED))

    def _read(self, number: int) -> Floats:
        """An excerpt as (channels, samples), at 16 kHz."""
        block = self._excerpts.read(number * SAMPLE_SECONDS, (number + 1) * SAMPLE_SECONDS)
        return Resampler(self._audio.rate, WIDE_RATE, self._audio.channels).feed(block, last=True)

    def _speech(self, number: int, samples: Floats) -> dict[int, Window]:
        """An excerpt's speech, by channel.

        Music can pass for a little speech until the detector has heard some of it, so where there is only a little,
        the detector is given the excerpt before as well.
        """
        windows = self._detect(samples)
        if number == 0 or not 0 < sum(each.seconds for each in windows.values()) < _DOUBTFUL_SECONDS:
            return windows
        before = self._read(number - 1)
        return {
            channel: window.part(int(np.searchsorted(window.steps, before.shape[1] // STEP)), len(window.steps))
            for channel, window in self._detect(np.concatenate([before, samples], axis=1)).items()
        }

    def _detect(self, samples: Floats) -> dict[int, Window]:
        """An excerpt's window on each channel that has speech. It is too short to hold two."""
        if samples.shape[1] < _LEAST_EXCERPT_SECONDS * WIDE_RATE:
            return {}
        with open_audio(samples, WIDE_RATE) as excerpt:
            return dict(windows_of(excerpt, self._talkers.decoded, self._method))

    def _samples(self, channel: int, excerpts: Iterable[dict[int, Window]]) -> Iterator[Sample]:
        seconds = 0.0
        for count, windows in enumerate(excerpts, 1):
            if (window := windows.get(channel)) and window.seconds:
                seconds += window.seconds
                yield Sample(window, seconds * self._count / count)


class Reservoir:
    """One talker's windows during a scan: all of them up to `whole_seconds` of speech, and samples of more.

    The speech is cut into short parts, and one is kept at random from each run of `_stride`. When twice `size` are
    held the runs are doubled, so memory does not grow with the recording.
    """

    def __init__(self, whole_seconds: float, size: int) -> None:
        self._whole_seconds, self._size = whole_seconds, size
        self._rng = random.Random(_SEED)
        self._kept: list[Window] = []
        self._stride, self._offered, self._seconds = 1, 0, 0.0
        self.windows: list[Window] = []
        """All the windows so far, or none once there is too much speech."""

    @property
    def is_whole(self) -> bool:
        return self._seconds <= self._whole_seconds

    def add(self, window: Window) -> None:
        self._seconds += window.seconds
        self.windows.append(window)
        while self.windows and not self.is_whole:
            window = self.windows.pop(0)
            for part in equal_parts(window.seconds, math.ceil(window.seconds / SAMPLE_SECONDS)):
                self._offer(window.excerpt(*part) if part else window)

    def _offer(self, part: Window) -> None:
        if self._offered == 2 * self._size * self._stride:
            self._kept = [self._kept[n + (self._rng.random() < 0.5)] for n in range(0, len(self._kept), 2)]
            self._stride *= 2
        run, place = divmod(self._offered, self._stride)
        self._offered += 1
        if self._rng.random() * (place + 1) < 1:  # so that each part of a run is as likely to stay
            self._kept[run:] = [Window(np.copy(part.samples), part.speech, part.steps)]  # a view would keep the rest

    def samples(self) -> Iterator[Sample]:
        return (Sample(self._kept[number], self._seconds) for number in spread(range(len(self._kept)), self._rng))


def scan(talkers: Talkers, method: Method, whole_seconds: float, size: int) -> dict[int, Reservoir]:
    """A `Reservoir` for each talker, from one pass over the recording."""
    reservoirs = {channel: Reservoir(whole_seconds, size) for channel in talkers.channels}
    for channel, window in talkers.windows(method):
        reservoirs[channel].add(window)
    return reservoirs
