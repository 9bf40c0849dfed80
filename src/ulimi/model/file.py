"""The model file: safetensors arrays, with one JSON document in the metadata. See docs/model-format.md."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ulimi.common.arrays import Arrays
from ulimi.common.errors import ModelError
from ulimi.model.migrations import MIGRATIONS
from ulimi.runtime.files import atomic_path

FORMAT_VERSION = 3


def checksum(about: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def damaged(path: Path) -> ModelError:
    return ModelError(f"{path} is not a Ulimi model, or is damaged. Copy it again, or train it again")


def check_replaceable(path: Path) -> None:
    """A model may replace an older model, and nothing else."""
    if path.is_dir():
        raise ModelError(f"{path} is a folder. Give a file name, such as {path / 'model.ulimi'}")
    if path.suffix != ".ulimi" and path.exists() and path.stat().st_size:
        try:
            read(path)
        except ModelError:
            raise ModelError(f"{path} exists and is not a model, so it is left alone. Choose another name") from None


def write(path: Path, about: dict[str, Any], arrays: Arrays) -> None:
    check_replaceable(path)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    about = {"format_version": FORMAT_VERSION, **about}
    document = json.dumps({**about, "checksum": checksum(about, arrays)})
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, {"ulimi": document}))


def read(path: Path) -> tuple[dict[str, Any], Arrays]:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}. Check the path") from error
    try:
        with safe_open(path, "np") as file:
            about = json.loads(file.metadata()["ulimi"])
            if about["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path} has format version {about['format_version']}, from a newer release; "
                    f"this one reads up to {FORMAT_VERSION}. Upgrade Ulimi"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if about.pop("checksum") != checksum(about, arrays):
            raise damaged(path)
        for version in range(about["format_version"], FORMAT_VERSION):
            MIGRATIONS[version](about, arrays)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise damaged(path) from error
    return about, arrays
