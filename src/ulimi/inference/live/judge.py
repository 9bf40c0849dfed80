"""From a live call's speech to its verdicts: the first final one, and then each change of language."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ulimi.common.arrays import Mask
from ulimi.decision.candidates import Posterior
from ulimi.decision.turns import after_turn, mixture
from ulimi.inference.live.echo_gate import EchoGate
from ulimi.inference.live.growing import GrowingTurn
from ulimi.inference.live.intake import Tick
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Result, Verdict
from ulimi.inference.stopping import (
    PAUSE_SECONDS,
    SHORTEST_TURN_SECONDS,
    CallProgress,
    StoppingRule,
    midway_estimate_due,
    turn_has_ended,
)
from ulimi.inference.turns import Turn
from ulimi.vad.network import STEP_SECONDS

_LATEST_WEIGHT = 0.7  # of an estimate, against the one before: a lucky peak should not end the call
_CHANGE_PROBABILITY = 0.4  # that a turn's language is chosen afresh, whatever that of the turn before
# The probabilities from which another language replaces a final verdict: during a turn, and at its end.
_SURE_MIDWAY, _SURE_AT_END = 0.8, 0.6
_SURE_OF_UNKNOWN = 0.9  # higher, since a short turn that is merely unclear leans toward unknown


def _quiet_steps_after(quiet_steps: int, speech: Mask) -> int:
    """The count of steps since the last speech, once these further steps have passed."""
    return int(speech[::-1].argmax()) if speech.any() else quiet_steps + len(speech)


class CallJudge:
    """Every estimate is of the present turn, with the earlier turns as its prior."""

    def __init__(self, recognizer: Recognizer, rule: StoppingRule, follow: bool) -> None:
        self._recognizer, self._rule, self._follow = recognizer, rule, follow
        self._gate = EchoGate()
        self._call_seconds, self._ended = 0.0, False
        self._quiet_steps = self._line_quiet_steps = 0  # since the caller's speech, and since that or an echo
        self._forget_speech()
        self.verdict = self._last_turn_verdict = Verdict(status="no_speech")
        self.hurried = False
        """While this is set, there are fewer estimates and a cascade stops at its lightest stage."""

    @property
    def done(self) -> bool:
        """Whether more audio would change nothing."""
        return self._ended or (self.verdict.final and not self._follow)

    def listen_until_due(self, ticks: deque[Tick]) -> Callable[[], None] | None:
        """Take ticks, which is quick, until some scoring is due. Return that work, or None if the ticks run out."""
        while not self.done:
            if work := self._work_due():
                return work
            if not ticks:
                break
            self._add(ticks.popleft())
        return None

    def catch_up(self, ticks: deque[Tick]) -> None:
        """Take all the ticks, and do the scoring that falls due on the way."""
        while work := self.listen_until_due(ticks):
            work()

    def end_turn(self) -> None:
        """Judge the turn on the word of the user's turn detector, which also vouches for a faint caller."""
        if self.verdict.final:
            self._close_turn()
            if self.verdict is self._last_turn_verdict or not self.verdict.changed:
                self._confirm()
        elif self._progress.speech:
            result = self._decide(self._estimate())
            self._announce(result, final=result.status == "ok")
            if self._follow:
                self._start_turn()
        self._last_turn_verdict = self.verdict

    def end_call(self) -> None:
        """Judge the speech that is left, so that the verdict is final."""
        if self.verdict.final:
            self._close_turn()
        else:
            self._conclude()
        self._ended = True

    def _forget_speech(self) -> None:
        self._turn = GrowingTurn(self._recognizer)
        self._earlier: Posterior | None = None  # what was believed at the end of the turn before
        self._earlier_seconds = 0.0  # of speech, in the earlier turns since the last change of language
        self._previous: Posterior | None = None  # the estimate before, until the verdict is final
        self._spoken: dict[int, Posterior] = {}  # for each candidate that the caller has used, its latest turn
        self._rate_fault: str | None = None
        self._rate_checked_seconds = 0.0  # of speech, in the longest turn whose sample rate was checked

    def _add(self, tick: Tick) -> None:
        ticks, was_echo = self._gate.feed(tick)
        if was_echo:
            self._forget_speech()
        for samples, speech, _ in ticks:
            self._turn.add(samples, speech)
            self._quiet_steps = _quiet_steps_after(self._quiet_steps, speech)
        self._line_quiet_steps = _quiet_steps_after(self._line_quiet_steps, tick.speech)
        self._call_seconds = tick.call_seconds
        if not self._progress.speech and self._progress.silence >= PAUSE_SECONDS:
            self._gate, self._previous = EchoGate(), None  # a blip that came to nothing sets no level for the caller

    @property
    def _progress(self) -> CallProgress:
        speech = self._earlier_seconds + self._turn.seconds
        return CallProgress(self._call_seconds, speech, self._quiet_steps * STEP_SECONDS, self._gate.is_faint)

    def _work_due(self) -> Callable[[], None] | None:
        call, settled = self._progress, self.verdict.final
        turn = replace(call, speech=self._turn.seconds)
        # An echo shows that the other side is talking. So the caller is not waiting for us, and will speak again.
        waiting = call if self.verdict.language else replace(call, silence=self._line_quiet_steps * STEP_SECONDS)
        if not settled and self._rule.limit_reached(waiting):
            return self._conclude
        if self._follow and turn_has_ended(turn, settled=settled):
            return self._close_turn
        if settled:
            is_due = not self.hurried and midway_estimate_due(turn.speech, self._turn.scored_seconds)
            return self._look_for_change if is_due else None
        return self._update if self._rule.estimate_due(turn, self._turn.scored_seconds, hurried=self.hurried) else None

    def _estimate(self, *, first_stage_only: bool = False) -> Posterior:
        """What is believed about the present turn, or about the one before if this one has no speech yet."""
        if self._has_wrong_rate():
            self._turn.skip_estimate()
            return self._recognizer.candidates.prior()
        if self._earlier is not None and not self._turn.seconds:
            return self._earlier
        alone = self._turn.score(first_stage_only=first_stage_only or self.hurried)
        if self._earlier is None:
            return alone
        # Callers go back to the languages that they have used, so those share the weight of the turn before.
        likely = [self._earlier, *self._spoken.values()]
        return after_turn(mixture(likely, [1.0] * len(likely)), alone, self._recognizer.candidates, _CHANGE_PROBABILITY)

    def _has_wrong_rate(self) -> bool:
        """The longest turn so far decides, until a final verdict has named a language."""
        is_named = self.verdict.final and self.verdict.language is not None
        if not is_named and self._turn.seconds > self._rate_checked_seconds:
            self._rate_fault, self._rate_checked_seconds = self._turn.rate_fault(), self._turn.seconds
        return self._rate_fault is not None

    def _decide(self, posterior: Posterior, seconds: float | None = None) -> Result:
        """The result for a posterior. By default it counts all the speech since the last change of language."""
        return Turn(posterior, seconds or self._progress.speech, fault=self._rate_fault).result(self._recognizer)

    def _update(self, *, turn_ended: bool = False) -> None:
        """Make an estimate toward the first final verdict."""
        progress = self._progress
        paused = turn_ended or progress.silence >= PAUSE_SECONDS
        # An estimate that cannot end the call is not worth a larger encoder.
        may_end = not progress.faint and (paused or self._previous is not None)
        latest = self._estimate(first_stage_only=not may_end)
        previous, self._previous = latest if paused else self._previous, latest
        if previous is None or self._rate_fault:
            self._announce(self._decide(latest), final=False)
            return
        blend = np.logaddexp(latest.logs + np.log(_LATEST_WEIGHT), previous.logs + np.log(1 - _LATEST_WEIGHT))
        result = self._decide(replace(latest, logs=blend))
        agreed = bool(latest.logs.argmax() == previous.logs.argmax())
        odds = latest.known_log_odds, previous.known_log_odds
        is_sure = self._rule.is_confident(result.probability, agreed=agreed)
        final = may_end and (is_sure or self._rule.is_clearly_unknown(odds, progress.speech))
        # The language that is shown changes only when two estimates in a row say so.
        if final or result.language == self.verdict.language or (agreed and (odds[0] < 0) == (odds[1] < 0)):
            self._announce(result, final=final)

    def _conclude(self) -> None:
        """Give the first final verdict, however unsure it is."""
        result = self._decide(self._estimate()) if self._progress.speech else Result(status="no_speech")
        self._announce(result, final=True)

    def _close_turn(self) -> None:
        if not self.verdict.final:
            self._update(turn_ended=True)
        elif self._turn.seconds < SHORTEST_TURN_SECONDS:
            self._turn = GrowingTurn(self._recognizer)
        else:
            self._look_for_change(turn_ended=True)
        self._start_turn()

    def _start_turn(self) -> None:
        if self._turn.seconds:
            self._earlier, self._earlier_seconds = self._estimate(), self._progress.speech
            if self._earlier.confidence >= _SURE_AT_END and not self._rate_fault:
                self._spoken[int(self._earlier.logs.argmax())] = self._earlier
        self._turn = GrowingTurn(self._recognizer)

    def _look_for_change(self, *, turn_ended: bool = False) -> None:
        """Replace the final verdict if the present turn is surely in another language, or surely in no candidate."""
        result = self._decide(self._estimate(), self._turn.seconds)
        if result.language:
            is_sure = (result.probability or 0) >= (_SURE_AT_END if turn_ended else _SURE_MIDWAY)
            is_change = is_sure and result.language != self.verdict.language
        else:
            is_unknown = turn_ended and (result.unknown_probability or 0) >= _SURE_OF_UNKNOWN
            is_change = is_unknown and self.verdict.status != "unknown"
        if is_change:
            self._earlier_seconds = 0.0
            self._announce(result, final=True, changed=True)

    def _confirm(self) -> None:
        """Give the final verdict again for a turn that did not change it, with new figures if they bear it out."""
        result = self._decide(self._earlier) if self._earlier is not None else None
        if result and (result.status, result.language) == (self.verdict.status, self.verdict.language):
            self._announce(result, final=True)
        else:
            self.verdict = replace(self.verdict, changed=False)

    def _announce(self, result: Result, *, final: bool, changed: bool = False) -> None:
        seconds = round(self._call_seconds, 2)
        self.verdict = Verdict(**vars(result), final=final, changed=changed, call_seconds=seconds)
