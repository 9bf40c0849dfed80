"""A speech model from `transformers` as Ulimi's encoder: `transformers:facebook/wav2vec2-base-960h`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoFeatureExtractor, AutoModel

from ulimi.common.arrays import Floats
from ulimi.common.errors import ModelError
from ulimi.encoders.base import GraphSettings

RATE = 16000
_SHORTEST_SAMPLES = RATE // 10  # the first convolutions need some tens of milliseconds


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"transformers cannot load {name} ({cause}). Name a speech model in safetensors") from error


def find_revision(name: str) -> str:
    """Return the hub's latest commit, or the hash of a folder's weights."""
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(Path(name).glob("*.safetensors")):
            with path.open("rb") as weights:
                digest.update(hashlib.file_digest(weights, "sha256").digest())
        return digest.hexdigest()
    with _explaining_failure(name):
        return Path(hf_hub_download(name, "config.json")).parent.name


class TransformersEncoder:
    """The hidden states of one layer: the one at `depth` or, at 0, the middle one."""

    languages = ()  # it has no language head

    def __init__(self, name: str, revision: str, depth: int, device: str) -> None:
        # The name may come from anyone's model file, so the checkpoint may bring no code, pickle or attention kernel.
        source = {"revision": revision, "trust_remote_code": False}
        self._prepare = AutoFeatureExtractor.from_pretrained(name, **source)
        network = AutoModel.from_pretrained(name, use_safetensors=True, attn_implementation="eager", **source)
        self._layer, self._device = depth or network.config.num_hidden_layers // 2, device
        if self._layer > network.config.num_hidden_layers:
            raise ModelError(f"{name} has {network.config.num_hidden_layers} layers. Give a smaller depth")
        self._network = (network.get_encoder() if network.config.is_encoder_decoder else network).to(device).eval()

    def frames(self, samples: Floats) -> Floats:
        """Return (frames, width) for samples at 16 kHz."""
        samples = np.pad(samples, (0, max(_SHORTEST_SAMPLES - len(samples), 0)))
        inputs = self._prepare(samples, sampling_rate=RATE, return_tensors="pt").to(self._device)
        torch.set_num_threads(1)  # Ulimi has a thread or a process for each core
        with torch.inference_mode():
            frames = self._network(**inputs, output_hidden_states=True).hidden_states[self._layer][0]
        padded_samples = getattr(self._prepare, "n_samples", len(samples))  # Whisper pads to 30 s
        return frames[: len(frames) * len(samples) // padded_samples].float().cpu().numpy()

    def embed(self, samples: Floats) -> tuple[Floats, Floats]:
        """Return the mean frame, and no head's log probabilities."""
        return self.frames(samples).mean(axis=0), np.zeros(0, np.float32)


def open_encoder(name: str, revision: str, settings: GraphSettings, device: str) -> TransformersEncoder:
    if device not in ("cpu", "cuda"):
        raise ModelError(f"the transformers plug-in cannot run on {device}. Choose cpu or cuda")
    if Path(name).is_dir() and find_revision(name) != revision:
        raise ModelError(f"the model was trained on other weights than those in {name}. Put them back")
    with _explaining_failure(name):
        return TransformersEncoder(name, revision, settings.depth, device)
