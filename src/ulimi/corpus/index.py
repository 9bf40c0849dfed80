"""One listen to a clip: where its windows of speech lie, and what its channel is like. Cached by content."""

import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.common.arrays import Arrays, Floats, Ints, Mask, runs
from ulimi.common.errors import AudioError, CorpusError
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip
from ulimi.features.spectrum import hann, power_spectrum
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor
from ulimi.runtime.progress import track
from ulimi.vad.detector import Method
from ulimi.vad.network import STEP, STEP_SECONDS
from ulimi.vad.windows import Window

CACHE_VERSION = 1
"""Raise it when a feature or a training step changes its output."""
_INDEX_VERSION = 2  # and this when decoding, the detector or the windows do
_BANDWIDTH_DB = 60.0  # the band ends where the spectrum has fallen this far below its peak
_RUN_UP_STEPS = 25
_FINGERPRINT_CELLS = 40


@dataclass(frozen=True, slots=True)
class WindowRef:
    """Where a window lies in its clip, so that it can be read again without the detector."""

    key: str
    """The hash of its samples."""
    channel: int
    steps: tuple[int, ...]
    """Start, stop, start, stop... of its runs of steps in the clip."""
    speech: tuple[int, ...]
    """The same for its runs of speech, within the window."""

    @property
    def seconds(self) -> float:
        return (sum(self.speech[1::2]) - sum(self.speech[::2])) * STEP_SECONDS

    def layout(self) -> tuple[Mask, Ints]:
        """Its window's `speech` and `steps`."""
        steps = np.concatenate([np.arange(start, stop) for start, stop in np.reshape(self.steps, (-1, 2))])
        return np.searchsorted(self.speech, np.arange(len(steps)), side="right") % 2 == 1, steps

    def spoken_steps(self) -> Ints:
        speech, steps = self.layout()
        return steps[speech]


@dataclass(frozen=True, slots=True)
class ClipIndex:
    clip: Clip
    windows: tuple[WindowRef, ...] = ()
    rate: int = 0
    channels: int = 0
    codec: str = ""
    bandwidth_hz: float = 0.0
    loudness_db: float = 0.0
    duration: float = 0.0
    fingerprint: bytes = b""
    """The rise and fall of its opening, which survives a change of gain, rate or codec."""
    error: str | None = None

    @property
    def seconds(self) -> float:
        """Of speech."""
        return sum(place.seconds for place in self.windows)

    @property
    def key(self) -> str:
        """Equal for clips with the same speech, whatever their names and containers."""
        return cache.digest(*(place.key for place in self.windows))


@functools.lru_cache(maxsize=64)
def _file_hash(path: Path, *_changes: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def index_clip(clip: Clip, method: Method) -> ClipIndex:
    try:
        status = clip.path.stat()
        content = _file_hash(clip.path, status.st_size, status.st_mtime_ns), clip.path.suffix.lower()
        key = cache.digest("index", _INDEX_VERSION, content, clip.channel, clip.start, clip.end, method)
        found = json.loads(cache.remember(key, lambda: _listen(clip, method))["json"].tobytes())
    except AudioError as error:
        return ClipIndex(clip, error=str(error))
    except (OSError, ValueError) as error:
        return ClipIndex(
            clip, error=f"{clip.path}: cannot read it ({getattr(error, 'strerror', error)}). Check the path"
        )
    places = (WindowRef(p["key"], p["channel"], tuple(p["steps"]), tuple(p["speech"])) for p in found.pop("places"))
    return ClipIndex(clip, tuple(places), fingerprint=bytes.fromhex(found.pop("fingerprint")), **found)


def _fingerprint(window: Window) -> bytes:
    """Levels in three bands for each step, filed by its time in the clip, so that cut edges matter little."""
    spectra = power_spectrum(window.samples.reshape(-1, STEP) * hann(STEP))
    bands = np.add.reduceat(spectra, [16, 32, 64, 128], axis=1)[:, :-1]  # 400 to 3200 Hz
    filed = np.zeros((_FINGERPRINT_CELLS, bands.shape[1]))
    np.add.at(filed, window.steps // 3 % _FINGERPRINT_CELLS, bands)
    levels = np.log(filed + 1e-2 * filed.max(axis=0) + 1e-20)
    return (16 * (levels - levels.mean(axis=0))).astype(np.int8).tobytes()


def _listen(clip: Clip, method: Method) -> Arrays:
    places, spectrum, steps = [], np.full(STEP // 2 + 1, 1e-20), 1e-9
    fingerprint = b""
    with open_audio(clip.path) as audio:
        for channel, window in clip.windows(audio, method):
            kept = runs(np.bincount(window.steps - window.steps[0]) > 0) + window.steps[0]
            key = hashlib.sha256(window.samples.tobytes()).hexdigest()[:24]
            places.append(
                WindowRef(key, channel, tuple(kept.ravel().tolist()), tuple(runs(window.speech).ravel().tolist()))
            )
            spoken = window.samples.reshape(-1, STEP)[window.speech]
            spectrum += power_spectrum((spoken - spoken.mean()) * hann(STEP)).sum(axis=0)
            steps += len(spoken)
            fingerprint = fingerprint or _fingerprint(window)
    found = {
        "places": [asdict(place) for place in places],
        "rate": audio.rate,
        "duration": audio.seconds_read,
        "fingerprint": fingerprint.hex(),
        "channels": audio.channels,
        "codec": audio.codec,
        "bandwidth_hz": int(np.flatnonzero(spectrum >= spectrum.max() * 10 ** (-_BANDWIDTH_DB / 10))[-1])
        * WIDE_RATE
        / STEP,
        "loudness_db": float(10 * np.log10(spectrum.sum() / steps / (3 / 16 * STEP**2))),
    }
    return {"json": np.frombuffer(json.dumps(found).encode(), np.uint8)}


def index_clips(clips: list[Clip], method: Method, executor: Executor) -> list[ClipIndex]:
    indexes = executor.map(functools.partial(index_clip, method=method), clips, home=lambda clip: str(clip.path))
    return list(track(indexes, "Finding the speech", len(clips)))


def require_readable(indexes: Sequence[ClipIndex]) -> None:
    if errors := list(dict.fromkeys(each.error for each in indexes if each.error)):
        raise CorpusError("\n".join([f"{counted(len(errors), 'file')} cannot be read. Mend or remove each:", *errors]))


def read_windows(clip: Clip, places: list[WindowRef]) -> Iterator[tuple[WindowRef, Window]]:
    """The windows at `places`, from one pass over their part of the clip."""
    first = max(min(place.steps[0] for place in places) - _RUN_UP_STEPS, 0)
    waiting: dict[WindowRef, list[Floats]] = {place: [] for place in places}
    with open_audio(clip.path) as audio:
        resampler = Resampler(audio.rate, WIDE_RATE, audio.channels)
        position = first * STEP
        for block in resampler.convert(audio.blocks(clip.start + first * STEP_SECONDS, clip.end)):
            end = position + block.shape[1]
            for place in [place for place in waiting if place.steps[0] * STEP < end]:
                spans = np.reshape(place.steps, (-1, 2))
                for start, stop in np.maximum(spans * STEP - position, 0):
                    waiting[place].append(block[place.channel, start:stop].copy())
                if place.steps[-1] * STEP <= end:
                    yield place, _window(place, waiting.pop(place))
            position = end
            if not waiting:
                return
        for place, parts in waiting.items():  # after a seek, a lossy file may end a few samples early
            yield place, _window(place, parts)


def _window(place: WindowRef, parts: list[Floats]) -> Window:
    speech, steps = place.layout()
    samples = np.concatenate([*parts, np.zeros(STEP, np.float32)])[: len(steps) * STEP]
    if len(samples) < len(steps) * STEP:
        raise AudioError("it changed while it was in use. Run again")
    return Window(samples, speech, steps)
