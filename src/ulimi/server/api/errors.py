"""How an error reaches a client: an HTTP status and one shape of JSON."""

from dataclasses import asdict

from starlette.responses import JSONResponse

from ulimi.common.errors import AudioError, TooLongError, UlimiError, UsageError
from ulimi.server.api.schemas import Error

RETRY_AFTER_SECONDS = 1
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_SECONDS)}}


class UnavailableError(UlimiError):
    """The server is starting, draining, full or cut off from its store. Another try, or another server, may work."""


class ProtocolError(UlimiError):
    """A client sent something that its call protocol does not allow."""


_STATUSES = {UnavailableError: 503, TooLongError: 413, UsageError: 400, AudioError: 422}  # subclasses first


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def error_body(message: str) -> dict[str, str]:
    return asdict(Error(message=message))


def error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse(error_body(message), status, _HEADERS.get(status))
