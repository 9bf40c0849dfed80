"""The hours of speech in each language, with which a batch ends."""

import sys
from collections import Counter, defaultdict
from contextlib import suppress

from ulimi.cli.output import print_table
from ulimi.runtime.result_rows import Row

_SECONDS_IN_AN_HOUR = 3600


class SpeechTally:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._results: Counter[str] = Counter()
        self._first_path: str | None = None
        self._is_batch = False

    def add(self, row: Row) -> None:
        """Count a result's fields, or its cells. One with several languages counts toward the one that it names."""
        self._first_path = self._first_path or row["path"]
        self._is_batch |= row["path"] != self._first_path
        label = str(row.get("language") or row.get("status", ""))
        self._results[label] += 1
        seconds = row.get("total_speech_seconds") or row.get("speech_seconds") or 0
        with suppress(ValueError):  # a spreadsheet may have saved it with a decimal comma, or as a date
            self._seconds[label] += float(str(seconds).replace(",", "."))

    def print(self) -> None:
        """Print the hours on standard error, unless there was only one input."""
        if not self._is_batch:
            return
        rows: list[list[object]] = [["language", "results", "hours of speech"]]
        for label in sorted(self._results, key=lambda label: (-self._seconds[label], label)):
            rows.append([label, self._results[label], f"{self._seconds[label] / _SECONDS_IN_AN_HOUR:.3f}"])
        print_table(rows, sys.stderr)
