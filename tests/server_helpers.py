"""Servers on loopback, and a client for each call protocol, written from that protocol's own documentation."""

import base64
import contextlib
import http.server
import io
import json
import os
import queue
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
import uuid
from pathlib import Path

import httpx
import psutil
import pytest
import soundfile
from conftest import TEST, command, pcm, speech
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from ulimi.server.config import ServerConfig
from ulimi.server.process.state import SharedState
from ulimi.server.process.worker import Listeners, run_worker

SWAHILI = speech("sw", rate=8000)
FILE = {"file": ("call.opus", (TEST / "sw/m3/0.opus").read_bytes())}
HANG_UP = b"\0\0\0"

needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


def eventually(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


def new_id():
    return str(uuid.uuid4())


def roughly(result):
    shares = ("probability", "probabilities", "unknown_probability")
    return result | {key: pytest.approx(result[key], abs=1e-5) for key in shares}


class Client(httpx.Client):
    def __init__(self, port, audiosocket_port):
        # No connection is kept, so each request can reach another worker.
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60, limits=limits, verify=False)
        self.address, self.audiosocket = ("127.0.0.1", port), ("127.0.0.1", audiosocket_port)

    def socket(self, path, **options):
        return connect(f"ws://127.0.0.1:{self.base_url.port}{path}", proxy=None, open_timeout=60, **options)

    def call(self, path, messages, **options):
        """Send the messages, and return the replies up to the close."""
        with self.socket(path, **options) as stream:
            with contextlib.suppress(ConnectionClosed):
                for message in messages:
                    stream.send(message if isinstance(message, bytes | str) else json.dumps(message))
            return replies(stream)

    def dial(self, call_id):
        """An AudioSocket connection that has named its call."""
        line = socket.create_connection(self.audiosocket, 60)
        line.sendall(packet(1, uuid.UUID(call_id).bytes))
        return line

    def verdict(self, call_id):
        return self.get(f"/v1/calls/{call_id}").json()

    def final(self, call_id):
        return eventually(lambda: (verdict := self.verdict(call_id)).get("final") and verdict)


def replies(stream):
    received = []
    with contextlib.suppress(ConnectionClosed):
        while True:
            received.append(json.loads(stream.recv(60)))
    return received


@contextlib.contextmanager
def serving(model, *, wait=True, **options):
    """A server on threads of this process. `client.state.drain` does what SIGTERM would."""
    config, state, ready = ServerConfig.from_options(**options), SharedState(1), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as web, socket.create_server(("127.0.0.1", 0)) as audiosocket:
        arguments = (model, config, Listeners(web, audiosocket), state, 0, ready.set, lambda _: None)
        with Client(web.getsockname()[1], audiosocket.getsockname()[1]) as client:
            client.state, client.thread = state, threading.Thread(target=run_worker, args=arguments, daemon=True)
            client.thread.start()
            try:
                assert not wait or ready.wait(60)
                yield client
            finally:
                state.drain(0)
                with pytest.MonkeyPatch.context() as patch:
                    patch.setattr("ulimi.server.process.state.FETCH_SECONDS", 0)
                    client.thread.join(60)


@contextlib.contextmanager
def serve_command(*arguments, env=None, **popen):
    """`ulimi serve` in a process. `client.log()` is its standard error so far."""
    full = command("serve", "--port", 0, "--audiosocket", 0, *arguments)
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(full, stderr=log, env=os.environ | (env or {}), **popen) as process,
    ):
        read_log = Path(log.name).read_text
        try:
            first = eventually(read_log)
            ports = re.search(r"127.0.0.1:(\d+)\D+(\d+)", first)
            assert ports, first
            with Client(*map(int, ports.groups())) as client:
                client.process, client.log = process, read_log
                yield client
        finally:
            process.kill()  # workers notice, and drain
        assert "Traceback" not in read_log(), read_log()


def open_calls(server, stack, names):
    """Return the sockets of calls that each have a provisional verdict with a language, and wait for more audio."""
    unhurried = "target=1&max_silence=600&deadline=600"
    streams = [stack.enter_context(server.socket(f"/v1/stream?id={name}&{unhurried}")) for name in names]
    for name, stream in zip(names, streams, strict=True):
        stream.send(pcm(SWAHILI[:40000]))
        eventually(lambda name=name: server.verdict(name).get("language"))
    return streams


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [each for each in children if each.status() != psutil.STATUS_ZOMBIE and "spawn_main" in str(each.cmdline())]


def with_one_worker(server, worker, action):
    """Return `action()`, run while the server's other worker is suspended."""
    (other,) = set(workers_of(server)) - {worker}
    other.suspend()
    try:
        eventually(lambda: other.status() == psutil.STATUS_STOPPED)  # or it could still take a connection
        return action()
    finally:
        other.resume()


@contextlib.contextmanager
def redis_server(path):
    """A Redis that saves its keys when it stops, so that the next one at `path` has them."""
    arguments = ["redis-server", "--port", "0", "--unixsocket", path, "--save", "3600 1", "--dir", path.parent]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(path.exists)
            yield f"unix://{path}"
        finally:
            process.terminate()


@contextlib.contextmanager
def webhook_receiver(failures=0, tls=None):
    """Yield a server whose `posts` queue gets (headers, body), after it has answered 500 to the first `failures`."""
    statuses = [500] * failures

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := statuses.pop() if statuses else 204) == 204:
                receiver.posts.put((self.headers, body))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Receiver(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Receiver(("127.0.0.1", 0), Handler) as receiver:
        if tls:
            receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
        receiver.posts, receiver.url = (
            queue.Queue(),
            f"{'https' if tls else 'http'}://127.0.0.1:{receiver.server_port}/",
        )
        threading.Thread(target=receiver.serve_forever, args=(0.05,), daemon=True).start()
        yield receiver
        receiver.shutdown()


def encode(samples, subtype, rate=8000):
    soundfile.write(coded := io.BytesIO(), samples, rate, subtype, format="RAW")
    return coded.getvalue()


def frames(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def _base64(data):
    return base64.b64encode(data).decode()


def basic(password):
    return {"Authorization": f"Basic {_base64(f'anyone:{password}'.encode())}"}


def packet(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def audio_packets(data):
    return b"".join(packet(0x10, frame) for frame in frames(data, 320))


def wait_for_hang_up(line):
    with line, line.makefile("rb") as received:
        assert received.read().endswith(HANG_UP)


def twilio_messages(call_id, mulaw, **custom):
    yield {"event": "connected", "protocol": "Call", "version": "1.0.0"}
    media_format = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {"streamSid": "MZ1", "callSid": call_id, "tracks": ["inbound", "outbound"], "mediaFormat": media_format}
    yield {"event": "start", "sequenceNumber": "1", "start": start | {"customParameters": custom}, "streamSid": "MZ1"}
    yield {"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "1"}}
    for number, frame in enumerate(frames(mulaw, 160), 1):
        for track, audio in [("outbound", bytes(range(160))), ("inbound", frame)]:
            media = {"track": track, "chunk": str(number), "timestamp": str(20 * number), "payload": _base64(audio)}
            yield {"event": "media", "media": media, "streamSid": "MZ1"}
    yield {"event": "stop", "stop": {"callSid": call_id}, "streamSid": "MZ1"}


def exotel_messages(call_id, data, rate, /, **custom):
    yield {"event": "connected"}
    media_format = {"encoding": "base64", "sample_rate": str(rate), "bit_rate": "128kbps"}
    start = {"stream_sid": "s1", "call_sid": call_id, "custom_parameters": custom, "media_format": media_format}
    yield {"event": "start", "sequence_number": 1, "stream_sid": "s1", "start": start}
    for number, frame in enumerate(frames(data, rate // 5), 1):
        media = {"chunk": number, "timestamp": str(100 * number), "payload": _base64(frame)}
        yield {"event": "media", "sequence_number": number + 1, "stream_sid": "s1", "media": media}
    yield {"event": "stop", "stream_sid": "s1", "stop": {"call_sid": call_id, "reason": "callended"}}


def telnyx_messages(call_id, data, codec, rate=8000):
    """Yield a Telnyx call in which each ten frames come backwards."""
    yield {"event": "connected", "version": "1.0.0"}
    start = {"call_control_id": call_id, "media_format": {"encoding": codec, "sample_rate": rate, "channels": 1}}
    yield {"event": "start", "sequence_number": "1", "start": start, "stream_id": "32DE"}
    for group in frames(list(enumerate(frames(data, 160), 1)), 10):
        for number, frame in reversed(group):
            media = {"track": "inbound", "chunk": str(number), "timestamp": str(20 * number), "payload": _base64(frame)}
            yield {"event": "media", "sequence_number": str(number + 1), "media": media, "stream_id": "32DE"}
    yield {"event": "stop", "stop": {"call_control_id": call_id}, "stream_id": "32DE"}
