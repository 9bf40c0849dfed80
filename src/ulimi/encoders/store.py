"""From an encoder's name to a running encoder: fetching its weights, and building and caching its graph."""

import functools
import hashlib
import importlib
import json
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError

from ulimi.common.errors import ModelError, UlimiError
from ulimi.encoders import plugins
from ulimi.encoders.base import Encoder, GraphSettings
from ulimi.encoders.checkpoint import WEIGHTS, Part, Selection, plan_part
from ulimi.encoders.download import Download, announce, known_encoders
from ulimi.encoders.hub import Repository
from ulimi.encoders.session import read_about
from ulimi.encoders.w2v_bert import W2vBert
from ulimi.encoders.whisper import Whisper
from ulimi.runtime import cache


@dataclass(frozen=True)
class Architecture:
    open: Callable[[Path, str], Encoder]
    """Opens the encoder, given the folder of its graph and a device."""
    graph_module: str
    """The module with `select_tensors` and `build_graph`. It is imported late, since `onnx` is slow to load."""
    files: tuple[str, ...]
    """What the checkpoint needs beside config.json."""


ARCHITECTURES = {
    "whisper": Architecture(Whisper, "ulimi.encoders.whisper_graph", ("generation_config.json", WEIGHTS)),
    "wav2vec2-bert": Architecture(W2vBert, "ulimi.encoders.w2v_bert_graph", (WEIGHTS,)),
}
"""The architectures, by the `model_type` in a checkpoint's config.json."""

Graph = tuple[str, str, GraphSettings]
"""A graph is named by its encoder's name, the revision of the weights, and its settings."""

_CONFIG = "config.json"
_FROM_FOLDER = "sha256:"
_PUBLIC_FOLDER, _PUBLIC_FILE = 0o755, 0o644
_UNUSABLE = (LookupError, ValueError, TypeError, ArithmeticError, SafetensorError)  # what a wrong checkpoint raises

_opening = threading.RLock()


def _architecture(config: bytes, source: object) -> Architecture:
    """The architecture that a config.json names. `source` says, for errors, where that file is from."""
    try:
        model_type = json.loads(config).get("model_type", "whisper")
    except (ValueError, AttributeError) as error:
        raise ModelError(f"the {_CONFIG} of {source} is missing or damaged. Copy it from the model's page") from error
    if model_type not in ARCHITECTURES:
        raise ModelError(f"{source} is a {model_type!r:.40} model. Name a multilingual Whisper or a w2v-BERT")
    return ARCHITECTURES[model_type]


def _architecture_in(folder: Path) -> Architecture:
    try:
        config = (folder / _CONFIG).read_bytes()
    except OSError:
        config = b""
    return _architecture(config, folder)


def find_revision(name: str) -> str:
    """What pins the weights called `name`: a hub commit, or the hash of a folder's weights."""
    if plugins.is_plugged_in(name):
        return plugins.find_revision(name)
    folder = Path(name)
    if not folder.is_dir():
        known = known_encoders().get(name)
        return known["revision"] if known else Repository(name).keep(_CONFIG).parent.name
    if missing := [file for file in _architecture_in(folder).files if not (folder / file).is_file()]:
        raise ModelError(f"the encoder folder {name} lacks {', '.join(missing)}. Copy them from the model's page")
    with (folder / WEIGHTS).open("rb") as weights:
        return _FROM_FOLDER + hashlib.file_digest(weights, "sha256").hexdigest()


def _graph_folder(revision: str, settings: GraphSettings) -> Path:
    depth = [settings.depth] if settings.depth else []
    return cache.folder() / "encoders" / cache.digest(revision, settings.variant, *depth)


def _download_folder(revision: str) -> Path:
    return cache.folder() / "encoders" / f"{cache.digest(revision)}.part"


def fetch_graphs(graphs: Iterable[Graph]) -> None:
    """Download and build those of the graphs that the cache lacks, after saying how much will come in all."""
    missing: dict[tuple[str, str], list[GraphSettings]] = {}
    for name, revision, settings in graphs:
        if plugins.is_plugged_in(name):
            open_encoder(name, revision, settings)  # a plug-in fetches as it opens
        elif not _graph_folder(revision, settings).is_dir():
            missing.setdefault((name, revision), []).append(settings)
    if not missing:
        return
    with _opening:
        sources = {encoder: _find_source(*encoder, wanted) for encoder, wanted in missing.items()}
        announce([source for source in sources.values() if isinstance(source, Download)])
        for encoder, wanted in missing.items():
            _build_all(*encoder, wanted, sources[encoder])


def fetch_graph(name: str, revision: str, settings: GraphSettings) -> Path:
    """The cache's folder for this graph, which is downloaded and built first if need be."""
    fetch_graphs([(name, revision, settings)])
    return _graph_folder(revision, settings)


def head_languages(name: str, revision: str, settings: GraphSettings) -> Sequence[str]:
    """`Encoder.languages`, without loading the graph."""
    if plugins.is_plugged_in(name):
        return open_encoder(name, revision, settings).languages
    return read_about(fetch_graph(name, revision, settings)).get("languages", [])


def open_encoder(name: str, revision: str, settings: GraphSettings, device: str = "cpu") -> Encoder:
    """One encoder is shared by the whole process."""
    with _opening:
        return _open(name, revision, settings, device)


@functools.cache
def _open(name: str, revision: str, settings: GraphSettings, device: str) -> Encoder:
    if plugins.is_plugged_in(name):
        return plugins.open_encoder(name, revision, settings, device)
    folder = fetch_graph(name, revision, settings)
    return ARCHITECTURES[read_about(folder).get("model_type", "whisper")].open(folder, device)


def _find_source(name: str, revision: str, wanted: Sequence[GraphSettings]) -> Path | Download:
    """The folder that already holds the weights, or else what to download for these graphs."""
    if revision.startswith(_FROM_FOLDER):
        if not (Path(name).is_dir() and find_revision(name) == revision):
            raise ModelError(f"the model was trained on the encoder in the folder {name}. Put those weights back there")
        return Path(name)
    repository = Repository(name, revision)
    if repository.cached(WEIGHTS):
        folder = repository.keep(_CONFIG).parent
        return [repository.keep(file) for file in _architecture_in(folder).files][-1].parent
    small_files = {_CONFIG: repository.read(_CONFIG)}
    architecture = _architecture(small_files[_CONFIG], name)
    small_files |= {file: repository.read(file) for file in architecture.files if file != WEIGHTS}
    if (header := repository.weights_header()) is None:
        parts = [Part(WEIGHTS, b"", [range(repository.weights_size())])]
    else:
        with _explaining_failure(name):
            parts = plan_parts(small_files, header, wanted)
    return Download(repository, _download_folder(revision), small_files, parts)


def plan_parts(small_files: Mapping[str, bytes], header: bytes, wanted: Sequence[GraphSettings]) -> list[Part]:
    """The parts of a checkpoint that these graphs read, given its small files and its JSON header."""
    module = importlib.import_module(_architecture(small_files[_CONFIG], "the encoder").graph_module)
    names = [name for name in json.loads(header) if name != "__metadata__"]
    selections: dict[str, Selection] = {}
    for settings in wanted:
        selections |= module.select_tensors(names, small_files, settings)
    return [plan_part(name, selection, header) for name, selection in selections.items()]


def _build_all(name: str, revision: str, wanted: Sequence[GraphSettings], source: Path | Download) -> None:
    """Build an encoder's graphs, and then delete what was downloaded for them. A second process waits for the first."""
    from filelock import FileLock

    downloaded = _download_folder(revision)
    with _explaining_failure(name):
        downloaded.parent.mkdir(exist_ok=True)
        with FileLock(downloaded.with_suffix(".lock")):
            if all(_graph_folder(revision, settings).is_dir() for settings in wanted):
                return
            if isinstance(source, Download):
                source.run()
                source = source.folder
            try:
                for settings in wanted:
                    _build(source, _graph_folder(revision, settings), settings)
            except _UNUSABLE:
                shutil.rmtree(downloaded, ignore_errors=True)
                raise
            shutil.rmtree(downloaded, ignore_errors=True)


def _build(source: Path, folder: Path, settings: GraphSettings) -> None:
    """Build one graph. Its folder appears whole or not at all."""
    if folder.is_dir():
        return
    scratch = folder.with_suffix(".part")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        importlib.import_module(_architecture_in(source).graph_module).build_graph(source, scratch, settings)
        for file in scratch.iterdir():  # the weights are public, and a service account must read them
            file.chmod(_PUBLIC_FILE)
        scratch.chmod(_PUBLIC_FOLDER)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except UlimiError:
        raise
    except OSError as error:
        folder = cache.folder() / "encoders"
        raise ModelError(f"cannot cache the encoder in {folder}: {error.strerror}. Free some space") from error
    except _UNUSABLE as error:
        raise ModelError(f"{name} does not hold a usable encoder ({error}). Name another") from error
