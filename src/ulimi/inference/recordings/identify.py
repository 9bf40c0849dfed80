"""From a recording to its result, top to bottom: open it, hear each talker's turns, and sum them up."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import MAX_SECONDS, Audio, open_tracks
from ulimi.audio.excerpts import SeekError
from ulimi.audio.ffmpeg.containers import other_tracks_note
from ulimi.audio.folders import Unlisted
from ulimi.audio.sources import Source, source_name
from ulimi.common.errors import AudioError
from ulimi.decision.candidates import Posterior
from ulimi.decision.turns import state_logs
from ulimi.inference.ensemble import Evidence
from ulimi.inference.options import Listen, Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.batch import ListRow, attempt
from ulimi.inference.recordings.search import turns_by_channel, turns_of
from ulimi.inference.recordings.speech_samples import SAMPLE_SECONDS, Sample, SeekingSampler, scan
from ulimi.inference.recordings.talkers import Talkers
from ulimi.inference.results import Result
from ulimi.inference.turns import Turn, sampled_turns, summary

WHOLE_SECONDS = 240.0
"""By default, a talker with up to this much speech is heard whole. Sampling less would save little."""
_MIN_SAMPLES = 24  # however a fifth of the speech is scattered, all of them miss it at most once in 200 times
_MAX_SAMPLES = 96
_USUAL_SAMPLE_SECONDS = 0.7 * SAMPLE_SECONDS  # of a scan's parts, at the least
_LEAST_LEFT_SECONDS = 1.0  # of `listen`, for another sample to be worth hearing
_SURE_PROBABILITY = 0.9  # of the language, or of none of the candidates
_STRAY_NATS = 3.0  # a sample that favours another state by this much is a stray
_SAMPLES_A_STRAY = 36  # a fifth in another language almost never gives fewer strays than one in this many
_CUT_SHORT = "the file ends before its header says it does; this is from the part that is there"


def identify_channels(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
    listen: Listen = None,
    channel: int | None = None,
    start: float = 0.0,
    end: float | None = None,
) -> list[Result]:
    """For each chosen track, a result for each talker, or for the one on `channel` alone.

    Only the part from `start` to `end` is heard. They are seconds as a player shows them.
    """
    results, is_part = [], bool(start or end)
    with open_tracks(source, rate, track, max_seconds=max_seconds, fill_gaps=is_part) as tracks:
        for audio in tracks:
            by_channel = _hear(recognizer, audio, listen, channel, start, end)
            notes = [*audio.remarks, *[_CUT_SHORT] * audio.cut_short]
            if audio.track is not None and track == "default":
                notes.append(other_tracks_note(audio.track, audio.track_count))
            for result in _talker_results(by_channel, channel):
                results.append(replace(result.with_notes(*notes), path=source_name(source), track=audio.track))
        if any(audio.cut_short for audio in tracks) and all(result.status == "no_speech" for result in results):
            raise AudioError("it is cut short, before any speech. Copy it again")
    return [recognizer.or_fallback(result) for result in results]


def _hear(
    recognizer: Recognizer, audio: Audio, listen: Listen, only: int | None, start: float, end: float | None
) -> dict[int, Result]:
    """A result for each talker's channel: from all of the speech, or from samples if there is much."""
    method = recognizer.ensemble.recipe.speech
    if listen != "all" and not (start or end or audio.is_short(max(listen or 0, WHOLE_SECONDS))):  # noqa: SIM102
        if sought := _seek(recognizer, audio, listen, only):
            return sought
    talkers = replace(Talkers.choose(audio, distinct_channels(audio, start, end), only), start=start, end=end)
    if listen == "all":
        return {channel: summary(recognizer, own) for channel, own in turns_by_channel(recognizer, talkers).items()}
    most_samples = math.ceil(listen / _USUAL_SAMPLE_SECONDS) if listen else _MAX_SAMPLES
    return {
        channel: summary(recognizer, turns_of(recognizer, kept.windows))
        if kept.is_whole
        else _hear_samples(recognizer, kept.samples(), listen)
        for channel, kept in scan(talkers, method, listen or WHOLE_SECONDS, most_samples).items()
    }


def _seek(recognizer: Recognizer, audio: Audio, listen: float | None, only: int | None) -> dict[int, Result] | None:
    """The results of a long recording from samples that are reached by seeking, or None if it must be read through."""
    method, min_seconds = recognizer.ensemble.recipe.speech, max(listen or 0, WHOLE_SECONDS)
    try:
        with audio.excerpts(longer_than=min_seconds) as excerpts:
            sampler = SeekingSampler(audio, excerpts, method, only)
            if not sampler.has_more_speech_than(min_seconds):
                return None
            return {
                channel: _hear_samples(recognizer, sampler.samples(channel), listen) for channel in sampler.channels
            }
    except SeekError:
        return None


def _hear_samples(recognizer: Recognizer, samples: Iterable[Sample], most_seconds: float | None) -> Result:
    """The result from `most_seconds` of samples or, with None, from as many as it takes."""
    evidence, posteriors, faults = list[Evidence](), list[Posterior](), list[str]()
    left, total = most_seconds or math.inf, 0.0
    for window, total in samples:  # noqa: B007 - the last estimate is the best
        evidence.append(recognizer.extract(window.excerpt(left) if left < window.seconds else window))
        posteriors.append(recognizer.score(evidence[-1:]))
        faults += filter(None, [recognizer.rate_fault(window)])
        left -= window.seconds
        if left < _LEAST_LEFT_SECONDS or (most_seconds is None and _are_enough(recognizer, evidence, posteriors)):
            break
    if len(faults) > len(evidence) / 2:
        turns = [Turn.faulty(recognizer, faults[0], sum(each.seconds for each in evidence))]
    else:
        turns = sampled_turns(recognizer, evidence, posteriors) if evidence else []
    result = summary(recognizer, turns)
    if result.speech_seconds >= round(total, 2):
        return result
    note = f"heard {result.speech_seconds:.0f} s of about {total:.0f} s of speech; --listen all hears everything"
    return replace(result, total_speech_seconds=round(total, 2)).with_notes(note)


def _are_enough(recognizer: Recognizer, evidence: Sequence[Evidence], posteriors: Sequence[Posterior]) -> bool:
    """Whether the samples agree on one state and are sure of it, or as many have been heard as is useful."""
    if not _MIN_SAMPLES <= len(evidence) < _MAX_SAMPLES:
        return len(evidence) >= _MAX_SAMPLES
    together = state_logs(recognizer.score(evidence))
    strays = sum(logs.max() - logs[together.argmax()] > _STRAY_NATS for logs in map(state_logs, posteriors))
    return bool(math.exp(together.max()) >= _SURE_PROBABILITY and strays * _SAMPLES_A_STRAY <= len(evidence))


def _talker_results(by_channel: dict[int, Result], only: int | None) -> list[Result]:
    """Channels without speech are left out, and a lone result has no channel number unless one was asked for."""
    results = [replace(result, channel=channel) for channel, result in by_channel.items()]
    spoken = [result for result in results if result.status != "no_speech"]
    return spoken if len(spoken) > 1 else [replace((spoken or results)[0], channel=only)]


def main_side(results: list[Result]) -> Result:
    """The result of the channel or track with the most speech, with all of them in `channels`."""
    longest = max(results, key=lambda result: result.total_speech_seconds or result.speech_seconds)
    return replace(longest, channels=tuple(results)) if len(results) > 1 else longest


def identify_or_report(
    recognizer: Recognizer,
    rate: int | None,
    track: Track,
    listen: Listen,
    channel: int | None,
    folder: Path,
    source: Source | ListRow | Unlisted,
) -> list[Result]:
    """Do as `identify_channels` does for one input of a batch, in which a bad file gets an error result."""
    if isinstance(source, Unlisted):
        return [Result(path=source.path, status="error", message=source.message)]
    where: dict[str, Any] = {}
    work = functools.partial(identify_channels, recognizer, rate=rate, track=track, listen=listen, channel=channel)
    if isinstance(source, ListRow):
        where = {"index": source.index, "start": source.start, "end": source.end}
        own = {"track": source.track, "channel": source.channel, "start": source.start, "end": source.end}
        given: dict[str, Any] = {name: value for name, value in own.items() if value is not None}
        work, source = functools.partial(work, **given), source.source
    found = attempt(work, folder, source)
    if isinstance(found, Unlisted):
        return [Result(path=found.path, status="error", message=found.message, **where)]
    return [replace(result, path=source_name(source), **where) for result in found]
