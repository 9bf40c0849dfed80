"""Whisper's encoder and first decoder step as an ONNX graph that takes any number of frames."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.encoders.base import GraphSettings, Variant
from ulimi.encoders.checkpoint import Selection, open_checkpoint
from ulimi.encoders.onnx_graph import Affine, GraphBuilder, Input, write_about
from ulimi.encoders.whisper import FIRST_GRAPH

_ADAPTIVE_AFTER_LAYERS = 3  # after two, Whisper base loses a point more
_VOCABULARY = "decoder.embed_tokens.weight"
_UNREAD = re.compile(r"proj_out\.|model\.decoder\.layers\.\d+\.self_attn\.[qk]_proj\.")


def _feed_forward(graph: GraphBuilder, x: str, layer: str, widen: Affine, narrow: Affine) -> str:
    inner = widen(graph.layer_norm(x, f"{layer}.final_layer_norm"), *graph.layer(f"{layer}.fc1"))
    return graph.op("Add", x, narrow(graph.op("com.microsoft:Gelu", inner), *graph.layer(f"{layer}.fc2")))


def _convolution(graph: GraphBuilder, x: str, name: str, stride: int) -> str:
    """A convolution over three frames, written as a matrix product so that it is quantised too."""
    padded = graph.op("Pad", x, [0, 1, 0, 0, 1, 0])
    taps = [graph.op("Slice", padded, [tap], [end], [1], [stride]) for tap, end in enumerate([-2, -1, 1 << 30])]
    kernel, bias = graph.layer(name)
    matrix = kernel.transpose(0, 2, 1).reshape(len(kernel), -1)
    return graph.op("com.microsoft:Gelu", graph.affine(graph.op("Concat", *taps, axis=2), matrix, bias))


def _encoder_layers(graph: GraphBuilder, config: dict[str, Any], x: str, log_counts: str, numbers: range) -> list[str]:
    """The output of each of the layers `numbers`; all (1, frames, width)."""
    length = graph.op("Shape", log_counts)
    attention_bias = graph.op("Expand", log_counts, graph.op("Concat", [1, 1], length, length, axis=0))
    outputs = []
    for layer in (f"encoder.layers.{number}" for number in numbers):
        normed, attention = graph.layer_norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
        query, value = (graph.affine(normed, *graph.layer(f"{attention}.{part}_proj")) for part in "qv")
        key = graph.affine(normed, graph.weight(f"{attention}.k_proj.weight"), np.zeros(config["d_model"], np.float32))
        attended = graph.attention(query, key, value, attention_bias, config["encoder_attention_heads"])
        x = graph.op("Add", x, graph.affine(attended, *graph.layer(f"{attention}.out_proj")))
        outputs.append(x := _feed_forward(graph, x, layer, graph.affine, graph.affine_by_frame))
    return outputs


def _first_layers(graph: GraphBuilder, config: dict[str, Any], layers: int) -> str:
    """The convolutions, the positions and the first `layers` layers, if any."""
    x = _convolution(graph, _convolution(graph, "mel", "encoder.conv1", 1), "encoder.conv2", 2)
    x = graph.op("Add", x, graph.op("Gather", graph.weight("encoder.embed_positions.weight"), "positions"))
    return _encoder_layers(graph, config, x, "log_counts", range(layers))[-1] if layers else x


def _merge_pairs(graph: GraphBuilder, x: str, log_counts: str, width: int) -> tuple[str, str]:
    """Each two neighbouring frames averaged into one that counts for both."""
    return (
        graph.op("ReduceMean", graph.op("Reshape", x, [1, -1, 2, width]), axes=[2], keepdims=0),
        graph.op("ReduceLogSumExp", graph.op("Reshape", log_counts, [-1, 2]), axes=[1], keepdims=0),
    )


def _unmerged_layers(variant: Variant, layers: int) -> int:
    """How many layers see every frame before frames are merged, or 0 where none are. Earlier merging loses accuracy."""
    if variant == "int8-adaptive":
        return min(_ADAPTIVE_AFTER_LAYERS, round(2 * layers / 3) - 1)  # before the first layer that is pooled
    return layers // 3 if variant == "int8-merged" else 0


def _decoder_step(
    graph: GraphBuilder, config: dict[str, Any], encoded: str, log_counts: str, start: Floats
) -> tuple[str, list[str]]:
    """The decoder's output for the start token, and each layer's state in standard form; all (1, 1, width)."""
    width, heads = config["d_model"], config["decoder_attention_heads"]
    size, affine = width // heads, graph.affine_by_block
    x = graph.op("Identity", (start + graph.weight("decoder.embed_positions.weight")[0])[None, None])
    encoded = graph.op("Squeeze", encoded, [0])
    across = graph.op("Transpose", encoded)
    layers = []
    for number in range(config["decoder_layers"]):
        layer = f"decoder.layers.{number}"
        # A lone token attends only to itself, so self-attention is two projections, and they make one.
        out, own = graph.weight(f"{layer}.self_attn.out_proj.weight"), f"{layer}.self_attn"
        bias = out @ graph.weight(f"{own}.v_proj.bias") + graph.weight(f"{own}.out_proj.bias")
        normed = graph.layer_norm(x, f"{layer}.self_attn_layer_norm")
        x = graph.op("Add", x, affine(normed, out @ graph.weight(f"{own}.v_proj.weight"), bias))
        # With one query, the key and value projections are applied to it, not to every frame.
        cross = f"{layer}.encoder_attn"
        query = affine(graph.layer_norm(x, f"{cross}_layer_norm"), *graph.layer(f"{cross}.q_proj"))
        query = graph.op("Reshape", query, [heads, 1, size])
        keys = graph.weight(f"{cross}.k_proj.weight").reshape(heads, size, width) * np.float32(size**-0.5)
        probes = graph.op("Reshape", graph.op("MatMul", query, keys), [heads, width])
        attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", probes, across), log_counts), axis=-1)
        pooled = graph.op("Reshape", graph.op("MatMul", attention, encoded), [heads, 1, width])
        values = graph.weight(f"{cross}.v_proj.weight").reshape(heads, size, width).transpose(0, 2, 1)
        attended = graph.op("Reshape", graph.op("MatMul", pooled, values), [1, 1, width])
        attended = graph.op("Add", attended, graph.weight(f"{cross}.v_proj.bias"))
        x = graph.op("Add", x, affine(attended, *graph.layer(f"{cross}.out_proj")))
        x = _feed_forward(graph, x, layer, affine, affine)
        layers.append(graph.standardise(x, width))
    return graph.layer_norm(x, "decoder.layer_norm"), layers


def select_tensors(names: Sequence[str], files: Mapping[str, bytes], _: GraphSettings) -> dict[str, Selection]:
    """The tensors that `build_graph` reads, as one part. Of the vocabulary, it reads the start and language tokens."""
    languages = json.loads(files["generation_config.json"])["lang_to_id"]
    tokens = [json.loads(files["config.json"])["decoder_start_token_id"], *languages.values()]
    whole: dict[str, range | None] = {name: None for name in names if not _UNREAD.match(name)}
    return {"encoder-and-head": whole | {f"model.{_VOCABULARY}": range(min(tokens), max(tokens) + 1)}}


def build_graph(source: Path, target: Path, settings: GraphSettings) -> None:
    """Write the graph of the checkpoint in `source` into the folder `target`. The head needs every layer.

    The input `mel` is (1, frames, bands). `positions` and `log_counts` are (frames / 2,): where each step of
    the encoder lies, and how many like it attention should take it for. The outputs are
    `encoder` (layers, steps, width), `decoder` (layers, 1, width) and `logits` (1, 1, languages).

    int8-adaptive merges frames outside the graph, so it has two. The first takes those inputs and gives `frames`
    (1, steps, width). The second takes them after merging, with their `log_counts`.
    """
    config = json.loads((source / "config.json").read_text())
    tokens = json.loads((source / "generation_config.json").read_text())["lang_to_id"]
    width, layers, adaptive = config["d_model"], config["encoder_layers"], settings.variant == "int8-adaptive"
    unmerged_layers = _unmerged_layers(settings.variant, layers)
    counts_input: Input = ("log_counts", np.float32, ["steps"])
    inputs: list[Input] = [
        ("mel", np.float32, [1, "frames", config["num_mel_bins"]]),
        ("positions", np.int64, ["steps"]),
        counts_input,
    ]
    with open_checkpoint(source) as checkpoint:
        graph = GraphBuilder(checkpoint, "model.", quantised=settings.variant != "float32")
        x, log_counts = _first_layers(graph, config, unmerged_layers), "log_counts"
        if adaptive:
            x = graph.op("Identity", x, output="frames")
            graph.save(target, inputs, [x], FIRST_GRAPH)
            graph = GraphBuilder(checkpoint, "model.", quantised=True)
            inputs = [(x, np.float32, [1, "steps", width]), counts_input]
        elif unmerged_layers:
            x, log_counts = _merge_pairs(graph, x, log_counts, width)
        encoder_layers = _encoder_layers(graph, config, x, log_counts, range(unmerged_layers, layers))
        vocabulary = graph.rows(_VOCABULARY, [config["decoder_start_token_id"], *tokens.values()])
        encoded = graph.layer_norm(encoder_layers[-1], "encoder.layer_norm")
        decoded, decoder_layers = _decoder_step(graph, config, encoded, log_counts, vocabulary[0])
    graph.op("Concat", *(graph.standardise(x, width) for x in encoder_layers), axis=0, output="encoder")
    graph.op("Concat", *decoder_layers, axis=0, output="decoder")
    graph.op("MatMul", decoded, vocabulary[1:].T, output="logits")
    graph.save(target, inputs, ["encoder", "decoder", "logits"])
    write_about(
        target,
        model_type="whisper",
        bands=config["num_mel_bins"],
        languages=[token.strip("<|>") for token in tokens],
        unmerged_layers=unmerged_layers,
        adaptive=adaptive,
    )
