"""Where the time goes in each command, Python call and server route, by sampling their stacks with py-spy."""

import collections
import contextlib
import functools
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import soundfile
from common import CORPUS, ULIMI, empty_cache, measure, mono, serving, work_folder
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import ulimi

EFFORTS, SIZES = ("fast", "normal", "best"), ("small", "large")
SMALL_SECONDS, LARGE_CLIPS = 3, 8
LEAST_PROFILED_SECONDS = 0.7
PY_SPY = [Path(sys.executable).with_name("py-spy"), "record", "--format", "raw", "--rate", "200", "--nonblocking"]
PY_SPY += ["--full-filenames"]
STAGES = {  # a sample counts for the first of these that is anywhere on its stack
    "start": r"importlib|__init__ \(\S*session\.py|model/file\.py",
    "encoder": r"encoders/(session|merging)\.py",
    "features": r"encoders/(whisper|w2v_bert|extractors)\.py",
    "decoding": r"(?<!ulimi/vad)/audio/\w+\.py:\d+\)(?!.*(vad|inference|curation)/)",
    "detection": r"ulimi/vad/",
    "decision": r"ulimi/(systems/encoder|decision|stats)/",
}
SHOWN = ("decoding", "detection", "features", "encoder", "decision")


@functools.cache
def _inputs(size):
    """One recording, and a list of clips. The large ones hold the same speech, and the small ones a part of a clip."""
    (folder := work_folder() / "interfaces" / size).mkdir(parents=True, exist_ok=True)
    clips = [clip for clip in ulimi.read_corpus(CORPUS / "voxlingua-test.tsv").clips if clip.language == "fi"]
    parts = [mono(clip.path, 16000) for clip in clips[:LARGE_CLIPS]]
    parts = parts if size == "large" else [parts[0][: SMALL_SECONDS * 16000]]
    paths = [folder / f"{number}.ogg" for number in range(len(parts))]
    for path, samples in zip([folder / "whole.ogg", *paths], [np.concatenate(parts), *parts], strict=True):
        soundfile.write(path, samples, 16000, "OPUS")
    (folder / "list.tsv").write_text("path\tlanguage\n" + "".join(f"{path.name}\tfi\n" for path in paths))
    return folder / "whole.ogg", folder / "list.tsv", paths


def _cell(seconds, profile):
    """The seconds, and the percentage of the samples in each of `SHOWN`."""
    counts = collections.Counter()
    for line in Path(profile).read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        counts[next((name for name, pattern in STAGES.items() if re.search(pattern, stack)), "other")] += int(count)
    return f"{seconds:.3g}: " + " ".join(f"{100 * counts[name] / counts.total():.0f}" for name in SHOWN)


def _command(name, size, effort):
    """From a cold process and an empty cache of features."""
    whole, listed, paths = _inputs(size)
    folder = whole.parent
    with empty_cache() as env:
        arguments = {
            "identify": [whole],
            "identify --live": [whole],
            "segment": [whole],
            "evaluate": [listed],
            "check": [listed, "-o", f"{folder}/checked.tsv"],
            "group": [*paths, "-o", f"{folder}/groups.csv"],
            "embed": [*paths, "-o", f"{folder}/vectors.npz"],
        }[name]
        command = [
            *ULIMI,
            *name.split(),
            *arguments,
            "--effort",
            effort,
            "--jobs",
            "1",
            *["--force"] * ("-o" in arguments),
        ]
        run = measure(*command, env=env)
    with empty_cache() as env, tempfile.NamedTemporaryFile() as profile:
        again = [*PY_SPY, "-o", profile.name, "--", *command]
        subprocess.run(again, env=os.environ | env, capture_output=True)
        return _cell(run.seconds, profile.name)


def _warm(pid, work):
    """`work` is repeated, in the running process `pid`, until there are enough samples."""
    with tempfile.NamedTemporaryFile() as profile:
        options = ["-o", profile.name, "-p", str(pid)]
        with subprocess.Popen([*PY_SPY, *options], stdout=subprocess.PIPE) as spy:
            spy.stdout.readline()  # it has attached
            started, runs = time.perf_counter(), 0
            while (seconds := time.perf_counter() - started) < LEAST_PROFILED_SECONDS:
                work()
                runs += 1
            spy.send_signal(signal.SIGINT)
            spy.stdout.read()
        return _cell(seconds / runs, profile.name)


def _as_call(path):
    return (mono(path, 8000).clip(-1, 1) * 32767).astype("<i2").tobytes()


def _python(model, name, size, effort):
    whole, _, paths = _inputs(size)
    call = _as_call(whole)
    work = {
        "identify": lambda: model.identify(whole, effort=effort),
        "identify_all": lambda: list(model.identify_all(paths, effort=effort, jobs=1)),
        "segment": lambda: list(model.segment(whole, effort=effort, jobs=1)),
        "stream": lambda: list(model.stream(8000, effort=effort).listen([call])),
        "embed": lambda: model.embed(whole, effort=effort),
    }
    return _warm(os.getpid(), work[name])


def _route(server, client, name, size, effort):
    whole = _inputs(size)[0]
    content, call = whole.read_bytes(), _as_call(whole)

    def upload():
        client.post(name, params={"effort": effort}, files={"file": content}).raise_for_status()

    def stream():
        address = f"{server.address.replace('http', 'ws')}{name}?rate=8000&effort={effort}"
        with connect(address, proxy=None) as socket, contextlib.suppress(ConnectionClosed):
            for start in range(0, len(call), 16000):
                socket.send(call[start : start + 16000])
            socket.send("end")
            list(socket)

    return _warm(server.pid, stream if name == "/v1/stream" else upload)


def interfaces():
    (model := ulimi.load()).warm_up("best")
    yield "Interface", "Input", *EFFORTS
    with (
        serving("--effort", "best", "--jobs", "1") as server,
        httpx.Client(base_url=server.address, trust_env=False, timeout=None) as client,
    ):
        kinds = {
            "ulimi {}": (_command, ["identify", "identify --live", "segment", "evaluate", "check", "group", "embed"]),
            "Model.{}": (functools.partial(_python, model), ["identify", "identify_all", "segment", "stream", "embed"]),
            "{}": (functools.partial(_route, server, client), ["/v1/identify", "/v1/segment", "/v1/stream"]),
        }
        for title, (cell, names) in kinds.items():
            for name, size in itertools.product(names, SIZES):
                yield title.format(name), size, *(cell(name, size, effort) for effort in EFFORTS)
