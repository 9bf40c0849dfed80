"""A verdict during a call."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulimi.audio.raw import BYTES_PER_SAMPLE, Encoding, decode_raw
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.audio.samples import ChunkScaler, check_rate
from ulimi.common.arrays import Floats, Mask
from ulimi.common.errors import UsageError
from ulimi.decision.candidates import Posterior
from ulimi.decision.smoothing import SWITCH_NATS, capped
from ulimi.inference.ensemble import Evidence, pooled
from ulimi.inference.growing import GrowingFeatures
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Result, Verdict
from ulimi.inference.stopping import PAUSE_SECONDS, CallProgress, StoppingRule
from ulimi.vad.detector import Detector
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.windows import MIN_SPEECH_SECONDS, Window, WindowBuilder

TICK_SECONDS = 0.2
"""Audio is handled in ticks of this length, so the size of the chunks changes nothing."""
_LATEST_WEIGHT = 0.7  # of an estimate, against the one before: a lucky peak should not end the call
_FOLLOW_WINDOW_SECONDS = 4.0


class Stream:
    """Takes one side of a call in chunks. Get one from `Model.stream`. It is for one thread at a time.

    `feed` is `receive`, `detect_speech` and `catch_up` in turn. A server calls those itself, so that it can run the
    detector for many calls at once and needs a thread only when a call is due to be scored.
    """

    def __init__(self, recognizer: Recognizer, rate: int, encoding: Encoding, rule: StoppingRule, follow: bool) -> None:
        check_rate(rate)
        if encoding not in BYTES_PER_SAMPLE:
            raise UsageError(f"the encoding {encoding!r:.40} is not known. Give one of {', '.join(BYTES_PER_SAMPLE)}")
        self._recognizer, self._rule, self._follow = recognizer, rule, follow
        self._rate, self._encoding = rate, encoding
        self._resampler, self._detector = Resampler(rate, WIDE_RATE, 1), Detector(1, recognizer.ensemble.recipe.speech)
        self._builder, self._scaler = WindowBuilder(method=recognizer.ensemble.recipe.speech), ChunkScaler()
        self._odd_bytes, self._waiting = b"", np.zeros(0, np.float32)
        self._received: deque[Floats] = deque()  # ticks, at the call's rate
        self._detected: deque[tuple[Floats, Mask]] = deque()  # the detector's output for each tick
        self._tick_samples, self._samples, self._ended = round(TICK_SECONDS * rate), 0, False
        self._unscored: list[Window] = []
        self._finished: list[Evidence] = []  # the sum of the finished windows, if any
        self._estimate: Posterior | None = None
        self._scored_speech = 0.0  # seconds, at the latest estimate
        self._first_stage_only = False  # whether that estimate was
        self._features = GrowingFeatures()
        self._change_scores = np.zeros(len(recognizer.labels))
        self.verdict = Verdict(status="no_speech")
        self.hurried = False
        """While this is set, estimates are 2 s apart and a cascade stops at its lightest stage.

        A server sets it when its cores are full.
        """

    @property
    def done(self) -> bool:
        """Whether more audio would change nothing."""
        return self._ended or (self.verdict.final and not self._follow)

    def feed(self, chunk: bytes | NDArray[Any]) -> Verdict:
        """Take mono samples, or bytes in the stream's encoding, and return the verdict so far."""
        self.receive(chunk)
        while self._received and not self.done:
            self.detect_speech([self], max_ticks=1)
            self.catch_up()
        self._received.clear()
        return self.verdict

    def receive(self, chunk: bytes | NDArray[Any]) -> None:
        """Decode a chunk, and keep it for `detect_speech`."""
        if not self.done:
            samples = np.concatenate([self._waiting, self._decode(chunk)])
            whole = len(samples) // self._tick_samples * self._tick_samples
            self._received.extend(samples[:whole].reshape(-1, 1, self._tick_samples))
            self._waiting = samples[whole:].copy()

    @staticmethod
    def detect_speech(streams: Sequence["Stream"], max_ticks: int | None = None) -> None:
        """Run the detector on what the streams have received, a tick of each in one batch."""
        for _ in range(max_ticks or max((len(stream._received) for stream in streams), default=0)):
            ready = [stream for stream in streams if stream._received]
            ticks = [stream._resampler.feed(stream._received.popleft()) for stream in ready]
            for stream, steps in zip(ready, Detector.feed_all([each._detector for each in ready], ticks), strict=True):
                stream._detected.append(steps)

    def needs_scoring(self) -> bool:
        """Take in the detector's output up to the first tick that calls for `catch_up`, and say if there is one."""
        while not self.done:
            if self._is_due():
                return True
            if not self._detected:
                break
            self._samples += self._tick_samples
            self._add_steps(*self._detected.popleft())
        return False

    def catch_up(self) -> Verdict:
        """Do the scoring that is due, which is the slow part, and return the verdict so far."""
        while self.needs_scoring():
            self._respond()
        return self.verdict

    def finish(self) -> Verdict:
        """The call has ended: the final verdict, from whatever speech there was."""
        if not self.done:
            self._samples += len(self._waiting)
            last_tick = self._detector.feed(self._resampler.feed(self._waiting[None], last=True))
            for steps in (last_tick, self._detector.flush()):
                self._add_steps(*steps)
                self.catch_up()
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
        return self._scaler.as_float(samples.ravel())

    def _add_steps(self, samples: Floats, speech: Mask) -> None:
        """Take the detector's steps (1, steps, STEP) with their decisions."""
        self._unscored += self._builder.feed(samples[0], speech[0])
        if not self._builder.spoken_steps:  # none yet, or a blip was taken back
            self._estimate, self._scored_speech = None, 0.0

    def _is_due(self) -> bool:
        if self._unscored or self.verdict.final:
            return bool(self._unscored)
        progress = self._progress
        estimate_due = self._rule.estimate_due(progress, self._scored_speech, hurried=self.hurried)
        return estimate_due or self._rule.limit_reached(progress)

    def _respond(self) -> None:
        """Do the first thing that `_is_due`."""
        if self._unscored:
            evidence = self._extract(self._unscored.pop(0), self.hurried)
            if self.verdict.final:
                self._test_for_change(evidence)
            else:
                self._finished = pooled([*self._finished, evidence])
        elif self._rule.limit_reached(self._progress):
            self._conclude()
        else:
            self._update(self._progress)

    @property
    def _progress(self) -> CallProgress:
        speech = self._builder.spoken_steps * STEP_SECONDS
        return CallProgress(
            audio=self._samples / self._rate,
            speech=speech if speech >= MIN_SPEECH_SECONDS else 0.0,
            silence=self._builder.quiet_steps * STEP_SECONDS,
        )

    def _extract(self, window: Window, first_stage_only: bool) -> Evidence:
        stages = self._recognizer.stages
        return self._recognizer.ensemble.extract(window, stages[:1] if first_stage_only else stages, self._features)

    def _score(self, speech_seconds: float, *, first_stage_only: bool = False) -> Posterior:
        """The posterior of all the speech so far. It is not computed again where that would give the same."""
        first_stage_only |= self.hurried
        more_stages = self._first_stage_only and not first_stage_only and len(self._recognizer.stages) > 1
        if self._estimate is None or speech_seconds > self._scored_speech or more_stages:
            rest = [self._extract(window, first_stage_only) for window in self._builder.rest()]
            self._estimate = self._recognizer.score([*self._finished, *rest])
            self._scored_speech, self._first_stage_only = speech_seconds, first_stage_only
        return self._estimate

    def _update(self, progress: CallProgress) -> None:
        # The first estimate cannot end the call while the caller is talking, so it is not worth a larger encoder.
        previous, paused = self._estimate, progress.silence >= PAUSE_SECONDS
        latest = self._score(progress.speech, first_stage_only=previous is None and not paused)
        if paused:
            previous = latest
        if previous is None:
            self._announce(self._recognizer.decide(latest, progress.speech), final=False)
            return
        blend = np.logaddexp(latest.logs + np.log(_LATEST_WEIGHT), previous.logs + np.log(1 - _LATEST_WEIGHT))
        result = self._recognizer.decide(replace(latest, logs=blend), progress.speech)
        agreed = bool(latest.logs.argmax() == previous.logs.argmax())
        odds = latest.known_log_odds, previous.known_log_odds
        final = self._rule.is_confident(result.probability, agreed=agreed)
        final |= self._rule.is_clearly_unknown(odds, progress.speech)
        # The language that is shown changes only when two estimates in a row say so.
        if final or result.language == self.verdict.language or (agreed and (odds[0] < 0) == (odds[1] < 0)):
            self._announce(result, final=final)

    def _conclude(self) -> None:
        speech = self._progress.speech
        result = self._recognizer.decide(self._score(speech), speech) if speech else Result(status="no_speech")
        self._announce(result, final=True)

    def _announce(self, result: Result, *, final: bool) -> None:
        changed, seconds = self.verdict.final, round(self._samples / self._rate, 2)
        self.verdict = Verdict(**vars(result), final=final, changed=changed, call_seconds=seconds)
        if final:
            self._change_scores[:], self._finished = 0, []
            if not changed:
                self._builder = WindowBuilder(_FOLLOW_WINDOW_SECONDS, self._recognizer.ensemble.recipe.speech)
                self._features = GrowingFeatures()  # the new builder counts its steps from 0 again

    def _test_for_change(self, evidence: Evidence) -> None:
        """Page's CUSUM test: each language's summed log-likelihood ratio against the verdict, never below zero."""
        posterior, named = self._recognizer.score([evidence]), self.verdict.language
        logs = capped(posterior.logs)
        current = logs[self._recognizer.codes.index(named)] if named else max(-SWITCH_NATS / 2, logs.min())
        self._change_scores = np.maximum(self._change_scores + logs - current, 0) * (posterior.known_log_odds >= 0)
        self._finished = pooled([*self._finished, evidence]) if self._change_scores[logs.argmax()] > 0 else []
        if self._finished and self._change_scores.max() > 2 * SWITCH_NATS:
            seconds = sum(each.seconds for each in self._finished)
            result = self._recognizer.decide(self._recognizer.score(self._finished), seconds)
            if result.language not in (None, named):
                self._announce(result, final=True)
