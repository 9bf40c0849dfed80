"""From an encoder's name to a running encoder: fetching its weights, and building and caching its graph."""

import functools
import hashlib
import importlib
import json
import logging
import os
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulimi.common.errors import ModelError
from ulimi.encoders.base import Encoder, GraphSettings
from ulimi.encoders.session import read_about
from ulimi.encoders.w2v_bert import W2vBert
from ulimi.encoders.whisper import Whisper
from ulimi.runtime import cache
from ulimi.runtime.files import can_write
from ulimi.runtime.privacy import disable_telemetry


@dataclass(frozen=True)
class Architecture:
    open: Callable[[Path, str], Encoder]
    """From the folder of its graph, and a device."""
    graph_module: str
    """Has `build_graph(source, target, settings)`. It is imported only to build one, since `onnx` is slow to load."""
    files: tuple[str, ...]
    """What the checkpoint needs beside config.json."""


ARCHITECTURES = {
    "whisper": Architecture(Whisper, "ulimi.encoders.whisper_graph", ("generation_config.json", "model.safetensors")),
    "wav2vec2-bert": Architecture(W2vBert, "ulimi.encoders.w2v_bert_graph", ("model.safetensors",)),
}
"""By the `model_type` in a checkpoint's config.json."""

# The revision and download size of each hub model that a shipped recipe or the docs name. A known revision needs no
# look-up, and gives every machine the same model.
KNOWN_ENCODERS = {
    "openai/whisper-tiny": ("169d4a4341b33bc18d8881c4b69c2e104e1cc0af", "150 MB"),
    "openai/whisper-base": ("e37978b90ca9030d5170a5c07aadb050351a65bb", "290 MB"),
    "openai/whisper-small": ("973afd24965f72e36ca33b3055d56a652f456b4d", "970 MB"),
    "openai/whisper-large-v3-turbo": ("41f01f3fe87f28c78e2fbf8b568835947dd65ed9", "1.6 GB"),
    "facebook/w2v-bert-2.0": ("da985ba0987f70aaeb84a80f2851cfac8c697a7b", "2.3 GB"),
}
_FROM_FOLDER = "sha256:"
_PUBLIC_FOLDER, _PUBLIC_FILE = 0o755, 0o644

_log = logging.getLogger("ulimi")
_opening = threading.RLock()


def _model_type(config: Path) -> str:
    try:
        model_type = json.loads(config.read_text("utf-8")).get("model_type", "whisper")
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"{config} is missing or damaged. Copy it from the model's page") from error
    if model_type not in ARCHITECTURES:
        raise ModelError(f"{config} is of a {model_type!r:.40} model. Name a multilingual Whisper or a w2v-BERT")
    return str(model_type)


def find_revision(name: str) -> str:
    """What pins the weights called `name`: a hub commit, or the hash of a folder's weights."""
    folder = Path(name)
    if not folder.is_dir():
        return KNOWN_ENCODERS[name][0] if name in KNOWN_ENCODERS else _hub_file(name, "config.json", None).parent.name
    needed = ARCHITECTURES[_model_type(folder / "config.json")].files
    if missing := [file for file in needed if not (folder / file).is_file()]:
        raise ModelError(f"the encoder folder {name} lacks {', '.join(missing)}. Copy them from the model's page")
    with (folder / "model.safetensors").open("rb") as weights:
        return _FROM_FOLDER + hashlib.file_digest(weights, "sha256").hexdigest()


def _hub_file(name: str, file: str, revision: str | None) -> Path:
    """A file of a hub model. One that is here already costs no network call."""
    disable_telemetry()
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    title = f"{name} ({KNOWN_ENCODERS[name][1]})" if name in KNOWN_ENCODERS else name
    try:
        if isinstance(found := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(found)
        if file == "model.safetensors":
            _log.warning("Downloading the encoder %s. This happens once.", title)
        if can_write(Path(constants.HF_HUB_CACHE)):
            return Path(hf_hub_download(name, file, revision=revision))
        # The client would also fail to look for a token in a home that cannot be written.
        own, token = cache.folder() / "hub", os.environ.get("HF_TOKEN", False)
        return Path(hf_hub_download(name, file, revision=revision, cache_dir=own, token=token))
    except Exception as error:  # the hub client raises OSError, ValueError and its HTTP library's own errors
        raise ModelError(
            f"the encoder {title} is not cached and cannot be downloaded ({type(error).__name__}). Check its name and "
            "the free space, or fetch it while connected with `ulimi download` or "
            f"`hf download {name}{f' --revision {revision}' if revision else ''}`. To do without it: the built-in "
            "model at --effort fast needs only Whisper base, and training with --recipe gmm-ubm needs no download"
        ) from error


def _checkpoint(name: str, revision: str) -> Path:
    """The folder that holds the weights."""
    if revision.startswith(_FROM_FOLDER):
        if not (Path(name).is_dir() and find_revision(name) == revision):
            raise ModelError(f"the model was trained on the encoder in the folder {name}. Put those weights back there")
        return Path(name)
    needed = ARCHITECTURES[_model_type(_hub_file(name, "config.json", revision))].files
    return [_hub_file(name, file, revision) for file in needed][-1].parent


def fetch_graph(name: str, revision: str, settings: GraphSettings) -> Path:
    """The cache's folder for this graph, which is downloaded and built first if need be."""
    depth = [settings.depth] if settings.depth else []
    folder = cache.folder() / "encoders" / cache.digest(revision, settings.variant, *depth)
    if not folder.is_dir():
        with _opening:
            _build(_checkpoint(name, revision), folder, settings)
    return folder


def head_languages(name: str, revision: str, settings: GraphSettings) -> Sequence[str]:
    """`Encoder.languages`, without loading the graph."""
    return read_about(fetch_graph(name, revision, settings)).get("languages", [])


def open_encoder(name: str, revision: str, settings: GraphSettings, device: str = "cpu") -> Encoder:
    """One encoder is shared by the whole process."""
    with _opening:
        return _open(name, revision, settings, device)


@functools.cache
def _open(name: str, revision: str, settings: GraphSettings, device: str) -> Encoder:
    folder = fetch_graph(name, revision, settings)
    return ARCHITECTURES[read_about(folder).get("model_type", "whisper")].open(folder, device)


def _build(source: Path, folder: Path, settings: GraphSettings) -> None:
    """The folder appears whole or not at all, and a second process waits for the first."""
    from filelock import FileLock
    from safetensors import SafetensorError

    model_type, scratch = _model_type(source / "config.json"), folder.with_suffix(".part")
    try:
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if folder.is_dir():
                return
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                importlib.import_module(ARCHITECTURES[model_type].graph_module).build_graph(source, scratch, settings)
                for file in scratch.iterdir():  # the weights are public, and a service account must read them
                    file.chmod(_PUBLIC_FILE)
                scratch.chmod(_PUBLIC_FOLDER)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise ModelError(f"cannot cache the encoder in {folder.parent}: {error.strerror}. Free some space") from error
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ModelError(f"{source} does not hold a usable {model_type} model ({error}). Name another") from error
