"""A size-capped store of arrays on disk, keyed by content. Losing an entry costs only time."""

import atexit
import functools
import getpass
import hashlib
import os
import random
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy
from safetensors import SafetensorError

from ulimi.common.arrays import Arrays, Floats
from ulimi.common.errors import UlimiError, UsageError
from ulimi.runtime.files import atomic_path, can_write

DEFAULT_GIGABYTES = 10.0
_SWEEP_EVERY = 0.05  # of the cap, in bytes written; also the share that a sweep frees
_IN_USE_SECONDS = 24 * 3600
_MEMORY_BYTES = 200_000_000
_PUBLIC_FOLDER, _PRIVATE_FOLDER, _PRIVATE_FILE = 0o755, 0o700, 0o600

_lock = threading.Lock()
# A sweep reads the whole folder. From a random start, short runs share that cost and do not each pay it.
_share_until_sweep = random.uniform(0, _SWEEP_EVERY)


def digest(*parts: object) -> str:
    """Hash values into a key. Their `repr` must say all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def folder() -> Path:
    """Open `ULIMI_CACHE`, or the user's cache folder. Other accounts can read its encoders, and never its arrays."""
    return _open_folder(_chosen_folder())


def is_temporary() -> bool:
    """Whether the cache ends with this process, because its folder cannot be written."""
    return folder() != _chosen_folder()


def _chosen_folder() -> Path:
    return _absolute(os.environ.get("ULIMI_CACHE") or platformdirs.user_cache_dir("ulimi"))


@functools.cache
def _absolute(name: str) -> Path:
    """Make a path absolute just once, so that the cache stays put when the program changes its working folder."""
    return Path(name).absolute()


@functools.cache
def _open_folder(path: Path) -> Path:
    """Return `path`, or a temporary folder if that is read-only, as a service account's home often is."""
    for public in (path, path / "encoders"):
        with suppress(OSError):  # one that exists keeps the permissions that its owner gave it
            public.mkdir(parents=True)
            public.chmod(_PUBLIC_FOLDER)
    if can_write(path):
        return path
    scratch = Path(tempfile.mkdtemp(prefix="ulimi-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    (scratch / "encoders").mkdir()
    with suppress(OSError):  # an image may have been built with its encoders in place
        for encoder in (path / "encoders").iterdir():
            if encoder.suffix not in (".lock", ".part") and os.access(encoder, os.R_OK):
                (scratch / "encoders" / encoder.name).symlink_to(encoder, encoder.is_dir())
    return scratch


@functools.cache
def _arrays_folder(root: Path) -> Path:
    """Where this account's arrays go. They are derived from the user's audio, so no other account may read them."""
    path = root / "arrays"
    try:
        path.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        path.chmod(_PRIVATE_FOLDER)
    except PermissionError:  # the cache is shared, and another account owns that folder
        if sys.platform == "win32":
            path = root / f"arrays-{getpass.getuser()}"
        else:
            path = root / f"arrays-{os.getuid()}"
        path.mkdir(_PRIVATE_FOLDER, exist_ok=True)
    return path


def _entry(key: str) -> Path:
    return _arrays_folder(folder()) / key[:2] / key


def get(key: str) -> Arrays | None:
    """The arrays stored under `key`, or None if they are missing or damaged."""
    try:
        path = _entry(key)
        arrays = safetensors.numpy.load(path.read_bytes())
        os.utime(path)
    except (OSError, SafetensorError):
        return None
    return arrays


def put(key: str, arrays: Arrays) -> None:
    """Store `arrays`. On a full disk nothing is stored, and the work goes on."""
    data = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    with suppress(OSError, UlimiError):
        path = _entry(key)
        path.parent.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        with atomic_path(path, durable=False) as scratch:
            scratch.touch(_PRIVATE_FILE)
            scratch.write_bytes(data)
    _note_written(len(data))


def remember(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays stored under `key`, which are computed and stored first if need be."""
    arrays = get(key)
    if arrays is None:
        arrays = compute()
        put(key, arrays)
    return arrays


class _MemoryCache:
    """Stores single arrays under (kind, name), and keeps some in memory, so that a small corpus is read once.

    Only another kind makes way for a new array: passes over a large corpus would push each out before its next use.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._kinds: dict[str, dict[str, Floats]] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: tuple[str, str]) -> Floats | None:
        rows = self._kinds.get(key[0], {}).get(key[1])
        if rows is None and (stored := get(digest(*key))):
            self._keep(key, rows := stored["rows"])
        return rows

    def put(self, key: tuple[str, str], rows: Floats) -> None:
        put(digest(*key), {"rows": rows})
        self._keep(key, rows)

    def _keep(self, key: tuple[str, str], rows: Floats) -> None:
        with self._lock:
            (kind, name), room = key, self.max_bytes - rows.nbytes
            own = self._kinds.setdefault(kind, {})
            for other in self._kinds.values():
                while other is not own and other and self._bytes > room:
                    self._bytes -= other.popitem()[1].nbytes
            if self._bytes <= room and name not in own:
                own[name] = rows
                self._bytes += rows.nbytes


recent = _MemoryCache(_MEMORY_BYTES)


def _chosen_cap() -> float | None:
    """Read `ULIMI_CACHE_GB` as a number of bytes, or None if it is not set."""
    setting = os.environ.get("ULIMI_CACHE_GB")
    try:
        return float(setting) * 1e9 if setting else None
    except ValueError:
        raise UsageError(f"ULIMI_CACHE_GB is {setting!r}. Set it to a number of gigabytes") from None


def _note_written(size: int) -> None:
    global _share_until_sweep
    chosen = _chosen_cap()
    cap = DEFAULT_GIGABYTES * 1e9 if chosen is None else chosen
    with _lock:
        _share_until_sweep -= size / max(cap, 1)
        if _share_until_sweep < 0:
            _share_until_sweep = _SWEEP_EVERY
            with suppress(OSError):
                _sweep(cap * (1 - _SWEEP_EVERY), spare_in_use=chosen is None)


def _sweep(keep_bytes: float, *, spare_in_use: bool) -> None:
    """Delete the entries that were used longest ago.

    With `spare_in_use`, those in use may take half the disk's room: a job that outgrew the cache would compute all
    its features again on every pass.
    """
    entries = []
    for path in _arrays_folder(folder()).glob("??/*"):
        with suppress(OSError):  # another run may be sweeping too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, str(path)))
    if spare_in_use:
        in_use = sum(size for used, size, _ in entries if used > time.time() - _IN_USE_SECONDS)
        room = shutil.disk_usage(folder()).free + sum(size for _, size, _ in entries)
        keep_bytes = max(keep_bytes, min(in_use, room / 2))
    for _, size, name in sorted(entries, reverse=True):
        keep_bytes -= size
        if keep_bytes < 0:
            with suppress(OSError):
                Path(name).unlink()
