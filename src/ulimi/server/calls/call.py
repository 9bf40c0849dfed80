"""One live call, whatever its protocol: its id, its clocks, and its audio on the way to a `ServedStream`."""

import asyncio
import contextlib
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import numpy as np

from ulimi.audio.raw import BYTES_PER_SAMPLE, Encoding
from ulimi.common.arrays import Floats
from ulimi.common.errors import UsageError
from ulimi.inference.live.intake import TICK_SECONDS
from ulimi.inference.live.stream import ServedStream
from ulimi.inference.results import Verdict
from ulimi.server.api import schemas
from ulimi.server.api.parameters import CallParameters
from ulimi.server.collection.collector import OpeningAudio
from ulimi.server.logs import log_event, logger, verdict_fields
from ulimi.server.service import Service

Received = TypeVar("Received")
KEEP_SECONDS = 3600.0
"""How long a verdict can be fetched after its call, and so how long its id is taken."""
_GRACE_SECONDS = 30.0  # on the clock, past a call's deadline: a trickle of audio must not hold a slot for ever
_JITTER_SECONDS = 1.0  # a shorter gap between packets may be the network's, and is not taken for silence
_TICKS_AT_ONCE = 5  # audio that arrives faster than real time takes turns with the other calls
_CALL_ID = re.compile(r"[\w.:@+=~-]{1,200}", re.ASCII)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.ASCII | re.IGNORECASE)


def canonical_id(call_id: str) -> str:
    """Return the id under which a call is stored. A UUID names the same call in either case."""
    return call_id.lower() if _UUID.fullmatch(call_id) else call_id


class Call:
    """A protocol calls `begin` and `set_format` in either order, `receive` and `feed` in turn, `end`, and `close`.

    `on_verdict` gets each new verdict as JSON, after it has been stored.
    """

    def __init__(
        self,
        service: Service,
        protocol: str,
        parameters: CallParameters,
        on_verdict: Callable[[dict[str, Any]], Awaitable[None]] | None = None,
    ) -> None:
        self._service, self._protocol, self._on_verdict = service, protocol, on_verdict
        self._model = service.model  # a reload does not change it during the call
        self._opening: OpeningAudio | None = None
        self.id: str | None = None
        self._verdict = Verdict(status="no_speech")
        self._stream: ServedStream | None = None
        self._failed = self._was_hurried = False
        self._rate = self._sample_bytes = 1
        self._pending = bytearray()  # less than a tick, between calls of `feed`
        self._audio_seconds = 0.0
        self._opened_at = self._last_audio_at = time.monotonic()
        self._last_packet_seconds = self._gap_filled_seconds = 0.0
        self.set_parameters(parameters)

    def set_parameters(self, parameters: CallParameters) -> None:
        """Replace the parameters, before `begin` and `set_format`. Some platforms send them in their first message."""
        self._parameters, self._rule = parameters, parameters.stopping_rule(self._service)
        longest = self._service.config.max_audio_seconds
        longest = longest if parameters.follow else min(self._rule.deadline, longest)
        self._ends_at = self._opened_at + longest + _GRACE_SECONDS

    async def begin(self, call_id: str) -> None:
        """Take the id for this call alone, on every server that shares the store."""
        if not _CALL_ID.fullmatch(call_id):
            raise UsageError(f"the id {call_id!r:.40} cannot be used. Give up to 200 letters, digits and _.:@+=~-")
        call_id = canonical_id(call_id)
        if not await self._service.verdicts.claim(call_id, self._keep_seconds):
            self._service.metrics.failures.labels("duplicate").inc()
            raise UsageError(f"the id {call_id!r} belongs to another call. Give each call an id of its own")
        self.id = call_id
        await self._service.verdicts.save(self._body, self._keep_seconds)

    async def set_format(self, rate: int, encoding: Encoding) -> None:
        """Say what the mono samples given to `feed` are. `rate` is in Hz."""
        options = self._parameters.recognition_options(self._service)

        def open_stream(_hurried: bool) -> ServedStream:
            recognizer = self._model.recognizer(live=True, **options)
            return ServedStream(recognizer, rate, encoding, self._rule, self._parameters.follow)

        self._stream = await self._service.run_for_call(self._protocol, open_stream)
        self._verdict = self._stream.verdict
        self._rate, self._sample_bytes = rate, BYTES_PER_SAMPLE[encoding]
        self._opening = OpeningAudio(rate, encoding) if self._service.collector else None

    @property
    def end_reason(self) -> str | None:
        """Why the server should stop reading now, as the log says it. None while the call goes on."""
        config, now = self._service.config, time.monotonic()
        reasons = {
            "failed": self._failed,
            "verdict": self._stream is not None and self._stream.done,
            "too_long": self._audio_seconds > config.max_audio_seconds or now >= self._ends_at,
            "idle": now - self._last_audio_at >= config.idle_seconds,
            "drain": self._service.state.seconds_to_deadline <= 0,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    async def receive(
        self, read: Callable[[], Awaitable[Received]], while_waiting: Callable[[], Awaitable[None]]
    ) -> Received | None:
        """Return the outcome of `read`, or None once the call should end.

        `read` must be safe to cancel and call again. `while_waiting` runs after each tick in which nothing came.
        """
        await asyncio.sleep(0)  # a flood of small packets never waits for the network, and would starve other calls
        while True:
            await self._fill_gap()
            if self.end_reason:
                return None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    return await read()
            await while_waiting()

    async def feed(self, audio: bytes) -> None:
        if not audio:
            return
        self._pending += audio
        tick_bytes = round(TICK_SECONDS * self._rate) * self._sample_bytes
        self._last_audio_at = time.monotonic()
        while len(self._pending) >= tick_bytes and not self.end_reason:
            await self._feed_pending(min(len(self._pending) // tick_bytes, _TICKS_AT_ONCE) * tick_bytes)
            self._last_audio_at = time.monotonic()  # the server's own delay is not the client's
        if self.end_reason:
            self._pending.clear()
        self._last_packet_seconds, self._gap_filled_seconds = len(audio) / self._sample_bytes / self._rate, 0.0

    async def end_turn(self) -> None:
        """Judge the caller's turn now, since the client's own turn detector says that it is over."""
        await self._feed_pending(len(self._pending))
        await self._advance(None, ServedStream.end_turn)

    async def end(self, error: str | None = None) -> None:
        """Publish a final verdict if there is none yet, and log the call. `error` is what the client did wrong."""
        reason = "error" if error else self.end_reason or "hang_up"
        if self.id is not None:
            await self._feed_pending(len(self._pending))
            await self._advance(None, ServedStream.finish)
            if not self._verdict.final:
                failure = Verdict(status="error", message="the server failed on this call. See its log", final=True)
                await self._publish(failure if self._failed else Verdict(status="no_speech", final=True))
        log_event(
            "call",
            id=self.id,
            protocol=self._protocol,
            **verdict_fields(self._body) if self.id else {},
            seconds=round(time.monotonic() - self._opened_at, 3),
            ended=reason,
            error=error,
        )

    def close(self) -> None:
        """Stop renewing the provisional verdict, which matters if an exception kept `end` from running."""
        if self.id is not None:
            self._service.verdicts.release(self.id)

    async def _fill_gap(self) -> None:
        """Count time with no packets as silence, as on a line that sends nothing while nobody speaks.

        A client that sends long packets is not silent between them, so it is allowed two packets' time.
        """
        gap = time.monotonic() - self._last_audio_at
        allowed = min(max(_JITTER_SECONDS, 2 * self._last_packet_seconds), self._rule.max_silence)
        unfilled = gap - self._gap_filled_seconds
        if self._last_packet_seconds and gap >= allowed and unfilled >= TICK_SECONDS:
            self._gap_filled_seconds = gap
            await self._feed_pending(len(self._pending))
            await self._advance(np.zeros(round(unfilled * self._rate), np.float32))

    async def _feed_pending(self, size: int) -> None:
        if chunk := bytes(self._pending[:size]):
            del self._pending[:size]
            self._audio_seconds += size / self._sample_bytes / self._rate
            if self._opening:
                self._opening.add(chunk, speech_began=self._verdict.speech_seconds > 0)
            await self._advance(chunk)

    async def _advance(
        self, chunk: bytes | Floats | None, judge: Callable[[ServedStream], Verdict] | None = None
    ) -> None:
        """Give the stream more audio to score, or else have `judge` settle it, and publish a verdict that is new."""
        if (stream := self._stream) is None or stream.done or self._failed:
            return

        def score(hurried: bool) -> Verdict:
            stream.hurried = hurried
            if hurried and not self._was_hurried:
                self._was_hurried = True
                self._service.metrics.failures.labels("hurried").inc()
            return judge(stream) if judge else stream.catch_up()

        try:
            if chunk is not None:
                stream.receive(chunk)
                await self._service.detect_speech(stream)
                if not stream.needs_scoring():
                    return
            verdict = await self._service.run_for_call(self._protocol, score)
        except Exception:  # such as running out of memory: the dialplan still needs a final verdict
            logger.exception("call_failed", extra={"fields": {"id": self.id}})
            self._failed = True
            return
        if verdict is not self._verdict:
            await self._publish(verdict)

    async def _publish(self, verdict: Verdict) -> None:
        self._verdict = verdict
        body = self._body
        if verdict.final and self._opening and self._service.collector:
            self._service.collector.offer(body["id"], verdict, body["model"], self._opening)
            self._opening = None
        await self._service.publish(self._protocol, body, self._keep_seconds)
        if self._on_verdict:
            await self._on_verdict(body)

    @property
    def _body(self) -> dict[str, Any]:
        verdict = schemas.Verdict(**vars(self._verdict), id=self.id or "", model=self._model.fingerprint)
        return self._parameters.result_body(verdict)

    @property
    def _keep_seconds(self) -> float:
        """How long to store the call from now: past the latest that it can end, so its id is not free while it runs."""
        still_open = not self._verdict.final or self._parameters.follow
        return KEEP_SECONDS + (max(self._ends_at - time.monotonic(), 0) if still_open else 0)
