"""Identifying recordings: one, or any number."""

import os
from dataclasses import replace
from pathlib import Path

from ulimi.audio.decode import MAX_SECONDS, Source, open_audio, source_name
from ulimi.audio.folders import Unlisted
from ulimi.common.errors import AudioError
from ulimi.inference.options import Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Result

_CUT_SHORT = "the file ends before its header says it does; this is from the part that is there"


def identify_channels(
    recognizer: Recognizer, source: Source, rate: int | None, max_seconds: float = MAX_SECONDS, track: Track = "default"
) -> list[Result]:
    """A result for each channel that has a talker of its own, or one for the whole recording."""
    with open_audio(source, rate, max_seconds=max_seconds) as audio:
        found = recognizer.recognize(audio)
        results = [replace(result, path=source_name(source), channel=channel) for channel, result in found.items()]
        spoken = [result for result in results if result.status != "no_speech"]
        if audio.cut_short and not spoken:
            raise AudioError("it is cut short, before any speech. Copy it again")
    if audio.cut_short:
        spoken = [replace(each, message="; ".join(filter(None, [each.message, _CUT_SHORT]))) for each in spoken]
    return spoken if len(spoken) > 1 else [replace((spoken or results)[0], channel=None)]


def main_side(results: list[Result]) -> Result:
    """One result for a recording: that of the side with the most speech, holding all the sides."""
    longest = max(results, key=lambda result: result.speech_seconds)
    return replace(longest, channels=tuple(results)) if len(results) > 1 else longest


def identify_or_report(
    recognizer: Recognizer, rate: int | None, track: Track, folder: Path, source: Source | Unlisted
) -> list[Result]:
    """One bad file must not stop a batch. Paths are relative to `folder`, since a cluster's workers run elsewhere."""
    if isinstance(source, Unlisted):
        return [Result(path=source.path, status="error", message=source.message)]
    name = source_name(source)
    located = folder / source if isinstance(source, str | os.PathLike) else source
    try:
        return [replace(result, path=name) for result in identify_channels(recognizer, located, rate, track=track)]
    except AudioError as error:
        return [Result(path=name, status="error", message=str(error).replace(str(source_name(located)), str(name), 1))]
