"""What a model remembers of its training data: amounts, and salted hashes. Never a name or a path."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ulimi.corpus.survey import Survey
from ulimi.languages import identity


@dataclass(frozen=True)
class LanguageData:
    name: str
    seconds: float = 0.0
    """Of speech."""
    clips: int = 0
    speakers: int = 0
    """That were labelled."""


@dataclass(frozen=True)
class Summary:
    languages: dict[str, LanguageData]
    """In the order of the model's scores."""
    salt: str
    seed: int = 0
    accuracy: float | None = None
    """By cross-validation on the training data, over windows of speech."""
    confused: list[tuple[str, str, int]] = field(default_factory=list)
    """The commonest errors there: the truth, the answer, and how many times."""
    sources: str = ""
    """Credit for public data."""


def with_clips(languages: dict[str, LanguageData], surveys: Sequence[Survey]) -> dict[str, LanguageData]:
    updated = {}
    for label, old in languages.items():
        own = [survey for survey in surveys if survey.clip.language == label]
        seconds, speakers = sum(each.seconds for each in own), {each.clip.speaker for each in own} - {None}
        updated[label] = LanguageData(
            old.name, round(old.seconds + seconds, 1), old.clips + len(own), old.speakers + len(speakers)
        )
    return updated


def _hashes(salt: str, texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8, key=salt.encode()) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def speaker_hashes(salt: str, language: str, speaker: str | None) -> NDArray[np.uint64]:
    """A speaker counts within a language, since corpora reuse names such as s1 for different people."""
    return _hashes(salt, [f"{identity(language)}/{speaker.casefold()}"] if speaker else [])


def audio_hashes(salt: str, survey: Survey) -> NDArray[np.uint64]:
    return _hashes(salt, (place.key for place in survey.places))


def all_hashes(salt: str, surveys: Iterable[Survey]) -> NDArray[np.uint64]:
    found = [
        (audio_hashes(salt, each), speaker_hashes(salt, each.clip.language, each.clip.speaker)) for each in surveys
    ]
    return np.unique(np.concatenate([hashes for pair in found for hashes in pair]))
