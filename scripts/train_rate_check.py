"""Fit the network that tells speech at half or double speed, and write it to the package's assets.

    python scripts/train_rate_check.py CORPUS_FOLDER

It takes a clip of each speaker of the lists below, as it is and on a simulated line, at all three speeds.
"""

import csv
import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from sklearn.neural_network import MLPClassifier

from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.vad.rate import MIN_SECONDS, WEIGHTS, rate_features
from ulimi.vad.windows import Window, windows_of

SPEAKERS = {"commonvoice-train": 600, "vox14-train": 300, "more": 200, "fleurs": 100}
CLIP_SECONDS = 5.5
EXCERPT_SECONDS = (MIN_SECONDS, 2.5, 4.0)
RIGHT, HALF, DOUBLE = range(3)


def clips(corpus: Path) -> Iterator[Path]:
    for name, count in SPEAKERS.items():
        with (corpus / f"{name}.tsv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        random.Random(0).shuffle(rows)
        by_speaker = {row["speaker"] or row["path"]: row["path"] for row in rows}
        yield from (corpus / path for path in list(by_speaker.values())[:count])


def at_each_speed(window: Window) -> Iterator[tuple[int, Window]]:
    opening, even = window.excerpt(max(EXCERPT_SECONDS) / 2), window.part(0, len(window.speech) // 2 * 2)
    slow, fast = resample(opening.samples, WIDE_RATE, 2 * WIDE_RATE), resample(even.samples, WIDE_RATE, WIDE_RATE // 2)
    yield RIGHT, window
    yield DOUBLE, Window(fast, even.speech[::2], even.steps[::2])
    yield HALF, Window(slow, opening.speech.repeat(2), opening.steps.repeat(2))
    # The detector keeps only a part of slowed speech, and the network must know that part too.
    with open_audio(window.excerpt(max(EXCERPT_SECONDS)).samples, WIDE_RATE // 2) as audio:
        yield from ((HALF, found) for _, found in windows_of(audio, [0], "trained"))


def examples(corpus: Path) -> Iterator[tuple[np.ndarray, int]]:
    rng = np.random.default_rng(0)
    for path in clips(corpus):
        with open_audio(path) as audio:
            windows = [window for _, window in windows_of(audio, [0], "trained", end=CLIP_SECONDS)]
        for window in windows:
            on_line = simulate_line(window.samples, WIDE_RATE, rng).astype(np.float32)
            for version in (window, replace(window, samples=on_line)):
                for speed, played in at_each_speed(version):
                    if played.seconds >= MIN_SECONDS:
                        lengths = rng.choice(EXCERPT_SECONDS, 2 if speed == RIGHT else 1, replace=False)
                        yield from ((rate_features(played.excerpt(seconds)), speed) for seconds in lengths)


features, speeds = map(np.array, zip(*examples(Path(sys.argv[1])), strict=True))
mean, scale = features.mean(axis=0), features.std(axis=0)
network = MLPClassifier(32, alpha=0.3, learning_rate_init=0.005, random_state=0).fit((features - mean) / scale, speeds)
(hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
weights = {
    "hidden.weight": hidden / scale[:, None],
    "hidden.bias": hidden_bias - (mean / scale) @ hidden,
    "output.weight": output[:, [HALF, DOUBLE]] - output[:, [RIGHT]],
    "output.bias": output_bias[[HALF, DOUBLE]] - output_bias[RIGHT],
}
stored = {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}
(Path(__file__).parents[1] / "src/ulimi/assets" / WEIGHTS).write_bytes(safetensors.numpy.save(stored))
