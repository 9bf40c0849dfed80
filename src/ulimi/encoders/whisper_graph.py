"""Whisper's encoder and first decoder step as an ONNX graph that takes any number of frames."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from ulimi.common.arrays import Floats

_Affine = Callable[[str, Floats, Floats], str]
_BLOCK = 64  # inputs that share a scale in the decoder's products


class _Graph:
    """Collects nodes. Values are passed around by name; arrays become constants."""

    def __init__(self, weights: Any, quantised: bool) -> None:
        self._weights, self._quantised = weights, quantised
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def weight(self, name: str) -> Floats:
        return self._weights.get_tensor(f"model.{name}").astype(np.float32)

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        output = output or f"v{len(self.nodes)}"
        domain, _, kind = kind.rpartition(":")
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def affine(self, x: str, matrix: Floats, bias: Floats) -> str:
        """x @ matrix.T + bias. In 8 bits, each output has its own scale and all of `x` shares one."""
        if not self._quantised:
            return self.op("Add", self.op("MatMul", x, matrix.T), bias)
        # 64, not 127: processors without VNNI add pairs of products in 16 bits, which larger weights overflow.
        scale = np.abs(matrix).max(axis=1) / 64 + np.float32(1e-12)
        codes = np.rint(matrix.T / scale).astype(np.int8)
        return self.op("com.microsoft:DynamicQuantizeMatMul", x, codes, scale, "", bias)

    def affine_by_frame(self, x: str, matrix: Floats, bias: Floats) -> str:
        """The same with a scale for each frame.

        A few frames reach hundreds after the GELU. Under one scale they would round every other frame to zero.
        """
        peak = self.op("Max", self.op("ReduceMax", x, axes=[-1]), np.float32(1))
        product = self.affine(self.op("Mul", x, self.op("Reciprocal", peak)), matrix, np.zeros_like(bias))
        return self.op("Add", self.op("Mul", product, peak), bias)

    def affine_by_block(self, x: str, matrix: Floats, bias: Floats) -> str:
        """The same with a scale for each block of inputs: finer, and as fast where `x` is one row."""
        if not self._quantised:
            return self.affine(x, matrix, bias)
        blocks = matrix.reshape(len(matrix), -1, _BLOCK)
        scale = np.abs(blocks).max(axis=2) / 127 + np.float32(1e-12)
        codes = (np.rint(blocks / scale[..., None]) + 128).astype(np.uint8)
        shape = {"N": matrix.shape[0], "K": matrix.shape[1], "bits": 8, "block_size": _BLOCK}
        return self.op("com.microsoft:MatMulNBits", x, codes, scale, "", "", bias, accuracy_level=4, **shape)

    def layer(self, name: str) -> tuple[Floats, Floats]:
        return self.weight(f"{name}.weight"), self.weight(f"{name}.bias")

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(name), axis=-1)

    def standard(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, np.ones(width, np.float32), axis=-1)

    def feed_forward(self, x: str, layer: str, widen: _Affine, narrow: _Affine) -> str:
        inner = widen(self.norm(x, f"{layer}.final_layer_norm"), *self.layer(f"{layer}.fc1"))
        return self.op("Add", x, narrow(self.op("com.microsoft:Gelu", inner), *self.layer(f"{layer}.fc2")))

    def convolution(self, x: str, name: str, stride: int) -> str:
        """A convolution over three frames, written as a matrix product so that it is quantised too."""
        padded = self.op("Pad", x, [0, 1, 0, 0, 1, 0])
        taps = [self.op("Slice", padded, [tap], [end], [1], [stride]) for tap, end in enumerate([-2, -1, 1 << 30])]
        kernel = self.weight(f"{name}.weight").transpose(0, 2, 1)
        product = self.affine(
            self.op("Concat", *taps, axis=2), kernel.reshape(len(kernel), -1), self.weight(f"{name}.bias")
        )
        return self.op("com.microsoft:Gelu", product)


def _encoder(graph: _Graph, config: dict[str, Any]) -> tuple[str, list[str]]:
    """The encoder's output, and each layer's frames in standard form; all (1, frames, width)."""
    width = config["d_model"]
    x = graph.convolution(graph.convolution("mel", "encoder.conv1", 1), "encoder.conv2", 2)
    length = graph.op("Shape", x, start=1, end=2)
    x = graph.op("Add", x, graph.op("Gather", graph.weight("encoder.embed_positions.weight"), "positions"))
    shares = graph.op("Expand", "log_counts", graph.op("Concat", [1, 1], length, length, axis=0))
    layers = []
    for number in range(config["encoder_layers"]):
        layer = f"encoder.layers.{number}"
        normed, attention = graph.norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
        query, value = (graph.affine(normed, *graph.layer(f"{attention}.{part}_proj")) for part in "qv")
        key = graph.affine(normed, graph.weight(f"{attention}.k_proj.weight"), np.zeros(width, np.float32))
        heard = graph.op(
            "com.microsoft:MultiHeadAttention",
            query,
            key,
            value,
            "",
            "",
            shares,
            num_heads=config["encoder_attention_heads"],
        )
        x = graph.op("Add", x, graph.affine(heard, *graph.layer(f"{attention}.out_proj")))
        x = graph.feed_forward(x, layer, graph.affine, graph.affine_by_frame)
        layers.append(graph.standard(x, width))
    return graph.norm(x, "encoder.layer_norm"), layers


def _decoder_step(graph: _Graph, config: dict[str, Any], encoded: str, start: Floats) -> tuple[str, list[str]]:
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
        normed = graph.norm(x, f"{layer}.self_attn_layer_norm")
        x = graph.op("Add", x, affine(normed, out @ graph.weight(f"{own}.v_proj.weight"), bias))
        # With one query, the key and value projections are applied to it, not to every frame.
        cross = f"{layer}.encoder_attn"
        query = affine(graph.norm(x, f"{cross}_layer_norm"), *graph.layer(f"{cross}.q_proj"))
        query = graph.op("Reshape", query, [heads, 1, size])
        keys = graph.weight(f"{cross}.k_proj.weight").reshape(heads, size, width) * np.float32(size**-0.5)
        probes = graph.op("Reshape", graph.op("MatMul", query, keys), [heads, width])
        attention = graph.op("Softmax", graph.op("Add", graph.op("MatMul", probes, across), "log_counts"), axis=-1)
        pooled = graph.op("Reshape", graph.op("MatMul", attention, encoded), [heads, 1, width])
        values = graph.weight(f"{cross}.v_proj.weight").reshape(heads, size, width).transpose(0, 2, 1)
        heard = graph.op("Reshape", graph.op("MatMul", pooled, values), [1, 1, width])
        heard = graph.op("Add", heard, graph.weight(f"{cross}.v_proj.bias"))
        x = graph.op("Add", x, affine(heard, *graph.layer(f"{cross}.out_proj")))
        x = graph.feed_forward(x, layer, affine, affine)
        layers.append(graph.standard(x, width))
    return graph.norm(x, "decoder.layer_norm"), layers


def build_graph(source: Path, target: Path, *, quantised: bool) -> None:
    """Write graph.onnx, its weights and about.json into the folder `target`, from the checkpoint in `source`.

    The input `mel` is (1, frames, bands). `positions` and `log_counts` are (frames / 2,): where each step of
    the encoder lies, and how many like it attention should take it for. The outputs are
    `encoder` (layers, frames / 2, width), `decoder` (layers, 1, width) and `logits` (1, 1, languages).
    """
    config = json.loads((source / "config.json").read_text())
    tokens = json.loads((source / "generation_config.json").read_text())["lang_to_id"]
    with safe_open(source / "model.safetensors", "np") as weights:
        graph = _Graph(weights, quantised)
        vocabulary = graph.weight("decoder.embed_tokens.weight")
        encoded, encoder_layers = _encoder(graph, config)
        decoded, decoder_layers = _decoder_step(graph, config, encoded, vocabulary[config["decoder_start_token_id"]])
    graph.op("Concat", *encoder_layers, axis=0, output="encoder")
    graph.op("Concat", *decoder_layers, axis=0, output="decoder")
    graph.op("MatMul", decoded, vocabulary[list(tokens.values())].T, output="logits")

    mel = helper.make_tensor_value_info("mel", TensorProto.FLOAT, [1, "frames", config["num_mel_bins"]])
    positions = helper.make_tensor_value_info("positions", TensorProto.INT64, ["steps"])
    counts = helper.make_tensor_value_info("log_counts", TensorProto.FLOAT, ["steps"])
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("encoder", "decoder", "logits")
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "whisper", [mel, positions, counts], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )
    onnx.save(model, target / "graph.onnx", save_as_external_data=True, location="weights.bin")
    about = {"bands": config["num_mel_bins"], "languages": [token.strip("<|>") for token in tokens]}
    (target / "about.json").write_text(json.dumps(about))
