import base64
import contextlib
import hmac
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
import threading
import time
import uuid

import httpx
import numpy as np
import pytest
import soundfile
from conftest import TEST, command, pcm, ringback, run, speech
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

SWAHILI = speech("sw", rate=8000)
FILE = {"file": ("call.opus", (TEST / "sw/m3/0.opus").read_bytes())}


class Server(httpx.Client):
    def socket(self, path, **options):
        return connect(f"ws://127.0.0.1:{self.base_url.port}{path}", proxy=None, **options)

    def final(self, call_id):
        for _ in range(200):
            if (verdict := self.get(f"/v1/calls/{call_id}").json()).get("final"):
                break
            time.sleep(0.05)
        return verdict


@contextlib.contextmanager
def serving(*arguments, token=None):
    env = os.environ | ({"ULIMI_TOKEN": token} if token else {})
    full = command("serve", "--port", 0, "--audiosocket", 0, *arguments)
    with subprocess.Popen(full, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            address, port = re.search(r"(http://\S+), .* (\d+)", process.stderr.readline()).groups()
            with Server(base_url=address, trust_env=False, timeout=60) as server:
                server.telephone = ("127.0.0.1", int(port))
                yield server
        finally:
            process.terminate()
        assert "Traceback" not in (log := process.stderr.read()), log


@pytest.fixture(scope="module")
def webhook():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            receiver.bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as receiver:
        receiver.bodies = queue.Queue()
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture(scope="module")
def server(model_file, webhook):
    limits = ["--max-upload-mb", 2, "--max-audio-seconds", 100, "--idle-seconds", 3]
    with serving("-m", model_file, "--webhook", f"http://127.0.0.1:{webhook.server_port}/", *limits) as running:
        yield running


def packet(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def roughly(result):
    return result | {key: pytest.approx(result[key], abs=1e-5) for key in ("probability", "probabilities")}


def test_uploads(server, model):
    expected = model.identify(TEST / "sw/m3/0.opus", languages="sw,en").to_dict() | {"path": "call.opus"}
    assert server.post("/v1/identify?languages=sw,en", files=FILE).json() == roughly(expected)
    assert server.post("/v1/identify", files=FILE, data={"languages": "sw,en"}).json() == roughly(expected)
    assert [each["language"] for each in server.post("/v1/segment?closed_set=true", files=FILE).json()] == ["sw"]
    assert server.post("/v1/segment?format=rttm", files=FILE).text.startswith("SPEAKER call 1 ")
    assert {"language": "sw", "name": "Swahili"} in server.get("/v1/languages").json()
    assert "ulimi_results_total" in server.get("/metrics").text
    assert "/v1/identify" in server.get("/docs").text


def test_refusals(server):
    soundfile.write(long := io.BytesIO(), np.zeros(8000 * 200), 8000, format="FLAC")
    playlist = f"ffconcat version 1.0\nfile {TEST / 'sw/m3/0.opus'}\n"
    chunked = {
        "content": iter(
            [b"--b\r\n", b'Content-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(3_000_000)]
        )
    }
    for status, options in [
        (422, {}),
        (422, {"files": {"file": ("list.ffconcat", playlist)}}),
        (400, {"files": FILE, "params": {"languages": "xx"}}),
        (413, {"files": {"file": bytes(3_000_000)}}),
        (413, {**chunked, "headers": {"Content-Type": "multipart/form-data; boundary=b"}}),
        (413, {"files": {"file": long.getvalue()}}),
        (403, {"files": FILE, "headers": {"Origin": "http://elsewhere.example"}}),
        (400, {"files": FILE, "headers": {"Host": "elsewhere.example"}}),
    ]:
        response = server.post("/v1/identify", **options)
        assert (response.status_code, response.json()["status"]) == (status, "error")
    assert server.get("/v1/calls/nobody").status_code == 404
    with pytest.raises(InvalidStatus, match="403"):
        server.socket("/v1/stream", origin="http://elsewhere.example")


def test_raw_websocket_equals_the_library(server, model):
    with server.socket("/v1/stream?rate=8000&target=1") as stream:
        stream.send(pcm(SWAHILI)[:40001])
        stream.send("end")
        last = [json.loads(message) for message in stream][-1]
    *_, expected = model.stream(target=1).listen([pcm(SWAHILI)[:40001]])
    assert last == {"id": last["id"], **roughly(expected.to_dict())}


def test_twilio(server, webhook):
    soundfile.write(mulaw := io.BytesIO(), SWAHILI, 8000, "ULAW", format="RAW")
    with server.socket("/v1/twilio") as stream:
        stream.send(json.dumps({"event": "connected"}))
        stream.send(json.dumps({"event": "start", "start": {"callSid": "CA1", "tracks": ["inbound", "outbound"]}}))
        for track, audio in [("outbound", bytes(range(256)) * 200), ("inbound", mulaw.getvalue())]:
            stream.send(
                json.dumps({"event": "media", "media": {"track": track, "payload": base64.b64encode(audio).decode()}})
            )
        assert list(stream) == []
    assert (verdict := server.get("/v1/calls/CA1").json())["language"] == "sw"
    while (sent := webhook.bodies.get(timeout=10))["id"] != "CA1":
        pass
    assert sent == verdict


def test_audiosocket_hangs_up_at_the_verdict_whatever_other_clients_do(server):
    call, stalled, cut = uuid.uuid4(), uuid.uuid4(), uuid.uuid4()
    with contextlib.ExitStack() as stack:
        good, *bad = (stack.enter_context(socket.create_connection(server.telephone, 20)) for _ in range(5))
        good.sendall(packet(1, call.bytes) + packet(3, b"5"))
        bad[0].sendall(b"GET / HTTP/1.1\r\n\r\n")
        bad[1].sendall(packet(1, stalled.bytes))
        bad[2].sendall(packet(1, cut.bytes) + packet(0x10, bytes(320))[:100])
        bad[2].close()
        with server.socket("/v1/twilio") as rubbish:
            rubbish.send('{"event": "start", "start": 7}')
        assert server.final(cut)["status"] == "no_speech"
        bad[3].sendall(packet(1, call.bytes) + packet(0))
        data = pcm(np.concatenate([ringback(4), SWAHILI]))
        good.sendall(b"".join(packet(0x10, data[n : n + 320]) for n in range(0, len(data), 320)))
        assert good.makefile("rb").read().endswith(packet(0))
        verdict = server.get(f"/v1/calls/{call}").json()
        assert (verdict["id"], verdict["language"], verdict["final"]) == (str(call), "sw", True)
        assert server.final(stalled)["status"] == "no_speech"


def test_credentials_and_overload(model_file):
    twilio = ["--twilio-url", url := "wss://calls.example/v1/twilio", "--twilio-token", "shared"]
    with serving("-m", model_file, "--max-streams", 1, "--allow-peer", "127.0.0.2", *twilio, token="secret") as server:
        bearer = {"Authorization": "Bearer secret"}
        assert server.get("/healthz").status_code == server.get("/v1/languages", headers=bearer).status_code == 200
        assert server.get("/v1/languages").status_code == server.post("/v1/identify", files=FILE).status_code == 401
        with socket.create_connection(server.telephone, 5) as stranger:
            assert stranger.recv(3) == b""
        with pytest.raises(InvalidStatus, match="403"):
            server.socket("/v1/twilio", additional_headers={"X-Twilio-Signature": "wrong"})
        signature = base64.b64encode(hmac.digest(b"shared", url.encode(), "sha1")).decode()
        signed = server.socket("/v1/twilio", additional_headers={"X-Twilio-Signature": signature})
        with signed, pytest.raises(InvalidStatus, match="503"):
            server.socket("/v1/stream", additional_headers=bearer)


@pytest.mark.parametrize(("options", "remedy"), [([], "token"), (["--token", "x", "--audiosocket", 0], "--allow-peer")])
def test_an_open_server_is_refused(model_file, options, remedy):
    assert remedy in run("serve", "-m", model_file, "--host", "0.0.0.0", *options, status=2).stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_with_a_file_and_a_microphone(model_file, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    soundfile.write(tmp_path / "voice.wav", speech("fr", rate=48000), 48000)
    soundfile.write(tmp_path / "debate.wav", np.concatenate([*[speech("en")] * 2, *[speech("sw")] * 2]), 16000)
    fake = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with serving("-m", model_file, "--closed-set", token="secret") as server, sync_playwright() as playwright:
        flags = [*fake, f"--use-file-for-fake-audio-capture={tmp_path / 'voice.wav'}"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        expect.set_options(timeout=30_000)
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith(str(server.base_url)) or trouble.append(request.url))
        page.goto(str(server.base_url))
        page.fill("#token", "secret")
        page.set_input_files("#file", tmp_path / "debate.wav")
        expect(page.locator("#segments button")).to_have_text(["English", "Swahili"])
        page.click("#segments button")
        expect(page.locator("#timeline")).to_have_class("playing")
        page.click("#microphone")
        expect(page.locator("#verdict")).to_have_text("French")
        expect(page.locator(".bar").first).to_contain_text("French")
        page.click("#microphone")
        expect(page.locator("#segments button").first).to_have_text("French")
        assert not trouble
