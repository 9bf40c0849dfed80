"""`ulimi serve`: uploads, live calls and a web page. Importing this package loads no web framework and no NumPy."""

import functools
import os
from typing import TYPE_CHECKING, Any

from ulimi.common.extras import require_extra
from ulimi.server.config import ServerConfig

if TYPE_CHECKING:
    from ulimi.model.model import Model


def run(model: "Model | str | os.PathLike[str] | None" = None, *, device: str = "cpu", **options: Any) -> None:
    """Serve until SIGTERM or Ctrl-C, and then drain. `options` are those of `ulimi serve`, with underscores.

    `model` is a model, or a file that SIGHUP loads again on `device`. None is the built-in model.
    With `workers` above 1, call it under `if __name__ == "__main__":`, as for any program that starts processes.
    """
    config = ServerConfig.from_options(**options)
    require_extra("serve", "serving")
    from ulimi.model.model import Model, load
    from ulimi.server.process.supervisor import serve

    if isinstance(model, Model):
        serve(model, config, None)
    else:
        load_file = functools.partial(load, model, device=device, effort=config.recognition.effort)
        serve(load_file(), config, load_file)
