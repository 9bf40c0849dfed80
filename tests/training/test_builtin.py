import re
import shlex
import subprocess
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import ROOT, SHARED, TEST, TRAIN, command, needs_shared, needs_whisper, run

import ulimi
from ulimi.common.errors import CorpusError
from ulimi.corpus.clip import Corpus
from ulimi.runtime.executor import open_executor
from ulimi.training.builtin import load_plan, train_builtin_model

PROMPTS = Path("/usr/share/asterisk/sounds/ru_RU_f_IvrvoiceRU")
PLAN = """
optional = ["absent.csv", "test.csv", "kept.csv"]
held_back = ["kept.csv"]
rooms = "noise.csv"
sounds = "noise.csv"
[lists]
"train.csv" = {{ source = "train" }}
"test.csv" = {{ source = "test", copies = true }}
"absent.csv" = {{ source = "absent" }}
[recipe]
crops = true
head_languages = true
population_power = 0.3
efforts = {{ fast = [1], normal = [1, 2] }}
[[recipe.systems]]
type = "encoder"
features.encoder = '{}'
[[recipe.systems]]
type = "encoder"
features.encoder = '{}'
"""


@pytest.fixture(scope="module")
def toy_model(whisper_folder, w2v_bert_folder, tmp_path_factory):
    """Each pair of voices is a source."""
    folder = tmp_path_factory.mktemp("plan")
    for name, corpus in [("train", TRAIN), ("test", TEST)]:
        rows = (f"{c.path},{c.language},{c.speaker},pair{c.speaker[1]}" for c in ulimi.read_corpus(corpus).clips)
        (folder / f"{name}.csv").write_text("\n".join(["path,language,speaker,source", *rows]))
    (folder / "kept.csv").write_text(f"path,language\n{TEST / 'fr/m3/0.opus'},fr")
    soundfile.write(folder / "noise.wav", np.random.default_rng(0).normal(0, 0.1, 100), 16000)
    (folder / "noise.csv").write_text("path,language\nnoise.wav,zxx")
    (folder / "plan.toml").write_text(PLAN.format(whisper_folder, w2v_bert_folder))
    train_builtin_model(folder, folder / "plan.toml", jobs=1).save(folder / "m.ulimi")
    return ulimi.load(folder / "m.ulimi")


def test_a_plan_trains_a_cascade_and_measures_each_language_on_left_out_sources(toy_model):
    languages = toy_model.summary.languages
    assert list(languages) == ["en", "fr", "jv", "sw"]  # jv is known only to the toy Whisper's head
    assert [each.tested_clips for each in languages.values()] == [32, 31, 0, 32]  # one is held back
    assert languages["sw"].accuracy.keys() == {"fast", "normal", "best"}
    assert np.mean([languages[label].accuracy["best"] for label in ("en", "fr", "sw")]) > 0.5


def test_a_plan_takes_a_clip_from_each_speaker_in_turn_up_to_its_limit(tmp_path):
    rows = (f"{clip.path},{clip.language},{clip.speaker}" for clip in ulimi.read_corpus(TRAIN).clips)
    (tmp_path / "train.csv").write_text("\n".join(["path,language,speaker", *rows]))
    (tmp_path / "plan.toml").write_text("most_seconds = 45" + PLAN.format("a/b", "a/b"))
    with open_executor(1) as executor:
        indexes = load_plan(tmp_path / "plan.toml").training_clips(tmp_path, executor)
    french = [index for index in indexes if index.clip.language == "fr"]
    assert 45 <= sum(index.seconds for index in french) < 55
    assert len({index.clip.speaker for index in french}) == min(len(french), len(list((TRAIN / "fr").iterdir())))


def test_a_plan_with_too_little_to_leave_a_source_out_is_refused(whisper_folder, tmp_path):
    for name in ("train", "noise"):
        (tmp_path / f"{name}.csv").write_text(f"path,language\n{TEST / 'fr/m3/0.opus'},fr")
    (tmp_path / "plan.toml").write_text(PLAN.format(whisper_folder, whisper_folder))
    with pytest.raises(CorpusError, match="under two languages"):
        train_builtin_model(tmp_path, tmp_path / "plan.toml", jobs=1)


def test_adding_at_a_light_effort_keeps_only_its_encoder(toy_model, tmp_path):
    (tmp_path / "sw-TZ").symlink_to(TEST / "sw")
    ulimi.add(tmp_path, toy_model, effort="fast").save(tmp_path / "m.ulimi")
    light = ulimi.load(tmp_path / "m.ulimi")
    assert (len(light.recipe.systems), light.recipe.stages("best")) == (1, (1,))
    np.testing.assert_array_equal(light.ensemble.decision(1).weights, toy_model.ensemble.decision(1).weights)
    assert "whisper" in light.recipe.description and "w2v" not in run("info", tmp_path / "m.ulimi").stdout
    assert set(light.summary.languages["fr"].accuracy.values()) == {toy_model.summary.languages["fr"].accuracy["fast"]}


def test_the_built_in_model_has_its_languages_and_its_plan():
    model = ulimi.load()
    assert len(model.languages) >= 110
    assert {"zu", "xh", "ny", "lg", "rw", "wo", "ig", "or", "jv", "fil", "he", "la", "tw", "pcm"} <= {*model.languages}
    assert all(model.summary.languages[each].clips for each in ("st", "tn", "bem", "bho", "hne", "mag", "mai", "mg"))
    assert ulimi.load_recipe(model.recipe, {"revision": ""}) == load_plan().recipe


def test_the_shipped_models_stay_under_30_megabytes():
    assert sum(file.stat().st_size for file in (resources.files("ulimi") / "assets").rglob("*.*")) < 30e6


@needs_shared
@needs_whisper
def test_the_built_in_model_on_real_speech():
    """The model card has the figures."""
    model, clips = ulimi.load(), SHARED / "corpus/cv21-test.tsv"
    assert model.evaluate(clips, effort="fast").accuracy >= 0.73
    assert model.evaluate(Corpus(ulimi.read_corpus(clips).clips[::2])).accuracy >= 0.85  # half, for time


@needs_whisper
@pytest.mark.skipif(not PROMPTS.is_dir(), reason="needs Debian's asterisk-core-sounds-{es,fr,ru}-wav")
@pytest.mark.parametrize("voice", ["fr_CA_f_June", "ru_RU_f_IvrvoiceRU"])
def test_a_string_of_digits_gets_its_own_language_or_none(voice):
    digits = [soundfile.read(PROMPTS.with_name(voice) / f"digits/{digit}.wav")[0] for digit in "8265019"]
    assert ulimi.identify(np.concatenate(digits), 8000).language in (voice[:2], None)


def test_the_built_in_model_is_far_less_sharp_between_relatives():
    model = ulimi.load()
    sharpness, at = model.ensemble.decision(3).sharpness, model.languages.index
    for one, other in [("hi", "ur"), ("xh", "zu"), ("lo", "th"), ("bho", "mag")]:
        assert sharpness[at(one), at(other)] < 0.6 * sharpness[at(one), at("fi")]


def test_info_says_which_languages_cannot_be_relied_on():
    rows = {line.split()[0]: line for line in run("info").stdout.splitlines() if line}
    assert rows["mg"].endswith("not measured")  # it has one source
    assert rows["haw"].endswith("do not rely on it")
    assert "% of " in rows["fr"]


@needs_whisper
@pytest.mark.skipif(not PROMPTS.is_dir(), reason="needs Debian's asterisk-core-sounds-{es,fr,ru}-wav")
@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_the_opening_example_of_the_readme(effort):
    typed, *shown = re.search(r"```console\n\$ (.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1].split("\n")
    line = typed.replace("ulimi identify", shlex.join(command("identify", "--effort", effort)))
    printed = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=True).stdout.splitlines()
    assert [(row.split()[0], row.split()[-1]) for row in printed] == [
        (row.split()[0], row.split()[-1]) for row in shown
    ]
    if effort == "normal":  # whose figures the README shows
        ours, theirs = ([float(row.split()[2]) for row in rows[1:]] for rows in (printed, shown))
        assert ours == pytest.approx(theirs, abs=0.02)
