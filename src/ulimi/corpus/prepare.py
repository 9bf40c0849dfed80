"""Thesis 3.5: from raw calls to cuts of one talker's speech, in training, development and test sets."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from ulimi.common.arrays import Floats
from ulimi.common.errors import CorpusError
from ulimi.common.settings import Settings, validate
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.cuts import Stretch, write_stretches
from ulimi.corpus.folds import connected_components, divide
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, paths_or_corpus, read_corpus
from ulimi.corpus.splits import SPLITS
from ulimi.runtime import cache
from ulimi.runtime.executor import open_executor
from ulimi.runtime.files import file_name, write_table
from ulimi.runtime.folders import claim_folder, written_together
from ulimi.runtime.progress import track
from ulimi.vad.detector import Method
from ulimi.vad.network import STEP_SECONDS


class Cutting(Settings):
    """The settings of `prepare`."""

    format: Literal["wav", "flac", "sph"] = "wav"
    frame_ms: float = Field(32.0, gt=0, le=1000)
    """The length of a frame, in which the next three settings count. The thesis has 256 samples at 8 kHz."""
    min_frames: int = Field(32, ge=0)
    pad_frames: int = Field(5, ge=0, le=1000)
    pause_frames: int = Field(25, ge=0)
    """A longer pause ends a cut."""
    max_seconds: float = Field(60.0, ge=2, le=3600)
    speech: Method = "trained"

    def spans(self, steps: Floats, duration: float) -> Iterator[tuple[float, float]]:
        """The start and end of each cut, in seconds. `steps` are the numbers of one channel's steps of speech."""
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
    """The path is relative to the output folder."""
    source: Clip
    channel: int
    start: float
    end: float
    """The start and the end are seconds in the source file."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Prepared:
    """The cuts that `prepare` wrote, by set, with its notes and the files that it could not read."""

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


def _write_cuts(folder: Path, cuts: list[Cut]) -> None:
    """Write the cuts of one clip. Those that an earlier run finished are left."""
    stretches = [Stretch(folder / cut.path, cut.channel, cut.start, cut.end) for cut in cuts]
    if unwritten := [stretch for stretch in stretches if not stretch.path.exists()]:
        with cuts[0].source.open() as audio:
            write_stretches(audio, unwritten)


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
    """Write a set's table. It has a `corpus` column only if the clips name their collections."""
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
    cutting, folder, given = validate(Cutting, settings, "prepare"), Path(folder), paths_or_corpus(corpus)
    read = read_corpus(given, label_map, split="all")
    inputs = [*([] if isinstance(given, Corpus) else given), label_map, *(clip.path for clip in read.clips)]
    with open_executor(jobs) as executor:
        indexes = index_clips(read.clips, cutting.speech, executor)
        plans, errors = _plan(indexes, cutting), [each.error for each in indexes if each.error]
        if not any(plans):
            raise CorpusError(
                "\n".join(["no speech is long enough to cut. Check the audio, or lower min_frames", *errors])
            )
        job = cache.digest(cutting, [(each.key, each.clip.language, each.clip.speaker) for each in indexes])
        claim_folder(folder, job, inputs)
        for _ in track(executor.map(functools.partial(_write_cuts, folder), plans), "Cutting", len(plans)):
            pass
    sets, undivided = _divide(indexes, plans)
    with written_together(folder) as scratch:
        for name, cuts in sets.items():
            _write_list(scratch / f"{name}.tsv", cuts)
    notes = list(read.notes)
    if undivided:
        notes.append(f"too few speakers to divide {listed(undivided, 100)}, so all of that goes to training")
    if empty := [str(each.clip.path) for each, cuts in zip(indexes, plans, strict=True) if not (cuts or each.error)]:
        notes.append(f"no speech is long enough to cut in {counted(len(empty), 'clip')}: {listed(empty, 3)}")
    return Prepared(sets, notes, errors)
