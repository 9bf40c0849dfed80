"""The rows that `identify` writes, and carrying on in a file that holds some already."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ulimi.cli.output import printable
from ulimi.common.errors import UsageError
from ulimi.runtime.files import plain_cell, safe_cell

if TYPE_CHECKING:
    from ulimi.inference.results import Result

Format = Literal["table", "json", "csv"]
_COLUMNS = ["path", "channel", "status", "language", "name", "probability", "speech_seconds", "top", "message"]


def _csv_line(cells: list[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(safe_cell, cells))
    return line.getvalue().removesuffix("\r\n")


def _table_line(language: str, probability: str, speech: str, rest: str) -> str:
    return f"{printable(language):24} {probability:>11}  {speech:>8}  {printable(rest)}"


def header(form: Format) -> str | None:
    return {"csv": ",".join(_COLUMNS), "table": _table_line("language", "probability", "speech", "path")}.get(form)


def line(result: "Result", form: Format, top: int) -> str:
    if form == "json":
        return json.dumps(result.to_dict())
    best = [f"{label} {share:.2f}" for label, share in result.probabilities.items()][:top]
    if form == "csv":
        return _csv_line([", ".join(best) if name == "top" else getattr(result, name) for name in _COLUMNS])
    if result.status == "error":
        return _table_line("error", "", "", str(result.message))
    named = result.language if result.name == result.language else f"{result.language} ({result.name})"
    others = ", ".join(best[1:] if result.language else best)
    remarks = [others and f"{'then' if result.language else 'nearest'} {others}", result.message]
    place = f"{result.path}{'' if result.channel is None else f', channel {result.channel}'}"
    return _table_line(
        str(named) if result.language else result.status,
        "" if result.probability is None else f"{result.probability:.2f}",
        f"{result.speech_seconds:.1f} s",
        "  ".join([place, *(f"[{remark}]" for remark in remarks if remark)]),
    )


def resume(path: Path, form: Format) -> set[str]:
    """The paths that `path` has results for. Its last file's rows may be unfinished, so they are cut off."""
    refusal = UsageError(
        f"{path} is not what `identify --format {form}` writes. Give --format json or csv, or a new file"
    )
    done: dict[str, None] = {}
    read = kept = 0
    with path.open("rb+") as file:

        def lines() -> Iterator[str]:
            nonlocal read
            for raw in file:
                if raw.endswith(b"\n"):
                    read += len(raw)
                    yield raw.decode(errors="surrogateescape")

        opening = ('{"path": ' if form == "json" else ",".join(_COLUMNS)).encode()
        if form == "table" or not opening.startswith(file.read(len(opening))):
            raise refusal
        file.seek(0)
        try:
            rows = map(json.loads, lines()) if form == "json" else csv.DictReader(lines())
            before = len(opening) + 1 if form == "csv" else 0
            for row in rows:
                name = row["path"] if form == "json" else plain_cell(row["path"])
                if name not in done:
                    done[name], kept = None, before
                before = read
        except (ValueError, KeyError, TypeError, csv.Error) as error:
            raise refusal from error
        file.truncate(kept)
    return set(list(done)[:-1])
