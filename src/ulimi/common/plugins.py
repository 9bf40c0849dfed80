"""Finding what other packages offer through entry points.

A name from a recipe or a model file only selects among the entry points that are installed. It is never imported.
"""

import functools
from importlib import metadata
from typing import Any

from ulimi.common.errors import ModelError

ENCODERS, SYSTEMS = "ulimi.encoders", "ulimi.systems"


def plugin_names(group: str) -> list[str]:
    return sorted(metadata.entry_points(group=group).names)


@functools.cache
def load_plugin(group: str, name: str) -> Any:
    """Import the object that an installed package lists under `name` in an entry point group."""
    entries = {entry.value: entry for entry in metadata.entry_points(group=group, name=name)}
    if not entries:
        raise ModelError(f"the plug-in {name!r:.40} is not installed. Install the package that adds it to {group}")
    if len(entries) > 1:
        raise ModelError(f"two plug-ins are called {name!r}: {' and '.join(entries)}. Uninstall one")
    [entry] = entries.values()
    try:
        return entry.load()
    except Exception as error:  # another package's import may raise anything
        raise ModelError(f"the plug-in {name!r} cannot be loaded ({error!r}). Install its package again") from error
