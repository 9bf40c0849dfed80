"""Hashes of audio and speakers, by which a model's owner recognises its training data, and nobody else can.

A speaker's name may be a phone number, which is easy to guess. So a file holds each hash only under a secret key that
stays with the account that saved it.
"""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from ulimi.common.arrays import Mask
from ulimi.common.languages import fold, identity
from ulimi.corpus.index import ClipIndex
from ulimi.runtime.owner_key import key_file, make_key, read_key

PUBLIC, UNSEALED = "public", "unsealed"
"""The hashes under no key: those of public corpora, and those that will be put under one when they are saved."""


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


def _under_key(key: bytes, hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(each.tobytes(), digest_size=8, key=key).digest() for each in hashes.astype("<u8"))
    return np.frombuffer(b"".join(digests), "<u8")


def _key_name(key: bytes) -> str:
    return hashlib.blake2b(b"name", digest_size=8, key=key).hexdigest()


@dataclass(frozen=True, eq=False)
class Seen:
    """The windows and speakers that a model was trained on."""

    salt: str
    hashes: Mapping[str, NDArray[np.uint64]] = field(default_factory=dict)
    """Sorted, and listed under `PUBLIC`, `UNSEALED`, or the name of the key that they are under."""

    def with_clips(self, indexes: Iterable[ClipIndex], group: str = UNSEALED) -> Self:
        found = (
            [*audio_hashes(self.salt, each), *speaker_hashes(self.salt, each.clip.language, each.clip.speaker)]
            for each in indexes
        )
        return self._with(group, np.array([value for values in found for value in values], np.uint64))

    def _with(self, group: str, more: NDArray[np.uint64]) -> Self:
        return replace(self, hashes={**self.hashes, group: np.union1d(self.hashes.get(group, more), more)})

    def sealed(self) -> Self:
        """As a file may hold it. This makes the account's key, if it has none yet."""
        if UNSEALED not in self.hashes:
            return self
        key, others = make_key(), {group: each for group, each in self.hashes.items() if group != UNSEALED}
        return replace(self, hashes=others)._with(_key_name(key), _under_key(key, self.hashes[UNSEALED]))

    @functools.cached_property
    def _readable(self) -> dict[str, bytes | None]:
        """The groups that this account can test, each with its key."""
        keys: dict[str, bytes | None] = {PUBLIC: None, UNSEALED: None}
        if key := read_key():
            keys[_key_name(key)] = key
        return {group: key for group, key in keys.items() if group in self.hashes}

    def notes(self) -> list[str]:
        if self.hashes.keys() <= self._readable.keys():
            return []
        return [
            "the model was saved with another account's key, so clips and speakers that it trained on cannot be "
            f"recognised and left out. If it is yours, copy that key to {key_file()}"
        ]

    def _holds(self, hashes: NDArray[np.uint64]) -> Mask:
        found = np.zeros(len(hashes), bool)
        for group, key in self._readable.items():
            wanted, held = _under_key(key, hashes) if key else hashes, self.hashes[group]
            found |= np.searchsorted(held, wanted, side="right") > np.searchsorted(held, wanted)
        return found

    def has_windows(self, index: ClipIndex) -> Mask:
        """Whether the model trained on each of a clip's windows."""
        return self._holds(audio_hashes(self.salt, index))

    def overlap(self, index: ClipIndex, language: str) -> Literal["audio", "speaker"] | None:
        """What the model trained on of a clip in `language`: some of its audio, or else its speaker."""
        if self.has_windows(index).any():
            return "audio"
        # `adapt` learns from speakers whose language nobody has named.
        hashes = np.concatenate([speaker_hashes(self.salt, each, index.clip.speaker) for each in (language, "")])
        return "speaker" if self._holds(hashes).any() else None
