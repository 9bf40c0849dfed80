import numpy as np
import pytest
from conftest import TEST, TRAIN, speech, toy_w2v_bert
from scipy.special import expit, softmax

import ulimi
from ulimi.encoders.base import GraphSettings
from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.encoders.store import find_revision, open_encoder
from ulimi.encoders.w2v_bert import filter_bank


def standardised(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def naive_conformer(tensors, features, depth):
    """Each layer's output before its last norm, written straight from the architecture."""

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        return standardised(x) * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def swish(x):
        return x * expit(x)

    def feed_forward(x, name):
        return linear(
            swish(linear(norm(x, f"{name}_layer_norm"), f"{name}.intermediate_dense")), f"{name}.output_dense"
        )

    def attend(x, name):
        q, k, v = (np.split(linear(norm(x, f"{name}_layer_norm"), f"{name}.linear_{p}"), 2, 1) for p in "qkv")
        table, times = tensors[f"{name}.distance_embedding.weight"], range(len(x))
        relative = np.array([[table[min(max(key - query, -6), 2) + 6] for key in times] for query in times])
        scores = [(q[h] @ k[h].T + np.einsum("qd,qkd->qk", q[h], relative)) / 32**0.5 for h in range(2)]
        return linear(np.hstack([softmax(scores[h], 1) @ v[h] for h in range(2)]), f"{name}.linear_out")

    def convolve(x, name):
        signal, gate = np.split(
            norm(x, f"{name}.layer_norm") @ tensors[f"{name}.pointwise_conv1.weight"][..., 0].T, 2, 1
        )
        padded, kernel = np.pad(signal * expit(gate), [(4, 0), (0, 0)]), tensors[f"{name}.depthwise_conv.weight"][:, 0]
        filtered = np.array([(padded[t : t + 5] * kernel.T).sum(0) for t in range(len(x))])
        return (
            swish(norm(filtered, f"{name}.depthwise_layer_norm")) @ tensors[f"{name}.pointwise_conv2.weight"][..., 0].T
        )

    x, outputs = linear(norm(features, "feature_projection.layer_norm"), "feature_projection.projection"), []
    for layer in (f"encoder.layers.{n}" for n in range(depth)):
        x = x + feed_forward(x, f"{layer}.ffn1") / 2
        x = x + attend(x, f"{layer}.self_attn")
        x = x + convolve(x, f"{layer}.conv_module")
        outputs.append(x := x + feed_forward(x, f"{layer}.ffn2") / 2)
        x = norm(x, f"{layer}.final_layer_norm")
    return outputs


@pytest.mark.parametrize(
    ("variant", "depth", "tolerance"), [("float32", 3, 1e-4), ("float32", 2, 1e-4), ("int8", 3, 0.25)]
)
def test_the_graph_equals_a_naive_conformer(tmp_path, variant, depth, tolerance):
    tensors, samples = toy_w2v_bert(tmp_path), speech("en")[:16000]
    encoder = open_encoder(str(tmp_path), find_revision(str(tmp_path)), GraphSettings(variant, depth))
    expected = [standardised(each) for each in naive_conformer(tensors, filter_bank(samples), depth)[-2:]]
    np.testing.assert_allclose(encoder.run(samples), expected, atol=tolerance)
    vector, head_logs = encoder.embed(samples)
    np.testing.assert_allclose(vector, np.mean(expected, axis=1).ravel(), atol=tolerance)
    assert head_logs.size == len(encoder.languages) == 0


def test_the_filter_bank_follows_kaldi_step_by_step():
    samples, rows = speech("fr")[:8000].astype(float), []
    mel = 1127 * np.log(1 + np.arange(257) * 31.25 / 700)
    edges = np.linspace(1127 * np.log(1 + 20 / 700), mel[-1], 82)
    for start in range(0, len(samples) - 399, 160):
        frame = 32768 * (samples[start : start + 400] - samples[start : start + 400].mean())
        frame = np.append(0.03 * frame[0], frame[1:] - 0.97 * frame[:-1])
        power = np.abs(np.fft.rfft(frame * (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(400) / 399)) ** 0.85, 512)) ** 2
        rows.append([np.log(max(power @ np.interp(mel, edges[n : n + 3], [0, 1, 0]), 1.2e-7)) for n in range(80)])
    expected = (rows - np.mean(rows, 0)) / np.std(rows, 0, ddof=1)
    np.testing.assert_allclose(filter_bank(samples.astype("f4")), expected.reshape(-1, 160), atol=0.01)


def test_an_encoder_with_no_head_trains_a_model(w2v_bert_folder, tmp_path):
    ulimi.train(TRAIN, settings={"encoder": str(w2v_bert_folder)}).save(tmp_path / "m.ulimi")
    assert ulimi.load(tmp_path / "m.ulimi").evaluate(TEST).accuracy >= 5 / 6


def test_masking_hides_the_high_band_and_a_faint_hiss_and_keeps_the_speech(w2v_bert_folder):
    clean = speech("fr")
    hiss = np.random.default_rng(0).normal(0, clean.std() / 300, len(clean))
    whistle = clean.std() * np.sin(2 * np.pi * 6000 * np.arange(len(clean)) / 16000)

    def change_by_channel_over_change_by_speech(masking_db):
        extractor = EmbeddingExtractor(encoder=str(w2v_bert_folder), masking_db=masking_db).pinned()
        own, other_channel, other_speech = (
            extractor.extract(each.astype(np.float32), np.ones(1, bool))
            for each in (clean, clean + hiss + whistle, speech("sw"))
        )
        return np.linalg.norm(other_channel - own) / np.linalg.norm(other_speech - own)

    assert change_by_channel_over_change_by_speech(23) < 0.2 < 0.5 < change_by_channel_over_change_by_speech(0)
