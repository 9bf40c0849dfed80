"""Downloading just the tensors that some graphs read, into a folder from which those graphs can be built."""

import functools
import hashlib
import logging
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from ulimi.common.errors import ModelError
from ulimi.encoders.checkpoint import Part
from ulimi.encoders.hub import Repository
from ulimi.runtime.progress import show_progress, track

_MEGABYTE, _GIGABYTE = 10**6, 10**9

_log = logging.getLogger("ulimi")


@functools.cache
def known_encoders() -> dict[str, dict[str, Any]]:
    """For each hub model in known.toml, by name: its `revision`, and the `sha256` of each file and part."""
    return tomllib.loads((files("ulimi.encoders") / "known.toml").read_text("utf-8"))


def size_in_words(size: int) -> str:
    return f"{size / _GIGABYTE:.1f} GB" if size >= _GIGABYTE else f"{max(1, round(size / _MEGABYTE))} MB"


@dataclass(frozen=True)
class Download:
    """What is to be fetched from one repository. Each part grows at its end, so its size says where to resume."""

    repository: Repository
    folder: Path
    small_files: Mapping[str, bytes]
    parts: Sequence[Part]

    def bytes_left(self) -> int:
        return sum(part.size - self._bytes_present(part) for part in self.parts)

    def run(self) -> None:
        """Fill the folder, and check it. The caller holds the folder's lock."""
        from huggingface_hub import constants

        self.folder.mkdir(exist_ok=True)
        for name, content in self.small_files.items():
            (self.folder / name).write_bytes(content)
            self._check(name)
        for other in {*self.folder.glob("*.safetensors")} - {self.folder / part.name for part in self.parts}:
            other.unlink()  # it is from a broken download for another graph, and may be incomplete
        left = self.bytes_left()
        _log.warning("Fetching %s (%s).", self.repository.name, size_in_words(left))
        with nullcontext() if constants.HF_HUB_DISABLE_PROGRESS_BARS else show_progress():
            for _ in track(self._write_parts(), self.repository.name, left // _MEGABYTE):
                pass

    def _bytes_present(self, part: Part) -> int:
        """How much of the part an earlier run fetched. A file that does not start as the part does counts for none."""
        path = self.folder / part.name
        try:
            with path.open("rb") as file:
                size = path.stat().st_size
                return size if size <= part.size and file.read(len(part.header)) == part.header else 0
        except OSError:
            return 0

    def _write_parts(self) -> Iterator[None]:
        """Complete and check each part, yielding once for each megabyte that arrives."""
        unreported = 0
        for part in self.parts:
            present = self._bytes_present(part)
            with (self.folder / part.name).open("ab" if present else "wb") as file:
                file.write(part.header[present:])
                to_skip = max(0, present - len(part.header))
                for wanted in part.ranges:
                    for chunk in self.repository.weights_bytes(wanted[to_skip:]):
                        megabytes, unreported = divmod(unreported + file.write(chunk), _MEGABYTE)
                        yield from [None] * megabytes
                    to_skip = max(0, to_skip - len(wanted))
            self._check(part.name)

    def _check(self, name: str) -> None:
        """Delete a file that differs from its pinned hash. Pins go by revision, as the cache's graphs do."""
        for known in known_encoders().values():
            if known["revision"] == self.repository.revision:
                with (self.folder / name).open("rb") as file:
                    found = hashlib.file_digest(file, "sha256").hexdigest()
                if found != known["sha256"].get(name):
                    (self.folder / name).unlink()
                    raise ModelError(
                        f"what was downloaded of {self.repository.name} does not match its pinned hash ({name}), and "
                        "was discarded. Run again. If it happens twice, check your proxy and HF_ENDPOINT"
                    )


def announce(downloads: Sequence[Download]) -> None:
    """Say how much will come in all, before any of it does."""
    if downloads:
        total = size_in_words(sum(download.bytes_left() for download in downloads))
        _log.warning("Downloading %s of pretrained encoders. This happens once, and resumes after a break.", total)
