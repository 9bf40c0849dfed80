from pathlib import Path

import pytest

from ulimi.corpus.clip import Clip
from ulimi.curation.labels import LabelCheck
from ulimi.studies.mislabels import holds_another_language, is_surely_wrong

CLIP = Clip(Path("a.wav"), "en")
ENGLISH, FRENCH = LabelCheck(CLIP, 5, "en", 0.99), LabelCheck(CLIP, -5, "fr", 0.99)


@pytest.mark.parametrize(("french", "clips", "mixed"), [(0, 4, False), (2, 4, True), (1, 20, False), (4, 20, True)])
def test_a_few_errors_are_not_a_second_language(french, clips, mixed):
    assert holds_another_language([FRENCH] * french + [ENGLISH] * (clips - french)) == mixed


def test_a_cross_validated_model_must_be_sure_of_another_language():
    checks = [FRENCH, ENGLISH, LabelCheck(CLIP, -5, "fr", 0.5), LabelCheck(CLIP, -5, "en", 0.9)]
    assert list(filter(is_surely_wrong, checks)) == [FRENCH]
