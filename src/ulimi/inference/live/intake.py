"""A live call's audio on its way to the speech detector: from chunks of any size to ticks with a decision per step."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulimi.audio.raw import BYTES_PER_SAMPLE, Encoding, decode_raw
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.audio.samples import ChunkScaler, check_rate
from ulimi.common.arrays import Floats, Mask
from ulimi.common.errors import UsageError
from ulimi.vad.detector import Detector, Method

TICK_SECONDS = 0.2
"""Audio is handled in ticks of this length, so the size of the chunks changes nothing."""


class Tick(NamedTuple):
    """The detector's output for one tick of audio, which it lags by its look-ahead."""

    samples: Floats
    """(steps, STEP), at 16 kHz."""
    speech: Mask
    """(steps,)"""
    call_seconds: float
    """The audio that had arrived by the end of the tick."""


class Intake:
    """Decodes one side of a call and finds its speech. The ticks wait in `detected` until they are taken."""

    def __init__(self, rate: int, encoding: Encoding, method: Method) -> None:
        check_rate(rate)
        if encoding not in BYTES_PER_SAMPLE:
            raise UsageError(f"the encoding {encoding!r:.40} is not known. Give one of {', '.join(BYTES_PER_SAMPLE)}")
        self._rate, self._encoding, self._method = rate, encoding, method
        self._scaler, self._odd_bytes = ChunkScaler(), b""
        self._tick_samples, self._samples_so_far = round(TICK_SECONDS * rate), 0
        self._partial_tick: Floats = np.zeros(0, np.float32)
        self.received: deque[Floats] = deque()
        """Ticks (1, samples) at the call's rate, which the detector has yet to hear."""
        self.detected: deque[Tick] = deque()
        self._start_signal()

    def receive(self, chunk: bytes | NDArray[Any]) -> None:
        """Decode a chunk, and keep it for `detect_speech`."""
        samples = np.concatenate([self._partial_tick, self._decode(chunk)])
        whole = len(samples) // self._tick_samples * self._tick_samples
        self.received.extend(samples[:whole].reshape(-1, 1, self._tick_samples))
        self._partial_tick = samples[whole:].copy()

    @staticmethod
    def detect_speech(intakes: Sequence["Intake"]) -> None:
        """Run the detector on the next tick of each call that has one, all in one batch."""
        ready = [each for each in intakes if each.received]
        blocks = [each._resampler.feed(each.received.popleft()) for each in ready]
        for each, steps in zip(ready, Detector.feed_all([each._detector for each in ready], blocks), strict=True):
            each._add_tick(*steps, arrived=each._tick_samples)

    def flush(self) -> None:
        """Decide on the partial tick and the look-ahead, as at the end of a recording. More audio may follow."""
        block = self._resampler.feed(self._partial_tick[None], last=True)
        self._add_tick(*self._detector.feed(block), arrived=len(self._partial_tick))
        self._add_tick(*self._detector.flush(), arrived=0)
        self._partial_tick = self._partial_tick[:0]
        self._start_signal()

    def _start_signal(self) -> None:
        self._resampler, self._detector = Resampler(self._rate, WIDE_RATE, 1), Detector(1, self._method)

    def _add_tick(self, samples: Floats, speech: Mask, *, arrived: int) -> None:
        self._samples_so_far += arrived
        self.detected.append(Tick(samples[0], speech[0], self._samples_so_far / self._rate))

    def _decode(self, chunk: bytes | NDArray[Any]) -> Floats:
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = self._odd_bytes + bytes(chunk)
            whole = len(data) - len(data) % BYTES_PER_SAMPLE[self._encoding]
            self._odd_bytes = data[whole:]
            return decode_raw(data[:whole], self._encoding)
        samples = np.asarray(chunk)
        if samples.size != max(samples.shape, default=1) and samples.size:
            raise UsageError(f"the chunk has shape {samples.shape}. Give mono samples, with a stream for each side")
        return self._scaler.as_float(samples.ravel())
