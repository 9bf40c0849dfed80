"""Reading a checkpoint's tensors, from the whole file or from the parts of it that were downloaded."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

WEIGHTS = "model.safetensors"
HEADER_LENGTH = struct.Struct("<Q")
"""A safetensors file starts with this, then has a JSON header of that many bytes, and then its tensors."""

Selection = Mapping[str, range | None]
"""The names of some tensors, each with the rows that are wanted, or None for all of them."""


@dataclass(frozen=True)
class Part:
    """A file that is made of `header` and then some byte ranges of the checkpoint."""

    name: str
    header: bytes
    ranges: Sequence[range]

    @property
    def size(self) -> int:
        return len(self.header) + sum(map(len, self.ranges))


def plan_part(name: str, selection: Selection, header: bytes) -> Part:
    """Plan a safetensors file of just the selected tensors, given the checkpoint's JSON header."""
    tensors, data_start = json.loads(header), HEADER_LENGTH.size + len(header)
    first_rows: dict[str, str] = {}
    own_tensors: dict[str, Any] = {"__metadata__": first_rows}
    ranges: list[range] = []
    offset = 0
    for tensor in sorted(selection, key=lambda each: tensors[each]["data_offsets"]):
        start, stop = (data_start + each for each in tensors[tensor]["data_offsets"])
        shape = tensors[tensor]["shape"]
        if rows := selection[tensor]:
            row_bytes = (stop - start) // shape[0]
            start, stop = start + rows.start * row_bytes, start + rows.stop * row_bytes
            shape, first_rows[tensor] = [len(rows), *shape[1:]], str(rows.start)
        offsets = [offset, offset := offset + stop - start]
        own_tensors[tensor] = {"dtype": tensors[tensor]["dtype"], "shape": shape, "data_offsets": offsets}
        if ranges and ranges[-1].stop == start:  # neighbours share a request
            start = ranges.pop().start
        ranges.append(range(start, stop))
    own_header = json.dumps(own_tensors).encode()
    own_header += b" " * (-len(own_header) % HEADER_LENGTH.size)  # which aligns the tensors
    return Part(f"{name}.safetensors", HEADER_LENGTH.pack(len(own_header)) + own_header, ranges)


class Checkpoint:
    """The tensors of some open safetensors files. Asking for one that none of them holds raises KeyError."""

    def __init__(self, files: Sequence[Any]) -> None:
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118, it is not a dictionary

    def tensor(self, name: str) -> NDArray[Any]:
        return self._files[name].get_tensor(name)

    def rows(self, name: str, numbers: Sequence[int]) -> NDArray[Any]:
        """Some rows of a tensor, numbered as in the whole checkpoint."""
        first_row = int((self._files[name].metadata() or {}).get(name, 0))
        return self.tensor(name)[np.array(numbers) - first_row]


@contextmanager
def open_checkpoint(folder: Path) -> Iterator[Checkpoint]:
    paths = [folder / WEIGHTS] if (folder / WEIGHTS).exists() else sorted(folder.glob("*.safetensors"))
    with ExitStack() as files:
        yield Checkpoint([files.enter_context(safe_open(path, "np")) for path in paths])
