"""The built-in model beside faster-whisper and transformers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import CORPUS, ULIMI, measure, mono, percent, work_folder

import ulimi
from ulimi.common.languages import code_of
from ulimi.corpus.index import index_clips
from ulimi.encoders.whisper import SILENT_FRAMES, find_revision, log_mel, open_encoder
from ulimi.runtime.executor import open_executor
from ulimi.runtime.helpers import ONE_THREAD
from ulimi.systems.examples import load_features
from ulimi.systems.sampling import opening_examples

PEER_PYTHON = Path(os.environ.get("PEER_PYTHON", sys.executable))
PEER = [PEER_PYTHON, Path(__file__).with_name("peer_whisper.py")]
BASE = "openai/whisper-base"
EVERY = int(os.environ.get("EVERY", 2))  # the peer takes a second a clip, so both get every so-many clips


def identify():
    if not (converted := work_folder() / "faster-whisper-base").exists():
        options = ["--quantization", "int8", "--copy_files", "tokenizer.json", "preprocessor_config.json"]
        converter = PEER_PYTHON.with_name("ct2-transformers-converter")
        subprocess.run([converter, "--model", BASE, "--output_dir", converted, *options], check=True)
    model = ulimi.load()
    model.warm_up()
    yield "List", "Clips", "Ulimi: ms a clip, MB, accuracy", "faster-whisper base int8", "Times faster", "Target"
    for name, target in [("cv21-test", 15), ("voxlingua-test", 6)]:
        clips = ulimi.read_corpus(CORPUS / f"{name}.tsv").clips[::EVERY]
        paths, truth = [str(clip.path) for clip in clips], np.array([clip.language for clip in clips])
        (listing := work_folder() / "paths.txt").write_text("\n".join(paths))
        peer = measure(*PEER, "detect", converted, 1, listing, env=ONE_THREAD)
        *answers, peer_seconds = peer.output.split()
        theirs = [code_of(answer) for answer in answers]
        started = time.perf_counter()
        ours = [next(iter(each.probabilities), "") for each in model.identify_all(paths, jobs=1)]
        seconds, memory = time.perf_counter() - started, measure(*ULIMI, "identify", *paths, "-j", 1).megabytes
        yield (
            name,
            len(clips),
            f"{1000 * seconds / len(clips):.0f}, {memory:.0f}, {percent(truth == ours)}",
            f"{1000 * float(peer_seconds) / len(clips):.0f}, {peer.megabytes:.0f}, {percent(truth == theirs)}",
            f"{float(peer_seconds) / seconds:.1f}",
            target,
        )


def graph():
    samples = mono(ulimi.read_corpus(CORPUS / "vox14-train.tsv").clips[0].path, 16000)
    samples = samples[: len(samples) // 320 * 320]
    np.save(given := work_folder() / "samples.npy", samples)
    measure(*PEER, "logits", given, answer := work_folder() / "logits.npz")
    expected = np.load(answer)
    yield "Against transformers, padded to 30 s", "Largest difference"
    yield (
        "Log-mel input",
        f"{np.abs(log_mel(np.pad(samples, (0, 480000 - len(samples))), 80) - expected['mel']).max():.1e}",
    )
    for variant, frames, name in [
        ("float32", 1500, "Language logits: float32, all the padding"),
        ("float32", SILENT_FRAMES, "float32, sparse padding"),
        ("int8", SILENT_FRAMES, "int8, sparse padding, as used"),
    ]:
        error = np.abs(
            open_encoder(BASE, find_revision(BASE), variant).run(samples, frames).logits - expected["logits"]
        ).max()
        assert error < 0.01 or frames < 1500
        yield name, f"{error:.1e}"


def _head_answers(stream, clips):
    """What Whisper's own head says in Ulimi's graph."""
    with open_executor() as executor:
        rows = [
            load_features(opening_examples(each, None), [stream])[0] for each in index_clips(clips, "trained", executor)
        ]
    codes = [code_of(code) for code in stream.open().languages]
    return [codes[np.mean(each, axis=0)[0, -1 - len(codes) : -1].argmax()] if each else "" for each in rows]


def built_in():
    model = ulimi.load()
    yield (
        "List",
        "Clips",
        "Accuracy (95% interval)",
        "Target",
        "Whisper's head alone",
        "Called unknown",
        "Calibration error",
    )
    for name, target in [("voxlingua-test", 86), ("cv21-test", 75), ("field-test", 55), ("accent-test", 87)]:
        evaluation = model.evaluate(CORPUS / f"{name}.tsv")
        figures, clips = evaluation.figures, [trial.clip for trial in evaluation.counted]
        truth = np.array([clip.language for clip in clips])
        head, right = (
            truth == _head_answers(model.recipe.systems[0].stream, clips),
            evaluation.right(evaluation.counted),
        )
        accuracy = "{:.1%} ({:.0%} to {:.0%})".format(figures.accuracy, *figures.accuracy_interval)
        rates = f"{figures.known_called_unknown:.1%}", f"{figures.calibration_error:.3f}"
        yield name, len(clips), accuracy, f"{target}%", percent(head), *rates
        for label in sorted(set(truth)) * (name == "field-test"):
            own = truth == label
            yield f"... {label}", own.sum(), f"{right[own].sum()} clips", "", f"{head[own].sum()} clips", "", ""
