"""What the adapters share: a `Stream` that runs off the event loop, and gives one verdict for each turn."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Literal, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ulimi.common.errors import UsageError
from ulimi.inference.live.intake import TICK_SECONDS
from ulimi.inference.live.stream import Stream
from ulimi.inference.options import RecognitionKeywords
from ulimi.inference.results import Verdict
from ulimi.model.model import Model

_INT16_SCALE = 32768


class _Audio(NamedTuple):
    samples: NDArray[np.int16]
    """(samples, channels)"""
    rate: int


class TurnListener:
    """An adapter passes on its framework's audio and events, which never waits, and reads `verdicts` in a task."""

    def __init__(self, model: Model, switched: Iterable[str], **options: Unpack[RecognitionKeywords]) -> None:
        """`switched` holds the languages for which the user has given a recogniser or a voice."""
        if strays := set(switched) - set(model.recognizer(**options).codes):
            raise UsageError(f"{min(strays)!r} is not a candidate's code. Correct it, or add it to `languages`")
        self._model, self._options = model, options
        self._events: asyncio.Queue[_Audio | Literal["start", "end"]] = asyncio.Queue()
        self._pending, self._rate, self._channels = bytearray(), 0, 1
        self._closed = False
        self.agent_is_speaking = False
        """While this is set the caller's side counts as silent, since it may carry the agent's echo."""

    def hear(self, audio: bytes, rate: int, channels: int) -> None:
        """Take a frame of the caller's audio, as interleaved 16-bit samples."""
        if (rate, channels) != (self._rate, self._channels):
            self._send_pending()
            self._rate, self._channels = rate, channels
        self._pending += bytes(len(audio)) if self.agent_is_speaking else audio
        if len(self._pending) >= TICK_SECONDS * rate * channels * np.int16().itemsize:
            self._send_pending()

    def start_turn(self) -> None:
        """Note that the framework has heard the caller start."""
        self._send("start")

    def end_turn(self) -> None:
        """Note that the framework has heard the caller stop."""
        self._send_pending()
        self._send("end")

    async def verdicts(self) -> AsyncIterator[Verdict]:
        """Yield the verdict at the end of each turn. Between turns, or with no turn detector, yield each new final one.

        Nothing comes during a turn, since a recogniser that is switched then loses the caller's words.
        """
        stream: Stream | None = None
        rate, in_turn, shown = 0, False, Verdict(status="no_speech")
        try:
            while True:
                event = await self._events.get()
                if isinstance(event, _Audio):
                    if stream is None or event.rate != rate:
                        stream, rate = await asyncio.to_thread(self._open, event.rate), event.rate
                    verdict = await asyncio.to_thread(stream.feed, event.samples.mean(axis=1) / _INT16_SCALE)
                    if verdict.final and verdict is not shown and not in_turn:
                        yield (shown := verdict)
                    continue
                in_turn = event == "start"
                if stream is not None and not in_turn:
                    # A language that was found during the turn need not wait for the rest of it to be scored.
                    early = stream.verdict
                    if is_early := early.final and early.language != shown.language:
                        yield early
                    shown = await asyncio.to_thread(stream.end_turn)
                    if not is_early or shown.language != early.language:
                        yield shown
        finally:
            self._closed = True

    def _open(self, rate: int) -> Stream:
        return self._model.stream(rate, follow=True, **self._options)

    def _send_pending(self) -> None:
        if self._pending:
            self._send(_Audio(np.frombuffer(bytes(self._pending), np.int16).reshape(-1, self._channels), self._rate))
            self._pending.clear()

    def _send(self, event: _Audio | Literal["start", "end"]) -> None:
        if not self._closed:  # or audio that nobody reads would pile up for the rest of the call
            self._events.put_nowait(event)
