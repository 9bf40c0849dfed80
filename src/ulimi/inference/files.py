"""Identifying recordings: one, or any number."""

import os
from dataclasses import replace
from pathlib import Path

from ulimi.audio.decode import MAX_SECONDS, open_tracks
from ulimi.audio.ffmpeg.containers import other_tracks_note
from ulimi.audio.folders import Unlisted
from ulimi.audio.sources import Source, source_name
from ulimi.common.errors import AudioError
from ulimi.inference.listening import listen_to
from ulimi.inference.options import Listen, Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Result

_CUT_SHORT = "the file ends before its header says it does; this is from the part that is there"


def identify_channels(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
    listen: Listen = None,
) -> list[Result]:
    """For each chosen track, a result for each channel that has a talker of its own, or one for the whole track."""
    results = []
    with open_tracks(source, rate, track, max_seconds=max_seconds, fill_gaps=False) as tracks:
        for audio in tracks:
            talkers = _talker_results(listen_to(recognizer, audio, listen))
            notes = [_CUT_SHORT] if audio.cut_short else []
            if audio.track is not None and track == "default":
                notes.append(other_tracks_note(audio.track, audio.track_count))
            for result in talkers:
                results.append(replace(result.with_notes(*notes), path=source_name(source), track=audio.track))
        if any(audio.cut_short for audio in tracks) and all(result.status == "no_speech" for result in results):
            raise AudioError("it is cut short, before any speech. Copy it again")
    return results


def _talker_results(by_channel: dict[int, Result]) -> list[Result]:
    """Channels without speech are left out, and a lone result has no channel number."""
    results = [replace(result, channel=channel) for channel, result in by_channel.items()]
    spoken = [result for result in results if result.status != "no_speech"]
    return spoken if len(spoken) > 1 else [replace((spoken or results)[0], channel=None)]


def main_side(results: list[Result]) -> Result:
    """The result of the channel or track with the most speech, with all of them in `channels`."""
    longest = max(results, key=lambda result: result.total_speech_seconds or result.speech_seconds)
    return replace(longest, channels=tuple(results)) if len(results) > 1 else longest


def identify_or_report(
    recognizer: Recognizer, rate: int | None, track: Track, listen: Listen, folder: Path, source: Source | Unlisted
) -> list[Result]:
    """One bad file must not stop a batch. Paths are relative to `folder`, since a cluster's workers run elsewhere."""
    if isinstance(source, Unlisted):
        return [Result(path=source.path, status="error", message=source.message)]
    name = source_name(source)
    located = folder / source if isinstance(source, str | os.PathLike) else source
    try:
        results = identify_channels(recognizer, located, rate, track=track, listen=listen)
        return [replace(result, path=name) for result in results]
    except AudioError as error:
        return [Result(path=name, status="error", message=str(error).replace(str(source_name(located)), str(name), 1))]
