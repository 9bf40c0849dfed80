"""Audio that is stored in tar shards, as WebDataset writes them.

A member has a name that works wherever a path does: `train.tar#0012.flac`.
"""

import functools
import os
import re
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ulimi.audio import remote
from ulimi.common.errors import AudioError, cannot_read
from ulimi.runtime.files import is_address

SUFFIX = ".tar"
_MEMBER_NAME = re.compile(r"(?P<shard>.+?\.tar)#(?P<member>.+)", re.IGNORECASE | re.DOTALL)
_SHARDS_IN_MEMORY = 8  # each costs about 200 bytes a member
_indexing = threading.Lock()

_Index = dict[str, tuple[int, int]]
"""The offset and the size of each file in a shard, in bytes, by its name."""


class Member(NamedTuple):
    shard: str
    """A path, or an address."""
    name: str


def is_shard(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def member_name(shard: str | os.PathLike[str], name: str) -> str:
    return f"{os.fspath(shard)}#{name}"


def shard_member(path: str | os.PathLike[str]) -> Member | None:
    """Return the member that a name from `member_name` stands for, or None for any other path."""
    found = _MEMBER_NAME.fullmatch(os.fspath(path))
    if not found or os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it raises for no path
        return None
    return Member(found["shard"], _plain(found["member"]))


def _plain(name: str) -> str:
    """Return a member's name in a form that survives being part of a `Path`."""
    return str(PurePosixPath(name.replace("\\", "/"))).lstrip("/")


@contextmanager
def _open(shard: str) -> Iterator[IO[bytes]]:
    if is_address(shard):
        with remote.file_system(shard) as (system, path), system.open(path, "rb") as file:
            yield file
        return
    try:
        with Path(shard).open("rb") as file:
            yield file
    except OSError as error:
        raise AudioError(cannot_read(error)) from error


@functools.lru_cache(maxsize=_SHARDS_IN_MEMORY)
def _read_index(shard: str, _version: object) -> _Index:
    index: _Index = {}
    with _open(shard) as file:
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                while member := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
                    if member.isfile() and not member.issparse():
                        index[_plain(member.name)] = member.offset_data, member.size
                file.seek(archive.offset)
                is_whole = file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)  # the mark of its end
        except tarfile.TarError:
            is_whole = False
        if not is_whole:
            raise AudioError("it is damaged, cut short or compressed. Copy it again, or decompress it")
    return index


def _index(shard: str) -> _Index:
    """Return a shard's index, which is read again if the shard has changed."""
    version: object
    if is_address(shard):
        with remote.file_system(shard) as (system, path):
            version = system.ukey(path)
    else:
        with _open(shard) as file:
            status = os.fstat(file.fileno())
        version = status.st_ino, status.st_size, status.st_mtime_ns
    with _indexing:
        return _read_index(shard, version)


def names(shard: str | os.PathLike[str]) -> list[str]:
    """Return the names of the files in a shard, in their own order."""
    try:
        return list(_index(os.fspath(shard)))
    except AudioError as error:
        raise AudioError(f"{shard}: {error}") from error


def audio_names(shard: str | os.PathLike[str]) -> list[str]:
    """Return the `member_name` of each recording in a shard."""
    if found := [member_name(shard, name) for name in names(shard) if remote.is_audio_name(name)]:
        return found
    raise AudioError(f"{shard}: it holds no audio files. Check the path")


def read_member(member: Member) -> bytes:
    index = _index(member.shard)
    if member.name not in index:
        raise AudioError("the shard has no such file. Check the name")
    offset, size = index[member.name]
    if is_address(member.shard):  # an open file would read far ahead
        with remote.file_system(member.shard) as (system, path):
            return system.cat_file(path, start=offset, end=offset + size) if size else b""
    with _open(member.shard) as file:
        file.seek(offset)
        return file.read(size)
