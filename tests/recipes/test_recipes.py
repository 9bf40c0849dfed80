import numpy as np
import pytest
import soundfile
from conftest import SHARED, TEST, TRAIN, needs_shared, speech

import ulimi
from ulimi.common.errors import CorpusError, RecipeError
from ulimi.recipes import recipe_text

SMALL = {
    "default": ["encoder={1}"],  # the toy Whisper's answers are so near chance that a processor's rounding decides them
    "best": ["encoder={1}", "depth=2"],
    "pprlm": ["encoder={}", "units=32", "recognisers=2"],
    "ivector": ["components=16", "rank=20"],
    "gmm-full": ["components=2"],
    "zissman": [],
    "prlm": ["downsample=4"],
    "pprlm-phones": ["downsample=4", "phone_lm=", "speed=1"],  # prlm's phones, from the cache
}


@pytest.mark.parametrize("name", sorted(set(ulimi.recipe_names()) - {"fast", "accurate"}))
def test_every_recipe_trains_saves_and_identifies(name, whisper_folder, w2v_bert_folder, tmp_path):
    changes = [each.format(whisper_folder, w2v_bert_folder) for each in SMALL.get(name, ["components=16"])]
    model = ulimi.train(TRAIN, name, settings=[*changes, "telephone=false", "folds=2"])
    model.save(tmp_path / "model.ulimi")
    result = model.identify(speech("sw"), 16000)
    assert ulimi.load(tmp_path / "model.ulimi").identify(speech("sw"), 16000) == result
    assert sum(result.probabilities.values()) + result.unknown_probability == pytest.approx(1, abs=1e-6)
    if name != "pprlm":  # units from a Whisper with random weights mean nothing
        assert model.evaluate(TEST).accuracy >= 4 / 6


@needs_shared
def test_gmm_ubm_on_real_speech():
    model = ulimi.train(SHARED / "corpus/cv21-train.tsv", "gmm-ubm")
    assert model.evaluate(SHARED / "corpus/cv21-test.tsv").accuracy >= 0.33


def test_only_sequence_models_hear_the_order_of_sounds(tmp_path):
    """Two languages of the same three sounds, one in the order 0 1 2 and one in the order 0 2 1."""
    rng = np.random.default_rng(0)

    def sound(number):
        size = rng.integers(500, 800)
        return np.sin(2 * np.pi * (500, 1300, 2600)[number] * np.arange(size) / 8000 + 6 * rng.random()) * np.hanning(
            size
        )

    for part, clips in [("train", 12), ("test", 40)]:
        for language, order in [("up", [0, 1, 2]), ("down", [0, 2, 1])]:
            (folder := tmp_path / part / language).mkdir(parents=True)
            for clip in range(clips):
                word = np.concatenate([sound(n) for n in np.roll(order * 10, rng.integers(3))])
                soundfile.write(folder / f"{clip}.wav", np.pad(0.3 * word + rng.normal(0, 0.01, len(word)), 4000), 8000)
    # One language is the other backwards, which a frame with no deltas cannot tell.
    shared = {"speech": "energy", "kind": "MFCC", "rasta": False, "telephone": False, "folds": 0, "components": 16}
    accuracy = {
        name: ulimi.train(tmp_path / "train", name, settings=shared | own).evaluate(tmp_path / "test").accuracy
        for name, own in [("gmm", {}), ("hmm", {}), ("tokenizer", {"acoustic": False})]
    }
    assert min(accuracy["hmm"], accuracy["tokenizer"]) > 0.95 > 0.75 > accuracy["gmm"], accuracy


def test_a_printed_recipe_can_be_edited_and_systems_fuse(tmp_path):
    text = recipe_text("gmm").replace("64", "32") + '[[systems]]\ntype = "hmm"\ncomponents = 4\n'
    (path := tmp_path / "mine.toml").write_text(text)
    model = ulimi.train(TRAIN, path, settings=["systems.1.components=32", "telephone=false"])
    assert (model.recipe.name, [each.components for each in model.recipe.systems]) == ("mine", [32, 32])
    assert model.evaluate(TEST).accuracy == 1


def test_misspellings_get_a_suggestion(tmp_path):
    (path := tmp_path / "mine.toml").write_text(recipe_text("gmm").replace("components", "componets"))
    for recipe, settings, advice in [
        (path, [], "'components'"),
        ("gmm-ubm", ["relevence=4"], "'relevance'"),
        ("gmm-umb", [], "'gmm-ubm'"),
        ("gmm", ["components=0"], "components is 0"),
        ("gmm", ["kind=PLP"], "PLP"),
    ]:
        with pytest.raises(RecipeError, match=advice):
            ulimi.load_recipe(recipe, settings)


def test_training_refuses_what_cannot_work(tmp_path):
    with pytest.raises(CorpusError, match="--set components="):
        ulimi.train(TRAIN, "gmm", settings={"components": 4096})
    (tmp_path / "en").symlink_to(TRAIN / "en")
    with pytest.raises(CorpusError, match="only one language"):
        ulimi.train(tmp_path, "gmm")
    (tmp_path / "qaa").mkdir()
    (tmp_path / "qaa/empty.wav").touch()
    soundfile.write(tmp_path / "qaa/nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    with pytest.raises(CorpusError, match=r"(?s)empty\.wav.*nan\.wav"):
        ulimi.train(tmp_path, "gmm")


@pytest.mark.parametrize("files", [1, 5])
def test_a_language_with_one_voice_trains(tmp_path, files):
    for language in ("en", "fr"):
        (tmp_path / language).symlink_to(TRAIN / language)
    (tmp_path / "sw/one").mkdir(parents=True)
    for path in sorted((TRAIN / "sw/m1").iterdir())[:files]:
        (tmp_path / "sw/one" / path.name).symlink_to(path)
    model = ulimi.train(tmp_path, "gmm-ubm", settings={"components": 32})
    assert any("sw (1)" in note for note in model.notes)
    assert model.identify(speech("en"), 16000, closed_set=True).language == "en"


def test_an_encoder_with_no_background_languages_says_so(whisper_folder):
    settings = {"encoder": str(whisper_folder), "folds": 0}
    assert any("no background languages" in note for note in ulimi.train(TEST, settings=settings).notes)
    assert not any("background" in note for note in ulimi.train(TEST, settings=settings | {"background": False}).notes)
