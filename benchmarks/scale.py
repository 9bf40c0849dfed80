"""Start-up, cores, long files, many files, large corpora and clusters."""

import compileall
import functools
import os
import pickle
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import CORPUS, ROOT, ULIMI, empty_cache, measure, mono, work_folder

import ulimi
from ulimi.corpus.clip import Clip
from ulimi.corpus.index import WindowRef
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.shards import SHARD_SECONDS, Shard
from ulimi.runtime.cache import digest
from ulimi.stats.mixture import Mixture

TRAIN = CORPUS / "cv21-train.tsv"
FAST = ["--effort", "fast"]
RAW = ["--set", "telephone=false", "--set", "backend=false", "--set", "folds=0"]


def process():
    ulimi.load().warm_up()
    for place in (ROOT / "src", sysconfig.get_path("purelib")):  # as pip does when it installs
        compileall.compile_dir(place, quiet=2)
    clips = ulimi.read_corpus(CORPUS / "cv21-test.tsv").clips
    yield "Work", "Result"
    with tempfile.TemporaryDirectory() as folder:
        folder, command = Path(folder), Path(sys.executable).with_name("ulimi")
        yield "ulimi --help", f"{min(measure(command, '--help').seconds for _ in range(5)):.2f} s"
        speech = np.concatenate([mono(clip.path, 8000) for clip in clips[:130]])
        soundfile.write(folder / "5.wav", speech[:40000], 8000)
        run = min(
            (measure(command, "identify", folder / "5.wav", *FAST) for _ in range(3)), key=lambda run: run.seconds
        )
        yield "One 5 s clip from a cold process, at fast", f"{run.seconds:.2f} s, {run.megabytes:.0f} MB"

        # Speech fills one minute in ten, which keeps the run short; the rest is a line's noise.
        block, peaks = np.append(speech[:480_000], np.random.default_rng(0).normal(0, 1e-3, 4_320_000)), []
        for repeats in (1, 60):
            with soundfile.SoundFile(folder / "long.wav", "w", 8000, 1, "ALAW") as file:
                for _ in range(repeats):
                    file.write(block)
            peaks.append(measure(*ULIMI, "segment", folder / "long.wav", *FAST, "--jobs", 1).megabytes)
        yield (
            "Peak memory of segment on one core: ten hours against ten minutes, each a tenth speech",
            "{1:.0f} MB, {0:.0f} MB".format(*peaks),
        )


def cores():
    """Whole commands, from a cache that holds only the encoder."""
    ulimi.load().warm_up()
    train = ["train", TRAIN, "-o", work_folder() / "cores.ulimi", "--force"]
    jobs = {
        "identify, built-in model at fast": [
            "identify",
            *FAST,
            *(clip.path for clip in ulimi.read_corpus(TRAIN).clips),
        ],
        "train, gmm": [*train, "--recipe", "gmm"],
        "train, gmm with 256 components and raw likelihoods": [
            *train,
            "--recipe",
            "gmm",
            "--set",
            "components=256",
            *RAW,
        ],
    }
    yield "On cv21-train", "One core: seconds, MB", "Two cores", "Times faster"
    for name, arguments in jobs.items():
        runs = []
        for count in (1, 2):
            with empty_cache() as env:
                runs.append(measure(*ULIMI, *arguments, "-j", count, env=env))
        cells = (f"{run.seconds:.0f}, {run.megabytes:.0f}" for run in runs)
        yield name, *cells, f"{runs[0].seconds / runs[1].seconds:.2f}"


def files():
    """Links to one second of speech, under a small model, so that the time is that of the batch itself."""
    yield "identify -o", "Files a second", "Peak MB", "Seconds for --resume to find nothing left"
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        ulimi.train(ROOT / "examples/train", "gmm", settings={"components": 8}).save(folder / "m.ulimi")
        speech = mono(ROOT / "examples/test/sw/m3/0.opus", 8000)[4000:12000]
        for count in (10_000, 100_000):
            for number in range(count):
                if number % 1000 == 0:
                    (part := folder / str(count) / str(number)).mkdir(parents=True)
                    soundfile.write(part / "first.wav", speech, 8000)
                else:
                    os.link(part / "first.wav", part / f"{number}.wav")
            command = [*ULIMI, "identify", folder / str(count), "-m", folder / "m.ulimi", "-o", folder / f"{count}.csv"]
            run, again = measure(*command), measure(*command, "--resume")
            assert (folder / f"{count}.csv").read_text().count("\n") == count + 1
            yield f"{count:,} files", f"{count / run.seconds:.0f}", f"{run.megabytes:.0f}", f"{again.seconds:.1f}"


def _tile(folder, hours):
    """Three-minute calls from cv21-train. Each copy has its own noise, so that the cache cannot merge them."""
    corpus, rng = ulimi.read_corpus(TRAIN), np.random.default_rng(0)
    for language in corpus.languages:
        speech = np.concatenate([mono(clip.path, 8000) for clip in corpus.clips if clip.language == language])
        noise = rng.normal(0, 1e-3, 2 * 1_440_000).astype("f4")
        for number in range(round(hours * 20 / len(corpus.languages))):
            (path := folder / language / str(number) / "call.wav").parent.mkdir(parents=True)
            call = np.resize(np.roll(speech, rng.integers(len(speech))), 1_440_000)
            soundfile.write(path, np.clip(call + noise[rng.integers(1_440_000) :][:1_440_000], -1, 1), 8000, "ALAW")


def _tiled(hours):
    """Made once, and kept in the cache's folder."""
    if not (folder := work_folder() / f"tiled-{hours}-hours").exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _tile(Path(scratch) / "corpus", hours)
            (Path(scratch) / "corpus").rename(folder)
    return folder


def hours(sizes=(6, 60)):
    yield "Hours of audio", "Hours of speech", "Minutes, peak MB"
    options = ["--recipe", "gmm", "--set", "components=512", *RAW]
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder, empty_cache() as env:
            path = Path(folder) / "model.ulimi"
            run = measure(*ULIMI, "train", _tiled(size), *options, "-o", path, env=env)
            speech = sum(each.seconds for each in ulimi.load(path).summary.languages.values())
        yield size, f"{speech / 3600:.1f}", f"{run.seconds / 60:.1f}, {run.megabytes:.0f}"


def cluster():
    """The pickled size of one task and of its answer, for the largest shard."""
    seconds, mixture = SHARD_SECONDS[1], Mixture(np.full(512, 1 / 512), np.zeros((512, 39)), np.ones((512, 39)))
    clips = functools.cache(lambda number: Clip(ROOT / f"corpus/sw/speaker/{number}.wav", "sw", "speaker"))
    windows = [
        WindowRef(digest(n)[:24], 0, (n, n + 99, n + 120, n + 270), (5, 94, 104, 245)) for n in range(int(seconds / 9))
    ]
    shard = Shard(0, tuple(TrainingExample(clips(n // 6), window) for n, window in enumerate(windows)), "home", "cpu")
    sent, returned = (
        len(pickle.dumps(each)) for each in [(shard, mixture), mixture.statistics(np.zeros((1, 39), "f4"))]
    )
    yield "One EM pass, 512 components, 39 dimensions", "Size"
    yield f"To a worker, for each shard of {seconds / 60:.0f} minutes", f"{sent / 1e3:.0f} kB"
    yield "Back from it", f"{returned / 1e3:.0f} kB"
    yield "Its features, which stay on the worker", f"{seconds * 100 * 39 * 4 / 1e3:.0f} kB"
    yield "Estimate for 10,000 hours", f"{(sent + returned) * 3.6e7 / seconds / 1e9:.0f} GB"
