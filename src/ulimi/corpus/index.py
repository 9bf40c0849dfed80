"""A clip's index: where its windows of speech lie, and its rate, codec, bandwidth and level. Cached by content."""

import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.audio.sources import shard_entry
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
_INDEX_VERSION = 4  # and this when decoding, the detector or the windows do
_BANDWIDTH_DB = 60.0  # the band ends where the spectrum has fallen this far below its peak
_RUN_UP_STEPS = 25  # decoded before a window, so that the decoder and the resampler have settled
_FINGERPRINT_CELLS = 40
_STEPS_PER_CELL = 3
_FINGERPRINT_BAND_EDGES = [16, 32, 64, 128]  # FFT bins: three octaves from 400 to 3200 Hz
_FINGERPRINT_FLOOR = 1e-2  # of each band's peak
_FINGERPRINT_SCALE = 16  # int8 units for one unit of log power
_HANN_POWER_GAIN = 3 / 16  # a Hann window's mean square, halved for a one-sided spectrum


@dataclass(frozen=True, slots=True)
class WindowRef:
    """Where a window lies in its clip, so that it can be read again without the detector."""

    key: str
    """The hash of its samples."""
    channel: int
    steps: tuple[int, ...]
    """Its runs of steps in the clip, as start, stop, start, stop and so on."""
    speech: tuple[int, ...]
    """Its runs of speech in the same form, counted from the window's start."""

    @property
    def seconds(self) -> float:
        return (sum(self.speech[1::2]) - sum(self.speech[::2])) * STEP_SECONDS

    def layout(self) -> tuple[Mask, Ints]:
        """Its window's `speech` mask, and the number in the clip of each of its `steps`."""
        steps = np.concatenate([np.arange(start, stop) for start, stop in np.reshape(self.steps, (-1, 2))])
        return np.searchsorted(self.speech, np.arange(len(steps)), side="right") % 2 == 1, steps

    def spoken_steps(self) -> Ints:
        """The numbers in the clip of its steps of speech."""
        speech, steps = self.layout()
        return steps[speech]


@dataclass(frozen=True, slots=True)
class ClipIndex:
    """What one pass over a clip found: its windows of speech, and the properties of its recording."""

    clip: Clip
    windows: tuple[WindowRef, ...] = ()
    rate: int = 0
    channels: int = 0
    codec: str = ""
    bandwidth_hz: float = 0.0
    loudness_db: float = 0.0
    duration: float = 0.0
    """Seconds of audio that were read, speech or not."""
    fingerprint: bytes = b""
    """The energy contour of its first window, which survives a change of gain, rate or codec."""
    remarks: tuple[str, ...] = ()
    """Each remark says what decoding left out, such as the surround channels of a film."""
    error: str | None = None

    @property
    def seconds(self) -> float:
        """The seconds of speech in the clip."""
        return sum(ref.seconds for ref in self.windows)

    @property
    def key(self) -> str:
        """A hash that is equal for clips with the same speech, whatever their names and containers."""
        return cache.digest(*(ref.key for ref in self.windows))


@functools.lru_cache(maxsize=64)
def _file_hash(path: Path, *_size_and_time: int) -> str:
    """The hash of a file's bytes. The later arguments only key the memo, so that a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(clip: Clip) -> tuple[object, ...]:
    """What a clip's recording is, for a cache key: the hash of its bytes, and all that says how to read them."""
    track = () if clip.track is None else ("track", clip.track)
    if clip.held:
        return clip.held.digest, clip.path.suffix.lower(), *track
    file, part = shard_entry(clip.path) or (clip.path, clip.path.suffix.lower())
    status = file.stat()
    return _file_hash(file, status.st_size, status.st_mtime_ns), part, *track


def index_clip(clip: Clip, method: Method) -> ClipIndex:
    """Find a clip's speech, or load the cached result. A file that cannot be read gets an index with an `error`."""
    try:
        key = cache.digest("index", _INDEX_VERSION, _content(clip), clip.channel, clip.start, clip.end, method)
        found = json.loads(cache.remember(key, lambda: _measure(clip, method))["json"].tobytes())
    except AudioError as error:
        return ClipIndex(clip, error=str(error))
    except (OSError, ValueError) as error:
        return ClipIndex(
            clip, error=f"{clip.path}: cannot read it ({getattr(error, 'strerror', error)}). Check the path"
        )
    refs = (WindowRef(p["key"], p["channel"], tuple(p["steps"]), tuple(p["speech"])) for p in found.pop("places"))
    fingerprint, remarks = bytes.fromhex(found.pop("fingerprint")), tuple(found.pop("remarks", ()))
    return ClipIndex(clip, tuple(refs), fingerprint=fingerprint, remarks=remarks, **found)


def _fingerprint(window: Window) -> bytes:
    """Log power as (cells, 3 bands) int8. A step goes to a cell by its time in the clip, so cut edges matter little."""
    spectra = power_spectrum(window.samples.reshape(-1, STEP) * hann(STEP))
    bands = np.add.reduceat(spectra, _FINGERPRINT_BAND_EDGES, axis=1)[:, :-1]
    cells = np.zeros((_FINGERPRINT_CELLS, bands.shape[1]))
    np.add.at(cells, window.steps // _STEPS_PER_CELL % _FINGERPRINT_CELLS, bands)
    levels = np.log(cells + _FINGERPRINT_FLOOR * cells.max(axis=0) + 1e-20)
    return (_FINGERPRINT_SCALE * (levels - levels.mean(axis=0))).astype(np.int8).tobytes()


def _measure(clip: Clip, method: Method) -> Arrays:
    """The fields of a `ClipIndex`, as JSON bytes for the cache."""
    refs, spectrum, steps = [], np.full(STEP // 2 + 1, 1e-20), 1e-9
    fingerprint = b""
    with clip.open() as audio:
        for channel, window in clip.windows(audio, method):
            kept = runs(np.bincount(window.steps - window.steps[0]) > 0) + window.steps[0]
            key = hashlib.sha256(window.samples.tobytes()).hexdigest()[:24]
            refs.append(
                WindowRef(key, channel, tuple(kept.ravel().tolist()), tuple(runs(window.speech).ravel().tolist()))
            )
            spoken = window.samples.reshape(-1, STEP)[window.speech]
            spectrum += power_spectrum((spoken - spoken.mean()) * hann(STEP)).sum(axis=0)
            steps += len(spoken)
            fingerprint = fingerprint or _fingerprint(window)
    top_bin = int(np.flatnonzero(spectrum >= spectrum.max() * 10 ** (-_BANDWIDTH_DB / 10))[-1])
    found = {
        "places": [asdict(ref) for ref in refs],
        "rate": audio.rate,
        "duration": audio.seconds_read,
        "fingerprint": fingerprint.hex(),
        "channels": audio.channels,
        "codec": audio.codec,
        "remarks": list(audio.remarks),
        "bandwidth_hz": top_bin * WIDE_RATE / STEP,
        "loudness_db": float(10 * np.log10(spectrum.sum() / steps / (_HANN_POWER_GAIN * STEP**2))),
    }
    return {"json": np.frombuffer(json.dumps(found).encode(), np.uint8)}


def index_clips(clips: list[Clip], method: Method, executor: Executor) -> list[ClipIndex]:
    indexes = executor.map(functools.partial(index_clip, method=method), clips, home=lambda clip: str(clip.path))
    return list(track(indexes, "Finding the speech", len(clips)))


def require_readable(indexes: Sequence[ClipIndex]) -> None:
    if errors := list(dict.fromkeys(each.error for each in indexes if each.error)):
        raise CorpusError("\n".join([f"{counted(len(errors), 'file')} cannot be read. Mend or remove each:", *errors]))


def read_windows(clip: Clip, refs: list[WindowRef]) -> Iterator[tuple[WindowRef, Window]]:
    """The windows at `refs`, from one pass over their part of the clip."""
    first = max(min(ref.steps[0] for ref in refs) - _RUN_UP_STEPS, 0)
    waiting: dict[WindowRef, list[Floats]] = {ref: [] for ref in refs}
    with clip.open() as audio:
        resampler = Resampler(audio.rate, WIDE_RATE, audio.channels)
        position = first * STEP
        for block in resampler.convert(audio.blocks(clip.start + first * STEP_SECONDS, clip.end)):
            end = position + block.shape[1]
            for ref in [ref for ref in waiting if ref.steps[0] * STEP < end]:
                spans = np.reshape(ref.steps, (-1, 2))
                for start, stop in np.maximum(spans * STEP - position, 0):
                    waiting[ref].append(block[ref.channel, start:stop].copy())
                if ref.steps[-1] * STEP <= end:
                    yield ref, _assemble_window(ref, waiting.pop(ref))
            position = end
            if not waiting:
                return
        for ref, parts in waiting.items():  # after a seek, a lossy file may end a few samples early
            yield ref, _assemble_window(ref, parts)


def _assemble_window(ref: WindowRef, parts: list[Floats]) -> Window:
    speech, steps = ref.layout()
    samples = np.concatenate([*parts, np.zeros(STEP, np.float32)])[: len(steps) * STEP]
    if len(samples) < len(steps) * STEP:
        raise AudioError("it changed while it was in use. Run again")
    return Window(samples, speech, steps)
