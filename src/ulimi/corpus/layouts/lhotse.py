"""lhotse's manifests: cuts, or supervisions beside their recordings. Each supervision is a clip."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulimi.common.errors import CorpusError
from ulimi.common.languages import tidy
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.layouts.kaldi import audio_folders
from ulimi.corpus.layouts.lists import locate, parse_speaker
from ulimi.corpus.origins import PLAIN_HEADER, Listing, Origin, plain_cells
from ulimi.corpus.tables.text import read_json_lines
from ulimi.corpus.tables.times import checked_span

Entry = dict[str, Any]

_CUT_TYPES = ("Cut", "MonoCut", "MultiCut", "MixedCut", "PaddingCut")
_TIME_SCALING_TRANSFORMS = ("Speed", "Tempo")
_TIME_DIGITS = 6


def is_lhotse(entry: Entry) -> bool:
    """Whether a manifest's line is a cut, a supervision or a recording."""
    is_supervision = {"id", "recording_id", "start", "duration"} <= entry.keys() and "audio_filepath" not in entry
    return entry.get("type") in _CUT_TYPES or is_supervision or {"sources", "num_samples"} <= entry.keys()


def manifests_in(folder: Path) -> list[Path]:
    """A folder's cuts or, if it has none, its supervisions. lhotse's recipes put those words in the names."""
    for kind in ("cuts", "supervisions"):
        if found := sorted(path for suffix in (".jsonl", ".jsonl.gz") for path in folder.glob(f"*{kind}*{suffix}")):
            return found
    return []


def recordings_beside(supervisions: Path) -> Path:
    return supervisions.with_name(supervisions.name.replace("supervisions", "recordings"))


def simple_cuts(cut: Entry) -> Iterator[Entry]:
    """The cuts of one recording each that `cut` is made of. Padding has none."""
    if "tracks" in cut:
        for track in cut["tracks"]:
            yield from simple_cuts(track["cut"])
    elif "start" in cut:
        yield cut


def audio_path(source: Entry, manifest: Path) -> Path:
    """The file that one of a recording's `sources` names."""
    return locate(source["source"], audio_folders(manifest.parent))


class _Reader:
    def __init__(self, path: Path, *, every_row: bool) -> None:
        self._path, self._every_row = path, every_row
        self._listing = Listing("lhotse", path, PLAIN_HEADER, path_column=PLAIN_HEADER.index("path"))
        self._recordings: dict[str, Entry] | None = None
        self._number = 0
        self._unsupervised = 0

    @property
    def _where(self) -> str:
        return f"{self._path}, line {self._number}"

    def read(self, entries: Sequence[tuple[int, Entry]]) -> Corpus:
        corpus = Corpus([])
        for self._number, entry in entries:
            try:
                corpus.clips += self._clips(entry)
            except (KeyError, TypeError, ValueError, IndexError, AttributeError, RecursionError) as error:
                raise CorpusError(f"{self._where} is not as lhotse writes it. Write the manifest again") from error
        if self._unsupervised:
            corpus.notes.append(f"{self._path}: left out {counted(self._unsupervised, 'cut')} with no supervision")
        return corpus

    def _clips(self, entry: Entry) -> Iterator[Clip]:
        if "sources" in entry:
            if not self._every_row:
                raise CorpusError(f"{self._path} lists recordings, with no languages. Give the supervisions or cuts")
            yield from self._spoken_in(entry, {"id": entry["id"]}, 0.0, entry["duration"])
        elif "recording_id" in entry:
            yield from self._spoken_in(
                self._recording(entry), entry, entry["start"], entry["start"] + entry["duration"]
            )
        else:
            for cut in simple_cuts(entry):
                yield from self._cut_clips(cut)

    def _cut_clips(self, cut: Entry) -> Iterator[Clip]:
        if not cut.get("recording"):
            raise CorpusError(f"{self._where}: the cut has features but no recording. Give cuts with their audio")
        supervisions = cut.get("supervisions")
        if not supervisions and not self._every_row:
            self._unsupervised += 1
            return
        for supervision in supervisions or [{"id": cut["id"], "start": 0, "duration": cut["duration"]}]:
            # A supervision's times count from the cut's start, and may run past either of its ends.
            start = cut["start"] + max(supervision["start"], 0)
            end = cut["start"] + min(supervision["start"] + supervision["duration"], cut["duration"])
            if end > start:
                yield from self._spoken_in(cut["recording"], {"channel": cut["channel"], **supervision}, start, end)

    def _recording(self, supervision: Entry) -> Entry:
        path = recordings_beside(self._path)
        if self._recordings is None:
            if path == self._path or not path.exists():
                raise CorpusError(
                    f"{self._path} lists supervisions, which need their recordings. Put those beside it, under the "
                    "same name with 'recordings' for 'supervisions', or give cuts"
                )
            self._recordings = {entry["id"]: entry for _, entry in read_json_lines(path)}
        if supervision["recording_id"] not in self._recordings:
            raise CorpusError(f"{self._where}: its recording is not in {path}. Add it, or delete the line")
        return self._recordings[supervision["recording_id"]]

    def _spoken_in(self, recording: Entry, supervision: Entry, start: float, end: float) -> Iterator[Clip]:
        """A clip for each file that holds the supervision's channels, from `start` to `end` in the recording."""
        language = tidy(str(supervision.get("language") or ""))
        if not (language or self._every_row):
            raise CorpusError(f"{self._where}: a supervision has no language. Fill it in, or delete it")
        transforms = [each for each in recording.get("transforms") or () if each["name"] in _TIME_SCALING_TRANSFORMS]
        speed = math.prod(each["kwargs"]["factor"] for each in transforms)
        if not 0 <= start * speed < math.inf > end * speed:
            raise ValueError("not a time")
        span = checked_span(round(start * speed, _TIME_DIGITS), round(end * speed, _TIME_DIGITS), self._where)
        speaker = parse_speaker(str(supervision.get("speaker") or ""))
        for path, channel in self._files(recording, supervision.get("channel")):
            cells = plain_cells(supervision["id"], path.absolute(), channel, *span, speaker, language)
            clip = Clip(path, language, speaker, channel, *span, origin=Origin(self._listing, self._number, cells))
            # Both sides of a call are one recording, even in two files.
            yield replace(clip, call=str(recording["id"])) if len(recording["sources"]) > 1 else clip

    def _files(self, recording: Entry, channels: int | list[int] | None) -> list[tuple[Path, int | None]]:
        """Each file that holds any of `channels`, with the channel's number within it, or None for all of it."""
        wanted = [channels] if isinstance(channels, int) else channels
        found: list[tuple[Path, int | None]] = []
        for source in recording["sources"]:
            held = [channel for channel in source["channels"] if wanted is None or channel in wanted]
            if not held:
                continue
            if source["type"] != "file":
                problem = "a shell command, which Ulimi never runs" if source["type"] == "command" else "not a file"
                raise CorpusError(f"{self._where}: its audio is {problem}. Save it with lhotse's `save_audios`")
            path = audio_path(source, self._path)
            is_whole = len(held) == len(source["channels"])
            found += [(path, None)] if is_whole else [(path, source["channels"].index(each)) for each in held]
        if not found:
            raise CorpusError(f"{self._where}: its recording has no channel {channels}. Correct it")
        return found


def read_lhotse(path: Path, entries: Sequence[tuple[int, Entry]], *, every_row: bool = False) -> Corpus:
    """Read a manifest of lhotse's. `entries` are its objects, each with its line's number."""
    return _Reader(path, every_row=every_row).read(entries)
