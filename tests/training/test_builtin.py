from conftest import SHARED, needs_shared, needs_whisper

import ulimi


def test_the_built_in_model_has_its_languages():
    languages = ulimi.load().languages
    assert len(languages) >= 110
    assert {"zu", "xh", "ny", "lg", "rw", "wo", "ig", "or", "jv", "fil", "he", "la"} <= set(languages)


@needs_shared
@needs_whisper
def test_the_built_in_model_on_real_speech():
    assert ulimi.load().evaluate(SHARED / "corpus/cv21-test.tsv").accuracy >= 0.71  # the model card has the figure
