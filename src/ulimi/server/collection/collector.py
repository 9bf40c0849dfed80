"""Choosing the calls to collect, and saving their opening speech without delaying any call."""

import asyncio
import logging
import queue
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ulimi.audio.raw import BYTES_PER_SAMPLE, Encoding, decode_raw
from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.common.arrays import Floats
from ulimi.common.errors import UlimiError
from ulimi.inference.results import Verdict
from ulimi.server.api.errors import UnavailableError
from ulimi.server.collection.folder import CollectedCall, CollectionFolder, Reason
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event
from ulimi.server.metrics import Metrics

DOUBTFUL_BELOW = 0.9
"""A call is doubtful unless its language is named with this probability."""
EXPIRY_CHECK_SECONDS = 600.0
_LEAD_SECONDS = 8  # of the audio before a call's first estimate, which comes after a second of speech or a pause
_MAX_CLIP_SECONDS = 30
_MAX_WAITING_CALLS = 256
_SECONDS_A_DAY = 24 * 3600


class OpeningAudio:
    """A call's audio from shortly before its speech, so that long ringing does not take the speech's place."""

    def __init__(self, rate: int, encoding: Encoding) -> None:
        self._rate, self._encoding = rate, encoding
        self._bytes_a_second = rate * BYTES_PER_SAMPLE[encoding]
        self._data = bytearray()

    def add(self, chunk: bytes, *, speech_began: bool) -> None:
        if not speech_began:
            del self._data[: -_LEAD_SECONDS * self._bytes_a_second]
        self._data += chunk[: _MAX_CLIP_SECONDS * self._bytes_a_second - len(self._data)]

    def decode(self) -> tuple[Floats, int]:
        """Return the samples and their rate, which is the line's up to the 16 kHz that models hear."""
        whole = len(self._data) - len(self._data) % BYTES_PER_SAMPLE[self._encoding]
        rate = min(self._rate, WIDE_RATE)
        return resample(decode_raw(bytes(self._data[:whole]), self._encoding), self._rate, rate), rate


def reason_to_keep(verdict: Verdict, random_share: float) -> Reason | None:
    """Return why to keep a call, or None. The random draw comes first, so that doubt cannot bias its sample."""
    if not verdict.probabilities:  # nobody spoke
        return None
    if random.random() < random_share:
        return "random"
    return "doubtful" if (verdict.probability or 0) < DOUBTFUL_BELOW else None


class Collector:
    """Writes to the folder from a thread of its own. Calls that wait for that thread are written together."""

    def __init__(self, folder: Path, config: ServerConfig, metrics: Metrics) -> None:
        self._folder = CollectionFolder(folder, config.collect_mb * 1e6, config.collect_days * _SECONDS_A_DAY)
        self._random_share, self._metrics = config.collect_share, metrics
        self._waiting: queue.SimpleQueue[CollectedCall] = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "collect")

    def offer(self, call_id: str, verdict: Verdict, model: str, audio: OpeningAudio) -> None:
        """Keep a call that has its final verdict, if there is a reason to. `model` is a fingerprint."""
        if (reason := reason_to_keep(verdict, self._random_share)) is None:
            return
        if self._waiting.qsize() >= _MAX_WAITING_CALLS:
            self._report_failure("too many calls are waiting for the disk")
            return
        self._waiting.put(CollectedCall(call_id, reason, verdict, model, *audio.decode()))
        self._thread.submit(self._write_waiting)

    async def label(self, call_id: str, language: str) -> bool:
        """Label a call's clip, and return whether it has one."""
        try:
            return await asyncio.wrap_future(self._thread.submit(self._folder.label, call_id, language))
        except (OSError, UlimiError) as error:
            self._report_failure(str(error))
            raise UnavailableError("the collected calls' table cannot be updated. See the server's log") from error

    async def delete_expired(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._attempt, self._folder.prune))

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    def _write_waiting(self) -> None:
        if calls := [self._waiting.get() for _ in range(self._waiting.qsize())]:
            self._attempt(lambda: self._folder.add(calls))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (OSError, UlimiError) as error:
            self._report_failure(str(error))

    def _report_failure(self, cause: str) -> None:
        self._metrics.failures.labels("collect").inc()
        log_event("collection_failed", logging.WARNING, cause=cause)
