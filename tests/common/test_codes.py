from dataclasses import replace

import pytest
from conftest import TEST

import ulimi
from ulimi.common.codes import written_as
from ulimi.common.errors import UsageError


@pytest.mark.parametrize(
    ("label", "bcp47", "part_2", "part_3", "whisper"),
    [
        ("fr", "fr", "fre", "fra", "fr"),
        ("German", "de", "ger", "deu", "de"),
        ("sw-CD", "sw-CD", "swa", "swa", "sw"),
        ("jv", "jv", "jav", "jav", "jw"),
        ("fil", "fil", "fil", "fil", "tl"),
        ("iw", "he", "heb", "heb", "he"),
        ("yue", "yue", "chi", "yue", "yue"),
        ("arz", "arz", "ara", "arz", "ar"),
        ("min", "min", "min", "min", "min"),
        ("nn", "nn", "nno", "nno", "nn"),
        ("tw", "tw", "twi", "twi", "tw"),
        ("pcm", "pcm", "pcm", "pcm", "pcm"),
        ("Our dialect", *["Our dialect"] * 4),
    ],
)
def test_each_scheme(label, bcp47, part_2, part_3, whisper):
    written = [written_as(label, codes) for codes in (None, "bcp47", "iso639-2", "iso639-3", "whisper")]
    assert written == [label, bcp47, part_2, part_3, whisper]


def test_results_segments_and_verdicts_are_written_in_them(model):
    french = TEST / "fr/m3/0.opus"
    result = model.identify(french, codes="iso639-2", languages="fre,en")
    assert (result.language, result.name, [*result.probabilities]) == ("fre", "French", ["fre", "eng"])
    assert {each.language for each in model.segment(french, codes="iso639-3")} == {"fra"}
    with pytest.raises(UsageError, match="iso639-2"):
        model.identify(french, codes="iso")


def test_labels_that_share_a_code_share_its_probability(model):
    languages = dict(zip(["en", "fr", "fr-CA"], model.summary.languages.values(), strict=True))
    accents = ulimi.Model(model.ensemble, replace(model.summary, languages=languages), model.seen)
    plain, coded = (accents.identify(TEST / "sw/m3/0.opus", codes=codes) for codes in (None, "whisper"))
    assert (plain.language, coded.language, [*coded.probabilities]) == ("fr-CA", "fr", ["fr", "en"])
    assert coded.probabilities["fr"] == pytest.approx(plain.probabilities["fr"] + plain.probabilities["fr-CA"])


def test_whisper_is_never_given_a_language_that_it_refuses(model):
    languages = dict(zip(["en", "fr", "zu"], model.summary.languages.values(), strict=True))
    renamed, clip = (
        ulimi.Model(model.ensemble, replace(model.summary, languages=languages), model.seen),
        TEST / "sw/m3/0.opus",
    )
    assert renamed.identify(clip).language == "zu"
    result = renamed.identify(clip, codes="whisper", fallback="Javanese")
    assert (result.status, result.language, result.name, result.probability) == ("unknown", "jw", "Javanese", None)
    assert {*result.probabilities} == {"en", "fr"}
    for asked in ({"languages": "en,zu"}, {"fallback": "zu"}):
        with pytest.raises(UsageError, match="Whisper has no code for Zulu"):
            renamed.identify(clip, codes="whisper", **asked)
    with pytest.raises(UsageError, match="no language 'Frennch'"):
        renamed.identify(clip, fallback="Frennch")
