"""The HTTP routes."""

import asyncio
import contextlib
import functools
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import jinja2
from fastapi import FastAPI, Query, Request, UploadFile, WebSocket
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

import ulimi
from ulimi.audio.decode import Upload
from ulimi.audio.telephone import Encoding
from ulimi.common.errors import TooLongError, UlimiError, UsageError
from ulimi.common.languages import code_of
from ulimi.common.settings import Settings, validate
from ulimi.inference.files import identify_channels, main_side
from ulimi.inference.stopping import StoppingRule
from ulimi.inference.timeline import segment
from ulimi.model.model import Model
from ulimi.server import audiosocket, sockets
from ulimi.server.calls import CallRegistry
from ulimi.server.config import UPLOADS_FOR_EACH_CORE, Config
from ulimi.server.guard import TWILIO_PATH, Guard, refusal

Outcome = TypeVar("Outcome")
_STATIC = Path(__file__).parent / "static"
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}


class Choices(Settings):
    languages: str | None = Field(None, description="The only candidates, such as sw,en. Other speech is unknown.")
    prior: str | None = Field(None, description="Shares of the calls, such as en=0.6,sw=0.3.")
    closed_set: bool = Field(False, description="The speech is sure to be a candidate: never say unknown.")


class UploadOptions(Choices):
    top: int = Field(1, ge=1, description="Accepted as in the command. JSON always has every candidate.")
    format: Literal["json", "rttm", "audacity"] = Field("json", description="For /v1/segment.")


class StreamOptions(Choices):
    rate: int = 8000
    encoding: Encoding = "s16le"
    target: float = StoppingRule.target
    max_speech: float = StoppingRule.max_speech
    deadline: float = StoppingRule.deadline
    follow: bool = False


def _give_way() -> None:
    """Uploads get the processor only when live calls do not want it. Linux has a priority for each thread."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
        return refusal(422, f"{'; '.join(problems)}. Audio goes in the multipart field `file`; see /docs")
    return refusal(
        413 if isinstance(error, TooLongError) else 400 if isinstance(error, UsageError) else 422, str(error)
    )


def create_app(model: Model, config: Config, telephone: socket.socket | None = None) -> FastAPI:
    """`telephone` is a listening socket for AudioSocket."""
    model.stream(**config.model_dump(include=StreamOptions.model_fields.keys() & Config.model_fields.keys()))
    model.warm_up()
    code_of("English")  # loads the names now, or a caller's first use of one would stall the event loop
    calls = CallRegistry(model, config)
    uploads = ThreadPoolExecutor(UPLOADS_FOR_EACH_CORE * config.jobs, "upload", _give_way)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        listener = telephone and await asyncio.start_server(
            functools.partial(audiosocket.answer, calls), sock=telephone
        )
        with threadpool_limits(1, user_api="blas"):
            yield
        if listener:
            listener.close()
        uploads.shutdown(wait=False, cancel_futures=True)
        await calls.close()

    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="Ulimi", version=ulimi.__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, config=config)
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (UlimiError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    async def work_on(
        request: Request, file: UploadFile, work: Callable[..., Outcome]
    ) -> tuple[Outcome, UploadOptions]:
        fields = {key: value for key, value in (await request.form()).items() if key != "file" and value != ""}
        options = validate(UploadOptions, {**request.query_params, **fields}, "the request")
        asked = options.model_dump(include=set(Choices.model_fields), exclude_unset=True)
        own = config.model_dump(include={"closed_set"} if "languages" in asked else set(Choices.model_fields))
        source = Upload(file.file, file.filename or "upload")

        def job() -> Outcome:
            return work(model.recognizer(**own | asked), source, None, config.max_audio_seconds)

        with calls.work.labels("upload").time():
            return await asyncio.get_running_loop().run_in_executor(uploads, job), options

    @app.post("/v1/identify")
    async def identify(request: Request, file: UploadFile, _: Annotated[UploadOptions, Query()]) -> Response:
        """The language of a recording, as `ulimi identify` prints it. With several talkers, `channels` has each."""
        result = main_side((await work_on(request, file, identify_channels))[0])
        calls.results.labels("upload", result.status).inc()
        sides = {"channels": [side.to_dict() for side in result.channels]} if result.channels else {}
        return JSONResponse(result.to_dict() | sides)

    @app.post("/v1/segment")
    async def timeline(request: Request, file: UploadFile, _: Annotated[UploadOptions, Query()]) -> Response:
        """Which language is spoken when: a list of objects with start, end, language, probability and channel."""
        segments, options = await work_on(request, file, segment)
        if options.format == "json":
            return JSONResponse([asdict(each) for each in segments])
        name = Path(file.filename or "upload").stem
        return PlainTextResponse(
            "".join(f"{s.rttm(name) if options.format == 'rttm' else s.audacity()}\n" for s in segments)
        )

    @app.get("/v1/languages")
    async def languages() -> list[dict[str, str]]:
        """The model's languages."""
        return [{"language": label, "name": each.name} for label, each in model.summary.languages.items()]

    @app.get("/v1/calls/{id}")
    async def call(id: str) -> dict[str, Any]:
        """A call's verdict so far, by AudioSocket's UUID or Twilio's call id. `final` says whether it is settled."""
        if verdict := calls.verdict(id) or calls.verdict(id.lower()):
            return verdict
        raise HTTPException(404, "no call has that id. Verdicts are kept for an hour")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the server is up."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(calls.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        template = jinja2.Template((_STATIC.parent / "docs.html").read_text("utf-8"), autoescape=True)
        return HTMLResponse(template.render(app.openapi()), headers=_PAGE_HEADERS)

    @app.websocket("/v1/stream")
    async def stream(socket: WebSocket, options: Annotated[StreamOptions, Query()]) -> None:
        given = options.model_dump(include={"rate", "encoding", *socket.query_params})
        await sockets.raw_stream(calls, socket, given)

    @app.websocket(TWILIO_PATH)
    async def twilio(socket: WebSocket) -> None:
        await sockets.twilio_stream(calls, socket)

    return app
