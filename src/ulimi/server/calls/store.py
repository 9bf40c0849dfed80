"""Verdicts by call id, where every process can find them: in SQLite on one machine, or in Redis for several."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ulimi.common.errors import UsageError
from ulimi.server.api.errors import UnavailableError
from ulimi.server.config import REDIS_SCHEMES

MAX_LOCAL_VERDICTS = 10_000
_TIMEOUT_SECONDS = 2.0
_KEY_PREFIX = "ulimi:call:"


class VerdictStore(Protocol):
    """Bodies are JSON text, kept for `seconds`. Each method raises `UnavailableError` when the store fails."""

    async def claim(self, call_id: str, body: str, seconds: float) -> bool:
        """Save a call's first verdict, atomically. False if the id is taken."""

    async def save(self, call_id: str, body: str, seconds: float) -> None: ...

    async def load(self, call_id: str) -> str | None: ...

    async def close(self) -> None: ...


def open_store(location: str | None) -> VerdictStore:
    """A Redis address, the path of an SQLite file, or None for this process's memory."""
    return RedisStore(str(location)) if str(location).startswith(REDIS_SCHEMES) else SqliteStore(location)


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, sqlite3.Error, OSError) as error:
        cause = str(error).rstrip(".")
        raise UnavailableError(f"the verdict store does not answer: {cause}. Check --store") from error


class SqliteStore:
    """Keeps the latest `MAX_LOCAL_VERDICTS` calls. Queries run on a thread, since a disk or a lock can stall."""

    def __init__(self, path: str | None) -> None:
        try:
            if path and not Path(path).exists():
                Path(path).touch(0o600)
            self._database = sqlite3.connect(
                path or ":memory:", _TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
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

    async def claim(self, call_id: str, body: str, seconds: float) -> bool:
        await self._query(
            "DELETE FROM verdicts WHERE expires < ? OR rowid <= (SELECT max(rowid) FROM verdicts) - ?",
            time.time(),
            MAX_LOCAL_VERDICTS - 1,
        )
        insert = "INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?)"
        changed, _ = await self._query(insert, call_id, time.time() + seconds, body)
        return changed == 1

    async def save(self, call_id: str, body: str, seconds: float) -> None:
        upsert = "ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, body = excluded.body"
        await self._query(f"INSERT INTO verdicts VALUES (?, ?, ?) {upsert}", call_id, time.time() + seconds, body)

    async def load(self, call_id: str) -> str | None:
        _, rows = await self._query("SELECT body FROM verdicts WHERE id = ? AND expires >= ?", call_id, time.time())
        return rows[0][0] if rows else None

    async def close(self) -> None:
        self._thread.shutdown()
        self._database.close()

    async def _query(self, statement: str, *values: object) -> tuple[int, list[tuple[str]]]:
        """The number of rows changed, and the rows selected."""

        def execute() -> tuple[int, list[tuple[str]]]:
            cursor = self._database.execute(statement, values)
            return cursor.rowcount, cursor.fetchall()

        with _reporting_failure():
            return await asyncio.get_running_loop().run_in_executor(self._thread, execute)


class RedisStore:
    """One expiring key for each call."""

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

    async def claim(self, call_id: str, body: str, seconds: float) -> bool:
        with _reporting_failure():
            return bool(await self._client.set(_KEY_PREFIX + call_id, body, px=round(1000 * seconds), nx=True))

    async def save(self, call_id: str, body: str, seconds: float) -> None:
        with _reporting_failure():
            await self._client.set(_KEY_PREFIX + call_id, body, px=round(1000 * seconds))

    async def load(self, call_id: str) -> str | None:
        with _reporting_failure():
            body = await self._client.get(_KEY_PREFIX + call_id)
        return None if body is None else str(body)

    async def close(self) -> None:
        await self._client.aclose()
