import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from conftest import SHARED, TEST, TRAIN, needs_shared, needs_whisper, run, speech, toy_whisper
from scipy.special import erf, softmax

import ulimi
from ulimi.common.errors import CorpusError, ModelError
from ulimi.encoders.base import GraphSettings
from ulimi.encoders.store import find_revision, open_encoder
from ulimi.encoders.whisper import log_mel


def naive_whisper(tensors, mel):
    """The language logits, written straight from the architecture."""

    def part(name):
        return tensors[f"model.{name}.weight"], tensors[f"model.{name}.bias"]

    def linear(x, name):
        return x @ part(name)[0].T + part(name)[1]

    def norm(x, name):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * part(name)[0] + part(name)[1]

    def gelu(x):
        return x * (1 + erf(x / 2**0.5)) / 2

    def attend(x, source, name):
        x = norm(x, f"{name}_layer_norm")
        source = x if source is None else source
        q, k, v = (np.split(linear(y, f"{name}.{p}_proj"), 2, 1) for y, p in [(x, "q"), (source, "k"), (source, "v")])
        return linear(np.hstack([softmax(q[h] @ k[h].T / 32**0.5, 1) @ v[h] for h in range(2)]), f"{name}.out_proj")

    def stack(x, side, source):
        for layer in (f"{side}.layers.{n}" for n in range(2)):
            x = x + attend(x, None, f"{layer}.self_attn")
            x = x if source is None else x + attend(x, source, f"{layer}.encoder_attn")
            x = x + linear(gelu(linear(norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")), f"{layer}.fc2")
        return norm(x, f"{side}.layer_norm")

    x = mel
    for name, stride in [("encoder.conv1", 1), ("encoder.conv2", 2)]:
        padded, (kernel, bias) = np.pad(x, [(1, 1), (0, 0)]), part(name)
        x = gelu(np.array([np.einsum("oit,ti->o", kernel, padded[t : t + 3]) + bias for t in range(0, len(x), stride)]))
    encoded = stack(x + part("encoder.embed_positions")[0][: len(x)], "encoder", None)
    tokens = part("decoder.embed_tokens")[0]
    return (stack(tokens[1:2] + part("decoder.embed_positions")[0][:1], "decoder", encoded) @ tokens[2:5].T)[0]


@pytest.mark.parametrize(("variant", "tolerance"), [("float32", 1e-4), ("int8", 0.1)])
def test_the_graph_equals_a_naive_whisper(tmp_path, variant, tolerance):
    tensors, samples = toy_whisper(tmp_path), speech("en")[:16000]
    logits = open_encoder(str(tmp_path), find_revision(str(tmp_path)), GraphSettings(variant)).run(samples, 1500).logits
    np.testing.assert_allclose(
        logits, naive_whisper(tensors, log_mel(np.pad(samples, (0, 464000)), 80)), atol=tolerance
    )


def test_sparse_padding_stands_for_all_of_it(whisper_folder):
    encoder, samples = (
        open_encoder(str(whisper_folder), find_revision(str(whisper_folder)), GraphSettings("float32")),
        speech("en")[:32000],
    )
    whole, sparse, none = (encoder.run(samples, frames).encoder for frames in (1500, 25, 0))
    assert np.abs(sparse - whole).mean() < 0.3 * np.abs(none - whole).mean()


def test_two_processes_build_one_whole_graph_after_an_interrupted_one(whisper_folder, tmp_path):
    code = "import sys; from ulimi.encoders.store import *; "
    code += "n = sys.argv[1]; open_encoder(n, find_revision(n), GraphSettings())"
    arguments, env = [sys.executable, "-c", code, whisper_folder], os.environ | {"ULIMI_CACHE": str(tmp_path)}
    subprocess.run(arguments, env=env, check=True)
    (graph,) = tmp_path.glob("encoders/*/graph.onnx")
    graph.write_bytes(b"half")
    graph.parent.rename(graph.parent.with_suffix(".part"))
    assert [each.wait() for each in [subprocess.Popen(arguments, env=env) for _ in range(2)]] == [0, 0]
    assert list(tmp_path.glob("encoders/*/graph.onnx")) == [graph]


def test_offline_with_no_cache_says_what_to_do(tmp_path):
    empty = {name: str(tmp_path / name) for name in ("ULIMI_CACHE", "HF_HOME", "HF_HUB_CACHE")}
    done = run("train", TRAIN, "-o", tmp_path / "m.ulimi", status=1, env=os.environ | empty | {"HF_HUB_OFFLINE": "1"})
    assert "hf download openai/whisper-base" in done.stderr
    assert "gmm-ubm" in done.stderr


@needs_whisper
def test_a_home_that_cannot_be_written_still_gets_its_encoder(tmp_path):
    (tmp_path / "file").touch()
    env = {name: value for name, value in os.environ.items() if not name.endswith(("_CACHE", "_HOME"))}
    small = ["--set", "encoder=openai/whisper-tiny", "--set", "folds=0", "--set", "telephone=false"]
    run("train", TEST, "-o", tmp_path / "m.ulimi", *small, env=env | {"HOME": str(tmp_path / "file")})
    assert ulimi.load(tmp_path / "m.ulimi").languages == ["en", "fr", "sw"]


def test_a_gpu_that_does_not_start_is_not_passed_over(whisper_folder, monkeypatch):
    """ONNX Runtime lists a provider whose libraries are missing, then runs on the processor."""
    monkeypatch.setattr(
        "onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    with pytest.raises(ModelError, match="cannot start cuda"), warnings.catch_warnings(action="ignore"):
        open_encoder(str(whisper_folder), find_revision(str(whisper_folder)), GraphSettings(), "cuda")


@pytest.fixture
def two_languages(whisper_folder, tmp_path):
    for folder, language, label in [("old", "en", "en"), ("old", "fr", "ga"), ("new", "sw", "sw-CD")]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / label).symlink_to(TRAIN / language)
    return ulimi.train(tmp_path / "old", settings={"encoder": str(whisper_folder)})


def test_add_needs_no_old_data(two_languages, tmp_path):
    two_languages.save(tmp_path / "old.ulimi")
    run("add", tmp_path / "new", "-m", tmp_path / "old.ulimi", "-o", tmp_path / "new.ulimi")
    model = ulimi.load(tmp_path / "new.ulimi")
    assert model.languages == ["en", "ga", "sw-CD"]
    assert model.evaluate(TRAIN, label_map={"sw": "sw-CD", "fr": "ga"}, include_seen=True).accuracy >= 0.9
    assert ulimi.add(tmp_path / "new", model, label_map={"sw-CD": "sw-TZ"}).languages[2:] == ["sw-CD", "sw-TZ"]


def test_adding_a_close_relative_does_not_make_a_language_unknown(whisper_folder, tmp_path):
    old = ulimi.train(TRAIN, settings={"encoder": str(whisper_folder)})
    (tmp_path / "sw-TZ").symlink_to(TRAIN / "sw")
    odds = [[trial.known for trial in each.evaluate(TEST).trials[-2:]] for each in (old, ulimi.add(tmp_path, old))]
    np.testing.assert_allclose(odds[1], odds[0], atol=1)


def test_add_refuses_a_label_that_is_taken(two_languages, model, tmp_path):
    with pytest.raises(CorpusError, match=r"'Ga' as ga \(Irish\)"):
        ulimi.add(tmp_path / "new", two_languages, label_map={"sw-CD": "Ga"})
    extended = ulimi.add(tmp_path / "new", two_languages, label_map={"sw-CD": "English"}, extend=True)
    assert (extended.languages, extended.summary.languages["en"].clips) == (["en", "ga"], 60)
    with pytest.raises(ModelError, match="only encoder models"):
        ulimi.add(tmp_path / "new", model)


def test_the_built_in_model_has_its_languages():
    languages = ulimi.load().languages
    assert len(languages) >= 110
    assert {"zu", "xh", "ny", "lg", "rw", "wo", "ig", "or", "jv", "fil", "he", "la"} <= set(languages)


@needs_shared
@needs_whisper
def test_the_built_in_model_on_real_speech():
    assert ulimi.load().evaluate(SHARED / "corpus/cv21-test.tsv").accuracy >= 0.71  # the model card has the figure
