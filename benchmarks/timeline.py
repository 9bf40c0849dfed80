"""Recordings that change language, spliced from single clips, and how well their turns are found."""

import functools
import itertools
from collections import defaultdict

import numpy as np
from common import CORPUS, mono

from ulimi.audio.resample import WIDE_RATE

CLIPS_A_LANGUAGE = 12


class Splicer:
    """Joins turns end to end, with no pause between them. Each clip is another speaker, where the list has enough."""

    def __init__(self, name):
        by_speaker = defaultdict(lambda: defaultdict(list))
        for line in (CORPUS / f"{name}.tsv").read_text().splitlines()[1:]:
            path, language, speaker, seconds = line.split("\t")[:4]
            if float(seconds) >= 9:
                by_speaker[language][speaker].append(CORPUS / path)
        self.paths = {
            language: [*filter(None, itertools.chain(*itertools.zip_longest(*own.values())))][:CLIPS_A_LANGUAGE]
            for language, own in sorted(by_speaker.items())
        }

    def draws(self, count, languages, seed):
        """`count` times, a generator and that many different languages. Each language leads equally often."""
        for number, first in zip(range(count), itertools.cycle(self.paths)):
            rng = np.random.default_rng([seed, number])
            others = rng.permutation([each for each in self.paths if each != first]).tolist()
            yield rng, [first, *others[: languages - 1]]

    def recording(self, turns, rng):
        """The samples for (language, seconds) pairs, and each turn's start, end and language."""
        queues = {language: itertools.cycle(rng.permutation(self.paths[language])) for language, _ in turns}
        parts, truth, start = [], [], 0.0
        for language, seconds in turns:
            samples = np.zeros(0, np.float32)
            while len(samples) < seconds * WIDE_RATE:
                samples = np.append(samples, _samples(next(queues[language])))
            parts.append(samples[: round(seconds * WIDE_RATE)])
            truth.append((start, start := start + seconds, language))
        return np.concatenate(parts), truth


@functools.cache
def _samples(path):
    """At one level, so that loudness gives no turn away."""
    samples = mono(path, WIDE_RATE)
    return 0.05 * samples / samples.std()
