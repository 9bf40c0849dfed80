"""The first run, against a local server that plays the hub and serves toy weights."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy
from conftest import ROOT, toy_w2v_bert, toy_whisper

import ulimi
from ulimi.encoders.base import GraphSettings
from ulimi.encoders.download import known_encoders
from ulimi.encoders.store import fetch_graph, find_revision
from ulimi.recipes import load_recipe

REVISIONS = {"toy/whisper": "1" * 40, "toy/w2v": "2" * 40}
WHISPER, W2V = ("toy/whisper", "int8", 0), ("toy/w2v", "int8", 2)
FETCH = """
import json, sys
from ulimi import UlimiError
from ulimi.encoders import store
graphs, pins = json.loads(sys.argv[1])
store.known_encoders().update(pins)
graphs = [(name, revision, store.GraphSettings(*settings)) for name, revision, *settings in graphs]
try:
    store.fetch_graphs(graphs)
except UlimiError as error:
    sys.exit(str(error))
print(*(store.fetch_graph(*graph) for graph in graphs), sep="\\n")
"""


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    """As in the real Whisper, the vocabulary is most of the file, and the few tokens that are read lie far into it."""
    root = tmp_path_factory.mktemp("hub")
    toy_w2v_bert(root / "toy/w2v")
    tensors = toy_whisper(whisper := root / "toy/whisper")
    tensors["model.decoder.embed_tokens.weight"] = np.random.RandomState(0).normal(size=(20000, 64)).astype("f4")
    safetensors.numpy.save_file(tensors, whisper / "model.safetensors")
    config = json.loads((whisper / "config.json").read_text()) | {"decoder_start_token_id": 15000}
    (whisper / "config.json").write_text(json.dumps(config | {"model_type": "whisper"}))
    (whisper / "generation_config.json").write_text(json.dumps({"lang_to_id": {"<|en|>": 15007, "<|fr|>": 15002}}))
    return root


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name, file = re.fullmatch(r"/(.*)/resolve/\w+/(.*)", self.path).groups()
        body = (hub.root / name / file).read_bytes()
        hub.tokens.add(self.headers["Authorization"])
        if asked := hub.serves_ranges and self.headers["Range"]:
            first, last = map(int, re.findall(r"\d+", asked))
            body = body[first : last + 1]
        if hub.damages and len(body) > 50_000:
            body = bytes([body[0] ^ 1]) + body[1:]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: min(hub.bytes_per_request, hub.bytes_in_all - hub.sent)]
        hub.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    serves_ranges, damages, sent = True, False, 0
    bytes_per_request = bytes_in_all = 10**9

    def __init__(self, root, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.home, self.tokens, self.pins = root, home, set(), {}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        self.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "NO_PROXY": "127.0.0.1"}
        self.env |= {"HF_HOME": str(home / "hf"), "ULIMI_CACHE": str(home / "ulimi")}

    def start_fetch(self, *graphs, **env):
        arguments = json.dumps([[(name, REVISIONS[name], *settings) for name, *settings in graphs], self.pins])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", FETCH, arguments], env=self.env | env, **pipes)

    def fetch(self, *graphs, status=0, **env):
        """Fetch the graphs in a new process, check them against those of the whole checkpoints, and return its log."""
        process = self.start_fetch(*graphs, **env)
        folders, log = process.communicate(timeout=300)
        assert process.returncode == status, log
        assert "Traceback" not in log
        if status == 0:
            for folder, (name, *settings) in zip(folders.splitlines(), graphs, strict=True):
                whole = str(self.root / name)
                expected = fetch_graph(whole, find_revision(whole), GraphSettings(*settings))
                assert contents(self.home / folder) == contents(expected)
            assert not list(self.home.glob("ulimi/**/*.safetensors"))
        return log

    def put_in_cache(self, name):
        """Put the model in the Hugging Face cache, as `hf download` would."""
        snapshot = self.home / "hf/hub" / f"models--{name.replace('/', '--')}" / "snapshots" / REVISIONS[name]
        return shutil.copytree(self.root / name, snapshot)


@pytest.fixture
def hub(repositories, tmp_path):
    with Hub(repositories, tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def contents(folder):
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def test_only_what_the_graphs_read_is_fetched_once_and_its_size_is_told_first(hub):
    log = hub.fetch(WHISPER, ("toy/whisper", "int8-adaptive", 0), W2V, HF_TOKEN="secret")
    whisper, w2v = ((hub.root / name / "model.safetensors").stat().st_size for name in REVISIONS)
    vocabulary = 20000 * 64 * 4
    assert hub.sent < (whisper - vocabulary) + 0.75 * w2v
    assert log.startswith(f"Downloading {round(hub.sent / 1e6)} MB")
    assert hub.tokens == {"Bearer secret"}
    assert not list(hub.home.glob("hf/**/*.safetensors"))


def test_a_broken_download_resumes_in_the_same_run_and_in_the_next(hub):
    hub.fetch(WHISPER, ULIMI_CACHE=str(hub.home / "unbroken"))
    unbroken, hub.sent = hub.sent, 0
    hub.bytes_per_request, hub.bytes_in_all = 100_001, 700_001
    assert "run again" in hub.fetch(WHISPER, status=1)
    assert hub.sent == hub.bytes_in_all
    hub.bytes_in_all = 10**9
    hub.fetch(WHISPER)
    assert hub.sent < unbroken + 20_000  # the header is fetched again


def test_two_processes_share_one_download(hub):
    other = hub.start_fetch(W2V)
    hub.fetch(W2V)
    other.communicate(timeout=300)
    assert other.returncode == 0
    assert hub.sent < (hub.root / "toy/w2v/model.safetensors").stat().st_size


def test_weights_that_differ_from_their_pins_are_refused_and_discarded(hub):
    hub.put_in_cache("toy/w2v")
    script = [sys.executable, ROOT / "scripts/pin_encoders.py", "toy/w2v", REVISIONS["toy/w2v"]]
    hub.pins = tomllib.loads(subprocess.check_output(script, env=hub.env, text=True))
    shutil.rmtree(hub.home / "hf")
    hub.damages = True
    assert "does not match its pinned hash" in hub.fetch(W2V, status=1)
    assert not list(hub.home.glob("ulimi/**/*.onnx"))
    hub.damages = False
    hub.fetch(W2V)


def test_a_checkpoint_in_the_users_cache_is_used_and_left_there(hub):
    snapshot = hub.put_in_cache("toy/whisper")
    assert hub.fetch(WHISPER) == ""
    assert not hub.tokens
    assert contents(snapshot) == contents(hub.root / "toy/whisper")


def test_a_mirror_that_serves_only_whole_files_works(hub):
    hub.serves_ranges = False
    hub.fetch(WHISPER)


def test_offline_mode_makes_no_request(hub):
    assert "hf download toy/whisper" in hub.fetch(WHISPER, status=1, HF_HUB_OFFLINE="1")
    assert not hub.tokens


def test_every_encoder_that_ships_is_pinned():
    for encoder in ulimi.load().ensemble.encoders(3):
        assert known_encoders()[encoder.encoder]["revision"] == encoder.revision
    for recipe in ("fast", "default", "accurate", "best", "pprlm"):
        assert {system.extractor.encoder for system in load_recipe(recipe).systems} <= known_encoders().keys()
