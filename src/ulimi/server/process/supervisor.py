"""The server as a whole: its ports, its signals, and its one worker or pool of them."""

import contextlib
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from ulimi.common.errors import UlimiError
from ulimi.model.model import Model
from ulimi.server.config import ServerConfig
from ulimi.server.logs import log_event, logging_to_stderr
from ulimi.server.process.pool import STOP_SIGNALS, WorkerPool
from ulimi.server.process.reloading import RELOAD_SIGNALS, Reloader
from ulimi.server.process.state import SharedState
from ulimi.server.process.worker import Listeners, run_worker


def serve(model: Model, config: ServerConfig, load_again: Callable[[], Model] | None) -> None:
    """Serve until a signal, and then drain. At SIGHUP, `load_again` gives the model that takes new calls."""
    candidates = model.recognizer(**config.recognition_keywords).labels  # a wrong option fails before a port opens
    state, reloader = SharedState(config.processes), Reloader(load_again, config)
    with contextlib.ExitStack() as stack:
        stack.enter_context(logging_to_stderr(config.log_format))
        stack.enter_context(_handling(RELOAD_SIGNALS, reloader.request))
        web = stack.enter_context(_listen(config.host, config.port))
        wanted = config.audiosocket
        listeners = Listeners(web, None if wanted is None else stack.enter_context(_listen(config.host, wanted)))

        # Until calls can be taken there is nothing to drain, and a signal has its usual effect.
        signals = _draining_on_signals(state, config.drain_seconds)

        def on_ready() -> None:
            stack.enter_context(signals)
            _announce(config, listeners, model, len(candidates))

        if config.processes == 1:
            run_worker(model, config, listeners, state, 0, on_ready, reloader.poll)
        else:
            with WorkerPool(model, config, listeners, state) as pool:
                pool.start([0])  # alone, so that the others find the encoders downloaded and the store made
                stack.enter_context(signals)
                pool.start(range(1, config.processes))
                state.note_start()
                _announce(config, listeners, model, len(candidates))
                pool.keep_running(reloader)
        log_event("stopped")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UlimiError(f"cannot listen on {host}, port {port}: {error.strerror}. Choose another") from error
    # Connections inherit this. Without it, a response's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(config: ServerConfig, listeners: Listeners, model: Model, languages: int) -> None:
    host = f"[{config.host}]" if ":" in config.host else config.host
    address = f"http://{host}:{listeners.web.getsockname()[1]}"
    audiosocket = listeners.audiosocket.getsockname()[1] if listeners.audiosocket else None
    if config.log_format == "json":
        log_event(
            "ready",
            languages=languages,
            address=address,
            audiosocket=audiosocket,
            workers=config.processes,
            model=model.fingerprint,
        )
    else:
        also = f", and AudioSocket on port {audiosocket}" if audiosocket else ""
        print(f"Serving {languages} language{'s' * (languages != 1)} at {address}{also}", file=sys.stderr, flush=True)


def _draining_on_signals(state: SharedState, seconds: float) -> contextlib.AbstractContextManager[None]:
    """SIGTERM or Ctrl-C starts the drain. Ctrl-C during it ends the open calls at once, with their verdicts so far."""

    def on_signal(number: int, _: FrameType | None) -> None:
        allowed = 0 if state.draining and number == signal.SIGINT else seconds
        state.drain(allowed)
        log_event("draining", open_calls=state.open_calls, seconds=allowed)

    return _handling(STOP_SIGNALS, on_signal)


@contextlib.contextmanager
def _handling(signals: Sequence[int], on_signal: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Handle the signals within the block, if this is the main thread, which alone can."""
    handled = signals if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, on_signal) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
