"""A verdict during a call: `Intake` finds the speech, and `CallJudge` decides on it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from ulimi.audio.raw import Encoding
from ulimi.inference.live.intake import Intake
from ulimi.inference.live.judge import CallJudge
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Verdict
from ulimi.inference.stopping import StoppingRule


class Stream:
    """Takes one side of a call in chunks. Get one from `Model.stream`. It is for one thread at a time."""

    def __init__(self, recognizer: Recognizer, rate: int, encoding: Encoding, rule: StoppingRule, follow: bool) -> None:
        self._intake = Intake(rate, encoding, recognizer.ensemble.recipe.speech)
        self._judge = CallJudge(recognizer, rule, follow)

    @property
    def verdict(self) -> Verdict:
        """The verdict so far. It is the same object until there is a new one."""
        return self._judge.verdict

    @property
    def done(self) -> bool:
        """Whether more audio would change nothing."""
        return self._judge.done

    def feed(self, chunk: bytes | NDArray[Any]) -> Verdict:
        """Take mono samples, or bytes in the stream's encoding, and return the verdict so far."""
        if not self.done:
            self._intake.receive(chunk)
            self._judge_received()
        return self.verdict

    def end_turn(self) -> Verdict:
        """Judge the caller's turn now, with no wait for a pause. Call it when your turn detector fires.

        A first verdict is final if it names a language. With `follow`, `changed` says whether this turn changed it.
        """
        if self._judge_to_the_end():
            self._judge.end_turn()
        return self.verdict

    def finish(self) -> Verdict:
        """End the call, and return the final verdict from whatever speech there was."""
        if self._judge_to_the_end():
            self._judge.end_call()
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

    def _judge_received(self) -> None:
        # A tick at a time, so that nothing after a final verdict goes through the detector.
        while self._intake.received and not self.done:
            Intake.detect_speech([self._intake])
            self._judge.catch_up(self._intake.detected)
        self._intake.received.clear()

    def _judge_to_the_end(self) -> bool:
        """Judge the audio that the detector still holds too, and say whether the call is open after it."""
        self._judge_received()
        if not self.done:
            self._intake.flush()
            self._judge.catch_up(self._intake.detected)
        return not self.done


class ServedStream(Stream):
    """A `Stream` whose `feed` comes in steps: `receive`, `detect_speech`, and `catch_up` if it `needs_scoring`.

    With those a server runs the detector for many calls at once, and needs a thread only when a call is to be scored.
    """

    @property
    def hurried(self) -> bool:
        """A server sets this when its cores are full. See `CallJudge.hurried`."""
        return self._judge.hurried

    @hurried.setter
    def hurried(self, hurried: bool) -> None:
        self._judge.hurried = hurried

    def receive(self, chunk: bytes | NDArray[Any]) -> None:
        """Decode a chunk, and keep it for `detect_speech`."""
        if not self.done:
            self._intake.receive(chunk)

    @staticmethod
    def detect_speech(streams: Sequence["ServedStream"]) -> None:
        """Run the detector on all that the streams have received, a tick of each in one batch."""
        intakes = [stream._intake for stream in streams]
        while any(intake.received for intake in intakes):
            Intake.detect_speech(intakes)

    def needs_scoring(self) -> bool:
        """Take in the detector's output up to the first tick that calls for `catch_up`, and say if there is one."""
        return self._judge.listen_until_due(self._intake.detected) is not None

    def catch_up(self) -> Verdict:
        """Do the scoring that is due, which is the slow part, and return the verdict so far."""
        self._judge.catch_up(self._intake.detected)
        return self.verdict
