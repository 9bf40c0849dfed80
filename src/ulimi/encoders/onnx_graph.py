"""Writing a network as an ONNX graph, straight from its checkpoint and with no PyTorch."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ulimi.common.arrays import Floats
from ulimi.encoders.checkpoint import Checkpoint

Affine = Callable[[str, Floats, Floats], str]
"""One of the builder's ways to compute x @ matrix.T + bias."""
Input = tuple[str, type[np.generic], Sequence[int | str]]
"""A name, a type and a shape, in which names stand for sizes that vary."""

_BLOCK = 64  # inputs that share a scale in `affine_by_block`
# Not 127: processors without VNNI add pairs of products in 16 bits, which larger weights overflow.
_LARGEST_WEIGHT = 64


class GraphBuilder:
    """Collects nodes. Values are passed around by name, and arrays become constants."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, *, quantised: bool) -> None:
        """The name of every tensor in `checkpoint` starts with `prefix`."""
        self._checkpoint, self._prefix, self._quantised = checkpoint, prefix, quantised
        self._model = helper.make_model(
            helper.make_graph([], "encoder", [], []),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
            ir_version=8,
        )
        self._graph = self._model.graph

    def weight(self, name: str) -> Floats:
        return self._checkpoint.tensor(self._prefix + name).astype(np.float32)

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        return self._checkpoint.rows(self._prefix + name, numbers).astype(np.float32)

    def layer(self, name: str) -> tuple[Floats, Floats]:
        """The weight and the bias."""
        return self.weight(f"{name}.weight"), self.weight(f"{name}.bias")

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Add the operator `kind`, or `domain:kind`, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"v{len(self._graph.node)}"
        domain, _, kind = kind.rpartition(":")
        self._graph.node.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def affine(self, x: str, matrix: Floats, bias: Floats) -> str:
        """x @ matrix.T + bias. In 8 bits, each output has its own scale and all of `x` shares one."""
        if not self._quantised:
            return self.op("Add", self.op("MatMul", x, matrix.T), bias)
        scale = np.abs(matrix).max(axis=1) / _LARGEST_WEIGHT + np.float32(1e-12)
        codes = np.rint(matrix.T / scale).astype(np.int8)
        return self.op("com.microsoft:DynamicQuantizeMatMul", x, codes, scale, "", bias)

    def affine_by_frame(self, x: str, matrix: Floats, bias: Floats) -> str:
        """The same with a scale for each frame.

        A few frames reach hundreds after an activation. Under one scale they would round every other frame to zero.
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

    def layer_norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(name), axis=-1)

    def standardise(self, x: str, width: int) -> str:
        """Each frame with zero mean and unit variance."""
        return self.op("LayerNormalization", x, np.ones(width, np.float32), axis=-1)

    def attention(self, query: str, key: str, value: str, bias: str, heads: int) -> str:
        """`bias` is (1, 1 or heads, frames, frames), and is added to the scaled attention scores."""
        return self.op("com.microsoft:MultiHeadAttention", query, key, value, "", "", bias, num_heads=heads)

    def save(self, folder: Path, inputs: Sequence[Input], outputs: Sequence[str], stem: str = "graph") -> None:
        """Write the graph and its weights."""
        for name, kind, shape in inputs:
            element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
            self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        self._graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs)
        onnx.save(self._model, folder / f"{stem}.onnx", save_as_external_data=True, location=f"{stem}.bin")


def write_about(folder: Path, **about: Any) -> None:
    """Write down what the encoder's class needs to know about its graph."""
    (folder / "about.json").write_text(json.dumps(about))
