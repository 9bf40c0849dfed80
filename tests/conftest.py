import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, settings

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.audio.resample import resample

ROOT = Path(__file__).parents[1]
TRAIN, TEST = ROOT / "examples/train", ROOT / "examples/test"
SHARED = Path(os.environ.get("ULIMI_SHARED", ROOT.parent / "shared"))

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=4000)
settings.load_profile("quick")

# A shell starts a background job with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

needs_shared = pytest.mark.skipif(not (SHARED / "corpus").is_dir(), reason="needs the shared corpus")
needs_whisper = pytest.mark.skipif(not os.environ.get("ULIMI_TEST_DOWNLOADS"), reason="set ULIMI_TEST_DOWNLOADS=1")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """One cache for the run, shared by its workers. ULIMI_TEST_CACHE names one that lasts from run to run."""
    base = tmp_path_factory.getbasetemp()
    fresh = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "cache"
    os.environ["ULIMI_CACHE"] = os.environ.get("ULIMI_TEST_CACHE") or str(fresh)
    os.environ["ULIMI_KEY_FILE"] = str(fresh.with_name("key"))


def speech(language, voice="m3", rate=16000):
    """About 8 s by a voice that no example model was trained on."""
    samples, own_rate = read_audio(TEST / language / voice / "0.opus")
    return resample(samples[0], own_rate, rate)


def ringback(seconds, rate=8000):
    time = np.arange(int(seconds * rate)) / rate
    return (0.1 * (np.sin(2 * np.pi * 400 * time) + np.sin(2 * np.pi * 450 * time)) * (time % 3 < 1)).astype("f4")


def pcm(samples):
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def command(*arguments):
    return [sys.executable, "-m", "ulimi", *map(str, arguments)]


def run(*arguments, status=0, stdin=None, **options):
    done = subprocess.run(command(*arguments), input=stdin, capture_output=True, timeout=300, **options)
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="session")
def model():
    return ulimi.train(TRAIN, "gmm-ubm", settings={"components": 64})


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model") / "example.ulimi")
    return path


def toy_whisper(folder, layers=2):
    """A checkpoint with Whisper's layout and random weights, the same on every machine. Returns its tensors."""
    width, rng = 64, np.random.RandomState(0)
    shapes = {
        "encoder.conv1": (width, 80, 3),
        "encoder.conv2": (width, width, 3),
        "encoder.embed_positions": (1500, width),
        "decoder.embed_positions": (4, width),
        "decoder.embed_tokens": (8, width),
    }
    for side, attentions in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])]:
        shapes[f"{side}.layer_norm"] = (width,)
        for layer in (f"{side}.layers.{number}" for number in range(layers)):
            shapes |= {f"{layer}.fc1": (2 * width, width), f"{layer}.fc2": (width, 2 * width)}
            shapes |= {f"{layer}.{name}_layer_norm": (width,) for name in [*attentions, "final"]}
            shapes |= {f"{layer}.{a}.{p}_proj": (width, width) for a in attentions for p in ("q", "k", "v", "out")}
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"model.{name}.weight"] = rng.normal(len(shape) == 1, np.prod(shape[1:] or 25) ** -0.5, shape)
        tensors[f"model.{name}.bias"] = rng.normal(0, 0.1, shape[0]) * (not name.endswith("k_proj"))
    tensors = {name: tensor.astype("f4") for name, tensor in tensors.items()}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    sizes = {f"{side}_{what}": 2 for side in ("encoder", "decoder") for what in ("layers", "attention_heads")}
    config = {"d_model": width, "num_mel_bins": 80, "decoder_start_token_id": 1, **sizes}
    config |= {"encoder_layers": layers, "decoder_layers": layers}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"lang_to_id": {"<|en|>": 2, "<|fr|>": 3, "<|jw|>": 4}}))
    return tensors


@pytest.fixture(scope="session")
def whisper_folder(tmp_path_factory):
    toy_whisper(folder := tmp_path_factory.mktemp("whisper"))
    return folder


def toy_w2v_bert(folder):
    """A checkpoint with w2v-BERT's layout and random weights, the same on every machine. Returns its tensors."""
    width, rng = 64, np.random.RandomState(0)
    shapes = {"feature_projection.layer_norm": (160,), "feature_projection.projection": (width, 160)}
    for layer in (f"encoder.layers.{number}" for number in range(3)):
        norms = ["ffn1_", "ffn2_", "self_attn_", "final_", "conv_module.", "conv_module.depthwise_"]
        shapes |= {f"{layer}.{name}layer_norm": (width,) for name in norms}
        shapes |= {f"{layer}.self_attn.linear_{part}": (width, width) for part in ("q", "k", "v", "out")}
        shapes |= {f"{layer}.ffn{n}.intermediate_dense": (2 * width, width) for n in (1, 2)}
        shapes |= {f"{layer}.ffn{n}.output_dense": (width, 2 * width) for n in (1, 2)}
        shapes[f"{layer}.self_attn.distance_embedding"] = (9, width // 2)
        shapes[f"{layer}.conv_module.pointwise_conv1"] = (2 * width, width, 1)
        shapes[f"{layer}.conv_module.depthwise_conv"] = (width, 1, 5)
        shapes[f"{layer}.conv_module.pointwise_conv2"] = (width, width, 1)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = rng.normal(len(shape) == 1, np.prod(shape[1:] or 25) ** -0.5, shape).astype("f4")
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype("f4")
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    config = {
        "model_type": "wav2vec2-bert",
        "hidden_size": width,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "position_embeddings_type": "relative_key",
        "left_max_position_embeddings": 6,
        "right_max_position_embeddings": 2,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return tensors


@pytest.fixture(scope="session")
def w2v_bert_folder(tmp_path_factory):
    toy_w2v_bert(folder := tmp_path_factory.mktemp("w2v-bert"))
    return folder


def noisy_scores(rng, size, languages=4):
    """Unit-variance scores whose true class stands `lead` higher: their log-likelihood is lead times the score."""
    truth, seconds = np.arange(size) % languages, rng.choice([1.0, 12.0], size)
    lead = np.where(seconds > 1, 3.0, 1.0)
    return rng.normal(size=(size, languages)) + lead[:, None] * np.eye(languages)[truth], truth, seconds, lead
