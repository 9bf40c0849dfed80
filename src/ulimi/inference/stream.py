"""A verdict during a call."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulimi.audio.decode import as_float, check_rate
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.audio.telephone import BYTES_PER_SAMPLE, Encoding, decode_raw
from ulimi.common.arrays import Floats, Mask, log_softmax
from ulimi.common.errors import UsageError
from ulimi.decision.smoothing import SWITCH_NATS, capped
from ulimi.inference.recognizer import Evidence, Recognizer, pooled
from ulimi.inference.results import Result, Verdict
from ulimi.inference.stopping import StoppingRule
from ulimi.vad.detector import Detector
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import WindowBuilder

TICK_SECONDS = 0.2
"""Audio is handled in ticks of this length, so the size of the chunks changes nothing."""
_PAUSE_SECONDS = 2.0  # after this much quiet the caller is waiting for an answer, and no second look will come
_LATEST_SHARE = 0.7  # of a look, against the one before: a lucky peak should not end the call
_SURE_UNKNOWN, _UNKNOWN_AFTER_SECONDS = -3.0, 4.0
_FOLLOW_SECONDS = 4.0


class Stream:
    """Takes one side of a call in chunks. Get one from `Model.stream`. It is for one thread at a time."""

    def __init__(
        self, recognizer: Recognizer, rate: int, encoding: Encoding, patience: StoppingRule, follow: bool
    ) -> None:
        check_rate(rate)
        if encoding not in BYTES_PER_SAMPLE:
            raise UsageError(f"the encoding {encoding!r:.40} is not known. Give one of {', '.join(BYTES_PER_SAMPLE)}")
        self._recognizer, self._rate, self._encoding, self._patience, self._follow = (
            recognizer,
            rate,
            encoding,
            patience,
            follow,
        )
        self._resampler, self._detector = Resampler(rate, WIDE_RATE, 1), Detector(1, recognizer.ensemble.recipe.speech)
        self._builder = WindowBuilder()
        self._odd_bytes, self._waiting = b"", np.zeros(0, np.float32)
        self._samples, self._ended = 0, False
        self._settled: list[Evidence] = []  # the sum of the finished windows, if any
        self._look: tuple[Floats, float] | None = None
        self._looked_at = 0.0
        self._leads = np.zeros(len(recognizer.labels))
        self.verdict = Verdict(status="no_speech")

    @property
    def done(self) -> bool:
        """Whether more audio would change nothing."""
        return self._ended or (self.verdict.final and not self._follow)

    def feed(self, chunk: bytes | NDArray[Any]) -> Verdict:
        """Take mono samples, or bytes in the stream's encoding, and return the verdict so far."""
        if self.done:
            return self.verdict
        samples, size = np.concatenate([self._waiting, self._decode(chunk)]), round(TICK_SECONDS * self._rate)
        whole = len(samples) // size * size
        for tick in samples[:whole].reshape(-1, 1, size):
            self._samples += size
            self._take(*self._detector.feed(self._resampler.feed(tick)))
            if self._samples >= self._patience.deadline * self._rate and not self.verdict.final:
                self._conclude()
            if self.done:
                break
        self._waiting = samples[whole:].copy()
        return self.verdict

    def finish(self) -> Verdict:
        """The call has ended: the final verdict, from whatever was heard."""
        if not self.done:
            self._samples += len(self._waiting)
            self._take(*self._detector.feed(self._resampler.feed(self._waiting[None], last=True)))
            self._take(*self._detector.flush())
            if not self.verdict.final:
                self._conclude()
        self._ended = True
        return self.verdict

    def listen(self, chunks: Iterable[bytes | NDArray[Any]]) -> Iterator[Verdict]:
        """Feed `chunks` until they end or no more are needed, and yield each new verdict."""
        shown = self.verdict
        for chunk in chunks:
            if self.feed(chunk) is not shown:
                yield (shown := self.verdict)
            if self.done:
                break
        if self.finish() is not shown:
            yield self.verdict

    def _decode(self, chunk: bytes | NDArray[Any]) -> Floats:
        if isinstance(chunk, bytes | bytearray | memoryview):
            data = self._odd_bytes + bytes(chunk)
            whole = len(data) - len(data) % BYTES_PER_SAMPLE[self._encoding]
            self._odd_bytes = data[whole:]
            return decode_raw(data[:whole], self._encoding)
        samples = np.asarray(chunk)
        if samples.size != max(samples.shape, default=1) and samples.size:
            raise UsageError(f"the chunk has shape {samples.shape}. Give mono samples, with a stream for each side")
        return as_float(samples.ravel())

    def _take(self, samples: Floats, speech: Mask) -> None:
        if self.done:
            return
        finished = [self._recognizer.ensemble.hear(window) for window in self._builder.feed(samples[0], speech[0])]
        if self.verdict.final:
            for evidence in finished:
                self._watch(evidence)
            return
        if finished:
            self._settled = [pooled([*self._settled, *finished])]
        spoken, paused = self._spoken, self._builder.quiet_steps * STEP_SECONDS >= _PAUSE_SECONDS
        # Looks are a second of speech apart at first, and two from the fourth on.
        due = math.floor(self._looked_at) + (1 if self._looked_at < 4 else 2)
        if spoken >= self._patience.max_speech:
            self._conclude()
        elif spoken >= due or (paused and spoken > self._looked_at):
            self._reconsider(paused=paused)

    @property
    def _spoken(self) -> float:
        return self._builder.spoken_steps * STEP_SECONDS

    def _weigh(self) -> tuple[Floats, float] | None:
        evidence = [*self._settled, *map(self._recognizer.ensemble.hear, self._builder.rest())]
        return self._recognizer.weigh(pooled(evidence)) if evidence else None

    def _reconsider(self, *, paused: bool) -> None:
        before, self._look, self._looked_at = self._look, self._weigh(), self._spoken
        if self._look is None:
            return
        logs, known = self._look
        before = self._look if paused else before
        if before is None:
            self._announce(self._recognizer.result(logs, known, self._spoken), final=False)
            return
        agreed = logs.argmax() == before[0].argmax()
        logs = log_softmax(np.log(_LATEST_SHARE * np.exp(logs) + (1 - _LATEST_SHARE) * np.exp(before[0]) + 1e-300))
        result = self._recognizer.result(logs, known, self._spoken)
        sure = agreed and known >= 0 and np.exp(logs.max()) >= self._patience.target
        stranger = max(known, before[1]) < _SURE_UNKNOWN and self._spoken >= _UNKNOWN_AFTER_SECONDS
        # What is shown changes only when two looks in a row say so.
        if sure or stranger or result.language == self.verdict.language or (agreed and (known < 0) == (before[1] < 0)):
            self._announce(result, final=bool(sure or stranger))

    def _conclude(self) -> None:
        look = self._weigh()
        self._announce(self._recognizer.result(*look, self._spoken) if look else Result(status="no_speech"), final=True)

    def _announce(self, result: Result, *, final: bool) -> None:
        changed, seconds = self.verdict.final, round(self._samples / self._rate, 2)
        self.verdict = Verdict(**vars(result), final=final, changed=changed, call_seconds=seconds)
        if final:
            self._leads[:], self._settled = 0, []
            self._builder = self._builder if changed else WindowBuilder(_FOLLOW_SECONDS)

    def _watch(self, evidence: Evidence) -> None:
        """Page's test for a change: each language's lead over the verdict, which never falls below zero."""
        logs, known = self._recognizer.weigh(evidence)
        current = (
            logs[self._recognizer.labels.index(self.verdict.language)] if self.verdict.language else -SWITCH_NATS / 2
        )
        self._leads = np.maximum(self._leads + capped(logs) - max(current, capped(logs).min()), 0) * (known >= 0)
        self._settled = [pooled([*self._settled, evidence])] if self._leads[logs.argmax()] > 0 else []
        if self._settled and self._leads.max() > 2 * SWITCH_NATS:
            result = self._recognizer.result(*self._recognizer.weigh(self._settled[0]), self._settled[0].seconds)
            if result.language not in (None, self.verdict.language):
                self._announce(result, final=True)
