"""Each dialect against /v1/stream. With a target of 1, a verdict rests on all the audio."""

import contextlib
import json

import numpy as np
import pytest
from conftest import pcm, speech
from hypothesis import given
from hypothesis import strategies as st
from server_helpers import (
    SWAHILI,
    encode,
    exotel_messages,
    frames,
    new_id,
    replies,
    roughly,
    telnyx_messages,
    twilio_messages,
)

from ulimi.common.errors import UsageError
from ulimi.server.api.errors import ProtocolError
from ulimi.server.api.parameters import CallParameters
from ulimi.server.protocols import DIALECTS
from ulimi.server.protocols.dialect import Start, Stop

NARROW, WIDE = SWAHILI[:24000], speech("sw")[:48000]
MULAW, ALAW = encode(NARROW, "ULAW"), encode(NARROW, "ALAW")
STEREO = pcm(np.column_stack([WIDE, speech("fr")[:48000]]).ravel())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def streamed(server, call_id, data, rate, encoding):
    verdict = server.call(f"/v1/stream?target=1&rate={rate}&encoding={encoding}", [data, "end"])[-1]
    assert verdict["speech_seconds"] > 1
    return verdict | {"id": call_id}


def test_the_end_of_a_turn_is_judged_at_once_and_the_call_goes_on(server, model):
    turns, expected = [pcm(SWAHILI[:30001]), pcm(SWAHILI[30001:56000])], []
    library = model.stream(target=1, follow=True)
    for turn in turns:
        library.feed(turn)
        expected.append(library.end_turn())
    assert [each.call_seconds for each in expected] == pytest.approx([3.75, 7.0], abs=0.05)
    received = server.call("/v1/stream?target=1&follow=true", [turns[0], "end_turn", turns[1], "end_turn", "end"])
    finals = [(each["language"], each["call_seconds"]) for each in received if each["final"]]
    assert [finals[0], finals[-1]] == [(each.language, each.call_seconds) for each in expected]


def test_raw_samples_equal_the_library(server, model):
    data = pcm(SWAHILI)[:40001]
    last = server.call("/v1/stream?rate=8000&target=1", [*frames(data, 777), "end"])[-1]
    *_, expected = model.stream(target=1).listen([data])
    assert last == {"id": last["id"], "model": model.fingerprint, **roughly(expected.to_dict())}


@pytest.mark.parametrize(
    ("path", "messages", "audio"),
    [
        ("twilio?", lambda name: twilio_messages(name, MULAW), (MULAW, 8000, "mulaw")),
        ("twilio?", lambda name: twilio_messages("CA1", MULAW, id=name), (MULAW, 8000, "mulaw")),
        ("exotel?", lambda name: exotel_messages(name, pcm(NARROW), 8000), (pcm(NARROW), 8000, "s16le")),
        (
            "exotel?sample-rate=16000&",
            lambda name: exotel_messages(name, pcm(WIDE), 16000),
            (pcm(WIDE), 16000, "s16le"),
        ),
        ("telnyx?", lambda name: telnyx_messages(name, MULAW, "PCMU"), (MULAW, 8000, "mulaw")),
        ("telnyx?", lambda name: telnyx_messages(name, ALAW, "PCMA"), (ALAW, 8000, "alaw")),
        ("telnyx?", lambda name: telnyx_messages(name, pcm(WIDE), "L16", 16000), (pcm(WIDE), 16000, "s16le")),
    ],
)
def test_media_streams(server, path, messages, audio):
    call_id = f"v3:{new_id()}_=="
    assert server.call(f"/v1/{path}target=1", messages(call_id)) == []
    assert server.verdict(call_id) == streamed(server, call_id, *audio)


@pytest.mark.parametrize(
    ("path", "messages", "audio"),
    [
        ("twilio", lambda name, **custom: twilio_messages(name, MULAW, **custom), ("mulaw", MULAW)),
        ("exotel", lambda name, **custom: exotel_messages(name, pcm(NARROW), 8000, **custom), ("s16le", pcm(NARROW))),
    ],
)
def test_parameters_in_the_start_message_count(server, path, messages, audio):
    call_id, (encoding, data) = new_id(), audio
    server.call(f"/v1/{path}?languages=en&target=1", messages(call_id, languages="sw,fr", max_speech="2", account="7"))
    expected = server.call(f"/v1/stream?target=1&languages=sw,fr&max_speech=2&encoding={encoding}", [data, "end"])[-1]
    assert expected["probabilities"].keys() == {"sw", "fr"}
    assert server.verdict(call_id) == expected | {"id": call_id}


@pytest.mark.parametrize(("query", "custom"), [("rate=16000", {}), ("sample-rate=16000", {}), ("", {"rate": "16000"})])
def test_exotels_rate_can_come_from_its_address(server, query, custom):
    messages = list(exotel_messages(call_id := new_id(), pcm(WIDE), 16000, **custom))
    del messages[1]["start"]["media_format"]
    server.call(f"/v1/exotel?target=1&{query}", messages)
    assert server.verdict(call_id) == streamed(server, call_id, pcm(WIDE), 16000, "s16le")


@pytest.mark.parametrize(
    ("query", "metadata"),
    [("id={}&rate=16000", None), ("id={}&rate=16000", "any text"), ("", '{"uuid": "{}", "sampleRate": 16000}')],
)
def test_mod_audio_stream(server, query, metadata):
    call_id, audio = new_id(), frames(pcm(WIDE), 640)
    first = [metadata.replace("{}", call_id)] if metadata else []
    path = f"/v1/freeswitch?target=1&max_silence=0.5&{query.format(call_id)}"
    verdict = server.call(path, [*first, *audio[:9], "from send_text", *audio[9:], bytes(64000)])[-1]
    expected = server.call("/v1/stream?target=1&max_silence=0.5&rate=16000", [pcm(WIDE) + bytes(64000)])[-1]
    assert verdict == server.verdict(call_id) == expected | {"id": call_id}


@pytest.mark.parametrize(
    ("subprotocol", "mix", "data"),
    [("audio.drachtio.org", "mono", pcm(WIDE)), ("audio.jambonz.org", "stereo", STEREO)],
    ids=["mono", "stereo"],
)
def test_mod_audio_fork(server, subprotocol, mix, data):
    call_id = new_id()
    with server.socket("/v1/jambonz?target=1", subprotocols=[subprotocol], origin=str(server.base_url)) as stream:
        assert stream.subprotocol == subprotocol
        stream.send(
            json.dumps({"sampleRate": 16000, "mixType": mix, "callSid": call_id, "id": "the-apps", "uuid": "own"})
        )
        stream.send(json.dumps({"event": "dtmf", "dtmf": "2", "duration": 1600}))
        for frame in frames(data, 1278):
            stream.send(frame)
        assert json.loads(stream.recv(60)).items() >= {"type": "json", "id": call_id}.items()
    assert server.final(call_id) == streamed(server, call_id, pcm(WIDE), 16000, "s16le")


@pytest.mark.parametrize(
    "query",
    ["rate=fast", "rate=1", "encoding=opus", "target=2", "max_silence=0", "rates=8000", "id=a/b", "languages=xx"],
)
def test_a_wrong_parameter_is_named(server, query):
    with server.socket(f"/v1/stream?{query}") as stream:
        (reply,) = replies(stream)
    assert (reply["status"], stream.close_code) == ("error", 1008)
    assert query.split("=")[0].rstrip("s") in reply["message"]


@pytest.mark.parametrize(
    ("path", "message", "reason"),
    [
        ("twilio", {"event": "start", "start": 7}, "twilio protocol"),
        ("twilio", list(twilio_messages("a", b"", target="2"))[1], "the parameter target"),
        ("telnyx", list(telnyx_messages("a", b"", "OPUS"))[1], "stream_codec"),
        ("exotel", list(exotel_messages("a", b"", 5))[1], "rate"),
    ],
)
def test_a_protocol_with_no_replies_is_told_why_in_the_close_frame(server, path, message, reason):
    with server.socket(f"/v1/{path}") as stream:
        stream.send(json.dumps(message))
        assert replies(stream) == []
    assert stream.close_code == 1008
    assert reason in stream.close_reason


@st.composite
def with_one_value_changed(draw, message):
    if not isinstance(message, dict) or not draw(st.integers(0, 3)):
        return draw(VALUES)
    key = draw(st.sampled_from(sorted(message)))
    return message | {key: draw(with_one_value_changed(message[key]))}


@pytest.mark.parametrize("path", DIALECTS)
@given(data=st.data())
def test_any_message_is_read_or_refused(path, data):
    dialect = DIALECTS[path](CallParameters())
    messages = list(dialect.example)
    changed = data.draw(st.integers(0, len(messages) - 1))
    messages[changed] = data.draw(with_one_value_changed(messages[changed]))
    with contextlib.suppress(ProtocolError, UsageError):
        events = [*dialect.on_open(), *(event for each in messages for event in dialect.on_message(json.dumps(each)))]
        starts = [event for event in events if isinstance(event, Start)]
        assert all(isinstance(event, Start | bytes | Stop) for event in events)
        assert len(starts) <= 1
        assert all(isinstance(each.call_id, str | None) and isinstance(each.rate, int) for each in starts)
