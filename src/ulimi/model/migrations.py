"""Bringing an older model file up to the current format. No array's values change."""

from collections.abc import Callable
from typing import Any

from ulimi.common.arrays import Arrays
from ulimi.corpus.hashes import UNSEALED

Document = dict[str, Any]


def _from_version_1(about: Document, arrays: Arrays) -> None:
    """Version 1 had no names for what every model then used."""
    recipe = about["recipe"]
    if recipe.get("speech", "trained") == "trained":
        recipe["speech"] = "trained-v1"
    for system in (system for system in recipe["systems"] if system["type"] == "encoder"):
        system["scoring"] = 1


def _from_version_2(about: Document, arrays: Arrays) -> None:
    """Version 2 held the hashes of its training data under no key. Saving it again puts them under one."""
    about["salt"] = about["training"].pop("salt")
    for system in about["recipe"]["systems"]:
        system.pop("ubm_speakers", None)  # it only chose the training data
    arrays[f"seen.{UNSEALED}"] = arrays.pop("seen")


MIGRATIONS: dict[int, Callable[[Document, Arrays], None]] = {1: _from_version_1, 2: _from_version_2}
"""Each changes the document and arrays of that version, in place, into those of the next."""
