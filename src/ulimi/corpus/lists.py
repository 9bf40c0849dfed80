"""Corpora that are lists: tables, Common Voice, Kaldi directories and NeMo manifests."""

import json
import math
import os
import re
import unicodedata
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.common.languages import tidy
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.tables import SEPARATOR, read_rows, read_text

COLUMNS = {
    "path": ["path", "file file_name filename file_path filepath audio audio_path audio_filepath"],
    "language": ["language lang", "label locale"],
    "speaker": ["speaker speaker_id spk", "client_id"],
    "channel": ["channel"],
    "start": ["start start_time"],
    "end": ["end end_time"],
    "status": ["status"],  # of `identify`
    "source": ["source"],  # a collection or, in a table that `prepare` wrote, a recording
    "collection": ["corpus", "dataset"],
    "source_start": ["source_start"],
}
_NO_SPEAKER = {"", "-", "?", "n/a", "na", "nan", "none", "null", "unknown"}
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")  # or a decimal comma; another time in the table may settle which
_ROUNDING_SECONDS = 0.05


def _locate(name: str, *folders: Path) -> Path:
    """The file that `name` means: the first that exists, whichever system wrote the list."""
    plain = name.replace("\\", "/")
    spellings = dict.fromkeys([name, plain, *(unicodedata.normalize(form, plain) for form in ("NFC", "NFD"))])
    paths = (folder / spelling for folder in folders for spelling in spellings)
    return next((path for path in paths if os.path.exists(path)), folders[0] / plain)  # noqa: PTH110


def _seconds(value: object, where: str) -> float | None:
    """A time in seconds or as h:mm:ss, with a decimal point or comma."""
    if value in (None, ""):
        return None
    try:
        parts = [float(part) for part in str(value).replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or not all(abs(part) < 1e9 for part in parts):
        raise CorpusError(f"{where}: {value!r} is not a time. Give seconds")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def _span(start: object, end: object, where: str) -> tuple[float, float | None]:
    first, last = _seconds(start, where) or 0.0, _seconds(end, where)
    last = None if last == -1 else last
    if first < 0 or (last is not None and last <= first):
        raise CorpusError(f"{where}: it runs from {first:g} s to {end} s. Give a start of 0 or more and a later end")
    return first, last


def _speaker(text: str) -> str | None:
    return None if tidy(text).casefold() in _NO_SPEAKER else tidy(text)


def read_table(table: Path) -> Corpus:
    """Any table. One beside a folder of `clips` is Common Voice's, and old releases have no locale column."""
    common_voice = (table.parent / "clips").is_dir() and table.suffix == ".tsv"
    corpus, unlabelled, locale = Corpus([]), 0, table.resolve().parent.name
    comma_times: dict[str, str] = {}
    for where, row in read_rows(table, COLUMNS, ["path", "speaker"] if _lacks_locale(table) else ["path", "language"]):
        language = tidy(row.get("language", locale))
        if row[SEPARATOR] != ";":  # which spreadsheets use just where the comma is a decimal mark
            comma_times |= {time: where for name in ("start", "end") if "," in (time := row.get(name, ""))}
        if not language and row.get("status"):
            unlabelled += 1
            continue
        if not (row["path"] and language):
            raise CorpusError(f"{where} has no {'language' if row['path'] else 'path'}. Fill it in or delete the row")
        if not (channel := re.fullmatch(r"([0-9]{1,3})([.,]0+)?|", row.get("channel", ""))):
            raise CorpusError(f"{where}: {row['channel']!r} is not a channel. Give 0 for left and 1 for right")
        # `identify` echoes paths as they were typed, so its table may be relative to the working folder.
        folders = [table.parent, *[table.parent / "clips"] * common_voice, *[Path()] * ("status" in row)]
        corpus.clips.append(
            Clip(
                _locate(row["path"], *folders),
                language,
                _speaker(row.get("speaker", "")),
                int(channel[1]) if channel[1] else None,
                *_span(row.get("start"), row.get("end"), where),
                call=row.get("source") if "source_start" in row else None,
                source=tidy(row.get("collection") or ("" if "source_start" in row else row.get("source", ""))) or None,
            )
        )
    if comma_times and all(map(_THOUSANDS.fullmatch, comma_times)):
        time, where = next(iter(comma_times.items()))
        readings = f"{time.replace(',', '.')} s or {time.replace(',', '')} s"
        raise CorpusError(f"{where}: the time {time} could be {readings}. Write one of those")
    if unlabelled:
        corpus.notes.append(f"{table}: left out {counted(unlabelled, 'row')} with no language")
    return corpus


def _lacks_locale(table: Path) -> bool:
    if not (table.parent / "clips").is_dir():
        return False
    header = read_text(table).partition("\n")[0].split("\t")
    return "client_id" in header and not {*header} & {*" ".join(COLUMNS["language"]).split()}


def _kaldi_map(path: Path) -> dict[str, str]:
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.strip().split(maxsplit=1)
        if fields and (len(fields) < 2 or entries.setdefault(fields[0], fields[1]) != fields[1]):
            raise CorpusError(f"{path}, line {number}: each line needs an id of its own and a value. Correct it")
    return entries


def read_kaldi(folder: Path) -> Corpus:
    recordings, languages = _kaldi_map(folder / "wav.scp"), _kaldi_map(folder / "utt2lang")
    speakers = _kaldi_map(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    if commands := [name for name, path in recordings.items() if path.endswith("|")]:
        raise CorpusError(
            f"{folder / 'wav.scp'}: the entry for {commands[0]} is a shell command, which Ulimi never runs. "
            "List the audio files themselves; any format will do"
        )
    segmented = (folder / "segments").exists()
    segments = _kaldi_map(folder / "segments") if segmented else {name: f"{name} 0 -1" for name in recordings}
    clips = []
    for utterance, segment in segments.items():
        where, fields = f"{folder}, utterance {utterance}", segment.split()
        if len(fields) != 3 or fields[0] not in recordings:
            raise CorpusError(f"{where}: its segment needs a recording from wav.scp, a start and an end. Correct it")
        if not tidy(languages.get(utterance, "")):
            raise CorpusError(f"{where} has no language. Add it to utt2lang")
        speaker = speakers.get(utterance, utterance)
        # Kaldi's paths are relative to where its scripts run, which is usually above data/NAME.
        path = _locate(recordings[fields[0]], folder, Path(), folder / "..", folder / "../..")
        speaker_or_none = None if speaker == utterance else _speaker(speaker)
        clips.append(Clip(path, tidy(languages[utterance]), speaker_or_none, None, *_span(fields[1], fields[2], where)))
    return Corpus(clips)


def read_nemo(manifest: Path) -> Corpus:
    clips = []
    for number, line in enumerate(read_text(manifest).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{manifest}, line {number}"
        try:
            entry = {key.casefold(): value for key, value in json.loads(line).items() if value is not None}
            name = str(entry.get("audio_filepath") or entry["file_name"])
            language = tidy(str(entry["language"] if "language" in entry else entry["label"]))
        except (ValueError, KeyError, AttributeError, RecursionError) as error:
            raise CorpusError(f"{where} is not a JSON object with audio_filepath and label. Correct it") from error
        if not language:
            raise CorpusError(f"{where} has an empty label. Fill it in or delete the line")
        start, duration = _seconds(entry.get("offset"), where), _seconds(entry.get("duration"), where)
        # With no offset, the duration is usually the whole file's, rounded.
        end = None if not duration else duration + (_ROUNDING_SECONDS if start is None else start)
        speaker = _speaker(str(entry.get("speaker", entry.get("speaker_id", ""))))
        clips.append(Clip(_locate(name, manifest.parent, Path()), language, speaker, None, *_span(start, end, where)))
    return Corpus(clips)
