"""Expiring text by key, where every process can find it: in SQLite on one machine, or in Redis for several."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ulimi.common.errors import UsageError
from ulimi.server.api.errors import UnavailableError
from ulimi.server.config import REDIS_SCHEMES

Outcome = TypeVar("Outcome")
MAX_LOCAL_KEYS = 20_000
"""A call uses two."""
_TIMEOUT_SECONDS = 2.0
_KEY_PREFIX = "ulimi:call:"


class Entry(NamedTuple):
    key: str
    value: str
    seconds: float
    """How long the store keeps it."""


class Store(Protocol):
    """A key-value store. Each method raises `UnavailableError` when the store fails."""

    async def add(self, entry: Entry) -> bool:
        """Save an entry only if its key is free, atomically, and return whether it was."""

    async def save(self, entries: Sequence[Entry]) -> None: ...

    async def load(self, key: str) -> str | None: ...

    async def close(self) -> None: ...


def open_store(location: str | None) -> Store:
    """Open a Redis address, the path of an SQLite file, or with None a store in this process's memory."""
    return RedisStore(str(location)) if str(location).startswith(REDIS_SCHEMES) else SqliteStore(location)


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, sqlite3.Error, OSError) as error:
        cause = str(error).rstrip(".")
        raise UnavailableError(f"the verdict store fails: {cause}. Check --store") from error


class SqliteStore:
    """Keeps the latest `MAX_LOCAL_KEYS` keys. Queries run on a thread, since a disk or a lock can stall."""

    def __init__(self, path: str | None) -> None:
        try:
            if path and not Path(path).exists():
                Path(path).touch(0o600)
            self._database = sqlite3.connect(
                path or ":memory:", _TIMEOUT_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self._database.executescript(
                """PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS verdicts (id TEXT PRIMARY KEY, expires REAL, body TEXT);
                CREATE INDEX IF NOT EXISTS verdicts_by_expiry ON verdicts (expires);"""
            )
        except (sqlite3.Error, OSError) as error:
            raise UsageError(f"{path} cannot hold verdicts: {error}. Give --store a new file, or Redis") from error
        self._thread = ThreadPoolExecutor(1, "store")

    async def add(self, entry: Entry) -> bool:
        def insert() -> bool:
            oldest = "rowid <= (SELECT max(rowid) FROM verdicts) - ?"
            delete = f"DELETE FROM verdicts WHERE expires < ? OR {oldest}"
            self._database.execute(delete, (time.time(), MAX_LOCAL_KEYS - 1))
            return self._database.execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?)", _row(entry)).rowcount == 1

        return await self._transaction(insert)

    async def save(self, entries: Sequence[Entry]) -> None:
        update = "ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, body = excluded.body"
        upsert = f"INSERT INTO verdicts VALUES (?, ?, ?) {update}"
        await self._transaction(lambda: self._database.executemany(upsert, map(_row, entries)).rowcount)

    async def load(self, key: str) -> str | None:
        select = "SELECT body FROM verdicts WHERE id = ? AND expires >= ?"
        rows = await self._transaction(lambda: self._database.execute(select, (key, time.time())).fetchall())
        return rows[0][0] if rows else None

    async def close(self) -> None:
        self._thread.shutdown()
        self._database.close()

    async def _transaction(self, queries: Callable[[], Outcome]) -> Outcome:
        def execute() -> Outcome:
            with self._database:
                return queries()

        with _reporting_failure():
            return await asyncio.get_running_loop().run_in_executor(self._thread, execute)


def _row(entry: Entry) -> tuple[str, float, str]:
    return entry.key, time.time() + entry.seconds, entry.value


class RedisStore:
    """Keeps each entry as an expiring key under a prefix, so that the database can be shared."""

    def __init__(self, address: str) -> None:
        try:
            # One retry replaces a pooled connection that a restart of Redis has closed.
            pool = redis.asyncio.BlockingConnectionPool.from_url(
                address,
                decode_responses=True,
                timeout=_TIMEOUT_SECONDS,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            )
        except ValueError:  # its text may quote the password
            raise UsageError("--store is not a Redis address. Write it as redis://:password@host:6379/0") from None
        self._client = redis.asyncio.Redis.from_pool(pool)

    async def add(self, entry: Entry) -> bool:
        key, value, seconds = entry
        with _reporting_failure():
            return bool(await self._client.set(_KEY_PREFIX + key, value, px=round(1000 * seconds), nx=True))

    async def save(self, entries: Sequence[Entry]) -> None:
        with _reporting_failure():
            async with self._client.pipeline(transaction=False) as commands:
                for key, value, seconds in entries:
                    commands.set(_KEY_PREFIX + key, value, px=round(1000 * seconds))
                # The error that the client would raise quotes the command, and so a verdict.
                for reply in await commands.execute(raise_on_error=False):
                    if isinstance(reply, redis.RedisError):
                        raise reply

    async def load(self, key: str) -> str | None:
        with _reporting_failure():
            body = await self._client.get(_KEY_PREFIX + key)
        return None if body is None else str(body)

    async def close(self) -> None:
        await self._client.aclose()
