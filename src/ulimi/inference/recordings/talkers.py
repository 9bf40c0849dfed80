"""Which channels of a recording are heard."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

from ulimi.audio.decode import Audio
from ulimi.common.errors import AudioError
from ulimi.vad.detector import Method
from ulimi.vad.windows import Window, windows_of


@dataclass(frozen=True)
class Talkers:
    """The channels of a recording that get a result."""

    audio: Audio
    channels: list[int]
    decoded: list[int]
    """Those and every other talker's, which the detector needs in order to leave out cross-talk and echo."""
    start: float = 0.0
    end: float | None = None
    """The part that is heard, in seconds. An end of None is the end of the recording."""

    @classmethod
    def choose(cls, audio: Audio, distinct: list[int], only: int | None) -> "Talkers":
        """All the `distinct` channels, or the channel `only` if the user gave one."""
        if only is None:
            return cls(audio, distinct, distinct)
        if not isinstance(only, Integral) or not 0 <= only < audio.channels:
            raise AudioError(f"it has no channel {only!r:.40}. Channels count from 0, and it has {audio.channels}")
        # Where all the channels hold one signal, the others are copies and no cross-talk.
        return cls(audio, [only], sorted({*distinct, only}) if len(distinct) > 1 else [only])

    def windows(self, method: Method) -> Iterator[tuple[int, Window]]:
        """Each window of these talkers' speech, with its channel."""
        found = windows_of(self.audio, self.decoded, method, start=self.start, end=self.end)
        return (each for each in found if each[0] in self.channels)
