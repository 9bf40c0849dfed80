"""A recording's timeline: each talker's turns, with their times."""

from collections.abc import Iterator

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import MAX_SECONDS, Audio, open_tracks
from ulimi.audio.sources import Source
from ulimi.inference.options import Track
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Segment
from ulimi.inference.search import turns_by_channel
from ulimi.inference.talkers import Talkers
from ulimi.inference.turns import Turn
from ulimi.runtime.executor import open_executor

_BRIDGE_SECONDS = 2.0  # a pause up to this long is part of the talk around it


def segment(
    recognizer: Recognizer,
    source: Source,
    rate: int | None,
    max_seconds: float = MAX_SECONDS,
    track: Track = "default",
    jobs: int | None = 1,
    channel: int | None = None,
) -> list[Segment]:
    """Open a recording, and return its `segment_tracks`."""
    with open_tracks(source, rate, track, max_seconds=max_seconds) as tracks:
        return segment_tracks(recognizer, tracks, jobs, channel)


def segment_tracks(
    recognizer: Recognizer, tracks: list[Audio], jobs: int | None = 1, channel: int | None = None
) -> list[Segment]:
    """The segments of every talker of every track, or of `channel` alone, in order of their starts.

    The calling thread decodes and finds the speech, in one unbroken pass, while the jobs score it. So the timeline is
    the same for any number of them.
    """
    segments: list[Segment] = []
    with open_executor(jobs, device=recognizer.ensemble.device) as executor:
        for audio in tracks:
            talkers = Talkers.choose(audio, distinct_channels(audio), channel)
            # Beside the thread that decodes, even one worker would take a second core.
            by_channel = turns_by_channel(recognizer, talkers, None if jobs == 1 else executor)
            spoken = {number: turns for number, turns in by_channel.items() if turns}
            for number, turns in spoken.items():
                for turn in turns:
                    segments += _segments(recognizer, turn, number if len(spoken) > 1 else channel, audio.track)
    return sorted(segments, key=lambda segment: segment.start)


def _segments(recognizer: Recognizer, turn: Turn, channel: int | None, track: int | None) -> Iterator[Segment]:
    """A turn as one segment, or as several where it has long pauses."""
    result, spans = turn.result(recognizer), turn.spans
    probability = round(max(result.probabilities.values()), 4)
    for talk in np.split(spans, np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _BRIDGE_SECONDS) + 1):
        start, end = round(float(talk[0, 0]), 2), round(float(talk[-1, 1]), 2)
        yield Segment(start, end, result.language, probability, channel, result.status, track)
