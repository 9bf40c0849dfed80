"""Whisper as a frozen feature extractor: fetching its weights, caching its graph, and running it."""

import functools
import hashlib
import json
import os
import shutil
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Floats
from ulimi.common.errors import ModelError, UsageError
from ulimi.features.spectrum import frames_of, hann, power_spectrum, slaney_filters
from ulimi.runtime import cache
from ulimi.runtime.files import can_write

Variant = Literal["int8", "float32"]
"""How the graph computes. A model names its variant, so a change to the graph's arithmetic needs a new name."""

_FRAME_SAMPLES = 320  # in one frame of the encoder's output
SILENT_FRAMES = 25
_EDGE_FRAMES = 35  # of padding are kept as they are, since those next to the speech differ most
_POSITIONS = 1500  # frames in 30 s
# Known revisions need no look-up, and give every machine the same model.
REVISIONS = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
    "directml": "DmlExecutionProvider",
}
_FILES = ("config.json", "generation_config.json", "model.safetensors")
_FROM_FOLDER = "sha256:"

_opening = threading.Lock()


@dataclass(frozen=True)
class Activations:
    encoder: Floats
    """(layers, frames, width), each frame with zero mean and unit variance."""
    decoder: Floats
    """(layers, width), likewise."""
    logits: Floats
    """Whisper's own opinion, one for each of `Encoder.languages`."""


def log_mel(samples: Floats, bands: int) -> Floats:
    """Whisper's input, (frames, bands)."""
    frames = frames_of(np.pad(samples, 200, "reflect"), 400, 160)[:-1] * hann(400)
    logs = np.log10(np.maximum(power_spectrum(frames) @ slaney_filters(WIDE_RATE, 400, bands, 0, 8000), 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


def _cannot_start(device: str) -> ModelError:
    return ModelError(f"ONNX Runtime cannot start {device}. Check its driver and libraries, or use --device cpu")


class Encoder:
    """Safe to call from many threads; each call uses one core."""

    def __init__(self, folder: Path, device: str) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        usable = [name for name, provider in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]
        if device not in usable:
            raise UsageError(
                f"device {device!r} is not available; this ONNX Runtime has {', '.join(usable)}. "
                "For cuda, install onnxruntime-gpu in place of onnxruntime"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        try:
            about = json.loads((folder / "about.json").read_text())
            providers = list(dict.fromkeys([PROVIDERS[device], PROVIDERS["cpu"]]))
            self._session = onnxruntime.InferenceSession(folder / "graph.onnx", options, providers, enable_fallback=0)
        except Exception as error:  # ONNX Runtime's errors share no base class
            if device != "cpu":
                raise _cannot_start(device) from error
            raise ModelError(f"the cached encoder in {folder} is damaged. Delete that folder and run again") from error
        if PROVIDERS[device] not in self._session.get_providers():  # it drops one whose libraries are missing
            raise _cannot_start(device)
        self._turn = threading.Lock() if device == "directml" else nullcontext()  # which allows one call at a time
        self.languages: list[str] = about["languages"]
        self._bands: int = about["bands"]

    def run(self, samples: Floats, silent_frames: int = SILENT_FRAMES) -> Activations:
        """For up to 30 s at 16 kHz.

        Whisper only ever saw audio that is padded to 30 s, and judges short clips worse without. The padding's
        frames are nearly alike, so `silent_frames` of them stand for all, each counted many times in attention.
        """
        spoken = len(samples) // _FRAME_SAMPLES
        exact = min(spoken + _EDGE_FRAMES, _POSITIONS)
        edges = np.linspace(exact, _POSITIONS, min(silent_frames, _POSITIONS - exact) + 1)
        positions = np.concatenate([np.arange(exact), (edges[:-1] + edges[1:]) // 2]).astype(np.int64)
        padded = np.pad(samples[: spoken * _FRAME_SAMPLES], (0, (len(positions) - spoken) * _FRAME_SAMPLES))
        log_counts = np.pad(np.log(np.diff(edges)), (exact, 0)).astype(np.float32)
        inputs = {"mel": log_mel(padded, self._bands)[None], "positions": positions, "log_counts": log_counts}
        with self._turn:
            encoder, decoder, logits = self._session.run(None, inputs)
        return Activations(encoder[:, :spoken], decoder[:, 0], logits[0, 0])


def find_revision(name: str) -> str:
    """What pins the weights called `name`: a hub commit, or the hash of a folder's weights."""
    if Path(name).is_dir():
        if missing := [file for file in _FILES if not (Path(name) / file).is_file()]:
            raise ModelError(f"the encoder folder {name} lacks {', '.join(missing)}. Copy them from the model's page")
        with (Path(name) / "model.safetensors").open("rb") as weights:
            return _FROM_FOLDER + hashlib.file_digest(weights, "sha256").hexdigest()
    return REVISIONS.get(name) or _download(name, None).name


def _download(name: str, revision: str | None) -> Path:
    """The folder of a hub model's files. Files that are here already cost no network call."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    try:
        for file in _FILES:
            found = try_to_load_from_cache(name, file, revision=revision)
            if isinstance(found, str):
                path = Path(found)
            elif can_write(Path(constants.HF_HUB_CACHE)):
                path = Path(hf_hub_download(name, file, revision=revision))
            else:  # the client would also fail to look for a token in such a home
                own, token = cache.folder() / "hub", os.environ.get("HF_TOKEN", False)
                path = Path(hf_hub_download(name, file, revision=revision, cache_dir=own, token=token))
    except Exception as error:  # the hub client raises OSError, ValueError and its HTTP library's own errors
        raise ModelError(
            f"the encoder {name} is not cached and cannot be downloaded ({type(error).__name__}). Check its name "
            "and the free space, fetch it on a connected machine with "
            f"`hf download {name}{f' --revision {revision}' if revision else ''}`, "
            "or train with --recipe gmm-ubm, which needs no download"
        ) from error
    return path.parent


def open_encoder(name: str, revision: str, variant: Variant, device: str = "cpu") -> Encoder:
    with _opening:
        return _open(name, revision, variant, device)


@functools.cache
def _open(name: str, revision: str, variant: Variant, device: str) -> Encoder:
    folder = cache.folder() / "encoders" / cache.digest(revision, variant)
    if not folder.is_dir():
        if not revision.startswith(_FROM_FOLDER):
            _build(_download(name, revision), folder, variant)
        elif Path(name).is_dir() and find_revision(name) == revision:
            _build(Path(name), folder, variant)
        else:
            raise ModelError(f"the model was trained on the encoder in the folder {name}. Put those weights back there")
    return Encoder(folder, device)


def _build(source: Path, folder: Path, variant: Variant) -> None:
    """The folder appears whole or not at all, and a second process waits for the first."""
    from filelock import FileLock
    from safetensors import SafetensorError

    from ulimi.encoders.whisper_graph import build_graph

    scratch = folder.with_suffix(".part")
    try:
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if folder.is_dir():
                return
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                build_graph(source, scratch, quantised=variant == "int8")
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise ModelError(f"cannot cache the encoder in {folder.parent}: {error.strerror}. Free some space") from error
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ModelError(f"{source} does not hold a multilingual Whisper model ({error}). Name another") from error
