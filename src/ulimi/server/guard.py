"""What every request must pass before it costs anything: Host, Origin, credentials, size and load."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import socket
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ulimi.server.config import UPLOADS_FOR_EACH_CORE, Config, address_of

TWILIO_PATH = "/v1/twilio"
_OPEN_PATHS = ("/", "/healthz", "/docs", "/openapi.json")
_SLOWEST_BYTES_A_SECOND = 4000  # half a telephone call's; a slower upload is only holding its place


def refusal(status: int, message: str) -> JSONResponse:
    headers = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status)
    return JSONResponse({"status": "error", "message": message}, status, headers)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


class Guard:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app, self._config, self._uploads = app, config, 0
        self._hosts = {name.lower() for name in config.allow_host} | {urlsplit(config.twilio_url or "").hostname}
        self._hosts |= set() if config.loopback else {config.host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif refused := self._check(HTTPConnection(scope)):
            await refused(scope, receive, send)
        elif scope.get("method") == "POST":
            self._uploads += 1
            try:
                await self._app(scope, self._limited(receive), send)
            finally:
                self._uploads -= 1
        else:
            await self._app(scope, receive, send)

    def _check(self, request: HTTPConnection) -> JSONResponse | None:
        host, origin, path = (
            request.headers.get("host", "").lower(),
            request.headers.get("origin"),
            request.scope["path"],
        )
        if not self._known(host):
            return refusal(400, "this server does not go by that Host. Name it with --allow-host")
        if origin is not None and origin.lower().partition("://")[2] != host:
            return refusal(403, "a page from another origin may not use this server")
        if path == TWILIO_PATH and self._config.twilio_token:
            return (
                None if self._signed(request, host) else refusal(403, "Twilio's signature is wrong. Check --twilio-url")
            )
        if not (path in _OPEN_PATHS or path.startswith("/static/") or self._has_token(request)):
            return refusal(401, "send the token as: Authorization: Bearer TOKEN")
        if request.scope.get("method") == "POST":
            if int(request.headers.get("content-length", 0)) > self._config.max_upload_mb * 1e6:
                return refusal(413, self._too_large)
            if self._uploads >= UPLOADS_FOR_EACH_CORE * self._config.jobs:
                return refusal(503, "too many uploads at once. Try again shortly")
        return None

    def _known(self, host: str) -> bool:
        """A stranger's name that resolves to this machine must not pass for its own."""
        with contextlib.suppress(ValueError):
            if name := urlsplit(f"//{host}").hostname:
                address = address_of(name)
                return name in self._hosts or (
                    address is not None and (address.is_loopback or not self._config.loopback)
                )
        return False

    def _has_token(self, request: HTTPConnection) -> bool:
        token = self._config.token
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        # A browser's WebSocket can set no header, and addresses end up in logs, so the page offers a subprotocol.
        offered = any(_same(each, f"token.{token.encode().hex()}") for each in request.scope.get("subprotocols", ()))
        return not token or offered or (scheme.lower() == "bearer" and _same(given, token))

    def _signed(self, request: HTTPConnection, host: str) -> bool:
        """HMAC-SHA1 of the address that Twilio dialled, which it may sign with a slash at the end."""
        address = (self._config.twilio_url or f"wss://{host}{TWILIO_PATH}").rstrip("/")
        digests = (
            hmac.digest(self._config.twilio_token.encode(), f"{address}{end}".encode(), hashlib.sha1)
            for end in ("", "/")
        )
        return any(
            _same(request.headers.get("x-twilio-signature", ""), base64.b64encode(each).decode()) for each in digests
        )

    @property
    def _too_large(self) -> str:
        return f"the upload is over {self._config.max_upload_mb:g} MB. Cut it, or raise --max-upload-mb"

    def _limited(self, receive: Receive) -> Receive:
        clock, size = asyncio.get_running_loop().time, 0
        started = clock()

        async def limited() -> Message:
            nonlocal size
            allowance = min(started + size / _SLOWEST_BYTES_A_SECOND - clock(), 0) + self._config.idle_seconds
            try:
                message = await asyncio.wait_for(receive(), allowance)
            except TimeoutError:
                raise HTTPException(408, "the upload stalled. Send it again") from None
            size += len(message.get("body", b""))
            if size > self._config.max_upload_mb * 1e6:
                raise HTTPException(413, self._too_large)
            return message

        return limited
