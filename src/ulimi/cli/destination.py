"""Where the rows of `identify` and `segment` go: standard output, a plain file, or a file that can be resumed."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ulimi.cli import rows
from ulimi.cli.hours import SpeechTally
from ulimi.cli.output import print_notes
from ulimi.common.errors import UsageError
from ulimi.common.wording import counted
from ulimi.inference.options import Listen, RecognitionKeywords, Track
from ulimi.inference.results import Result
from ulimi.runtime import progress
from ulimi.runtime.result_file import open_result_file, refuse_existing

if TYPE_CHECKING:
    from ulimi.model.model import Model

Results = Callable[[Iterable[str]], Iterable[Result]]
"""Gives the results of every input but the paths in its argument, which an earlier run finished."""


@dataclass(frozen=True)
class Destination:
    """An output for results. Making one touches no file, but refuses any that could not be written without loss."""

    path: Path | None
    """None is standard output."""
    form: str
    resume: bool

    def __post_init__(self) -> None:
        if self.resume and not self.can_resume:
            raise UsageError("--resume needs a file of CSV or JSON. Give one with --output")
        if self.path and not self.resume:
            refuse_existing(self.path)

    @property
    def can_resume(self) -> bool:
        return (
            self.form in ("csv", "json") and self.path is not None and (self.path.is_file() or not self.path.exists())
        )

    def write(self, results: Results, writer: rows.ResultWriter, settings: dict[str, Any] | None) -> Counter[str]:
        """Write each result as it comes, and count their statuses.

        `settings` are what a resumed run must repeat. None is for a live stream, which cannot be resumed.
        """
        statuses: Counter[str] = Counter()
        tally = SpeechTally()
        with progress.show_progress() if self.path else nullcontext():
            if settings and self.path and self.can_resume:
                settings = settings | {"--top": writer.top if self.form == "csv" else None}
                with open_result_file(self.path, writer.row_format, settings, resume=self.resume) as file:
                    for result in progress.track(results(file.finished), "Identifying", None):
                        if file.append(writer.row(result)):
                            statuses[result.status] += 1
                print_notes(file.notes)
                for _, stored in file.rows():  # the earlier runs' rows belong to the batch too
                    if "path" in stored.values:
                        tally.add(stored.values)
            else:
                with self.open_stream() as stream:
                    stream.write(writer.header())
                    for result in progress.track(results(()), "Identifying", None):
                        stream.write(writer.line(result))
                        statuses[result.status] += 1
                        tally.add(vars(result))
        if self.path:
            counts = "".join(f", {count} {status}" for status, count in statuses.most_common())
            print_notes([f"wrote {counted(statuses.total(), 'result')} to {self.path}{counts}"])
        if settings:
            tally.print()
        return statuses

    def open_stream(self) -> AbstractContextManager[TextIO]:
        if not self.path:
            return nullcontext(sys.stdout)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return self.path.open("a", buffering=1, encoding="utf-8", newline="\n")


def run_settings(
    model: "Model", options: RecognitionKeywords, track: Track, listen: Listen = None, channel: int | None = None
) -> dict[str, Any]:
    """Collect all that decides a batch's results, so that two spellings of one option compare equal."""
    recognizer = model.recognizer(**options)
    shares = [round(math.exp(log_prior), 9) for log_prior in recognizer.candidates.log_priors]
    return {
        "the model": model.fingerprint,
        "--effort": model.effort,
        "--languages": recognizer.labels if len(recognizer.labels) < len(model.languages) else None,
        "--prior": dict(zip(recognizer.labels, shares, strict=True)) if len(set(shares)) > 1 else None,
        "--closed-set": recognizer.candidates.closed,
        "--min-probability": recognizer.min_probability,
        "--track": track,
        "--channel": channel,
        "--listen": listen,
        "--shortest-turn": recognizer.shortest_turn,
        "--codes": options.get("codes"),
        "--fallback": recognizer.fallback,
    }
