"""The stretches of a recording that another tool has found: subtitles, a diariser's turns, or a transcript."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.extras import require_extra
from ulimi.common.wording import listed
from ulimi.corpus.tables.text import TextFile, is_missing, list_suffix, read_text

_SUFFIXES = (".srt", ".vtt", ".rttm", ".json")
_RTTM_FIELDS = 8  # up to the speaker
_RTTM_TYPE = re.compile(r"[A-Z/_-]+")
_CUE_TIMES = re.compile(r"[\d:.,]*\d:\d[\d:.,]*\s*[-–—]+\s*>")


class Span(NamedTuple):
    """A stretch of a recording, in seconds."""

    start: float
    end: float
    speaker: str | None = None
    channel: int | None = None
    """Channels count from 0. None is whichever has the most speech in the stretch."""


Spans = str | os.PathLike[str] | Iterable[Any]
"""A file of spans, or pairs of a start and an end, or dicts or objects that have a `start` and an `end`."""


def read_spans(spans: Spans, recording: str | None = None) -> list[Span]:
    """Return the spans in the order given. The path of the `recording` chooses among those that an RTTM file has."""
    if not isinstance(spans, str | os.PathLike):
        return [_span_of(each, f"span {number}") for number, each in enumerate(spans, 1)]
    path, suffix = Path(spans), list_suffix(Path(spans))
    if suffix not in _SUFFIXES:
        raise UsageError(f"{path} has no suffix that says its format. End its name with {' or '.join(_SUFFIXES)}")
    text = read_text(path, save_as="UTF-8")
    if suffix == ".rttm":
        return _read_rttm(path, text, recording)
    return _read_transcript(path, text) if suffix == ".json" else _read_subtitles(path, text)


def _checked(start: Any, end: Any, where: str, speaker: object = None) -> Span:
    try:
        start, end = float(start), float(end)
    except (TypeError, ValueError, OverflowError):
        raise CorpusError(f"{where} has no start and end in seconds. Give both, as numbers") from None
    if not 0 <= start <= end < math.inf:
        raise CorpusError(f"{where} runs from {start:g} s to {end:g} s. Give a start from 0, and a later end")
    return Span(start, end, None if speaker is None else str(speaker))


def _span_of(item: Any, where: str) -> Span:
    if isinstance(item, Span):
        return _checked(item.start, item.end, where, item.speaker)._replace(channel=item.channel)
    if isinstance(item, tuple | list) and len(item) == 2:
        return _checked(item[0], item[1], where)
    names = "start", "end", "speaker"
    start, end, speaker = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in names)
    return _checked(start, end, where, speaker)


def _read_transcript(path: Path, text: TextFile) -> list[Span]:
    """Read the `segments` that Whisper and WhisperX write, or a bare list of them."""
    try:
        transcript = json.loads("".join(text.lines))
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{path} is not JSON ({error}). Give the file as the transcriber wrote it") from error
    segments = transcript.get("segments") if isinstance(transcript, dict) else transcript
    if not isinstance(segments, list):
        raise CorpusError(f"{path} has no list of segments. Give the JSON that Whisper or WhisperX writes")
    return [_span_of(each, f"{path}, segment {number}") for number, each in enumerate(segments, 1)]


def _read_subtitles(path: Path, text: TextFile) -> list[Span]:
    require_extra("subtitles", "Reading subtitles")
    import pysubs2

    lines = list(text.filled_lines())
    kind = "vtt" if lines and lines[0][1].startswith("WEBVTT") else "srt"
    spans = []
    # The library gets one cue at a time. Given them all, it would pass over one whose times are mistyped, and take
    # any text with two times in it for a cue.
    for number, line in lines:
        if _CUE_TIMES.match(line.lstrip("-")) or ("-->" in line and line[0].isdigit() and ":" in line):
            where = f"{path}, line {number}"
            cues = pysubs2.SSAFile.from_string(line, kind)
            if not cues or line.startswith("-"):
                example = "00:01:02.500" if kind == "vtt" else "00:01:02,500"
                raise CorpusError(f"{where}: the times {line!r:.60} cannot be read. Write each as {example}")
            spans.append(_checked(cues[0].start / 1000, cues[0].end / 1000, where))
    if lines and not spans and kind == "srt":
        raise CorpusError(f"{path} has no cue with times such as 00:00:01,000 --> 00:00:02,500. Give SRT or WebVTT")
    return spans


def _rttm_turns(path: Path, text: TextFile) -> Iterator[tuple[str, str, Span]]:
    """Yield the recording, the channel and the span of each SPEAKER line."""
    for number, line in text.filled_lines():
        fields, where = line.split(), f"{path}, line {number}"
        is_turn = fields[0].upper() == "SPEAKER"
        if line.startswith((";", "#")) or (not is_turn and _RTTM_TYPE.fullmatch(fields[0])):
            continue
        try:
            start, duration = (float(field.replace(",", ".")) for field in fields[3:5])
            is_turn = is_turn and len(fields) >= _RTTM_FIELDS and fields[5].startswith("<")
        except ValueError:
            is_turn = False
        if not is_turn:
            raise CorpusError(f"{where} is not RTTM. Write it as: SPEAKER call 1 START DURATION <NA> <NA> NAME")
        speaker = None if is_missing(fields[7].strip("<>")) else fields[7]
        yield fields[1], fields[2], _checked(start, round(start + duration, 6), where, speaker)


def _read_rttm(path: Path, text: TextFile, recording: str | None) -> list[Span]:
    turns = list(_rttm_turns(path, text))
    if len(names := list(dict.fromkeys(name for name, _, _ in turns))) > 1:
        own = "_".join(Path(recording or "").stem.split())
        if own not in names:
            raise CorpusError(
                f"{path} has the turns of {listed(names, 3)}, and of no recording named {own!r}. Keep one's lines"
            )
        turns = [turn for turn in turns if turn[0] == own]
    # A diariser writes one number on every line, whatever it heard. So the field counts only where it varies.
    channels = {channel for _, channel, _ in turns}
    if len(channels) == 1 or not all(map(str.isdecimal, channels)):
        return [span for _, _, span in turns]
    first = 0 if "0" in channels else 1
    return [span._replace(channel=int(channel) - first) for _, channel, span in turns]
