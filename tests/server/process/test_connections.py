import contextlib
import resource
import socket

from conftest import pcm
from server_helpers import SWAHILI, audio_packets, new_id, serve_command, serving, wait_for_hang_up

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
REFUSED_UPLOAD = b"POST /v1/identify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\nabc"


def test_idle_and_half_sent_connections_are_closed(model):
    with serving(model, idle_seconds=0.3) as server, contextlib.ExitStack() as stack:
        web = [(server.address, sent) for sent in (b"", REQUEST[:20], REQUEST + REQUEST[:20], REFUSED_UPLOAD)]
        connections = []
        for address, sent in [*web, (server.audiosocket, b""), (server.audiosocket, b"\x01\x00\x10abc")]:
            connections.append(stack.enter_context(socket.create_connection(address, 60)))
            connections[-1].sendall(sent)
        received = [stack.enter_context(each.makefile("rb")).read()[:12] for each in connections]
        assert received == [b"", b"", b"HTTP/1.1 200", b"HTTP/1.1 413", b"", b""]


def test_calls_are_answered_with_more_idle_connections_than_file_descriptors(model_file):
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    options = ("-m", model_file, "--idle-seconds", 600)
    with serve_command(*options, preexec_fn=limit_descriptors) as server, contextlib.ExitStack() as stack:
        early = server.dial(early_id := new_id())
        for address in [server.address, server.audiosocket] * 400:
            stack.enter_context(socket.create_connection(address, 60))
        assert server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"
        for call_id, line in [(early_id, early), (late_id := new_id(), server.dial(late_id))]:
            line.sendall(audio_packets(pcm(SWAHILI)))
            wait_for_hang_up(line)
            assert server.verdict(call_id)["language"] == "sw"
