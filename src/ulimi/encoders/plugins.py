"""Encoders from other packages. A recipe names one as `PLUGIN:NAME`, where the plug-in reads the NAME."""

import re
from pathlib import Path
from typing import Protocol

from ulimi.common.plugins import ENCODERS, load_plugin
from ulimi.encoders.base import Encoder, GraphSettings

_NAME = re.compile(r"(?P<plugin>[\w-]{2,}):(?P<weights>.+)")  # one letter before the colon is a Windows drive


class EncoderPlugin(Protocol):
    """What an entry point in the group `ulimi.encoders` leads to. A module with these two functions will do."""

    def find_revision(self, name: str) -> str:
        """Return text that pins the weights called `name`. Models save it, and cached features are keyed by it."""

    def open_encoder(self, name: str, revision: str, settings: GraphSettings, device: str) -> Encoder:
        """Fetch those weights if need be, and load them. The arguments may come from anyone's model file."""


def is_plugged_in(encoder: str) -> bool:
    """Whether an encoder's name is a plug-in's, and neither a hub name nor a folder."""
    return bool(_NAME.fullmatch(encoder)) and not Path(encoder).is_dir()


def _plugin_and_weights(encoder: str) -> tuple[EncoderPlugin, str]:
    plugin, _, weights = encoder.partition(":")
    return load_plugin(ENCODERS, plugin), weights


def find_revision(encoder: str) -> str:
    plugin, weights = _plugin_and_weights(encoder)
    return plugin.find_revision(weights)


def open_encoder(encoder: str, revision: str, settings: GraphSettings, device: str) -> Encoder:
    plugin, weights = _plugin_and_weights(encoder)
    return plugin.open_encoder(weights, revision, settings, device)
