"""The rows that `identify` writes: as a table for people, or as CSV or JSON for programs."""

from dataclasses import dataclass
from typing import Literal

from ulimi.cli.output import printable
from ulimi.inference.results import Result
from ulimi.runtime.result_rows import LIST_COLUMNS, Row, RowFormat

Format = Literal["table", "json", "csv"]
_COLUMNS = (
    *("path", "channel", "status", "language", "name", "probability", "speech_seconds", "top", "message"),
    *("track", "unknown_probability", "total_speech_seconds", "shortlist"),
)


@dataclass(frozen=True)
class ResultWriter:
    """Turns results into the rows of one format."""

    form: Format
    top: int
    """How many candidates a table or CSV shows."""
    has_lists: bool = False
    """Whether any input is a list, whose rows may be parts of recordings."""

    @property
    def row_format(self) -> RowFormat:
        columns = (*_COLUMNS, *LIST_COLUMNS) if self.has_lists else _COLUMNS
        return RowFormat("csv" if self.form == "csv" else "json", columns, ("track", "channel"), has_list_rows=True)

    def row(self, result: Result) -> Row:
        """Return the fields of a CSV or JSON row."""
        fields = result.to_dict()
        if self.form != "csv":
            return fields
        return fields | {"top": ", ".join(_likeliest(result, self.top)), "shortlist": ", ".join(result.shortlist)}

    def header(self) -> str:
        """Return the line that comes before the rows. JSON has none."""
        if self.form == "table":
            return _table_line("language", "probability", "speech", "path")
        return self.row_format.header()

    def line(self, result: Result) -> str:
        """Return a result's row as text, with its line end."""
        return _table_row(result, self.top) if self.form == "table" else self.row_format.line(self.row(result))


def _likeliest(result: Result, top: int) -> list[str]:
    """List the `top` candidates with their probabilities, as in "en 0.62"."""
    return [f"{label} {share:.2f}" for label, share in result.probabilities.items()][:top]


def _table_row(result: Result, top: int) -> str:
    if result.status == "error":
        return _table_line("error", "", "", str(result.message))
    language = result.language or result.status
    if result.language and result.status != "ok":
        language += f" ({result.status})"
    elif result.name != result.language:
        language += f" ({result.name})"
    probability = "" if result.probability is None else f"{result.probability:.2f}"
    from ulimi.common.languages import name_of

    shortlist = " or ".join(map(name_of, result.shortlist))
    remarks = [f"[{remark}]" for remark in (shortlist, _alternatives(result, top), result.message) if remark]
    return _table_line(language, probability, f"{result.speech_seconds:.1f} s", "  ".join([_origin(result), *remarks]))


def _table_line(language: str, probability: str, speech: str, rest: str) -> str:
    return f"{printable(language):24} {probability:>11}  {speech:>8}  {printable(rest)}\n"


def _origin(result: Result) -> str:
    parts = {"track": result.track, "channel": result.channel}
    path = f"{result.path} from {result.start:g} s" if result.start or result.end else str(result.path)
    return ", ".join([path, *(f"{name} {number}" for name, number in parts.items() if number is not None)])


def _alternatives(result: Result, top: int) -> str | None:
    """Describe the candidates that were not named, and the chance that it is none of the candidates."""
    likeliest = _likeliest(result, top)
    opening, others = ("then", likeliest[1:]) if result.status == "ok" else ("nearest", likeliest)
    if not others:
        return None
    remark = f"{opening} {', '.join(others)}"
    if unknown := round(result.unknown_probability or 0, 2):
        remark += f"; none of the candidates {unknown:.2f}"
    return remark
