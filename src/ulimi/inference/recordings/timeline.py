"""A recording's timeline: each talker's turns, with their times."""

import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import MAX_SECONDS, Audio, open_tracks
from ulimi.audio.folders import Unlisted
from ulimi.audio.sources import Source, source_name
from ulimi.common.errors import UsageError
from ulimi.corpus.spans import Span
from ulimi.inference.options import Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.batch import attempt
from ulimi.inference.recordings.search import turns_by_channel
from ulimi.inference.recordings.spans import turns_by_span
from ulimi.inference.recordings.talkers import Talkers
from ulimi.inference.results import Segment, Timeline
from ulimi.inference.turns import Turn, summary
from ulimi.runtime.executor import Executor, open_executor

_BRIDGE_SECONDS = 2.0  # a pause up to this long is part of the talk around it


def segment(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
    jobs: int | None = 1,
    channel: int | None = None,
    spans: Sequence[Span] | None = None,
) -> list[Segment]:
    """Open a recording, and return its `segment_tracks`."""
    with open_tracks(source, rate, track, max_seconds=max_seconds) as tracks:
        return segment_tracks(recognizer, tracks, jobs, channel, spans)


def segment_or_report(
    recognizer: Recognizer,
    rate: int | None,
    track: Track,
    channel: int | None,
    jobs: int | None,
    folder: Path,
    source: Source | Unlisted,
) -> Timeline:
    """Do as `segment` does for one input of a batch, in which a bad file gets an error."""
    if isinstance(source, Unlisted):
        return Timeline(source.path, [], source.message)
    work = functools.partial(segment, recognizer, rate=rate, track=track, jobs=jobs, channel=channel)
    found = attempt(work, folder, source)
    if isinstance(found, Unlisted):
        return Timeline(found.path, [], found.message)
    return Timeline(source_name(source), found)


def segment_tracks(
    recognizer: Recognizer,
    tracks: list[Audio],
    jobs: int | None = 1,
    channel: int | None = None,
    spans: Sequence[Span] | None = None,
) -> list[Segment]:
    """The segments of every talker of every track, or of `channel` alone, in order of their starts.

    With `spans`, there is one segment for each of those instead, in their order.
    The calling thread decodes and finds the speech, in one unbroken pass, while the jobs score it. So the timeline is
    the same for any number of them.
    """
    segments: list[Segment] = []
    with open_executor(jobs, device=recognizer.ensemble.device) as executor:
        # Beside the thread that decodes, even one worker would take a second core.
        workers = None if jobs == 1 else executor
        if spans is not None:
            if len(tracks) > 1:
                raise UsageError("spans are those of one track. Give its number, in place of all")
            return _name_spans(recognizer, tracks[0], spans, channel, workers)
        for audio in tracks:
            talkers = Talkers.choose(audio, distinct_channels(audio), channel)
            for remark in audio.remarks:  # a segment has no message
                logging.getLogger("ulimi").warning(remark)
            by_channel = turns_by_channel(recognizer, talkers, workers)
            spoken = {number: turns for number, turns in by_channel.items() if turns}
            for number, turns in spoken.items():
                for turn in turns:
                    segments += _segments(recognizer, turn, number if len(spoken) > 1 else channel, audio.track)
    return sorted(segments, key=lambda segment: segment.start)


def _name_spans(
    recognizer: Recognizer, audio: Audio, spans: Sequence[Span], only: int | None, executor: Executor | None
) -> list[Segment]:
    """A segment for each span, from the channel that it names or else from the one with the most speech in it."""
    talkers, segments = Talkers.choose(audio, distinct_channels(audio), only), []
    has_sides = len(talkers.channels) > 1
    for span, by_channel in zip(spans, turns_by_span(recognizer, talkers, spans, executor), strict=True):
        seconds = {number: sum(turn.seconds for turn in turns) for number, turns in by_channel.items()}
        is_named = has_sides and span.channel in talkers.channels
        channel = span.channel if is_named else max(seconds, key=seconds.__getitem__, default=None)
        result = recognizer.or_fallback(summary(recognizer, [] if channel is None else by_channel.get(channel, [])))
        probability, side = round(max(result.probabilities.values(), default=0.0), 4), channel if has_sides else only
        segments.append(Segment(span.start, span.end, result.language, probability, side, result.status, audio.track))
    return segments


def _segments(recognizer: Recognizer, turn: Turn, channel: int | None, track: int | None) -> Iterator[Segment]:
    """A turn as one segment, or as several where it has long pauses."""
    result, spans = recognizer.or_fallback(turn.result(recognizer)), turn.spans
    probability = round(max(result.probabilities.values()), 4)
    for talk in np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _BRIDGE_SECONDS) + 1):
        start, end = round(float(talk[0, 0]), 2), round(float(talk[-1, 1]), 2)
        yield Segment(start, end, result.language, probability, channel, result.status, track)
