"""Bringing the document of an older model file up to the current format. The arrays never change."""

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]


def _from_version_1(about: Document) -> None:
    """Version 1 had no names for what every model then used."""
    recipe = about["recipe"]
    if recipe.get("speech", "trained") == "trained":
        recipe["speech"] = "trained-v1"
    for system in (system for system in recipe["systems"] if system["type"] == "encoder"):
        system["scoring"] = 1


MIGRATIONS: dict[int, Callable[[Document], None]] = {1: _from_version_1}
"""Each changes a document of that version, in place, into one of the next."""
