"""The account's secret key, under which its models record their training data. No model holds it."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs

_KEY_BYTES = 32
_PRIVATE_FILE = 0o600


def key_file() -> Path:
    return Path(os.environ.get("ULIMI_KEY_FILE") or platformdirs.user_data_path("ulimi") / "key")


def read_key() -> bytes | None:
    """The key, or None if the account has none."""
    with suppress(OSError, ValueError):
        if len(key := bytes.fromhex(key_file().read_text("ascii"))) == _KEY_BYTES:
            return key
    return None


def make_key() -> bytes:
    """The key, which is made if need be. Where it cannot be kept, a model is safe under one that is then forgotten."""
    from filelock import FileLock

    fresh, path = secrets.token_bytes(_KEY_BYTES), key_file()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f"{path.name}.lock")):  # so that a second process never reads half a key
            path.touch(_PRIVATE_FILE, exist_ok=False)
            path.write_text(fresh.hex(), "ascii")
    return read_key() or fresh
