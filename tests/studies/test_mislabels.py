from pathlib import Path

import numpy as np
import pytest

from ulimi.corpus.clip import Clip
from ulimi.studies.mislabels import check_labels, holds_another_language

LANGUAGES = ["en", "fr", "sw"]
ENGLISH, FRENCH, SWAHILI = [0.99, 0.005, 0.005], [0.005, 0.99, 0.005], [0.005, 0.005, 0.99]
TORN, UNKNOWN = [0.3, 0.3, 0.4], [0.001, 0.05, 0.1]


def check(label, rows):
    return check_labels([Clip(Path(f"{n}.wav"), label) for n in range(len(rows))], np.array(rows), LANGUAGES)


@pytest.mark.parametrize(
    ("label", "rows", "verdicts"),
    [
        ("English", [ENGLISH, FRENCH, TORN, TORN], ["match", "mismatch", "unsure", "unsure"]),
        ("en", [ENGLISH, UNKNOWN], ["match", "mismatch"]),
        ("en", [TORN, UNKNOWN], ["unsure", "unsure"]),
        ("Kikongo", [SWAHILI, FRENCH], ["unsure", "mismatch"]),
        ("Mine", [UNKNOWN, ENGLISH], ["unsure", "mismatch"]),
        ("Mine", [SWAHILI, SWAHILI, TORN], ["unsure"] * 3),
    ],
)
def test_verdicts(label, rows, verdicts):
    assert [each.verdict for each in check(label, rows)] == verdicts


@pytest.mark.parametrize(("french", "clips", "mixed"), [(0, 4, False), (2, 4, True), (1, 20, False), (4, 20, True)])
def test_a_few_errors_are_not_a_second_language(french, clips, mixed):
    assert holds_another_language(check("en", [FRENCH] * french + [ENGLISH] * (clips - french))) == mixed


def test_only_a_likely_language_is_named():
    _, french, unknown = check("en", [ENGLISH, FRENCH, UNKNOWN])
    assert str(french) == "1.wav: labelled en, sounds like fr (0.99)"
    assert str(unknown) == "2.wav: labelled en, sounds like another language"
