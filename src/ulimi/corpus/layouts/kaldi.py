"""Kaldi data directories."""

from dataclasses import replace
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.common.languages import tidy
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.layouts.lists import locate, parse_channel, parse_speaker
from ulimi.corpus.origins import PLAIN_HEADER, Listing, Origin, plain_cells
from ulimi.corpus.tables.text import read_text
from ulimi.corpus.tables.times import checked_span, parse_time


def read_entries(path: Path) -> dict[str, str]:
    """The rest of each line, by its first word."""
    entries: dict[str, str] = {}
    for number, line in read_text(path).filled_lines():
        fields = line.strip().split(maxsplit=1)
        if fields and (len(fields) < 2 or entries.setdefault(fields[0], fields[1]) != fields[1]):
            raise CorpusError(f"{path}, line {number}: each line needs an id of its own and a value. Correct it")
    return entries


def read_speakers(folder: Path) -> dict[str, str]:
    """Speakers by utterance. Kaldi marks an unknown speaker with the utterance's own id, and those are left out."""
    speakers = {}
    if (folder / "utt2spk").exists():
        speakers = read_entries(folder / "utt2spk")
    elif (folder / "spk2utt").exists():
        for speaker, utterances in read_entries(folder / "spk2utt").items():
            speakers |= dict.fromkeys(utterances.split(), speaker)
    return {utterance: speaker for utterance, speaker in speakers.items() if speaker != utterance}


def audio_folders(folder: Path) -> list[Path]:
    """Where a path in `folder`'s lists may start. Kaldi's and lhotse's scripts usually run above data/NAME."""
    return [folder, Path(), folder / "..", folder / "../.."]


def read_kaldi(folder: Path, *, every_row: bool = False) -> Corpus:
    recordings, labels = read_entries(folder / "wav.scp"), folder / "utt2lang"
    languages = read_entries(labels) if labels.exists() or not every_row else {}
    if commands := [name for name, path in recordings.items() if path.endswith("|")]:
        raise CorpusError(
            f"{folder / 'wav.scp'}: the entry for {commands[0]} is a shell command, which Ulimi never runs. "
            "List the audio files themselves; any format will do"
        )
    if (folder / "segments").exists():
        segments = read_entries(folder / "segments")
    else:
        segments = {name: f"{name} 0 -1" for name in recordings}
    speakers = read_speakers(folder)
    listing = Listing("kaldi", folder, PLAIN_HEADER, path_column=PLAIN_HEADER.index("path"))

    corpus = Corpus([])
    for utterance, segment in segments.items():
        where, fields = f"{folder}, utterance {utterance}", segment.split()
        if len(fields) not in (3, 4) or fields[0] not in recordings:
            raise CorpusError(
                f"{where}: its segment needs a recording from wav.scp, a start, an end and at most a channel. "
                "Correct it"
            )
        recording, start, end, *channel = fields
        language = tidy(languages.get(utterance) or languages.get(recording, ""))
        if not (language or every_row):
            raise CorpusError(f"{where} has no language. Add it to utt2lang")
        clip = Clip(
            locate(recordings[recording], audio_folders(folder)),
            language,
            parse_speaker(speakers.get(utterance, "")),
            parse_channel(channel[0], where) if channel else None,
            *checked_span(parse_time(start, where), parse_time(end, where), where),
        )
        cells = plain_cells(utterance, clip.path.absolute(), clip.channel, clip.start, clip.end, clip.speaker, language)
        corpus.clips.append(replace(clip, origin=Origin(listing, 0, cells)))
    if without_audio := [name for name in languages if name not in segments and name not in recordings]:
        count = counted(len(without_audio), "utterance")
        corpus.notes.append(f"{folder / 'utt2lang'}: left out {count} with no audio, such as {without_audio[0]}")
    return corpus
