"""The built-in model beside faster-whisper, ECAPA and transformers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import CORPUS, ULIMI, best_seconds, measure, mono, percent, work_folder

import ulimi
from ulimi.common.languages import code_of
from ulimi.encoders.base import GraphSettings
from ulimi.encoders.store import find_revision, open_encoder
from ulimi.encoders.w2v_bert import filter_bank
from ulimi.encoders.whisper import log_mel
from ulimi.runtime.blas import ONE_THREAD

PEER_PYTHON = Path(os.environ.get("PEER_PYTHON", sys.executable))
PEER = [PEER_PYTHON, Path(__file__).with_name("peer_whisper.py")]
BASE, W2V_BERT = "openai/whisper-base", "facebook/w2v-bert-2.0"
RUNS = [  # the peer takes seconds for a clip, so both get every so-many clips
    ("cv21-test", "fast", "base", 12),
    ("cv21-test", "normal", "small", 12),
    ("vox14-test", "fast", "base", 12),
    ("vox14-test", "normal", "small", 12),
]


def _converted(size):
    if not (folder := work_folder() / f"faster-whisper-{size}").exists():
        options = ["--quantization", "int8", "--copy_files", "tokenizer.json", "preprocessor_config.json"]
        converter = PEER_PYTHON.with_name("ct2-transformers-converter")
        subprocess.run([converter, "--model", f"openai/whisper-{size}", "--output_dir", folder, *options], check=True)
    return folder


def identify():
    model = ulimi.load()
    model.warm_up()
    yield "List", "Clips", "Effort", "ms a clip, MB, accuracy", "faster-whisper int8", "The same for it", "Times faster"
    for name, effort, size, every in RUNS:
        clips = ulimi.read_corpus(CORPUS / f"{name}.tsv").clips[::every]
        paths, truth = [str(clip.path) for clip in clips], np.array([clip.language for clip in clips])
        (listing := work_folder() / "paths.txt").write_text("\n".join(paths))
        peer = measure(*PEER, "detect", _converted(size), 1, listing, env=ONE_THREAD)
        *answers, peer_seconds = peer.output.split()
        theirs = [code_of(answer) for answer in answers]
        started = time.perf_counter()
        ours = [next(iter(each.probabilities), "") for each in model.identify_all(paths, effort=effort, jobs=1)]
        seconds = time.perf_counter() - started
        memory = measure(*ULIMI, "identify", *paths, "--effort", effort, "-j", 1).megabytes
        yield (
            name,
            len(clips),
            effort,
            f"{1000 * seconds / len(clips):.0f}, {memory:.0f}, {percent(truth == ours)}",
            size,
            f"{1000 * float(peer_seconds) / len(clips):.0f}, {peer.megabytes:.0f}, {percent(truth == theirs)}",
            f"{float(peer_seconds) / seconds:.1f}",
        )


def ecapa():
    (model := ulimi.load()).warm_up()
    yield "List", "Clips", "ms a clip at fast, normal", "ECAPA in PyTorch, as ONNX", "Times faster at normal"
    for name in ("cv21-test", "vox14-test"):
        paths = [str(clip.path) for clip in ulimi.read_corpus(CORPUS / f"{name}.tsv").clips[::6]]
        (listing := work_folder() / "paths.txt").write_text("\n".join(paths))
        peer = PEER_PYTHON, Path(__file__).with_name("peer_ecapa.py"), listing, work_folder() / "ecapa.onnx"
        theirs = np.array(measure(*peer, env=ONE_THREAD).output.split()[-2:], float)
        ours = [
            best_seconds(lambda effort=effort, paths=paths: list(model.identify_all(paths, effort=effort, jobs=1)), 1)
            for effort in ("fast", "normal")
        ]
        times = ("{:.0f}, {:.0f}".format(*np.multiply(each, 1000 / len(paths))) for each in (ours, theirs))
        yield name, len(paths), *times, "{:.1f}, {:.1f}".format(*theirs / ours[1])


def _encoder(name, variant, depth=0):
    return open_encoder(name, find_revision(name), GraphSettings(variant, depth))


def graph():
    samples = mono(ulimi.read_corpus(CORPUS / "vox14-train.tsv").clips[0].path, 16000)
    samples = samples[: len(samples) // 320 * 320]
    np.save(given := work_folder() / "samples.npy", samples)
    measure(*PEER, "logits", given, answer := work_folder() / "logits.npz")
    expected = np.load(answer)
    yield "Against transformers", "Largest difference"
    yield (
        "Whisper base's input, padded to 30 s",
        f"{np.abs(log_mel(np.pad(samples, (0, 480000 - len(samples))), 80) - expected['mel']).max():.1e}",
    )
    for variant, frames, name in [
        ("float32", 1500, "Language logits: float32, all the padding"),
        ("float32", None, "float32, sparse padding"),
        ("int8", None, "int8, sparse padding"),
        ("int8-adaptive", None, "int8-adaptive, as the built-in model uses it"),
    ]:
        error = np.abs(_encoder(BASE, variant).run(samples, frames).logits - expected["logits"]).max()
        assert error < 0.01 or frames is None
        yield name, f"{error:.1e}"
    features = filter_bank(samples)
    yield "w2v-BERT's input", f"{np.abs(features - expected['filter_bank'][: len(features)]).max():.1e}"
    for variant in ("float32", "int8"):
        error = np.abs(_encoder(W2V_BERT, variant, 11).run(samples)[-1].mean(axis=0) - expected["layer"]).max()
        yield f"Its mean frame at layer 11, {variant}", f"{error:.1e}"
