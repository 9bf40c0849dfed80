"""The routes. Their docstrings are the text of /docs."""

import functools
from dataclasses import asdict
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import ulimi
from ulimi.audio.sources import Upload
from ulimi.common.errors import UlimiError
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.identify import identify_channels, main_side
from ulimi.inference.recordings.timeline import segment
from ulimi.inference.results import Result, Segment, subtitles
from ulimi.server.api import schemas
from ulimi.server.api.corrections import take_correction
from ulimi.server.api.errors import error_response, status_of
from ulimi.server.api.guard import Guard
from ulimi.server.api.parameters import CandidateParameters, CorrectionParameters, LookupParameters, UploadParameters
from ulimi.server.api.reference import operation, render_reference
from ulimi.server.api.uploads import Uploads
from ulimi.server.calls.call import canonical_id
from ulimi.server.logs import RequestLog, verdict_fields
from ulimi.server.protocols import DIALECTS
from ulimi.server.protocols.websocket import serve_call
from ulimi.server.service import Service

_STATIC = Path(__file__).parents[1] / "static"
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_UPLOAD_ERRORS = (400, 401, 403, 408, 413, 422, 503)
_CALL_ERRORS = (400, 401, 404, 503)


def create_app(service: Service, uploads: Uploads) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(title="Ulimi", version=ulimi.__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.add_middleware(Guard, config=service.config)
    app.add_middleware(RequestLog)
    for kind in (UlimiError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _respond_with_error)
    for router in (_upload_routes(service, uploads), _lookup_routes(service), _operator_routes(service)):
        app.include_router(router)
    for path, dialect in DIALECTS.items():
        app.router.add_websocket_route(path, functools.partial(serve_call, service, dialect))
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return HTMLResponse(render_reference(app.openapi(), service), headers=_PAGE_HEADERS)

    return app


async def _respond_with_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, error.detail)
    if isinstance(error, ClientDisconnect):
        return error_response(400, "the upload was cut off. Send it again")
    return error_response(status_of(error), str(error))


def _identify(recognizer: Recognizer, upload: Upload, max_seconds: float, asked: UploadParameters) -> list[Result]:
    return identify_channels(recognizer, upload, None, max_seconds, asked.track, asked.listen, asked.channel)


def _segment(recognizer: Recognizer, upload: Upload, max_seconds: float, asked: UploadParameters) -> list[Segment]:
    # One job keeps the work on the upload's own thread, which yields to calls.
    return segment(recognizer, upload, None, max_seconds, asked.track, jobs=1, channel=asked.channel)


def _upload_routes(service: Service, uploads: Uploads) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/identify", **operation(Result, UploadParameters, _UPLOAD_ERRORS))
    async def identify(request: Request) -> Response:
        """The language of a recording. With several talkers or tracks, it is the one with the most speech."""
        results, parameters, _ = await uploads.analyse(request, _identify)
        body = parameters.result_body(main_side(results))
        model = request.state.log.pop("model")  # it follows the result, as in a call's line
        service.metrics.count_result("upload", model, body)
        request.state.log.update(verdict_fields(body), model=model)
        return JSONResponse(body)

    @router.post("/v1/segment", **operation(list[Segment], UploadParameters, _UPLOAD_ERRORS))
    async def timeline(request: Request) -> Response:
        """Which language is spoken when, on each channel."""
        segments, parameters, name = await uploads.analyse(request, _segment)
        request.state.log.update(segments=len(segments))
        if parameters.format == "json":
            return JSONResponse([asdict(each) for each in segments])
        if parameters.format == "vtt" or parameters.format == "srt":
            return PlainTextResponse(subtitles(segments, parameters.format))
        lines = (each.rttm(Path(name).stem) if parameters.format == "rttm" else each.audacity() for each in segments)
        return PlainTextResponse("".join(f"{line}\n" for line in lines))

    return router


def _lookup_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/calls/{id}", **operation(schemas.Verdict, LookupParameters, _CALL_ERRORS))
    async def call(id: str, request: Request) -> Response:
        """A live call's verdict so far, whichever protocol or process took the call."""
        parameters = LookupParameters.parse(request.query_params.multi_items(), ignore_unknown=True)
        verdict = await service.verdicts.load(canonical_id(id))
        if verdict is None:
            raise HTTPException(404, "no call with that id has a verdict. Verdicts are kept for an hour")
        if parameters.final and not verdict["final"]:
            raise HTTPException(404, "that call has no final verdict yet. Ask again once its stream has closed")
        request.state.log.update(verdict_fields(verdict))
        return JSONResponse(verdict)

    @router.post("/v1/calls/{id}/correction", **operation(schemas.Correction, CorrectionParameters, _CALL_ERRORS))
    async def correction(id: str, request: Request) -> Response:
        """Say which language a caller really spoke, in the query, a form or JSON. It labels the call's kept speech."""
        taken = await take_correction(service, canonical_id(id), request)
        request.state.log.update(language=taken.language, kept=taken.kept)
        return JSONResponse(asdict(taken))

    @router.get("/v1/languages", **operation(list[schemas.Language], CandidateParameters, (400, 401)))
    def languages(request: Request) -> Response:
        """The candidates: the server's --languages, or else all of the model's."""
        parameters = CandidateParameters.parse(request.query_params.multi_items(), ignore_unknown=True)
        recognizer = service.model.recognizer(**parameters.recognition_options(service))
        pairs = zip(recognizer.labels, recognizer.names, strict=True)
        return JSONResponse([asdict(schemas.Language(label, name)) for label, name in pairs])

    return router


def _operator_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", **operation(schemas.Health))
    async def health() -> Response:
        """200 while the process is up. It needs no token, and takes any Host."""
        return JSONResponse(asdict(schemas.Health()))

    @router.get("/readyz", **operation(schemas.Health, errors=(503,)))
    async def readiness() -> Response:
        """200 once the model can answer; 503 while starting, draining or unable to store. It needs no token."""
        service.check_ready()
        try:
            await service.verdicts.check_writable()
        except UlimiError:  # the cause names the store's address, and this route is public
            raise HTTPException(503, "the verdict store takes no writes. Check --store") from None
        return JSONResponse(asdict(schemas.Health()))

    @router.get("/metrics", response_class=PlainTextResponse, **operation(None, errors=(401,)))
    def metrics() -> Response:
        """For Prometheus: results, languages, confidence, corrections, failures, work, open calls and the model."""
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)

    return router
