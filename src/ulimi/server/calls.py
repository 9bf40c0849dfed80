"""Live calls, whatever the protocol: admission, inference off the event loop, stored verdicts and the webhook."""

import asyncio
import contextlib
import hmac
import json
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ulimi.audio.telephone import BYTES_PER_SAMPLE, Encoding
from ulimi.common.errors import UlimiError
from ulimi.inference.results import Verdict
from ulimi.inference.stream import TICK_SECONDS
from ulimi.model.model import Model
from ulimi.server.config import KEPT_SECONDS, KEPT_VERDICTS, STREAMS_FOR_EACH_CORE, Config

_GRACE_SECONDS = 30.0  # on the clock, past a call's deadline: a trickle of audio must not hold a place for ever
_TICKS_AT_ONCE = 5  # audio that arrives faster than real time takes turns with the other calls
_WEBHOOKS_IN_FLIGHT, _WEBHOOK_WAITS = 256, (0, 1, 4)

_log = logging.getLogger("ulimi")


class Overloaded(UlimiError):
    """Every place for a call is taken."""


class CallRegistry:
    def __init__(self, model: Model, config: Config) -> None:
        self.model, self.config = model, config
        self.pool = ThreadPoolExecutor(config.jobs, "call")
        self.open_ids: set[str] = set()
        self._places = config.max_streams or STREAMS_FOR_EACH_CORE * config.jobs
        self._verdicts: OrderedDict[str, tuple[float, dict[str, Any]]] = OrderedDict()
        self._webhooks: set[asyncio.Task[None]] = set()
        self._client = httpx.AsyncClient(timeout=5, trust_env=False) if config.webhook else None
        self.registry = registry = CollectorRegistry()
        self.results = Counter("ulimi_results", "Final results.", ["source", "status"], registry=registry)
        self.failures = Counter("ulimi_failures", "Refused calls and lost webhooks.", ["kind"], registry=registry)
        self.work = Histogram("ulimi_work_seconds", "Waiting and working on audio.", ["source"], registry=registry)
        self._open = Gauge("ulimi_open_streams", "Calls that are open.", registry=registry)

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        """Room for one connection, or `Overloaded` at once."""
        if not self._places:
            self.failures.labels("overloaded").inc()
            raise Overloaded("too many open calls. Try again shortly")
        self._places -= 1
        try:
            with self._open.track_inprogress():
                yield
        finally:
            self._places += 1

    def verdict(self, call_id: str) -> dict[str, Any] | None:
        when, verdict = self._verdicts.get(call_id, (0.0, None))
        return verdict if time.monotonic() - when < KEPT_SECONDS else None

    def record(self, call_id: str, source: str, verdict: Verdict) -> dict[str, Any]:
        body, now = {"id": call_id, **verdict.to_dict()}, time.monotonic()
        self._verdicts[call_id] = now, body
        self._verdicts.move_to_end(call_id)
        while len(self._verdicts) > KEPT_VERDICTS or now - next(iter(self._verdicts.values()))[0] > KEPT_SECONDS:
            self._verdicts.popitem(last=False)
        if verdict.final:
            self.results.labels(source, verdict.status).inc()
            if self._client and len(self._webhooks) < _WEBHOOKS_IN_FLIGHT:
                self._webhooks.add(task := asyncio.create_task(self._deliver(self._client, json.dumps(body).encode())))
                task.add_done_callback(self._webhooks.discard)
            elif self._client:
                self.failures.labels("webhook").inc()
        return body

    async def _deliver(self, client: httpx.AsyncClient, body: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        if self.config.token:
            headers["X-Ulimi-Signature"] = hmac.digest(self.config.token.encode(), body, "sha256").hex()
        for wait in _WEBHOOK_WAITS:
            await asyncio.sleep(wait)
            with contextlib.suppress(httpx.HTTPError, httpx.InvalidURL):
                (await client.post(str(self.config.webhook), content=body, headers=headers)).raise_for_status()
                return
        self.failures.labels("webhook").inc()
        _log.warning("the webhook did not take a verdict in %d tries", len(_WEBHOOK_WAITS))

    async def close(self) -> None:
        if self._webhooks:
            await asyncio.wait(self._webhooks, timeout=3)
        if self._client:
            await self._client.aclose()
        self.pool.shutdown(wait=False, cancel_futures=True)


class Call:
    """One connection's call. It has a verdict from `begin` on, and a final one after `end`."""

    def __init__(self, calls: CallRegistry, source: str) -> None:
        self._calls, self._source = calls, source
        self.id: str | None = None
        self._stream = calls.model.stream()  # until the protocol has named the rate
        self._waiting, self._tick_bytes, self._bytes_left = bytearray(), 1, 0.0
        self._shown: Verdict | None = None
        self._heard_at = time.monotonic()
        self._ends_at = self._heard_at + calls.config.idle_seconds

    def begin(self, call_id: str) -> None:
        if self.id or call_id in self._calls.open_ids:
            raise UlimiError("that call is open already")
        self.id, self._ends_at = call_id, time.monotonic() + self._calls.config.deadline + _GRACE_SECONDS
        self._calls.open_ids.add(call_id)
        self._news()

    def tune(self, rate: int, encoding: Encoding, **asked: Any) -> None:
        """Say what the audio is. `asked` replaces the server's own settings for streams."""
        config = self._calls.config
        options = config.model_dump(include={"languages", "prior", "closed_set", "target", "max_speech", "deadline"})
        options |= {"prior": None} if "languages" in asked else {}
        options |= asked
        self._stream = self._calls.model.stream(rate, encoding=encoding, **options)
        self._shown = self._shown and self._stream.verdict
        self._tick_bytes = round(TICK_SECONDS * rate) * BYTES_PER_SAMPLE[encoding]
        self._bytes_left = config.max_audio_seconds * rate * BYTES_PER_SAMPLE[encoding]
        longest = (
            config.max_audio_seconds if asked.get("follow") else min(options["deadline"], config.max_audio_seconds)
        )
        self._ends_at = time.monotonic() + longest + _GRACE_SECONDS

    @property
    def over(self) -> bool:
        return self._stream.done or self._bytes_left < 0

    @property
    def patience(self) -> float:
        """Seconds that the client still has to send audio."""
        return min(self._heard_at + self._calls.config.idle_seconds, self._ends_at) - time.monotonic()

    async def hear(self, audio: bytes) -> AsyncIterator[dict[str, Any]]:
        """Yield each new verdict."""
        self._waiting += audio
        while len(self._waiting) >= self._tick_bytes and not self.over:
            size = min(len(self._waiting) // self._tick_bytes, _TICKS_AT_ONCE) * self._tick_bytes
            await self._work(self._stream.feed, bytes(self._waiting[:size]))
            del self._waiting[:size]
            self._bytes_left -= size
            if news := self._news():
                yield news
        self._heard_at = time.monotonic() if audio else self._heard_at

    async def end(self) -> dict[str, Any] | None:
        """The final verdict, if it is new. Safe to call twice."""
        if self.id is None:
            return None
        try:
            if not self._stream.done:
                await self._work(self._stream.feed, bytes(self._waiting[: self._tick_bytes]))
                await self._work(self._stream.finish)
            return self._news()
        finally:
            self._calls.open_ids.discard(self.id)
            self.id = None

    async def _work(self, work: Callable[..., object], *arguments: object) -> None:
        with self._calls.work.labels(self._source).time():
            await asyncio.get_running_loop().run_in_executor(self._calls.pool, work, *arguments)

    def _news(self) -> dict[str, Any] | None:
        if self._stream.verdict is self._shown or self.id is None:
            return None
        self._shown = self._stream.verdict
        return self._calls.record(self.id, self._source, self._shown)
