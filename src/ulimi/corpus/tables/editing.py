"""Changing one value in the text of a row, so that every other character stays as it was."""

import json
import re
from collections.abc import Mapping

from ulimi.corpus.tables.text import Table
from ulimi.runtime.files import table_line

_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_JSON_STRING_OR_PAIR = re.compile(rf"(?P<key>{_JSON_STRING})(?:(?P<colon>\s*:\s*)(?P<value>{_JSON_STRING}))?")


def with_cell(text: str, table: Table, position: int, value: str) -> str:
    """The `text` of a row of `table`, with `value` as its cell at `position`."""
    row, separator = text.rstrip("\r\n"), re.escape(table.separator)
    if not separator:
        return value + text[len(row) :]
    enclosed = r'(?: *"(?:[^"]|"")*+")?' if table.quoted else ""
    cell = f"{enclosed}[^{separator}]*"
    cells_before = re.match(f"(?:{cell}{separator}){{{position}}}({cell})", row)
    assert cells_before, "the row was read with a cell at this position"
    start, end = cells_before.span(1)
    written = table_line([value], table.separator).decode().removesuffix("\n") if table.quoted else value
    return text[:start] + written + text[end:]


def with_json_strings(line: str, key: str, replacements: Mapping[str, str]) -> str:
    """A `line` of JSON in which the string values of `key` have their `replacements`."""

    def replaced(found: re.Match[str]) -> str:
        if not found["value"] or json.loads(found["key"]) != key:
            return found[0]
        old = json.loads(found["value"])
        new = replacements.get(old, old)
        return found[0] if new == old else found["key"] + found["colon"] + json.dumps(new)

    return _JSON_STRING_OR_PAIR.sub(replaced, line)
