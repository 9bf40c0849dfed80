import asyncio
import socket
import sys
import threading
import uuid
from unittest import mock

import pytest
from conftest import pcm
from server_helpers import FILE, SWAHILI, audio_packets, eventually, new_id, packet, serving, wait_for_hang_up
from websockets.exceptions import InvalidStatus


def assert_takes_no_work(server):
    assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.post("/v1/identify", files=FILE).status_code == 503
    with pytest.raises(InvalidStatus, match="503"):
        server.socket("/v1/stream")


def test_it_is_not_ready_until_the_model_is_warm(model, monkeypatch):
    warm = threading.Event()
    monkeypatch.setattr(model, "warm_up", lambda _: warm.wait(60))
    with serving(model, wait=False) as server:
        assert_takes_no_work(server)
        warm.set()
        eventually(lambda: server.get("/readyz").status_code == 200)


def test_a_call_that_outlasts_the_drain_gets_its_verdict_so_far(model):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(server.audiosocket) != 0

    with serving(model, target=1, max_silence=600, idle_seconds=600) as server:
        line = server.dial(call_id := new_id())
        with server.socket("/v1/stream?id=streamed") as stream:
            stream.send(pcm(SWAHILI[:40000]))
            eventually(lambda: server.verdict("streamed").get("language") and "id" in server.verdict(call_id))
            server.state.drain(600)
            assert_takes_no_work(server)
            eventually(refuses_connections)
            assert not server.verdict("streamed")["final"]
            server.state.drain(0)
            wait_for_hang_up(line)
            assert (server.final("streamed")["language"], server.verdict(call_id)["final"]) == ("sw", True)


def test_an_audiosocket_call_that_connects_just_as_the_drain_starts_is_taken(model):
    with (
        serving(model) as server,
        server.socket("/v1/stream"),
        socket.create_connection(server.audiosocket, 60) as line,
    ):
        server.state.drain(600)
        line.sendall(packet(1, (call_id := uuid.uuid4()).bytes) + audio_packets(pcm(SWAHILI)))
        wait_for_hang_up(line)
        assert server.verdict(call_id)["language"] == "sw"


def test_calls_past_the_limit_are_refused_at_once(model):
    with serving(model, max_streams=1) as server, server.socket("/v1/twilio"):
        with pytest.raises(InvalidStatus, match="503"):
            server.socket("/v1/stream")
        wait_for_hang_up(server.dial(new_id()))
        assert "ulimi_open_streams 1.0" in server.get("/metrics").text


def test_uvloop_is_not_used_where_it_is_installed(model, monkeypatch):
    """Its transports raise at a write after a reset, where asyncio's ignore it."""
    monkeypatch.setitem(sys.modules, "uvloop", uvloop := mock.Mock())
    uvloop.new_event_loop.side_effect = asyncio.new_event_loop
    with serving(model):
        assert not uvloop.mock_calls
