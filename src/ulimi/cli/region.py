"""What `info --region` prints: a country's main languages, and how far a model can be trusted with each."""

from collections.abc import Callable
from typing import Any

import ulimi
from ulimi.cli.output import print_table

_LEAST_SHARE = 0.02  # of the speakers of the country's largest language


def region_rows(model: "ulimi.Model", region: str) -> list[dict[str, Any]]:
    """Each main language, with its label in the model, which is None where the model lacks it."""
    from ulimi.common.languages import match, name_of
    from ulimi.decision.regions import speakers_in

    speakers = speakers_in(region)
    main = {code: count for code, count in speakers.items() if count >= _LEAST_SHARE * max(speakers.values())}
    return [
        {"language": code, "name": name_of(code), "speakers": count, "label": match(code, model.languages)}
        for code, count in main.items()
    ]


def print_region(rows: list[dict[str, Any]], reliability: Callable[[str], str]) -> None:
    """`reliability` describes how well the model knows the language with a label."""
    table = [["language", "name", "millions of speakers", "right on new sources"]]
    for row in rows:
        trust = reliability(row["label"]) if row["label"] else "not in the model"
        table.append([row["language"], row["name"], f"{row['speakers'] / 1e6:.1f}", trust])
    print_table(table)
    print("\n`ulimi adapt` teaches it the languages that it lacks, and measures them all on your own calls.")
