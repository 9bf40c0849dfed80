"""Where in its recording a list's row lies: the start, end and duration columns, in any usual spelling and unit."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from ulimi.common.errors import CorpusError
from ulimi.corpus.tables.text import Row, Table, heading_key, is_missing

Span = tuple[float, float | None]
"""Start and end in seconds. An end of None is the end of the file."""

_UNIT_NAMES = {
    1.0: "s sec secs second seconds ssmsec",
    1e-3: "ms msec msecs millis millisecond milliseconds",
    1e-6: "us usec μs microseconds",
    1e-2: "cs centiseconds",
    60.0: "min mins minute minutes",
    3600.0: "hours",
}
_SECONDS_PER_UNIT = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_SAMPLES, _FRAMES = ("sample", "samples", "samp"), ("frame", "frames")
_UNIT = "|".join([*_SECONDS_PER_UNIT, *_SAMPLES, *_FRAMES])
_CLOCK_FORMAT = "hms|(?:h+m+|mm)ss(?:ms|s+|f+|m+)?|timecode"

_MEANINGS = {
    "start": "start begin beginning onset tmin xmin from",
    "end": "end stop finish tmax xmax until to",
    "duration": "duration dur length len",
    "offset": "offset",  # the start beside a duration, as in NeMo, but the end beside an onset
}
_MEANING_OF_STEM = {stem: meaning for meaning, stems in _MEANINGS.items() for stem in stems.split()}
_HEADING = re.compile(
    rf"(?:segment|seg|utterance|utt|clip|audio|speech|turn|time|t|(?P<unit_before>{_UNIT}))??"
    rf"(?P<stem>{'|'.join(_MEANING_OF_STEM)})(?:time|timestamp|ts|pos|position|at|offset)??"
    rf"(?:in)?(?:(?P<unit_after>{_UNIT})|{_CLOCK_FORMAT})?"
)

_VALUE = re.compile(r"(?P<number>[0-9.,:' \xa0\u202f]+?(?:e[-+]?[0-9]+)?)\s*(?P<unit>[a-zμ]*)")
_GROUPED = {
    ",": re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?"),
    ".": re.compile(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?"),
}
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9])[' \xa0\u202f](?=[0-9]{3}(?![0-9]))")
_END_OF_FILE = re.compile(r"-1(?:[.,]0*)?")  # Kaldi's mark
_MAX_CHARACTERS = 50
_MAX_VALUE = 1e13
_SECONDS_IN_A_DAY = 86400
_ROUNDING_SECONDS = 0.05  # added to a duration with no start, which is usually the whole file's, rounded
_TOLERANCE_SECONDS = 1.0  # two columns may be rounded differently


def _parse(text: str, unit_seconds: float) -> float | None:
    """Seconds for a number of units, a number with its own unit, or h:mm:ss. None for any other text."""
    value = _VALUE.fullmatch(text.casefold()) if len(text) <= _MAX_CHARACTERS else None
    if not value or (value["unit"] and value["unit"] not in _SECONDS_PER_UNIT):
        return None
    try:
        parts = [float(part) for part in _SPACED_THOUSANDS.sub("", value["number"]).replace(",", ".").split(":")]
    except ValueError:
        return None
    if len(parts) > 3 or max(parts) > _MAX_VALUE:
        return None
    if len(parts) > 1:
        return sum(part * 60**power for power, part in enumerate(reversed(parts)))
    unit_seconds = _SECONDS_PER_UNIT.get(value["unit"], unit_seconds)
    return parts[0] if unit_seconds == 1 else round(parts[0] * unit_seconds, 9)


def parse_time(text: str, where: str, unit_seconds: float = 1.0) -> float | None:
    """A time in seconds; None where it is missing. `where` names its row in an error."""
    if is_missing(text) or _END_OF_FILE.fullmatch(text):
        return None
    if (seconds := _parse(text, unit_seconds)) is None:
        raise CorpusError(f"{where}: {text!r:.60} is not a time. Give seconds from the file's start, or h:mm:ss")
    return seconds


def checked_span(start: float | None, end: float | None, where: str) -> Span:
    start = start or 0.0
    if end is not None and end <= start:
        raise CorpusError(f"{where}: it runs from {start:g} s to {end:g} s. Give a later end")
    return start, end


@dataclass(frozen=True)
class _Column:
    position: int
    unit: str
    """The unit that its heading gives. It is empty for seconds or h:mm:ss."""

    @property
    def is_whole(self) -> bool:
        """Whether its unit is so short that people give no fractions of it."""
        return self.unit in _SAMPLES or _SECONDS_PER_UNIT.get(self.unit, 1) < 1


class TimeColumns:
    """The time columns of one table.

    With `lone_duration`, a duration with no start or end column limits the clip. Otherwise it describes the file.
    """

    def __init__(self, table: Table, *, lone_duration: bool = False) -> None:
        self._table = table
        self._columns = self._find_columns()
        if not (lone_duration or self._columns["start"] or self._columns["end"]):
            self._columns["duration"] = []
        for column in self._all_columns():
            if column.unit in _FRAMES:
                raise CorpusError(
                    f"{table.path}: the column {table.header[column.position]!r} counts frames, whose length is not "
                    "known. Give seconds, ms or samples"
                )
        self._thousands_marks = {
            is_whole: self._find_thousands_mark([each for each in self._all_columns() if each.is_whole == is_whole])
            for is_whole in (False, True)
        }

    @property
    def positions(self) -> set[int]:
        return {column.position for column in self._all_columns()}

    def _all_columns(self) -> list[_Column]:
        return [column for columns in self._columns.values() for column in columns]

    def _find_columns(self) -> dict[str, list[_Column]]:
        found: dict[str, list[_Column]] = {meaning: [] for meaning in _MEANINGS}
        keys, stems = [heading_key(heading) for heading in self._table.header], set()
        ignored = () if self._from_and_to_are_times(keys) else ("from", "to")
        for position, key in enumerate(keys):
            if key not in ignored and (heading := _HEADING.fullmatch(key)):
                unit = heading["unit_before"] or heading["unit_after"] or ""
                found[_MEANING_OF_STEM[heading["stem"]]].append(_Column(position, unit))
                stems.add(heading["stem"])
        offsets = found.pop("offset")
        if not found["start"]:
            found["start"] = offsets
        elif "onset" in stems and not found["end"]:
            found["end"] = offsets
        elif offsets and not (found["end"] or found["duration"]):
            raise CorpusError(
                f"{self._table.path}: beside a start, the column {self._table.header[offsets[0].position]!r} could "
                "be the end or a shift. Rename it"
            )
        return found

    def _from_and_to_are_times(self, keys: list[str]) -> bool:
        """In a call log, columns named just `from` and `to` hold telephone numbers."""
        if not {"from", "to"} <= set(keys):
            return False
        for row in self._table.rows:
            start, end = (_parse(row.cells[keys.index(key)], 1.0) for key in ("from", "to"))
            if start is None or end is None or not start < end < _SECONDS_IN_A_DAY:
                return False
        return True

    def _find_thousands_mark(self, columns: list[_Column]) -> str:
        """The mark that groups thousands in `columns`, where 1,200 or 1.200 could also be a decimal. Empty if none."""
        # Spreadsheets put semicolons between cells where the comma is the decimal mark.
        usual_decimal_mark = "," if self._table.separator == ";" else "."
        cells = [(row, row.cells[column.position]) for row in self._table.rows for column in columns]
        for mark, grouped in _GROUPED.items():
            marked = [(row, text) for row, text in cells if mark in text]
            if not marked or not all(grouped.fullmatch(text) for _, text in marked):
                continue
            is_certain = any(len(re.findall("[.,]", text)) > 1 for _, text in marked)
            if is_certain or columns[0].is_whole:
                return mark
            if mark != usual_decimal_mark:
                row, text = marked[0]
                readings = f"{text.replace(mark, '.')} s or {text.replace(mark, '')} s"
                raise CorpusError(
                    f"{self._table.where(row)}: the time {text} could be {readings}. Write it another way"
                )
        return ""

    def _seconds(self, row: Row, meaning: str, sample_rate: Callable[[], float]) -> float | None:
        """A row's start, end or duration. Columns that give it in several units must agree."""
        values = []
        for column in self._columns[meaning]:
            text = row.cells[column.position].replace(self._thousands_marks[column.is_whole], "")
            unit_seconds = 1 / sample_rate() if column.unit in _SAMPLES else _SECONDS_PER_UNIT.get(column.unit, 1.0)
            if (seconds := parse_time(text, self._table.where(row), unit_seconds)) is not None:
                values.append(seconds)
        if values and max(values) - min(values) > _TOLERANCE_SECONDS:
            raise self._table.ambiguous(row, [column.position for column in self._columns[meaning]], meaning)
        return values[0] if values else None

    def span(self, row: Row, sample_rate: Callable[[], float]) -> Span:
        """`sample_rate` gives the row's rate in Hz, and is called only for times in samples."""
        where = self._table.where(row)
        start, end, duration = (self._seconds(row, meaning, sample_rate) for meaning in ("start", "end", "duration"))
        placeholder = next(filter(None, (row.cells[column.position] for column in self._columns["start"])), None)
        if start is None and placeholder and (end or duration):
            raise CorpusError(f"{where}: its start is {placeholder!r}, but it has an end. Give both, or neither")
        if end is None and duration:
            return checked_span(start, duration + (_ROUNDING_SECONDS if start is None else start), where)
        if end is None:
            return checked_span(start, None, where)
        if duration and not self._columns["start"]:
            start = max(round(end - duration, 9), 0)
        # A longer duration may be the whole file's. A shorter one shows that the times are not in seconds.
        if end - (start or 0) > (duration or math.inf) + _TOLERANCE_SECONDS:
            raise CorpusError(
                f"{where}: it runs from {start or 0:g} s to {end:g} s, but lasts {duration:g} s. Put the unit in the "
                "headings, as in start_ms or start_sample"
            )
        return checked_span(start, end, where)
