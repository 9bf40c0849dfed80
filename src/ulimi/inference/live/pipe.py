"""Verdicts for audio on a pipe: a `Stream` for each talker of each chosen track, as a file has a result for each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ulimi.audio.channels import TalkerSplitter
from ulimi.audio.ffmpeg.containers import other_tracks_note
from ulimi.audio.live import LiveBlock, PipeDecoder, raw_format
from ulimi.audio.raw import Encoding
from ulimi.audio.sources import why_unreadable
from ulimi.common.errors import AudioError
from ulimi.inference.live.stream import Stream
from ulimi.inference.options import Track
from ulimi.inference.results import Verdict

StreamFactory = Callable[[int], Stream]
"""A function that makes a stream for a sample rate."""
_STANDARD_INPUT = 0


class _TrackStreams:
    """The streams of one track. A channel without speech is reported only if no channel has any."""

    def __init__(self, new_stream: StreamFactory, first: LiveBlock) -> None:
        self._splitter = TalkerSplitter(first.rate, first.layout)
        self._streams = [new_stream(first.rate) for _ in range(self._splitter.signals)]
        self._reported = [stream.verdict for stream in self._streams]

    @property
    def done(self) -> bool:
        return all(self._streams[signal].done for signal in self._splitter.distinct or [0])

    def feed(self, block: LiveBlock) -> Iterator[Verdict]:
        for stream, samples in zip(self._streams, self._splitter.feed(block.samples), strict=True):
            stream.feed(samples)
        yield from self._new_verdicts()

    def finish(self) -> Iterator[Verdict]:
        for stream in self._streams:
            stream.finish()
        yield from self._new_verdicts()

    def _new_verdicts(self) -> Iterator[Verdict]:
        verdicts = [stream.verdict for stream in self._streams]
        any_speech = any(verdict.status != "no_speech" for verdict in verdicts)
        for signal, (verdict, reported) in enumerate(zip(verdicts, self._reported, strict=True)):
            if verdict is reported:
                continue
            if verdict.status != "no_speech":
                noted = verdict.with_notes(*self._splitter.remarks) if verdict.final else verdict
                yield replace(noted, channel=signal if len(self._splitter.distinct) > 1 else None)
            elif signal == 0 and not any_speech:
                yield verdict
        self._reported = verdicts


def pipe_verdicts(
    new_stream: StreamFactory,
    name: str,
    rate: int | None = None,
    encoding: Encoding | None = None,
    track: Track = "default",
) -> Iterator[Verdict]:
    """Yield each new verdict, until the pipe ends or every talker has a final one.

    `name` is a path, or "-" for standard input. `rate` and `encoding` describe raw samples; a header overrules them.
    """
    raw = raw_format(Path(name).suffix.lower(), rate, encoding)
    try:
        with open(_STANDARD_INPUT if name == "-" else name, "rb", closefd=name != "-") as pipe:
            decoder = PipeDecoder(pipe, raw, track)
            for number, verdict in _track_verdicts(new_stream, decoder):
                stage = "changed" if verdict.changed else "final" if verdict.final else "so far"
                notes = [f"{stage}, at {verdict.call_seconds:.1f} s", verdict.message or ""]
                several = decoder.track_count > 1
                if several and track == "default" and verdict.final:
                    notes.append(other_tracks_note(number, decoder.track_count))
                yield replace(verdict, path=name, track=number if several else None, message=None).with_notes(*notes)
    except OSError as error:
        raise AudioError(f"{name}: {why_unreadable(error)}") from error
    except AudioError as error:
        raise type(error)(f"{name}: {error}") from error


def _track_verdicts(new_stream: StreamFactory, decoder: PipeDecoder) -> Iterator[tuple[int, Verdict]]:
    """Yield each new verdict, after the number of its track."""
    tracks: dict[int, _TrackStreams] = {}
    for block in decoder:
        if block.track not in tracks:
            tracks[block.track] = _TrackStreams(new_stream, block)
        yield from ((block.track, verdict) for verdict in tracks[block.track].feed(block))
        if len(tracks) == len(decoder.tracks) and all(streams.done for streams in tracks.values()):
            break
    for number in decoder.tracks or [0]:
        verdicts = tracks[number].finish() if number in tracks else [Verdict(status="no_speech", final=True)]
        yield from ((number, verdict) for verdict in verdicts)
