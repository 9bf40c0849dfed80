"""What every request must pass before it costs anything: its Host, its Origin and its credentials."""

import base64
import contextlib
import hmac
import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ulimi.server.api.errors import error_response
from ulimi.server.config import ServerConfig, ip_address_of
from ulimi.server.protocols import DIALECTS, twilio

_PROBE_PATHS = ("/healthz", "/readyz")
_PUBLIC_PATHS = ("/", "/docs", "/openapi.json")
_SUBPROTOCOL_PREFIX = "token."


class Guard:
    """ASGI middleware that refuses requests. It also drops a path's last slash, as a WebSocket follows no redirect."""

    def __init__(self, app: ASGIApp, config: ServerConfig) -> None:
        self._app, self._config = app, config
        self._host_names = {*config.host_names, urlsplit(config.twilio_url or "").hostname}
        if not config.loopback:
            self._host_names |= {config.host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] != "lifespan":
            scope = {**scope, "path": scope["path"].removesuffix("/") or "/"}
            refusal = self._refusal(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> JSONResponse | None:
        path, host = request.scope["path"], request.headers.get("host", "").lower()
        if path in _PROBE_PATHS:  # they reveal nothing, and a probe's Host is whatever its orchestrator chose
            return None
        if not self._is_own_host(host):
            return error_response(400, "this server does not go by that Host. Name it with --allow-host")
        if path == twilio.Twilio.path and self._config.twilio_token:
            address = self._config.twilio_url or f"wss://{host}{path}"
            if twilio.is_signed(request.headers, address, self._config.twilio_token):
                return None
            return error_response(403, "Twilio's signature is wrong. Check --twilio-url")
        has_token = self._has_token(request)
        origin = request.headers.get("origin")
        # Telephone platforms' WebSocket libraries make up an Origin, which a proxy's Host need not match.
        if origin is not None and origin.lower().partition("://")[2] != host and not (has_token and path in DIALECTS):
            return error_response(403, "a page from another origin may not use this server")
        if self._config.token and not (has_token or path in _PUBLIC_PATHS or path.startswith("/static/")):
            return error_response(401, "send the token as: Authorization: Bearer TOKEN")
        return None

    def _is_own_host(self, host: str) -> bool:
        """Whether this server goes by `host`. Another site's name that resolves here, by DNS rebinding, does not."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        address = ip_address_of(name)
        return name in self._host_names or (address is not None and (address.is_loopback or not self._config.loopback))

    def _has_token(self, request: HTTPConnection) -> bool:
        token = self._config.token.encode()
        return bool(token) and any(hmac.compare_digest(offered, token) for offered in _offered_tokens(request))


def _offered_tokens(request: HTTPConnection) -> Iterator[bytes]:
    """Yield the token from each place where a client can put one. The address is none, since proxies log it."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.encode("latin-1")
    elif scheme.lower() == "basic":  # the password, under any user name
        with contextlib.suppress(ValueError):
            yield base64.b64decode(credentials).partition(b":")[2]
    dialect = DIALECTS.get(request.scope["path"])
    if dialect and dialect.token_header:
        yield request.headers.get(dialect.token_header, "").encode("latin-1")
    for subprotocol in request.scope.get("subprotocols", ()):  # a browser's WebSocket can set no header
        if subprotocol.startswith(_SUBPROTOCOL_PREFIX):
            with contextlib.suppress(ValueError):
                yield bytes.fromhex(subprotocol.removeprefix(_SUBPROTOCOL_PREFIX))
