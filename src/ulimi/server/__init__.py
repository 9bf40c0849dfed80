"""`ulimi serve`: uploads, live calls and a web page. Importing this package loads no web framework and no NumPy."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ulimi.common.errors import UlimiError
from ulimi.server.config import ServerConfig

if TYPE_CHECKING:
    from ulimi.model.model import Model

_EXTRA_MODULES = ("fastapi", "httpx", "prometheus_client", "python_multipart", "redis", "uvicorn", "websockets")


def run(model: "Model", **options: Any) -> None:
    """Serve until SIGTERM or Ctrl-C, and then drain. `options` are those of `ulimi serve`, with underscores.

    With `workers` above 1, call it under `if __name__ == "__main__":`, as for any program that starts processes.
    """
    config = ServerConfig.from_options(**options)
    if not all(map(find_spec, _EXTRA_MODULES)):
        raise UlimiError('serving needs the serve extra. In Ulimi\'s folder, run: pip install ".[serve]"')
    from ulimi.server.supervisor import serve

    serve(model, config)
