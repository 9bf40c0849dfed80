"""Loading a new model at SIGHUP."""

import logging
import signal
import sys
from collections.abc import Callable

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event

RELOAD_SIGNALS = () if sys.platform == "win32" else (signal.SIGHUP,)


class Reloader:
    """Gets a new model from `load` when asked to. `load` is None where the server was given a model with no file."""

    def __init__(self, load: Callable[[], Model] | None, config: ServerConfig) -> None:
        self._load, self._config = load, config
        self._requested = False

    def request(self, *_: object) -> None:
        """Note that a reload is wanted. It is a signal handler, so it leaves the work to `poll`."""
        self._requested = True

    def poll(self, use_model: Callable[[Model], None]) -> None:
        """If a reload is wanted, pass the new model to `use_model`, which must change nothing if it raises."""
        if not self._requested:
            return
        self._requested = False
        try:
            if self._load is None:
                raise UlimiError("the server was given a model, and no file to read. Give it the file's path")
            model = self._load()
            languages = model.recognizer(**self._config.recognition_keywords).labels
            use_model(model)
        except Exception as error:  # whatever is wrong with the new model, the old one must go on serving
            log_event("model_not_loaded", logging.ERROR, cause=str(error) or type(error).__name__)
        else:
            log_event("model_loaded", model=model.fingerprint, languages=len(languages))
