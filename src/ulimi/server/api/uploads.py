"""Uploaded recordings: admission, limits on size and pace, and work that yields to live calls."""

import asyncio
import contextlib
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive

from ulimi.audio.sources import Upload
from ulimi.inference.recognizer import Recognizer
from ulimi.runtime.cores import using_a_core
from ulimi.server.api.errors import UnavailableError
from ulimi.server.api.parameters import UploadParameters
from ulimi.server.config import UPLOADS_PER_CORE
from ulimi.server.service import Service

Outcome = TypeVar("Outcome")
Analysis = Callable[[Recognizer, Upload, float, UploadParameters], Outcome]
"""A route's work, given a recognizer, the file, the most seconds of audio allowed, and the parameters."""
_NICENESS = 8  # a sixth of the share of a call's thread, which bounds how much calls can slow an upload
_MIN_BYTES_A_SECOND = 4000  # half a telephone call's; a slower upload is only holding its slot
_POLL_SECONDS = 0.25
_STOPPING = "the server is stopping. Send the file again"


def _lower_priority() -> None:
    """Make the calling thread yield to the others. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + _NICENESS)


class Uploads:
    """Admits uploads and runs their work. Each one that is admitted has a thread at once, so none waits in a queue."""

    def __init__(self, service: Service) -> None:
        self._service, self._config = service, service.config
        self._slots = UPLOADS_PER_CORE * service.config.cores_per_process
        self._threads = ThreadPoolExecutor(self._slots, "upload", _lower_priority)
        self.active = 0

    async def analyse(self, request: Request, analysis: Analysis[Outcome]) -> tuple[Outcome, UploadParameters, str]:
        """Receive a request's file and run `analysis` on it. Also returns the parameters and the file's name."""
        self._check_size(int(request.headers.get("content-length", 0)))
        with self._slot(), self._reporting_disk_errors():
            async with self._form(request) as (upload, parameters):
                model, options = self._service.model, parameters.recognition_options(self._service)
                request.state.log.update(model=model.fingerprint)

                def work() -> Outcome:
                    recognizer = model.recognizer(**options)
                    with using_a_core(self._config.cores_per_process):
                        return analysis(recognizer, upload, self._config.max_audio_seconds, parameters)

                with self._service.metrics.work.labels("upload").time():
                    return await self._run(request, upload, work), parameters, upload.name

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[None]:
        self._service.check_ready()
        if self.active >= self._slots or self._service.calls_are_late:
            self._service.metrics.failures.labels("busy").inc()
            raise UnavailableError("the server is too busy for another upload. Try again shortly")
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1

    @contextlib.contextmanager
    def _reporting_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._service.metrics.failures.labels("disk").inc()
            problem = f"the server's temporary folder cannot hold the upload: {error.strerror}"
            raise UnavailableError(f"{problem}. Free space there, or set its TMPDIR") from error

    @contextlib.asynccontextmanager
    async def _form(self, request: Request) -> AsyncIterator[tuple[Upload, UploadParameters]]:
        """Receive the file, into the temporary folder if it is large, and delete it on leaving."""
        async with Request(request.scope, self._limited(request.receive)).form(max_files=1) as form:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise HTTPException(422, "there is no audio. Send it in the multipart field `file`; see /docs")
            given = [(name, str(value)) for name, value in form.multi_items() if name != "file"]
            parameters = UploadParameters.parse([*request.query_params.multi_items(), *given])
            yield Upload(file.file, file.filename or "upload"), parameters

    async def _run(self, request: Request, upload: Upload, work: Callable[[], Outcome]) -> Outcome:
        """Run `work` on a thread, and give up when the client has gone or the drain's time is over."""
        running = asyncio.get_running_loop().run_in_executor(self._threads, work)
        while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
            if self._service.state.seconds_to_deadline <= 0 or await request.is_disconnected():
                upload.file.truncate(0)  # a thread cannot be stopped, but its decoder can run out of audio
                await asyncio.gather(running, return_exceptions=True)
                raise UnavailableError(_STOPPING)
        return running.result()

    def _check_size(self, size: int) -> None:
        if size > self._config.max_upload_mb * 1e6:
            limit = f"{self._config.max_upload_mb:g} MB"
            raise HTTPException(413, f"the upload is over {limit}. Cut it, or raise --max-upload-mb")

    def _limited(self, receive: Receive) -> Receive:
        """Wrap `receive` to raise once the body is too large, too slow, or still arriving at the drain's deadline."""
        size, started = 0, time.monotonic()

        async def limited() -> Message:
            nonlocal size
            seconds_behind = max(time.monotonic() - started - size / _MIN_BYTES_A_SECOND, 0)
            stalls_at = time.monotonic() + self._config.idle_seconds - seconds_behind
            while time.monotonic() < stalls_at:
                if self._service.state.seconds_to_deadline <= 0:
                    raise UnavailableError(_STOPPING)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        message = await receive()
                    size += len(message.get("body", b""))
                    self._check_size(size)
                    return message
            raise HTTPException(408, "the upload stalled. Send it again")

        return limited
