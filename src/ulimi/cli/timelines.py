"""How `segment` writes its timelines: as rows that can be resumed, as a table, or in another tool's format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

from ulimi.cli.destination import Destination
from ulimi.cli.output import complain, print_notes, print_table, printable
from ulimi.common.wording import counted
from ulimi.inference.results import Segment, Timeline, subtitles
from ulimi.runtime import progress
from ulimi.runtime.result_file import open_result_file
from ulimi.runtime.result_rows import Row, RowFormat

if TYPE_CHECKING:
    from ulimi.corpus.spans import Span

Format = Literal["table", "json", "csv", "rttm", "audacity", "vtt", "srt"]
ONE_RECORDING_FORMATS = ("audacity", "vtt", "srt")
"""These have nowhere to put a path."""
_FORMAT_OF_SUFFIX: dict[str, Format] = {".csv": "csv", ".rttm": "rttm", ".vtt": "vtt", ".srt": "srt"}
_COLUMNS = ("path", "start", "end", "channel", "track", "status", "language", "name", "probability", "message")
_SPAN_COLUMNS = ("index", "speaker")
_BATCH_CELL_WIDTH = 9  # a batch is printed a recording at a time, so its columns cannot be measured first


def format_for(output: Path | None) -> Format:
    """Return the format that an output gets unless the user names one."""
    return _FORMAT_OF_SUFFIX.get(output.suffix.lower(), "json") if output else "table"


@dataclass(frozen=True)
class TimelineWriter:
    """Writes the timelines of one run."""

    destination: Destination
    form: Format
    is_batch: bool
    spans: Sequence["Span"] | None = None
    """What the user gave in place of turns. Each has one segment."""

    def write(self, timelines: Callable[[Iterable[str]], Iterable[Timeline]], settings: dict[str, Any]) -> bool:
        """Write the timeline of each input that an earlier run did not finish. Return whether any is an error."""
        path, counts = self.destination.path, {"segments": 0, "errors": 0}

        def reported(finished: Iterable[str]) -> Iterator[Timeline]:
            for timeline in progress.track(timelines(finished), "Segmenting", None):
                counts["segments"] += len(timeline.segments)
                if timeline.error:
                    counts["errors"] += 1
                    complain(timeline.error)
                elif not timeline.segments and self.spans is None:
                    print_notes([f"{timeline.path} holds no speech"])
                yield timeline

        with progress.show_progress() if path else nullcontext():
            if path and self.destination.can_resume:
                with open_result_file(path, self._row_format, settings, resume=self.destination.resume) as file:
                    for timeline in reported(file.finished):
                        for row in self._rows(timeline) or [_lone_row(timeline)]:
                            file.append(row)
                print_notes(file.notes)
            else:
                with self.destination.open_stream() as stream:
                    self._write_stream(reported(()), stream)
        if path:
            print_notes([f"wrote {counted(counts['segments'], 'segment')} to {path}"])
        return counts["errors"] > 0

    @property
    def _row_format(self) -> RowFormat:
        kind: Literal["csv", "json"] = "csv" if self.form == "csv" else "json"
        if self.spans:
            return RowFormat(kind, (*_COLUMNS, *_SPAN_COLUMNS), part_columns=("index",))
        return RowFormat(kind, _COLUMNS, part_columns=("track", "channel", "start"))

    def _rows(self, timeline: Timeline) -> list[Row]:
        rows = [{"path": timeline.path, **asdict(each), "name": each.name} for each in timeline.segments]
        for index, (row, span) in enumerate(zip(rows, self.spans or (), strict=False)):
            row.update(index=index, speaker=span.speaker)
        return [*rows]

    def _write_stream(self, timelines: Iterable[Timeline], stream: TextIO) -> None:
        if self.form == "csv":
            stream.write(self._row_format.header())
        recordings: set[str] = set()
        for timeline in (each for each in timelines if not each.error):
            segments, name = timeline.segments, _recording_name(str(timeline.path), recordings)
            if self.form in ("json", "csv"):
                stream.writelines(map(self._row_format.line, self._rows(timeline)))
            elif self.form in ("vtt", "srt"):
                stream.write(subtitles(segments, self.form))
            elif self.form != "table":
                stream.writelines(
                    f"{each.rttm(name) if self.form == 'rttm' else each.audacity()}\n" for each in segments
                )
            elif segments:
                print_table(self._table(timeline)[bool(recordings) :], stream)
            if segments:
                recordings.add(name)

    def _table(self, timeline: Timeline) -> list[Sequence[object]]:
        """Return a header, and a row for each segment."""
        segments = timeline.segments
        columns: dict[str, Sequence[object]] = {
            "start": [f"{each.start:.2f}" for each in segments],
            "end": [f"{each.end:.2f}" for each in segments],
            "channel": [each.channel for each in segments],
            "language": [_shown_language(each) for each in segments],
            "probability": [f"{each.probability:.2f}" for each in segments],
        }
        if self.spans and any(span.speaker for span in self.spans):
            columns["speaker"] = [span.speaker for span in self.spans]
        if self.is_batch or any(each.track is not None for each in segments):
            columns["track"] = [each.track for each in segments]
        if not self.is_batch:
            return [[*columns], *zip(*columns.values(), strict=True)]
        columns["path"] = [timeline.path] * len(segments)
        rows = [[*columns], *zip(*columns.values(), strict=True)]
        widths = [max(len(heading), _BATCH_CELL_WIDTH) for heading in columns]
        return [[f"{'' if cell is None else cell:<{n}}" for cell, n in zip(row, widths, strict=True)] for row in rows]


def _shown_language(segment: Segment) -> str:
    return f"{segment.language} ({segment.status})" if segment.language and segment.status != "ok" else segment.label


def _lone_row(timeline: Timeline) -> Row:
    """Return the row by which a resumed run knows of a recording that has no segments."""
    status = "error" if timeline.error else "no_speech"
    return {"path": timeline.path, "status": status, "language": None, "message": timeline.error}


def _recording_name(path: str, taken: set[str]) -> str:
    """Return RTTM's name for a recording: its stem or, where an earlier one has that, its whole path."""
    stem = printable(Path(path).stem)
    return printable(path) if stem in taken else stem
