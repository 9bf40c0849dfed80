"""The server as a whole: its ports, its signals, and its one worker or pool of them."""

import contextlib
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event, logging_to_stderr
from ulimi.server.process.pool import STOP_SIGNALS, WorkerPool
from ulimi.server.process.state import SharedState
from ulimi.server.process.worker import Listeners, run_worker


def serve(model: Model, config: ServerConfig) -> None:
    """Serve until a signal, and then drain."""
    candidates = model.recognizer(**vars(config.recognition)).labels  # a wrong option fails before a port opens
    state = SharedState(config.processes)
    with contextlib.ExitStack() as stack:
        stack.enter_context(logging_to_stderr(config.log_format))
        web = stack.enter_context(_listen(config.host, config.port))
        wanted = config.audiosocket
        listeners = Listeners(web, None if wanted is None else stack.enter_context(_listen(config.host, wanted)))

        # Until calls can be taken there is nothing to drain, and a signal has its usual effect.
        signals = _draining_on_signals(state, config.drain_seconds)

        def on_ready() -> None:
            stack.enter_context(signals)
            _announce(config, listeners, len(candidates))

        if config.processes == 1:
            run_worker(model, config, listeners, state, 0, on_ready)
        else:
            with WorkerPool(model, config, listeners, state) as pool:
                pool.start([0])  # alone, so that the others find the encoders downloaded and the store made
                stack.enter_context(signals)
                pool.start(range(1, config.processes))
                state.note_start()
                _announce(config, listeners, len(candidates))
                pool.keep_running()
        log_event("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UlimiError(f"cannot listen on {host}, port {port}: {error.strerror}. Choose another") from error
    # Connections inherit this. Without it, a response's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(config: ServerConfig, listeners: Listeners, languages: int) -> None:
    host = f"[{config.host}]" if ":" in config.host else config.host
    address = f"http://{host}:{listeners.web.getsockname()[1]}"
    audiosocket = listeners.audiosocket.getsockname()[1] if listeners.audiosocket else None
    if config.log_format == "json":
        log_event("ready", languages=languages, address=address, audiosocket=audiosocket, workers=config.processes)
    else:
        also = f", and AudioSocket on port {audiosocket}" if audiosocket else ""
        print(f"Serving {languages} language{'s' * (languages != 1)} at {address}{also}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _draining_on_signals(state: SharedState, seconds: float) -> Iterator[None]:
    """SIGTERM or Ctrl-C starts the drain. Ctrl-C during it ends the open calls at once, with their verdicts so far."""

    def on_signal(number: int, _: FrameType | None) -> None:
        allowed = 0 if state.draining and number == signal.SIGINT else seconds
        state.drain(allowed)
        log_event("draining", open_calls=state.open_calls, seconds=allowed)

    handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, on_signal) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
