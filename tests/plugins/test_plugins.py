import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import ROOT, TEST, TRAIN, json_lines, needs_whisper, run

import ulimi
from ulimi.common.plugins import load_plugin
from ulimi.model import file as modelfile

ENTRY_POINTS = """
[ulimi.encoders]
tiny = tiny_plugin
broken = absent_module
[ulimi.systems]
laplace = tiny_plugin:Laplace
function = tiny_plugin:moments
"""
RECIPE = """
telephone = false
folds = 2
[[systems]]
type = "encoder"
features.encoder = "tiny:12"
[[systems]]
type = "laplace"
"""
CLIP = TEST / "sw/m3/0.opus"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a module and its entry points out as pip would, for this process and those that it starts."""

    def lay_out(module, entry_points):
        (about := tmp_path / "site/plugin-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Name: plugin\nVersion: 1\n")
        (about / "entry_points.txt").write_text(entry_points)
        shutil.copy(module, about.parent)
        monkeypatch.syspath_prepend(about.parent)
        monkeypatch.setenv("PYTHONPATH", str(about.parent), prepend=os.pathsep)
        return about

    yield lay_out
    load_plugin.cache_clear()


@pytest.fixture
def tiny(install):
    return install(Path(__file__).with_name("tiny_plugin.py"), ENTRY_POINTS)


def test_a_plugins_encoder_and_system_train_save_and_answer(tiny, tmp_path):
    (tmp_path / "mine.toml").write_text(RECIPE)
    model = ulimi.train(TRAIN, tmp_path / "mine.toml", settings=["floor=0.02"], jobs=1)
    model.save(saved := tmp_path / "mine.ulimi")
    encoder, system = ulimi.load(saved).recipe.systems
    assert (encoder.features.revision, system.floor) == ("first", 0.02)
    (answer,) = json_lines(run("identify", CLIP, "-m", saved, "--format", "json"))
    assert answer["probabilities"] == pytest.approx(model.identify(CLIP).probabilities)

    shutil.rmtree(tiny)
    with pytest.raises(ulimi.UlimiError, match=r"no system has the type 'laplace'.*install its package"):
        ulimi.load(saved)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("tiny:", "absent:"), "the plug-in 'absent' is not installed"),
        (("tiny:", "broken:"), "the plug-in 'broken' cannot be loaded.*absent_module"),
        (("laplace", "function"), "no subclass of"),
        (("laplace", "laplase"), "Did you mean 'laplace'"),
        (('"laplace"', '"laplace"\nflor = 1'), "there is no setting 'systems.1.flor'. Did you mean 'floor'"),
    ],
)
def test_a_wrong_or_broken_plugin_gets_a_message(tiny, tmp_path, change, cause):
    (tmp_path / "mine.toml").write_text(RECIPE.replace(*change))
    with pytest.raises(ulimi.UlimiError, match=cause):
        ulimi.train(TRAIN, tmp_path / "mine.toml", jobs=1)


@pytest.mark.parametrize("name", ["unlisted", "unlisted:Laplace"])
@pytest.mark.parametrize("setting", ["type", "encoder"])
def test_a_model_file_cannot_import_a_module_by_naming_it(tmp_path, monkeypatch, setting, name):
    shutil.copy(Path(__file__).with_name("tiny_plugin.py"), tmp_path / "unlisted.py")
    monkeypatch.syspath_prepend(tmp_path)
    about, arrays = modelfile.read(ROOT / "src/ulimi/assets/builtin.ulimi")
    system = about["recipe"]["systems"][0]
    system["features"]["encoder"] = f"{name}:12"
    system["type"] = name if setting == "type" else system["type"]
    modelfile.write(tmp_path / "odd.ulimi", about, arrays)
    with pytest.raises(ulimi.UlimiError, match="install"):
        ulimi.load(tmp_path / "odd.ulimi").identify(CLIP, effort="fast")
    assert "unlisted" not in sys.modules


@needs_whisper
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["torch", "transformers"])), reason="needs transformers")
def test_the_example_plugin_learns_languages_with_wav2vec2(install):
    install(ROOT / "examples/plugin/ulimi_transformers.py", "[ulimi.encoders]\ntransformers = ulimi_transformers")
    settings = {"encoder": "transformers:facebook/wav2vec2-base-960h", "augment": False, "telephone": False}
    assert ulimi.train(TRAIN, "fast", settings=settings, jobs=1).evaluate(TEST, jobs=1).accuracy >= 5 / 6
