"""What one server process holds, whatever the protocol, and whether it can take more work."""

import asyncio
import contextlib
import json
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, get_args

from ulimi.common.effort import Effort
from ulimi.common.languages import code_of
from ulimi.inference.live.stream import ServedStream
from ulimi.model.model import Model
from ulimi.server.api.errors import UnavailableError
from ulimi.server.calls.detection import DetectionBatcher
from ulimi.server.calls.store import open_store
from ulimi.server.calls.verdicts import RENEW_SECONDS, Verdicts
from ulimi.server.calls.webhook import Webhook
from ulimi.server.collection.collector import EXPIRY_CHECK_SECONDS, Collector
from ulimi.server.config import CALLS_PER_CORE, ServerConfig
from ulimi.server.metrics import Metrics
from ulimi.server.process.connections import IdleConnections, raise_descriptor_limit
from ulimi.server.process.state import EXIT_SECONDS, SharedState

Outcome = TypeVar("Outcome")
MAX_QUEUE_SECONDS = 1.0
"""A call's audio that waits longer than this for a thread means that the cores are full."""
HURRY_QUEUE_SECONDS = 0.15
"""A call that has waited longer than this is scored less often and by the light encoder, before verdicts are late."""
BUSY_SECONDS = 1.0
"""How long no upload is taken, once the cores were full."""
_CLOSING_SECONDS = 1.5  # of `EXIT_SECONDS`, left for the log and the interpreter


def _up_to(effort: Effort) -> tuple[Effort, ...]:
    lightest_first = get_args(Effort)
    return lightest_first[: lightest_first.index(effort) + 1]


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        await chore()
        await asyncio.sleep(seconds)


class Service:
    """The model, the threads that run it for calls, the verdict store and the webhook. `worker` counts from 0."""

    def __init__(self, model: Model, config: ServerConfig, state: SharedState, worker: int = 0) -> None:
        self.model, self.config, self.state = model, config, state
        self.metrics = Metrics(state, lambda: self.model.fingerprint)
        self.verdicts = Verdicts(open_store(config.store), self.metrics)
        self.idle = IdleConnections(config.idle_seconds, raise_descriptor_limit())
        self.collector = Collector(Path(config.collect), config, self.metrics) if config.collect else None
        self._webhook = Webhook(config.webhook, config.token, self.metrics) if config.webhook else None
        self._threads = ThreadPoolExecutor(config.cores_per_process, "call")
        self._worker, self._open_calls = worker, 0
        self._max_calls = config.max_streams or CALLS_PER_CORE * config.cores
        self._warm = False
        self._last_late = -math.inf
        self._batcher = DetectionBatcher()
        self._chores: list[asyncio.Task[None]] = []

    @property
    def effort(self) -> Effort:
        return self.config.recognition.effort or self.model.effort

    @property
    def efforts(self) -> tuple[Effort, ...]:
        """The efforts that a request may ask for, which are the server's own and the lighter ones."""
        return _up_to(self.effort)

    def use_model(self, model: Model) -> None:
        """Fetch and open all that a request can need, and then give `model` all new work.

        Open calls keep the model that they began with. Until the first model is ready, work is refused.
        """
        for effort in _up_to(self.config.recognition.effort or model.effort):
            model.warm_up(effort)
        code_of("English")  # loads the table of language names
        _ = model.fingerprint  # hashing the model must not hold up the event loop
        self.model, self._warm = model, True

    async def start(self) -> None:
        """Begin the work that no request asks for. A store that is down stops a new server, but not a new worker."""
        if not self.state.started:
            await self.verdicts.check_writable()
        self._chores.append(asyncio.create_task(_repeat(self.verdicts.renew, RENEW_SECONDS)))
        if self.collector:
            self._chores.append(asyncio.create_task(_repeat(self.collector.delete_expired, EXPIRY_CHECK_SECONDS)))

    def check_ready(self, *, despite_drain: bool = False) -> None:
        if self.state.draining and not despite_drain:
            raise UnavailableError("the server is draining before it stops. Try again shortly")
        if not self._warm:
            raise UnavailableError("the server is starting. Try again shortly")

    @property
    def calls_are_late(self) -> bool:
        """Whether calls have just had to queue for the cores."""
        return time.monotonic() - self._last_late < BUSY_SECONDS

    @contextlib.contextmanager
    def call_slot(self, *, despite_drain: bool = False) -> Iterator[None]:
        """Count one open call, or raise `UnavailableError` at once."""
        self.check_ready(despite_drain=despite_drain)
        if self.state.open_calls >= self._max_calls:
            self.metrics.failures.labels("overloaded").inc()
            raise UnavailableError("too many open calls. Try again shortly")
        self._count_calls(1)
        try:
            yield
        finally:
            self._count_calls(-1)

    async def detect_speech(self, stream: ServedStream) -> None:
        """Run the detector on what `stream` has received, together with other calls."""
        await self._batcher.detect(stream, self._open_calls)

    async def run_for_call(self, protocol: str, work: Callable[[bool], Outcome]) -> Outcome:
        """Run inference off the event loop. `work` is told whether it has queued so long that it must hurry."""
        queued = time.monotonic()

        def timed() -> Outcome:
            now = time.monotonic()
            if now - queued > MAX_QUEUE_SECONDS:
                self._last_late = now
            return work(now - queued > HURRY_QUEUE_SECONDS)

        with self.metrics.work.labels(protocol).time():
            return await asyncio.get_running_loop().run_in_executor(self._threads, timed)

    async def publish(self, protocol: str, verdict: dict[str, Any], keep_seconds: float) -> None:
        """Store a call's new verdict, and post it if it is final. A store that is down does not end the call."""
        await self.verdicts.save(verdict, keep_seconds)
        if verdict["final"]:
            self.state.note_final_verdict()
            self.metrics.count_result(protocol, verdict["model"], verdict)
            if self._webhook:
                self._webhook.post(verdict["id"], json.dumps(verdict))

    async def close(self) -> None:
        self.idle.close_all()
        if self._webhook:
            await self._webhook.close(self.state.seconds_to_deadline + EXIT_SECONDS - _CLOSING_SECONDS)
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await self.verdicts.close()
        if self.collector:
            await self.collector.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _count_calls(self, change: int) -> None:
        self._open_calls += change
        self.state.set_open_calls(self._worker, self._open_calls)
