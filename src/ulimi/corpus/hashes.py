"""Salted hashes of audio and speakers, by which a model recognises its training data without holding any of it."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ulimi.common.languages import fold, identity
from ulimi.corpus.index import ClipIndex


def _hashes(salt: str, texts: Iterable[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8, key=salt.encode()) for text in texts)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def speaker_hashes(salt: str, language: str, speaker: str | None) -> NDArray[np.uint64]:
    """A speaker counts within a language, since corpora reuse names such as s1 for different people.

    The language is hashed by its code and as written, since a saved model may hold a name that had no code then.
    """
    spellings = sorted({identity(language), fold(language).replace("_", "-"), fold(language)})
    return _hashes(salt, [f"{spelling}/{speaker.casefold()}" for spelling in spellings] if speaker else [])


def audio_hashes(salt: str, index: ClipIndex) -> NDArray[np.uint64]:
    return _hashes(salt, (window.key for window in index.windows))


def all_hashes(salt: str, indexes: Iterable[ClipIndex]) -> NDArray[np.uint64]:
    """The sorted hashes of every window and speaker: a model's `seen` array."""
    found = [
        (audio_hashes(salt, each), speaker_hashes(salt, each.clip.language, each.clip.speaker)) for each in indexes
    ]
    return np.unique(np.concatenate([hashes for pair in found for hashes in pair]))
