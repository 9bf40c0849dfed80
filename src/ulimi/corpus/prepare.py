"""Thesis 3.5: from raw calls to cuts of one talker's speech, in training, development and test sets."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from pydantic import Field

from ulimi.audio.decode import open_audio
from ulimi.common.arrays import Floats
from ulimi.common.errors import CorpusError, UlimiError, UsageError
from ulimi.common.settings import Settings, validate
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip
from ulimi.corpus.folds import connected_components, divide
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.layouts import CorpusSource, LabelMap, read_corpus, source_paths
from ulimi.corpus.splits import SPLITS
from ulimi.runtime import cache
from ulimi.runtime.executor import open_executor
from ulimi.runtime.files import atomic_path, claim_folder, file_name, write_table
from ulimi.runtime.progress import track
from ulimi.vad.detector import Method
from ulimi.vad.network import STEP_SECONDS

_FORMATS = {"wav": "WAV", "flac": "FLAC", "sph": "NIST"}


class Cutting(Settings):
    """The settings of `prepare`."""

    format: Literal["wav", "flac", "sph"] = "wav"
    frame_ms: float = Field(32.0, gt=0, le=1000)
    """The unit of the next three: the thesis's 256 samples at 8 kHz."""
    min_frames: int = Field(32, ge=0)
    pad_frames: int = Field(5, ge=0, le=1000)
    pause_frames: int = Field(25, ge=0)
    """A longer pause ends a cut."""
    max_seconds: float = Field(60.0, ge=2, le=3600)
    speech: Method = "trained"

    def spans(self, steps: Floats, duration: float) -> Iterator[tuple[float, float]]:
        """Cuts in seconds, for the numbers of one channel's steps of speech."""
        frame = self.frame_ms / 1000
        pad, pause = self.pad_frames * frame, max(self.pause_frames, 2 * self.pad_frames) * frame
        times = steps * STEP_SECONDS
        for talk in np.split(times, np.flatnonzero(np.diff(times) - STEP_SECONDS > pause + 1e-6) + 1):
            start, end = max(talk[0] - pad, 0), min(talk[-1] + STEP_SECONDS + pad, duration)
            while end - start > self.max_seconds:
                boundary = self._boundary(talk, start, end)
                yield start, boundary
                start = boundary
            if end - start >= self.min_frames * frame:
                yield start, end

    def _boundary(self, speech_times: Floats, start: float, end: float) -> float:
        """Where to end a cut that would be too long: in the last of its longest pauses that leaves no short rest."""
        latest = min(start + self.max_seconds, end - self.max_seconds / 4)
        times = speech_times[(speech_times > start + self.max_seconds / 2) & (speech_times <= latest)]
        if len(times) < 2:
            return latest
        pauses = np.diff(times).round(3)
        longest = np.flatnonzero(pauses == pauses.max())[-1]
        return (times[longest] + times[longest + 1]) / 2


@dataclass(frozen=True)
class Cut:
    """One file that `prepare` writes."""

    path: str
    """Within the output folder."""
    source: Clip
    channel: int
    start: float
    end: float
    """Seconds in the source file."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Prepared:
    sets: dict[str, list[Cut]]
    notes: list[str]
    errors: list[str]

    def table(self) -> list[list[object]]:
        """Thesis tables 3.5 and 3.6 in one, with a header and a total."""
        header: list[object] = ["language", "files", "hours", "mean s", "sd s"]
        rows = [header + [f"{name} {column}" for name in SPLITS for column in ("files", "hours")]]
        languages = sorted({cut.source.language for cuts in self.sets.values() for cut in cuts})
        for language in [*languages, None]:
            parts = [[c.seconds for c in self.sets[name] if language in (None, c.source.language)] for name in SPLITS]
            lengths = np.concatenate(parts)
            row: list[object] = [language or "all", len(lengths), f"{lengths.sum() / 3600:.3f}"]
            row += [f"{lengths.mean():.1f}", f"{lengths.std():.1f}"]
            rows.append(row + [cell for part in parts for cell in (len(part), f"{sum(part) / 3600:.3f}")])
        return rows


def _plan(indexes: list[ClipIndex], cutting: Cutting) -> list[list[Cut]]:
    """Each clip's cuts, named as in the thesis: lingala/lingala_1166secL.1.wav is the left side's first."""
    numbers: Counter[str] = Counter()
    plans = []
    for index in indexes:
        clip, name, cuts = index.clip, file_name(index.clip.language), []
        for channel in sorted({window.channel for window in index.windows}):
            steps = np.concatenate([window.spoken_steps() for window in index.windows if window.channel == channel])
            side = "" if index.channels == 1 else "LR"[channel] if index.channels == 2 else f"C{channel}"
            stem = f"{name}/{name}_{round(index.duration)}sec{side}"
            for start, end in cutting.spans(steps.astype(np.float64), index.duration):
                numbers[stem] += 1
                span = round(clip.start + float(start), 3), round(clip.start + float(end), 3)
                cuts.append(Cut(f"{stem}.{numbers[stem]}.{cutting.format}", clip, channel, *span))
        plans.append(cuts)
    return plans


def _write_cuts(folder: Path, cutting: Cutting, cuts: list[Cut]) -> None:
    """One pass over a clip. Cuts that an earlier run finished are left."""
    waiting: dict[Cut, list[Floats]] = {cut: [] for cut in cuts if not (folder / cut.path).exists()}
    if not waiting:
        return
    with open_audio(cuts[0].source.path) as audio:
        start, end = min(cut.start for cut in waiting), max(cut.end for cut in waiting)
        position = round(start * audio.rate)
        for block in itertools.chain(audio.blocks(start, end), [np.zeros((audio.channels, 0), np.float32)]):
            for cut, parts in list(waiting.items()):
                first, last = (round(time * audio.rate) - position for time in (cut.start, cut.end))
                if first < block.shape[1] or not block.size:
                    parts.append(block[cut.channel, max(first, 0) : last])
                if last <= block.shape[1] or not block.size:
                    _write(folder / cut.path, np.concatenate(waiting.pop(cut)), audio.rate, cutting)
            position += block.shape[1]


def _write(path: Path, samples: Floats, rate: int, cutting: Cutting) -> None:
    scale = 32768 / max(np.abs(samples).max(initial=0), 1)  # float files may go past full scale
    integers = np.clip(np.rint(samples * scale), -32768, 32767).astype(np.int16)
    with atomic_path(path, durable=False) as scratch:
        try:
            soundfile.write(os.fsencode(scratch), integers, rate, "PCM_16", format=_FORMATS[cutting.format])
        except soundfile.LibsndfileError as error:
            raise UlimiError(
                f"cannot write {path}: {error.error_string} Free space, or choose another format"
            ) from error


def _divide(indexes: list[ClipIndex], plans: list[list[Cut]]) -> tuple[dict[str, list[Cut]], list[str]]:
    """The cuts of each set, and the languages with too few speakers to divide."""
    keys = [
        [("call", each.clip.recording), ("speaker", each.clip.group[1]), *(window.key for window in each.windows)]
        for each in indexes
    ]
    units: dict[int, list[Cut]] = {}
    for unit, cuts in zip(connected_components(keys), plans, strict=True):
        if cuts:
            units.setdefault(unit, []).extend(cuts)
    sizes: list[Counter[str]] = [Counter() for _ in units]
    for size, cuts in zip(sizes, units.values(), strict=True):
        for cut in cuts:
            size[cut.source.language] += round(cut.seconds * 1000) + 1
    parts, undivided = divide(sizes)
    sets: dict[str, list[Cut]] = {name: [] for name in SPLITS}
    for part, cuts in zip(parts, units.values(), strict=True):
        sets[SPLITS[part]] += cuts
    return sets, undivided


def _write_list(path: Path, cuts: list[Cut]) -> None:
    """A set's table. It has a `corpus` column only if the clips name their collections."""
    has_collections = any(cut.source.source for cut in cuts)
    header = ["path", "language", "speaker", "source", "source_start", "source_end", "source_channel"]
    rows: list[Sequence[object]] = [[*header, "corpus"] if has_collections else header]
    for cut in cuts:
        clip = cut.source
        row = [cut.path, clip.language, clip.speaker, clip.path.resolve(), cut.start, cut.end, cut.channel]
        rows.append([*row, clip.source] if has_collections else row)
    write_table(path, rows)


def prepare(
    corpus: CorpusSource,
    folder: str | os.PathLike[str],
    *,
    label_map: LabelMap = None,
    jobs: int | None = None,
    **settings: object,
) -> Prepared:
    """Write cuts and train.tsv, dev.tsv and test.tsv into `folder`. `settings` are the fields of `Cutting`."""
    cutting, folder, paths = validate(Cutting, settings, "prepare"), Path(folder), source_paths(corpus)
    if inside := [path for path in paths if folder.resolve().is_relative_to(path.resolve())]:
        raise UsageError(
            f"{folder} is inside the corpus {inside[0]}, which must not change. Choose a folder outside it"
        )
    read = read_corpus(paths or corpus, label_map, split="all")
    with open_executor(jobs) as executor:
        indexes = index_clips(read.clips, cutting.speech, executor)
        plans, errors = _plan(indexes, cutting), [each.error for each in indexes if each.error]
        if not any(plans):
            raise CorpusError(
                "\n".join(["no speech is long enough to cut. Check the audio, or lower min_frames", *errors])
            )
        claim_folder(
            folder, cache.digest(cutting, [(each.key, each.clip.language, each.clip.speaker) for each in indexes])
        )
        for _ in track(executor.map(functools.partial(_write_cuts, folder, cutting), plans), "Cutting", len(plans)):
            pass
    sets, undivided = _divide(indexes, plans)
    for name, cuts in sets.items():
        _write_list(folder / f"{name}.tsv", cuts)
    notes = list(read.notes)
    if undivided:
        notes.append(f"too few speakers to divide {listed(undivided, 100)}, so all of that goes to training")
    if empty := [str(each.clip.path) for each, cuts in zip(indexes, plans, strict=True) if not (cuts or each.error)]:
        notes.append(f"no speech is long enough to cut in {counted(len(empty), 'clip')}: {listed(empty, 3)}")
    return Prepared(sets, notes, errors)
