"""How long commands, Python calls and server routes take on one core, for a short and a long recording."""

import contextlib
import functools
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import soundfile
from common import CORPUS, ULIMI, empty_cache, measure, mono, serving, work_folder
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import ulimi

EFFORTS = "fast", "normal", "best"
RATE, CALL_RATE = 16000, 8000
SHORT_SECONDS, LONG_CLIPS = 3, 8
LEAST_TIMED_SECONDS = 0.7
BYTES_PER_MESSAGE = 16000


@dataclass(frozen=True)
class Speech:
    """The same speech as one file, as a list of clips and as a call's 16-bit samples."""

    file: Path
    listing: Path
    call: bytes


def _speech(name, parts):
    (folder := work_folder() / "interfaces" / name).mkdir(parents=True, exist_ok=True)
    whole, paths = folder / "whole.ogg", [folder / f"{number}.ogg" for number in range(len(parts))]
    for path, samples in zip([whole, *paths], [np.concatenate(parts), *parts], strict=True):
        soundfile.write(path, samples, RATE, "OPUS")
    (listing := folder / "list.tsv").write_text("path\tlanguage\n" + "".join(f"{path.name}\tfi\n" for path in paths))
    return Speech(whole, listing, (mono(whole, CALL_RATE).clip(-1, 1) * 32767).astype("<i2").tobytes())


def _inputs():
    """The short and the long speech, by the names of their columns."""
    clips = [clip for clip in ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips if clip.language == "fi"]
    parts = [mono(clip.path, RATE) for clip in clips[:LONG_CLIPS]]
    return {"3 s": _speech("short", [parts[0][: SHORT_SECONDS * RATE]]), "80 s": _speech("long", parts)}


def _command_seconds(name, speech, effort):
    """Time a command from a cold process and an empty cache of features."""
    checked = speech.listing.with_name("checked.tsv")
    arguments = [speech.listing, "-o", checked, "--force"] if name == "check" else [speech.file]
    with empty_cache() as env:
        return measure(*ULIMI, name, *arguments, "--effort", effort, "--jobs", 1, env=env).seconds


def _mean_seconds(work, speech, effort):
    started, runs = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < LEAST_TIMED_SECONDS:
        work(speech, effort)
        runs += 1
    return seconds / runs


def _upload(client, speech, effort):
    client.post("/v1/identify", params={"effort": effort}, files={"file": speech.file.read_bytes()}).raise_for_status()


def _stream(server, speech, effort):
    address = f"{server.address.replace('http', 'ws')}/v1/stream?rate={CALL_RATE}&effort={effort}"
    with connect(address, proxy=None) as socket, contextlib.suppress(ConnectionClosed):
        for start in range(0, len(speech.call), BYTES_PER_MESSAGE):
            socket.send(speech.call[start : start + BYTES_PER_MESSAGE])
        socket.send("end")
        list(socket)


def interfaces():
    (model := ulimi.load()).warm_up("best")
    inputs = _inputs()

    def row(name, timer):
        return name, *(f"{timer(speech, effort):.2f}" for speech in inputs.values() for effort in EFFORTS)

    yield "Interface", *(f"{length}, {effort}" for length in inputs for effort in EFFORTS)
    for name in ("identify", "segment", "check"):
        yield row(f"ulimi {name}", functools.partial(_command_seconds, name))
    with (
        serving("--effort", "best", "--jobs", "1") as server,
        httpx.Client(base_url=server.address, trust_env=False, timeout=None) as client,
    ):
        calls = {
            "Model.identify": lambda speech, effort: model.identify(speech.file, effort=effort),
            "Model.segment": lambda speech, effort: model.segment(speech.file, effort=effort, jobs=1),
            "Model.stream": lambda speech, effort: list(model.stream(CALL_RATE, effort=effort).listen([speech.call])),
            "/v1/identify": functools.partial(_upload, client),
            "/v1/stream": functools.partial(_stream, server),
        }
        for name, work in calls.items():
            yield row(name, functools.partial(_mean_seconds, work))
