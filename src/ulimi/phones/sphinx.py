"""PocketSphinx as a phone recogniser: Viterbi decoding over a loop of context-independent phones."""

import functools
import hashlib
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Floats
from ulimi.common.errors import ModelError
from ulimi.common.extras import require_extra
from ulimi.features.extractors import at_standard_level
from ulimi.phones.base import PhoneRecogniser

ENGLISH = "en-us"
"""The name of the acoustic model and of the phone language model that come with PocketSphinx."""
_MODEL_FILES = ("feat.params", "mdef", "means", "variances", "transition_matrices")
_INT16 = np.iinfo(np.int16)


@functools.cache
def _revision(files: tuple[Path, ...]) -> str:
    try:
        return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    except OSError as error:
        raise ModelError(
            f"cannot read {error.filename} ({error.strerror}). Give a CMU Sphinx model's folder as acoustic_model, "
            "and a file of phone n-grams, or nothing, as phone_lm"
        ) from error


class PocketSphinx(PhoneRecogniser):
    type: Literal["pocketsphinx"] = "pocketsphinx"
    acoustic_model: str = Field(ENGLISH, min_length=1)
    """Or the folder of another CMU Sphinx acoustic model."""
    phone_lm: str = ""
    """`en-us`, or a file of n-grams of that model's phones. With none, any phone may follow any other."""
    revision: str = ""
    """A hash of those files. Training fills this in."""
    language_weight: float = Field(2.0, gt=0, le=20)
    beam: float = Field(1e-10, gt=0, lt=1)
    """A path is dropped when its likelihood falls to this share of the best."""
    downsample: int = Field(1, ge=1, le=4)
    """The best Gaussians are searched for in one frame of this many."""
    speed: float = Field(1.0, ge=0.7, le=1.4)
    """The audio is played this much faster. That moves the formants, so one model makes other errors."""

    def _paths(self) -> tuple[Path, Path | None]:
        """The acoustic model's folder, and the phone language model's file."""
        require_extra("phones", "the phone recogniser")
        from pocketsphinx import get_model_path

        shipped = Path(get_model_path(ENGLISH))
        folder = shipped / ENGLISH if self.acoustic_model == ENGLISH else Path(self.acoustic_model)
        ngrams = shipped / f"{ENGLISH}-phone.lm.bin" if self.phone_lm == ENGLISH else Path(self.phone_lm)
        return folder, ngrams if self.phone_lm else None

    def _revision_here(self) -> str:
        folder, ngrams = self._paths()
        return _revision(tuple(folder / name for name in _MODEL_FILES) + ((ngrams,) if ngrams else ()))

    def pinned(self) -> Self:
        named = self.model_dump(include={"acoustic_model", "phone_lm"})
        paths = {key: str(Path(name).resolve()) for key, name in named.items() if name not in ("", ENGLISH)}
        located = self.model_copy(update=paths)
        pinned = located.model_copy(update={"revision": self.revision or located._revision_here()})
        pinned.check()
        pinned._decoder()  # a damaged model fails now, and not once the corpus has been read
        return pinned

    def check(self) -> None:
        if self.revision not in ("", self._revision_here()):
            raise ModelError(
                f"the phone recogniser {self.acoustic_model} is not the one that this model was trained with. "
                "Put that one back, or train again"
            )

    def _decoder(self) -> Any:
        """A new one takes a few milliseconds. An old one would remember the noise level of the audio before."""
        folder, ngrams = self._paths()
        from pocketsphinx import Decoder, NGramModel

        search = {"lw": self.language_weight, "beam": self.beam, "pbeam": self.beam, "ds": self.downsample}
        try:
            decoder = Decoder(hmm=str(folder), lm=None, dict=None, loglevel="FATAL", **search)
            if ngrams:
                NGramModel.readfile(str(ngrams))  # the decoder would pass over a bad file in silence
            decoder.add_allphone_file("phones", str(ngrams) if ngrams else None)
            decoder.activate_search("phones")
        except (KeyError, RuntimeError, ValueError) as error:
            raise ModelError(
                f"PocketSphinx cannot load {folder}{f' with {ngrams}' if ngrams else ''}. Check acoustic_model and "
                "phone_lm, or download them again"
            ) from error
        return decoder

    def recognise(self, samples: Floats) -> list[str]:
        decoder = self._decoder()
        levelled = at_standard_level(samples, round(decoder.config["samprate"] / self.speed))
        decoder.start_utt()
        decoder.process_raw((levelled.clip(-1, 1) * _INT16.max).astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        return [segment.word for segment in decoder.seg() or ()]
