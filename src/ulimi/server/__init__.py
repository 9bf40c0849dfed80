"""`ulimi serve`: uploads, live calls and a web page. Importing this package loads no web framework and no NumPy."""

from typing import TYPE_CHECKING, Any

from ulimi.common.extras import require_extra
from ulimi.server.config import ServerConfig

if TYPE_CHECKING:
    from ulimi.model.model import Model


def run(model: "Model", **options: Any) -> None:
    """Serve until SIGTERM or Ctrl-C, and then drain. `options` are those of `ulimi serve`, with underscores.

    With `workers` above 1, call it under `if __name__ == "__main__":`, as for any program that starts processes.
    """
    config = ServerConfig.from_options(**options)
    require_extra("serve", "serving")
    from ulimi.server.process.supervisor import serve

    serve(model, config)
