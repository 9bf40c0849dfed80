"""The hours of speech in each language, with which a batch ends."""

import sys
from collections import Counter, defaultdict

from ulimi.cli.output import print_table
from ulimi.inference.results import Result

_SECONDS_IN_AN_HOUR = 3600


class SpeechTally:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._results: Counter[str] = Counter()
        self._first_path: str | None = None
        self._is_batch = False

    def add(self, result: Result) -> None:
        """A result with several languages counts toward each, by its share."""
        self._first_path = self._first_path or result.path
        self._is_batch |= result.path != self._first_path
        for label, share in (result.mixed or {result.language or result.status: 1.0}).items():
            self._seconds[label] += share * result.speech_seconds
            self._results[label] += 1

    def print(self, *, resumed: bool) -> None:
        """On standard error, and only for more than one input."""
        if not self._is_batch:
            return
        rows: list[list[object]] = [["language", "results", "hours of speech" + " in this run" * resumed]]
        for label, seconds in sorted(self._seconds.items(), key=lambda entry: (-entry[1], entry[0])):
            rows.append([label, self._results[label], f"{seconds / _SECONDS_IN_AN_HOUR:.3f}"])
        print_table(rows, sys.stderr)
