from pathlib import Path

import numpy as np
import pytest

from ulimi.corpus.clip import Clip
from ulimi.curation.labels import check_labels, label_notes
from ulimi.inference.embedding import unit_norm

LANGUAGES = ["en", "fr", "sw"]
AXES = np.eye(40)
# The direction of some speech, and what the model makes of it.
ENGLISH, FRENCH = (AXES[0], [0.99, 0.005, 0.005]), (AXES[1], [0.005, 0.99, 0.005])
SWAHILI, TORN = (AXES[2], [0.005, 0.005, 0.99]), (AXES[3], [0.3, 0.3, 0.4])
UNKNOWN, OTHER_UNKNOWN = (AXES[4], [0.001, 0.05, 0.1]), (AXES[5], [0.001, 0.05, 0.1])
ACCENTED = (AXES[0], [0.02, 0.7, 0.28])


def check(labels, speech, speakers=None):
    labels = [labels] * len(speech) if isinstance(labels, str) else labels
    clips = [Clip(Path(f"{n}.wav"), label, speakers and speakers[n]) for n, label in enumerate(labels)]
    directions, probabilities = map(np.array, zip(*speech, strict=True))
    vectors = unit_norm(directions + np.random.default_rng(0).normal(0, 0.05, directions.shape))
    return check_labels(clips, vectors, probabilities, LANGUAGES)


def verdicts(*arguments):
    return [each.verdict for each in check(*arguments)]


@pytest.mark.parametrize(
    ("label", "speech", "expected"),
    [
        ("English", [ENGLISH, ENGLISH, FRENCH], ["match", "match", "mismatch"]),
        ("en", [ENGLISH], ["match"]),
        ("en", [FRENCH], ["mismatch"]),
        ("en", [ENGLISH] * 3 + [UNKNOWN], ["match"] * 3 + ["mismatch"]),
        ("Kikongo", [SWAHILI, SWAHILI, FRENCH, FRENCH], ["match", "match", "mismatch", "mismatch"]),
        ("Mine", [UNKNOWN, UNKNOWN, ENGLISH, ENGLISH], ["match", "match", "mismatch", "mismatch"]),
        ("Mine", [SWAHILI] * 3, ["match"] * 3),
        ("Mine", [SWAHILI], ["unsure"]),
        ("", [SWAHILI], ["unsure"]),
    ],
)
def test_verdicts(label, speech, expected):
    assert verdicts(label, speech) == expected


def test_the_corpus_speaks_for_a_clip_that_the_model_gets_wrong():
    assert verdicts("en", [ACCENTED]) != ["match"]
    assert verdicts("en", [ENGLISH] * 5 + [ACCENTED]) == ["match"] * 6


def test_a_label_that_is_wrong_throughout_is_not_saved_by_being_consistent():
    checks = check("en", [FRENCH] * 200)
    assert {each.verdict for each in checks} == {"mismatch"}
    assert "fr, for 200 of 200" in label_notes(checks, LANGUAGES)[0]


def test_two_languages_that_the_model_lacks_are_told_apart():
    speech = [UNKNOWN] * 8 + [OTHER_UNKNOWN] * 12
    assert verdicts(["A"] * 10 + ["B"] * 10, speech) == ["match"] * 8 + ["mismatch"] * 2 + ["match"] * 10


def test_a_language_with_one_speaker_outweighs_a_few_strays_with_many():
    speakers = [*"z" * 8, *"ab"]
    assert verdicts("Mine", [UNKNOWN] * 8 + [OTHER_UNKNOWN] * 2, speakers) == ["match"] * 8 + ["mismatch"] * 2


def test_a_lacking_label_with_two_languages_is_taken_for_the_larger():
    checks = check("Mine", [UNKNOWN] * 11 + [OTHER_UNKNOWN] * 9)
    assert [each.verdict for each in checks] == ["match"] * 11 + ["mismatch"] * 9
    assert "divided" in label_notes(checks, LANGUAGES)[-1]


def test_one_voice_does_not_make_two_families_one_language():
    french, swahili = (AXES[0], FRENCH[1]), (AXES[0], SWAHILI[1])
    assert verdicts("Kikongo", [swahili] * 2 + [french] * 2) == ["match"] * 2 + ["mismatch"] * 2
    assert verdicts("Kikongo", [french] * 4) == ["match"] * 4


def test_only_a_likely_language_is_named():
    english, *_, french, unknown = check("en", [ENGLISH] * 3 + [FRENCH, UNKNOWN])
    assert (english.heard, french.heard, unknown.heard) == ("en", "fr", None)
    assert str(french) == "3.wav: labelled en, sounds like fr (0.99)"
    assert str(unknown) == "4.wav: labelled en, sounds like another language"
