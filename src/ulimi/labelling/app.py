"""The labelling page's routes. Audio is asked for by a clip's number, never by a path."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from ulimi.common.errors import UlimiError
from ulimi.common.languages import tidy
from ulimi.corpus.playback import opening_speech
from ulimi.labelling.session import Session
from ulimi.server.api.errors import error_response, status_of
from ulimi.server.api.guard import Guard
from ulimi.server.config import ServerConfig
from ulimi.vad.detector import Method

LISTENING_SECONDS = 30
_PAGE = Path(__file__).parent / "static" / "index.html"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"
}
_NOT_CACHED = {"Cache-Control": "no-store"}  # a caller's voice should not stay in the browser's folder


def create_app(session: Session, method: Method, config: ServerConfig, finish: Callable[[], None]) -> FastAPI:
    """`method` finds the speech to play, and `finish` is called when the person presses Finish."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, config=config)
    app.mount("/static", StaticFiles(packages=[("ulimi.labelling", "static"), ("ulimi.server", "static")]))

    @app.exception_handler(UlimiError)
    def respond_with_error(_: Request, error: UlimiError) -> Response:
        return error_response(status_of(error), tidy(str(error)))

    @app.get("/")
    def page() -> Response:
        return FileResponse(_PAGE, headers=_PAGE_HEADERS)

    @app.get("/state")
    def state() -> Response:
        return JSONResponse(session.state(), headers=_NOT_CACHED)

    @app.get("/clips/{number}")
    def audio(number: int) -> Response:
        if not 0 <= number < len(session.clips):
            return error_response(404, "no clip has that number")
        sound = opening_speech(session.clips[number], method, LISTENING_SECONDS, "WAV")
        return Response(sound, media_type="audio/wav", headers=_NOT_CACHED)

    @app.post("/answer")
    def answer(clip: Annotated[int, Body()], label: Annotated[str, Body()]) -> Response:
        session.answer(clip, label)
        return state()

    @app.post("/undo")
    def undo() -> Response:
        session.undo()
        return state()

    @app.post("/finish")
    def stop() -> Response:
        finish()
        return state()

    return app
