from pathlib import Path

import pytest

from ulimi.corpus.clip import Clip
from ulimi.corpus.index import WindowRef
from ulimi.dataset.examples import TrainingExample
from ulimi.dataset.weights import speaker_weights


def examples(source, speaker, count):
    """Windows of 4 s."""
    clip = Clip(Path(f"{speaker}.wav"), "zu", speaker, source=source)
    return [TrainingExample(clip, WindowRef(f"{speaker}{n}", 0, (0, 100), (0, 100))) for n in range(count)]


def test_one_source_gives_the_plain_mean():
    weights = speaker_weights([*examples(None, "a", 30), *examples(None, "b", 2)])
    assert list(weights.values()) == [(30, 1), (2, 1)]


def test_one_voice_does_not_become_the_language_however_much_it_says():
    many = [each for number in range(10) for each in examples("survey", f"s{number}", 2)]
    weights = speaker_weights([*examples("app", "narrator", 500), *many])
    count, weight = weights["app", ("zu", "narrator")]
    narrator, survey = 1 / (1 + 1 + 20 / 2000), 1 / (1 + 1 / 10 + 20 / 80)
    assert count * weight / 520 == pytest.approx(narrator / (narrator + survey))
    assert sum(count * weight for count, weight in weights.values()) == pytest.approx(520)
