"""The first layers of w2v-BERT 2.0, a Conformer, as an ONNX graph."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.encoders.base import GraphSettings
from ulimi.encoders.checkpoint import Selection, open_checkpoint
from ulimi.encoders.onnx_graph import GraphBuilder, Input, write_about

_OUTPUT_LAYERS = 2


def _swish(graph: GraphBuilder, x: str) -> str:
    return graph.op("com.microsoft:QuickGelu", x, alpha=1.0)


def _half_feed_forward(graph: GraphBuilder, x: str, name: str) -> str:
    inner = graph.affine(graph.layer_norm(x, f"{name}_layer_norm"), *graph.layer(f"{name}.intermediate_dense"))
    matrix, bias = graph.layer(f"{name}.output_dense")
    return graph.op("Add", x, graph.affine_by_frame(_swish(graph, inner), matrix / 2, bias / 2))


def _self_attention(graph: GraphBuilder, x: str, name: str, config: dict[str, Any]) -> str:
    """With relative positions (Shaw and others, 2018): each query is also scored against an embedding of distance."""
    heads = config["num_attention_heads"]
    size = config["hidden_size"] // heads
    normed = graph.layer_norm(x, f"{name}_layer_norm")
    query, key, value = (graph.affine(normed, *graph.layer(f"{name}.linear_{part}")) for part in "qkv")
    by_head = graph.op("Transpose", graph.op("Reshape", query, [1, -1, heads, size]), perm=[0, 2, 1, 3])
    by_distance = graph.op(
        "MatMul", by_head, graph.weight(f"{name}.distance_embedding.weight").T / np.float32(size**0.5)
    )
    bias = graph.op("GatherElements", graph.op("Reshape", by_distance, [heads, -1]), "distances_by_head", axis=1)
    attended = graph.attention(query, key, value, graph.op("Reshape", bias, "bias_shape"), heads)
    return graph.op("Add", x, graph.affine(attended, *graph.layer(f"{name}.linear_out")))


def _convolution(graph: GraphBuilder, x: str, name: str, width: int) -> str:
    """A gated linear unit, a causal depthwise convolution, and a projection."""
    normed, no_bias = graph.layer_norm(x, f"{name}.layer_norm"), np.zeros(width, np.float32)
    signal, gate = np.split(graph.weight(f"{name}.pointwise_conv1.weight")[..., 0], 2)
    gated = graph.op(
        "Mul", graph.affine(normed, signal, no_bias), graph.op("Sigmoid", graph.affine(normed, gate, no_bias))
    )
    # As an image of one row, since ONNX Runtime has a fast depthwise kernel only in two dimensions.
    image = graph.op("Transpose", graph.op("Reshape", gated, [1, 1, -1, width]), perm=[0, 3, 1, 2])
    kernel = graph.weight(f"{name}.depthwise_conv.weight")[:, :, None]
    image = graph.op("Conv", image, kernel, group=width, pads=[0, kernel.shape[-1] - 1, 0, 0])
    filtered = graph.op("Reshape", graph.op("Transpose", image, perm=[0, 2, 3, 1]), [1, -1, width])
    inner = _swish(graph, graph.layer_norm(filtered, f"{name}.depthwise_layer_norm"))
    projection = graph.weight(f"{name}.pointwise_conv2.weight")[..., 0]
    return graph.op("Add", x, graph.affine_by_frame(inner, projection, no_bias))


def _layer_numbers(config: dict[str, Any], settings: GraphSettings) -> range:
    return range(config["num_hidden_layers"])[: settings.depth or None]


def select_tensors(names: Sequence[str], files: Mapping[str, bytes], settings: GraphSettings) -> dict[str, Selection]:
    """The tensors that `build_graph` reads. Each layer is a part, so that the same pinned hashes serve every depth."""
    layers = (f"encoder.layers.{number}" for number in _layer_numbers(json.loads(files["config.json"]), settings))
    return {
        part: {name: None for name in names if name.startswith(f"{part}.")} for part in ["feature_projection", *layers]
    }


def build_graph(source: Path, target: Path, settings: GraphSettings) -> None:
    """Write the graph of the checkpoint in `source`, cut off at `settings.depth`, into the folder `target`.

    The input `features` is (1, frames, 160), and `distances` is (frames, frames). The output is the last two
    layers, (2, frames, width). Its convolutions need every frame, so no variant merges any.
    """
    config = json.loads((source / "config.json").read_text())
    width, heads = config["hidden_size"], config["num_attention_heads"]
    if config["position_embeddings_type"] != "relative_key":
        raise ValueError("its positions are not relative_key")
    with open_checkpoint(source) as checkpoint:
        graph = GraphBuilder(checkpoint, "", quantised=settings.variant != "float32")
        graph.op("Concat", [1, heads], graph.op("Shape", "distances"), axis=0, output="bias_shape")
        graph.op("Expand", graph.op("Reshape", "distances", [1, -1]), [heads, 1], output="distances_by_head")
        matrix, bias = graph.layer("feature_projection.projection")
        x = graph.op("MatMul", graph.layer_norm("features", "feature_projection.layer_norm"), matrix.T)
        x, outputs = graph.op("Add", x, bias), []
        for number in _layer_numbers(config, settings):
            layer = f"encoder.layers.{number}"
            x = _half_feed_forward(graph, x, f"{layer}.ffn1")
            x = _self_attention(graph, x, f"{layer}.self_attn", config)
            x = _convolution(graph, x, f"{layer}.conv_module", width)
            outputs.append(x := _half_feed_forward(graph, x, f"{layer}.ffn2"))
            x = graph.layer_norm(x, f"{layer}.final_layer_norm")
    graph.op("Concat", *(graph.standardise(x, width) for x in outputs[-_OUTPUT_LAYERS:]), axis=0, output="layers")
    inputs: list[Input] = [
        ("features", np.float32, [1, "frames", matrix.shape[1]]),
        ("distances", np.int64, ["frames"] * 2),
    ]
    graph.save(target, inputs, ["layers"])
    write_about(
        target,
        model_type="wav2vec2-bert",
        left_context=config["left_max_position_embeddings"],
        right_context=config["right_max_position_embeddings"],
    )
