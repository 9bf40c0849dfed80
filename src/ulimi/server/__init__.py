"""`ulimi serve`: HTTP, WebSocket, Twilio Media Streams, Asterisk AudioSocket and a web page."""

import socket
import sys
from typing import Any

from ulimi.common.errors import UlimiError
from ulimi.common.settings import validate
from ulimi.model.model import Model
from ulimi.server.config import Config

try:
    import httpx  # noqa: F401
    import python_multipart  # noqa: F401
    import uvicorn
    import websockets  # noqa: F401

    from ulimi.server.app import create_app
except ImportError as error:
    raise UlimiError('serving needs the serve extra. In Ulimi\'s folder, run: pip install ".[serve]"') from error

_MAX_MESSAGE_BYTES = 1 << 20


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except OSError as error:
        raise UlimiError(f"cannot listen on {host}, port {port}: {error.strerror}. Choose another") from error


def run(model: Model, **settings: Any) -> None:
    """Serve until interrupted. `settings` are the command's options, with underscores."""
    config = validate(Config, settings, "serve")
    web = _listen(config.host, config.port)
    telephone = None if config.audiosocket is None else _listen(config.host, config.audiosocket)
    app = create_app(model, config, telephone)
    host = f"[{config.host}]" if ":" in config.host else config.host
    also = f", and AudioSocket on port {telephone.getsockname()[1]}" if telephone else ""
    print(f"Serving {len(model.languages)} languages at http://{host}:{web.getsockname()[1]}{also}", file=sys.stderr)
    # The access log would keep call ids, and compression would let a small message fill memory.
    limits = {"ws_max_size": _MAX_MESSAGE_BYTES, "ws_per_message_deflate": False, "timeout_graceful_shutdown": 3}
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, **limits)).run([web])  # type: ignore[arg-type]
