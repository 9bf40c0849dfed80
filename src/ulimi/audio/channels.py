"""Which channels of a recording, or of live audio, hold a talker of their own."""

from collections.abc import Iterable

import numpy as np

from ulimi.audio.decode import Audio
from ulimi.audio.echo import EchoFinder, is_leak
from ulimi.audio.surround import Layout, decibels
from ulimi.common.arrays import Floats

FRAME_SECONDS = 0.1
ACTIVE_DB = 20.0  # a channel is active within this much of its own peak
SWING_DB = 18.0  # two microphones on one talker keep a steadier balance than this
SILENT_DB = 60.0  # below the loudest channel
_INDEPENDENT_DB = 12.0  # the balance between two talkers' microphones usually spreads over more than this
_ONE_TALKER_DB = 6.0  # and that between two microphones on one talker over less than this
_RARE_SHARE = 0.1  # of the frames at each extreme, which a spread passes over
_EDGE_FRAMES = 3  # the most extreme frames are passed over, so that a click on one side is no talker
_HISTORY_FRAMES = 600
_ONSET_FRAMES = 10  # a delayed copy is quieter only as the sound begins
_AUDIBLE_DB = -90.0  # below full scale; above the dither of 16-bit audio
_CROSS_TALK_DB, _ECHO_FRAMES = 15.0, 2


def distinct_channels(audio: Audio, start: float = 0.0, end: float | None = None) -> list[int]:
    """Return one channel for each separate signal, in order.

    Channels hold one signal when their balance stays put, whatever the gain, polarity or delay between them;
    the loudest then stands for all. Of surround sound only the dialogue counts, and `audio.remarks` then says so.
    This reads the whole recording, since a call opens with the same ringback on both sides.
    """
    if audio.channels == 1:
        return [0]
    return _choose(audio, _levels(audio.blocks(start, end), audio.rate))


def distinct_channels_in(audio: Audio, excerpts: Iterable[Floats], rate: int) -> list[int]:
    """Return the `distinct_channels` of a recording from excerpts (channels, samples) of it, if they can tell.

    Where a channel holds only silence or an echo, its talker may speak somewhere else, so the whole is read.
    """
    if audio.channels == 1:
        return [0]
    levels = _levels(excerpts, rate)
    return _choose(audio, levels) if _is_conclusive(levels, audio.layout) else distinct_channels(audio)


def _is_conclusive(levels: Floats, layout: Layout) -> bool:
    if levels.shape[1] <= _EDGE_FRAMES:
        return False
    candidates = _candidates(levels, layout)
    return set(_echoes(levels)).intersection(candidates).issubset(_distinct(levels, candidates))


def _levels(blocks: Iterable[Floats], rate: int) -> Floats:
    return np.concatenate([_frame_levels(block, round(FRAME_SECONDS * rate)) for block in blocks], axis=1)


def _choose(audio: Audio, levels: Floats) -> list[int]:
    """Return the distinct channels for these levels (channels, frames), and note on `audio` what is left out."""
    if levels.shape[1] <= _EDGE_FRAMES:
        return [int(levels.sum(axis=1).argmax())]
    candidates = _candidates(levels, audio.layout)
    audio.remarks = _surround_remarks(levels, candidates)
    return _distinct(levels, candidates)


def _distinct(levels: Floats, candidates: list[int]) -> list[int]:
    return _add_distinct([], [channel for channel in _audible(levels) if channel in candidates], levels)


def _audible(levels: Floats) -> list[int]:
    peaks = _peaks(levels)
    return [int(channel) for channel in np.flatnonzero(peaks >= peaks.max() - SILENT_DB)]


def _candidates(levels: Floats, layout: Layout) -> list[int]:
    """Return the channels that may hold a talker: all of them, or the dialogue of surround sound."""
    if layout.dialogue and (layout.is_film or not _are_microphones(levels, layout)):
        return layout.speech_channels(_peaks(levels))
    return list(range(layout.channels))


def _are_microphones(levels: Floats, layout: Layout) -> bool:
    """Whether channels that are named as surround sound are really a microphone for each talker.

    A film spreads its music and effects over pairs of loudspeakers, so that each rises and falls with another. A
    talker's microphone does not. One such channel at the rear is not enough, since an effect may be placed there.
    """
    audible, peaks = _audible(levels), _peaks(levels)
    with_loudest = ([int(peaks.argmax()), channel] for channel in audible)
    if all(_spread(levels[pair], peaks[pair]) < _ONE_TALKER_DB for pair in with_loudest):
        return True  # so that the loudest channel is heard, which need not be the centre

    def is_independent(channel: int) -> bool:
        pairs = ([channel, other] for other in audible if other != channel)
        return channel in audible and all(_spread(levels[pair], peaks[pair]) > _INDEPENDENT_DB for pair in pairs)

    return any(map(is_independent, layout.front)) or sum(map(is_independent, layout.rear)) > 1


def _surround_remarks(levels: Floats, heard: list[int]) -> list[str]:
    """Return a sentence on the channels with sound that are not among those `heard`, if there are any."""
    left_out = [channel for channel in _audible(levels) if channel not in heard]
    if not left_out:
        return []
    return [
        f"this is taken for surround sound with its dialogue in {_named(heard)}, so it leaves out {_named(left_out)}; "
        f"to hear a channel, save it as a file of its own"
    ]


def _named(channels: list[int]) -> str:
    return f"channel{'s' if len(channels) > 1 else ''} {', '.join(map(str, channels))}"


class TalkerSplitter:
    """Divides live audio, of which only the past is known, into a signal for each possible talker.

    A signal is muted while it is only a copy or an echo of another. Film sound gives one signal, its dialogue.
    """

    def __init__(self, rate: int, layout: Layout) -> None:
        self._layout, self._size = layout, round(FRAME_SECONDS * rate)
        self._waiting = np.zeros((layout.channels, 0), np.float32)
        self._levels = np.zeros((layout.channels, 0), np.float32)
        self._heard = list(range(layout.channels))
        self._echo_finder = EchoFinder(rate, layout.channels)
        self.signals = 1 if layout.is_film else layout.channels
        self.distinct = [0] if self.signals == 1 else []
        """The signals found to be separate so far. None is ever taken off."""

    @property
    def remarks(self) -> list[str]:
        """Sentences for the user on the channels that are being left out."""
        return _surround_remarks(self._levels, self._heard) if self._levels.size else []

    def feed(self, block: Floats) -> Floats:
        """Take (channels, samples), and return (signals, samples). Less than a frame may be held back."""
        if self._layout.channels == 1:
            return block
        samples = np.concatenate([self._waiting, block], axis=1)
        starts = range(0, samples.shape[1] - self._size + 1, self._size)
        self._waiting = samples[:, len(starts) * self._size :]
        frames = [self._split(samples[:, start : start + self._size]) for start in starts]
        return np.concatenate([np.zeros((self.signals, 0), np.float32), *frames], axis=1)

    def _split(self, frame: Floats) -> Floats:
        levels = np.concatenate([self._levels[:, -_HISTORY_FRAMES:], _frame_levels(frame, self._size)], axis=1)
        self._levels, peaks = levels, _peaks(levels)
        self._heard = heard = _candidates(levels, self._layout)
        if self._layout.is_film:
            return frame[[max(heard, key=lambda channel: peaks[channel])]]
        if self._layout.dialogue and not self.distinct and not _is_past_onset(levels):
            return np.zeros_like(frame)  # it is too early to tell film sound from microphones
        if len(self.distinct) < self.signals and peaks.max() > _AUDIBLE_DB:
            quiet = set(_echoes(levels)).intersection(heard)
            self.distinct = sorted({*_add_distinct(self.distinct, heard, levels), *quiet})
        recent = levels[:, -_ECHO_FRAMES:].max(axis=1)
        is_talker = np.isin(range(self.signals), [channel for channel in heard if channel in self.distinct])
        is_drowned = recent <= recent[heard].max() - _CROSS_TALK_DB
        echo = self._echo_finder.feed(frame * is_talker[:, None])[:, -1]
        return frame * (is_talker & ~is_leak(echo, is_drowned))[:, None]


def _is_past_onset(levels: Floats) -> bool:
    return bool((levels.max(axis=0) > _AUDIBLE_DB).sum() >= _ONSET_FRAMES)


def _echoes(levels: Floats) -> list[int]:
    """Return the channels far quieter than the loudest. Each may be the line of someone who has yet to speak."""
    if not _is_past_onset(levels):
        return []
    peaks = _peaks(levels)
    return [int(channel) for channel in np.flatnonzero(peaks < peaks.max() - _CROSS_TALK_DB)]


def _frame_levels(block: Floats, size: int) -> Floats:
    """Return the level in dB of each whole frame of `size` samples, as (channels, frames)."""
    frames = block.shape[1] // size
    return decibels(block[:, : frames * size].reshape(len(block), frames, size).var(axis=2))


def _peaks(levels: Floats) -> Floats:
    """Return each channel's highest level, clicks aside."""
    return np.sort(levels, axis=1)[:, -min(_EDGE_FRAMES, levels.shape[1])]


def _add_distinct(kept: list[int], candidates: list[int], levels: Floats) -> list[int]:
    """Return `kept` and, loudest first, each candidate that is no copy of a channel already taken."""
    peaks, kept = _peaks(levels), kept.copy()
    for channel in sorted(set(candidates) - set(kept), key=lambda channel: (-peaks[channel], channel)):
        if all(_swing(levels[[channel, other]], peaks[[channel, other]]) > SWING_DB for other in kept):
            kept.append(channel)
    return sorted(kept)


def _balance(levels: Floats, peaks: Floats) -> Floats:
    """Return the differences in dB between two channels, sorted, over the frames in which either is active."""
    active = (levels > peaks[:, None] - ACTIVE_DB).any(axis=0)
    return np.sort((levels[0] - levels[1])[active])


def _swing(levels: Floats, peaks: Floats) -> float:
    """Return how far the balance of two channels moves at its extremes, in dB."""
    balance = _balance(levels, peaks)
    return float(balance[-_EDGE_FRAMES] - balance[_EDGE_FRAMES - 1]) if len(balance) >= _EDGE_FRAMES else 0.0


def _spread(levels: Floats, peaks: Floats) -> float:
    """Return how far the balance of two channels usually moves, in dB: a rare panned effect does not count."""
    balance = _balance(levels, peaks)
    rare = int(_RARE_SHARE * len(balance))
    return float(balance[-1 - rare] - balance[rare])
