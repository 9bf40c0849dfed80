"""Recordings at addresses such as `s3://calls/a.wav` or `zip://a.wav::calls.zip`, which fsspec opens.

Only a `str` is ever an address. Whatever a list, a dataset's cell or an upload names is a `Path` or a file object, so
none of them can reach the network.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from ulimi.audio.ffmpeg.formats import SUFFIXES
from ulimi.common.errors import AudioError
from ulimi.common.extras import require_extra

_CHAIN = "::"  # what follows it is the address of the archive that holds the file
_WEB = ("http://", "https://")


def suffix_of(address: str) -> str:
    """Return the suffix of the file at an address, in lower case."""
    own = address.partition(_CHAIN)[0]
    return PurePosixPath(own.partition("?")[0] if own.startswith(_WEB) else own).suffix.lower()


def may_be_folder(address: str) -> bool:
    """Whether it is worth asking. A web address is always one file, since its links could lead anywhere."""
    return not address.startswith(_WEB) and suffix_of(address) not in SUFFIXES


@contextmanager
def file_system(address: str) -> Iterator[tuple[Any, str]]:
    """Yield an address's file system, and its path there. Whatever goes wrong in the block is an AudioError."""
    require_extra("remote", "An address", AudioError)
    import fsspec

    try:
        yield fsspec.core.url_to_fs(address)
    except (AudioError, MemoryError):
        raise
    except (FileNotFoundError, KeyError) as error:
        raise AudioError("nothing is there. Check the address") from error
    except Exception as error:  # each kind of storage has errors of its own
        raise AudioError(f"cannot read it ({error!s:.200}). Check the address and the credentials") from error


def audio_addresses(address: str) -> list[str] | None:
    """Return the address of each audio file under a folder's, in order of name, or None if it is no folder's."""
    with file_system(address) as (system, path):
        if not system.isdir(path):
            return None
        names = sorted(system.find(path))
    scheme, archive = address.partition("://")[0], "".join(address.partition(_CHAIN)[1:])
    return [f"{scheme}://{name}{archive}" for name in names if is_audio_name(name.removeprefix(path))]


def is_audio_name(name: str) -> bool:
    """Whether a name in an archive or a bucket has the suffix of audio, and is not hidden."""
    path = PurePosixPath(name)
    return path.suffix.lower() in SUFFIXES and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
