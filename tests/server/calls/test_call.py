import hmac
import json

import numpy as np
import pytest
from conftest import pcm, speech
from server_helpers import (
    SWAHILI,
    audio_packets,
    eventually,
    frames,
    new_id,
    serving,
    twilio_messages,
    wait_for_hang_up,
    webhook_receiver,
)

from ulimi.inference.live.stream import ServedStream

A_FEW_WORDS = pcm(SWAHILI[:12000])


def test_a_caller_who_stops_talking_gets_a_verdict_whether_or_not_the_line_sends_silence(model):
    with serving(model, idle_seconds=600, target=1) as server:
        suppressed, sent = server.dial(suppressed_id := new_id()), server.dial(sent_id := new_id())
        suppressed.sendall(audio_packets(A_FEW_WORDS))
        sent.sendall(audio_packets(A_FEW_WORDS + pcm(np.zeros(8000 * 20))))
        streamed = server.call("/v1/stream", [A_FEW_WORDS])[-1]
        wait_for_hang_up(suppressed)
        wait_for_hang_up(sent)
        expected = server.verdict(sent_id)
        assert expected["final"]
        assert expected["speech_seconds"] > 0
        assert expected["call_seconds"] <= 1.5 + 5
        for verdict in (server.verdict(suppressed_id), streamed):
            assert verdict | {"id": sent_id} == expected


def test_a_line_with_no_audio_at_all_ends_as_no_speech(model):
    with serving(model, idle_seconds=0.3) as server:
        wait_for_hang_up(server.dial(call_id := new_id()))
        for verdict in (server.verdict(call_id), server.call("/v1/stream", [])[-1]):
            assert (verdict["status"], verdict["final"]) == ("no_speech", True)


def test_a_named_stream_is_stored_and_posted_with_a_signature(model):
    with webhook_receiver(failures=1) as hook, serving(model, webhook=hook.url, token="secret") as server:
        server.headers["Authorization"] = "Bearer secret"
        last = server.call(
            "/v1/stream?id=call-42", [pcm(SWAHILI), "end"], additional_headers={"Authorization": "Bearer secret"}
        )[-1]
        headers, body = hook.posts.get(timeout=60)
        assert last == server.verdict("call-42") == json.loads(body)
        assert (last["id"], last["language"]) == ("call-42", "sw")
        assert headers["X-Ulimi-Signature"] == hmac.digest(b"secret", body, "sha256").hex()


@pytest.mark.parametrize("ended", [False, True])
def test_no_client_can_replace_another_calls_verdict(server, ended):
    french, call_id = pcm(speech("fr", rate=8000)), new_id()
    owner = server.dial(call_id)
    eventually(lambda: "id" in server.verdict(call_id))
    if ended:
        owner.sendall(audio_packets(pcm(SWAHILI)))
        server.final(call_id)
    for spelling in (call_id, call_id.upper()):
        assert "another call" in server.call(f"/v1/stream?id={spelling}", [*frames(french, 9999), "end"])[-1]["message"]
    server.call("/v1/twilio", twilio_messages(call_id, b""))
    wait_for_hang_up(server.dial(call_id))
    if not ended:
        assert not server.verdict(call_id)["final"]
        owner.sendall(audio_packets(pcm(SWAHILI)))
    wait_for_hang_up(owner)
    assert server.verdict(call_id)["language"] == server.verdict(call_id.upper())["language"] == "sw"
    assert server.get("/v1/calls/nobody").status_code == 404


def test_a_call_whose_inference_fails_still_ends_with_a_final_verdict(server, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(ServedStream, "catch_up", fail)
    verdict = server.call("/v1/stream", [A_FEW_WORDS])[-1]
    assert (verdict["status"], verdict["language"], verdict["final"]) == ("error", None, True)
