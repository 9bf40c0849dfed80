"""`label`: serve the labelling page until the person has finished."""

import contextlib
import logging
import os
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from ulimi.adaptation.selection import Progress, Selector
from ulimi.common.effort import Effort
from ulimi.common.errors import UlimiError, UsageError
from ulimi.common.extras import require_extra
from ulimi.common.languages import tidy
from ulimi.corpus.reading import CorpusSource
from ulimi.curation.analysis import ModelSource, open_model
from ulimi.curation.recordings import input_files
from ulimi.inference.options import Languages
from ulimi.labelling.session import Session
from ulimi.labelling.table import LabelTable, open_table
from ulimi.runtime.files import TABLE_SUFFIXES, check_output, protect_inputs
from ulimi.server.config import ServerConfig
from ulimi.vad.detector import Method

_POLL_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait
_LIKELIEST_OFFERED = 12
"""How many languages get a key at the start, where the user names none."""


def _print_address(address: str) -> None:
    print(
        f"Open {address}\nEach answer is saved at once. Press Finish there, or Ctrl-C here, to stop.", file=sys.stderr
    )


def label(
    audio: CorpusSource,
    output: str | os.PathLike[str],
    *,
    model: ModelSource = None,
    languages: Languages = None,
    effort: Effort | None = None,
    port: int = 0,
    jobs: int | None = None,
    on_ready: Callable[[str], None] = _print_address,
) -> Progress:
    """Serve a local page on which a person names the languages of some files, folders or lists, until Finish or Ctrl-C.

    `output` is a CSV or TSV corpus, to which each answer is saved at once. If it exists, the work goes on from it.
    `on_ready` is given the page's address, which holds a token for this run. A `port` of 0 is any free one.
    Returns the counts of the labels, and the model's accuracy without and with them.
    """
    require_extra("serve", "labelling")
    path, config = Path(output), ServerConfig(port=port, token=secrets.token_urlsafe(16))
    check_output(
        path, force=True, inputs=audio if isinstance(audio, list | tuple) else [audio], suffixes=TABLE_SUFFIXES
    )
    open_table(path)  # a bad table, like a port in use, should fail before the long work
    with _listen(config) as listener:
        loaded = open_model(model)
        selector = Selector.of(audio, loaded, languages=languages, effort=effort, jobs=jobs)
        for note in selector.notes:
            logging.getLogger("ulimi").warning(tidy(note))
        if any(clip.held for clip in selector.clips):
            raise UsageError("a table cannot name audio that is in memory. Give files, folders or a list")
        protect_inputs([path], input_files(selector.clips))
        candidates = selector.languages if languages else selector.languages[:_LIKELIEST_OFFERED]
        session = Session(selector, LabelTable(path, selector.clips), candidates, loaded.languages)
        _serve(session, loaded.recipe.speech, config, listener, on_ready)
    return session.progress()


def _listen(config: ServerConfig) -> socket.socket:
    try:
        return socket.create_server((config.host, config.port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UlimiError(f"cannot use port {config.port}: {reason}. Choose another with --port") from error


def _serve(
    session: Session, method: Method, config: ServerConfig, listener: socket.socket, on_ready: Callable[[str], None]
) -> None:
    """Serve until Finish or Ctrl-C. The event loop has its own thread, since a notebook runs one on this thread."""
    import uvicorn

    from ulimi.labelling.app import create_app

    finished = threading.Event()
    app = create_app(session, method, config, finished.set)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None, log_level="error"))
    thread = threading.Thread(target=server.run, args=([listener],), name="labelling", daemon=True)
    # A browser sends no part of an address after the #, so the token stays out of logs.
    address = f"http://{config.host}:{listener.getsockname()[1]}/#{config.token}"
    thread.start()
    try:
        with contextlib.suppress(KeyboardInterrupt):
            on_ready(address)
            while thread.is_alive() and not finished.wait(_POLL_SECONDS):
                pass
    finally:
        server.should_exit = True
        thread.join()
