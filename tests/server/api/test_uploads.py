import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from conftest import TEST, pcm, speech
from server_helpers import FILE, SWAHILI, eventually, serving

HEAD = b"POST /v1/identify HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"


def test_refusals(server):
    soundfile.write(long := io.BytesIO(), np.zeros(8000 * 200), 8000, format="FLAC")
    playlist = f"ffconcat version 1.0\nfile {TEST / 'sw/m3/0.opus'}\n"
    chunks = [b"--b\r\n", b'Content-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(3_000_000)]
    for status, options in [
        (422, {}),
        (422, {"data": {"file": "call.wav"}}),
        (422, {"files": {"file": ("list.ffconcat", playlist)}}),
        (400, {"files": FILE, "params": {"languages": "xx"}}),
        (400, {"files": [("file", FILE["file"])] * 2}),
        (413, {"files": {"file": bytes(3_000_000)}}),
        (413, {"content": iter(chunks), "headers": {"Content-Type": "multipart/form-data; boundary=b"}}),
        (413, {"files": {"file": long.getvalue()}}),
    ]:
        response = server.post("/v1/identify", **options)
        assert (response.status_code, response.json()["status"]) == (status, "error")


def test_the_track_can_be_chosen(server):
    with av.open(film := io.BytesIO(), "w", "matroska") as container:
        tracks = {language: container.add_stream("flac", 16000, layout="mono") for language in ("en", "sw")}
        for language, track in tracks.items():
            frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm(speech(language)), "<i2")[None], "s16", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*track.encode(frame), *track.encode(None)])

    def post(path):
        return server.post(f"{path}&closed_set=true", files={"file": ("film.mkv", film.getvalue())}).json()

    def tracks_of(results):
        return {(each["track"], each["language"]) for each in results}

    assert tracks_of([post("/v1/identify?track=1")]) == {(1, "sw")}
    assert tracks_of(post("/v1/identify?track=all")["channels"]) == {(0, "en"), (1, "sw")}
    assert tracks_of(post("/v1/segment?track=all")) == {(0, "en"), (1, "sw")}


def wav(samples):
    soundfile.write(file := io.BytesIO(), samples, 8000, format="WAV")
    return {"file": ("call.wav", file.getvalue())}


def test_a_channel_is_heard_alone_even_if_it_is_silent(server):
    call = wav(np.column_stack([speech("en", rate=8000)[:56000], SWAHILI[:56000], np.zeros(56000)]))

    def post(route, channel):
        return server.post(f"/v1/{route}?closed_set=true&channel={channel}", files=call).json()

    results = [post("identify", channel) for channel in range(3)]
    assert [(each["channel"], each["language"]) for each in results] == [(0, "en"), (1, "sw"), (2, None)]
    assert {(each["channel"], each["language"]) for each in post("segment", 1)} == {(1, "sw")}
    assert "channel 3" in post("identify", 3)["message"]


def test_the_shortest_turn_is_the_librarys(server, model):
    call = wav(np.concatenate([SWAHILI, speech("en", rate=8000)[:32000], speech("sw", "f3", 8000)]))
    timelines = []
    for seconds in (1, 20):
        timelines.append(server.post(f"/v1/segment?closed_set=true&shortest_turn={seconds}", files=call).json())
        expected = model.segment(call["file"][1], closed_set=True, shortest_turn=seconds, jobs=1)
        assert [(each["start"], each["language"]) for each in timelines[-1]] == [
            (e.start, e.language) for e in expected
        ]
    assert len(timelines[0]) > len(timelines[1])


def test_stalled_uploads_fill_their_slots_only_until_they_time_out(model):
    with serving(model, jobs=1, idle_seconds=1.5) as server:
        stalled = [socket.create_connection(server.address, 60) for _ in range(4)]
        for connection in stalled:
            connection.sendall(HEAD + b"Content-Length: 9999\r\n\r\n--b\r\n")
        refusal = eventually(lambda: (response := server.post("/v1/identify")).status_code == 503 and response)
        assert refusal.headers["Retry-After"] == "1"
        for connection in stalled:
            with connection:
                assert b" 408 " in connection.recv(999)
        assert server.post("/v1/identify", files=FILE).status_code == 200


def test_uploads_are_refused_while_calls_queue_for_the_cores(model, monkeypatch):
    with serving(model) as server:
        monkeypatch.setattr("ulimi.server.service.MAX_QUEUE_SECONDS", 0)
        monkeypatch.setattr("ulimi.server.service.BUSY_SECONDS", 60)
        assert server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"
        response = server.post("/v1/identify", files=FILE)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        monkeypatch.undo()
        eventually(lambda: server.post("/v1/identify", files=FILE).status_code == 200)


def test_an_upload_that_outlasts_the_drain_is_told_to_try_again(model, monkeypatch):
    started = threading.Event()

    def read_until_the_audio_runs_out(_, upload, *__):
        started.set()
        eventually(lambda: upload.file.seek(0, io.SEEK_END) == 0)

    monkeypatch.setattr("ulimi.server.api.app.identify_channels", read_until_the_audio_runs_out)
    with serving(model) as server, ThreadPoolExecutor() as pool:
        response = pool.submit(server.post, "/v1/identify", files=FILE)
        assert started.wait(60)
        server.state.drain(0.1)
        assert response.result().status_code == 503


def test_listen_limits_what_is_heard(server):
    def ask(listen):
        return server.post("/v1/identify", files=FILE, params={"listen": listen})

    assert ask("all").json() == server.post("/v1/identify", files=FILE).json()
    sampled = ask("3").json()
    assert sampled["speech_seconds"] <= 3 < sampled["total_speech_seconds"] == ask("all").json()["speech_seconds"]
    for wrong in ("0", "much", "nan"):
        assert (ask(wrong).status_code, "listen" in ask(wrong).json()["message"]) == (400, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_temporary_folder_is_explained(server, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Path("/dev/full").open("w+b"))  # noqa: SIM115
    response = server.post("/v1/identify", files={"file": bytes(1_100_000)})
    assert response.status_code == 503
    assert "temporary folder cannot hold the upload: No space left" in response.json()["message"]


def test_subtitles_with_a_fallback_and_a_name_that_is_only_a_name(server):
    upload = {"file": ("zip://a.opus::missing.zip", (TEST / "sw/m3/0.opus").read_bytes())}
    text = server.post("/v1/segment?format=vtt&languages=en&fallback=French", files=upload).text
    assert text.startswith("WEBVTT\n")
    assert {cue.splitlines()[-1] for cue in text.strip().split("\n\n")[1:]} == {"fr"}
