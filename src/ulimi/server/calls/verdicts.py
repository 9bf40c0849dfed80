"""Calls' ids and verdicts in the store. A call that has ended has a final verdict there, or none."""

import contextlib
import json
import logging
import uuid
from typing import Any

from ulimi.server.api.errors import UnavailableError
from ulimi.server.calls.store import Entry, Store
from ulimi.server.logs import log_event
from ulimi.server.metrics import Metrics

LEASE_SECONDS = 2.0
"""A provisional verdict expires after this long unless its process renews it, so it cannot outlast that process."""
RENEW_SECONDS = 0.5
_PROBE = Entry("/probe", "", 60)  # no call's id has a slash


def _provisional_key(call_id: str) -> str:
    return f"{call_id}/provisional"


class Verdicts:
    """Keeps each call under two keys: one for its claim and then its final verdict, and one for its provisional one.

    A write that is late or repeated therefore cannot put a provisional verdict in the place of a final one.
    """

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store, self._metrics = store, metrics
        self._provisional: dict[str, Entry] = {}  # by the ids of this process's open calls
        self._unsaved: dict[str, Entry] = {}  # final verdicts that the store has not taken yet

    async def claim(self, call_id: str, seconds: float) -> bool:
        """Take an id for `seconds`, on every server that shares the store. Returns False if another call has it."""
        claim = Entry(call_id, json.dumps({"claim": uuid.uuid4().hex}), seconds)
        # A request whose reply was lost is sent again, and then finds its own claim.
        return await self._store.add(claim) or await self._store.load(call_id) == claim.value

    async def save(self, verdict: dict[str, Any], keep_seconds: float) -> None:
        """Store a call's latest verdict. If the store is down, `renew` goes on trying."""
        call_id, body = verdict["id"], json.dumps(verdict)
        if verdict["final"]:
            self.release(call_id)
            entry = self._unsaved[call_id] = Entry(call_id, body, keep_seconds)
        else:
            entry = self._provisional[call_id] = Entry(_provisional_key(call_id), body, LEASE_SECONDS)
        try:
            await self._write([entry])
        except UnavailableError as error:
            self._metrics.failures.labels("store").inc()
            log_event("verdict_not_stored", logging.WARNING, id=call_id, cause=str(error))

    def release(self, call_id: str) -> None:
        """Let a call's provisional verdict expire."""
        self._provisional.pop(call_id, None)

    async def load(self, call_id: str) -> dict[str, Any] | None:
        """Return a call's final verdict, or its provisional one while it is open, or None."""
        unsaved = self._unsaved.get(call_id)
        stored = unsaved.value if unsaved else await self._store.load(call_id)
        if stored is None:
            return None
        if (verdict := json.loads(stored)).get("final"):
            return verdict
        return json.loads(await self._store.load(_provisional_key(call_id)) or "null")

    async def renew(self) -> None:
        """Extend the open calls' leases, and store the final verdicts that the store has missed."""
        if entries := [*self._unsaved.values(), *self._provisional.values()]:
            with contextlib.suppress(UnavailableError):  # `save` and /readyz report it
                await self._write(entries)

    async def check_writable(self) -> None:
        """Raise `UnavailableError` unless the store takes writes, and now has all of this process's final verdicts."""
        await self._write([*self._unsaved.values(), _PROBE])

    async def close(self) -> None:
        await self._store.close()

    async def _write(self, entries: list[Entry]) -> None:
        await self._store.save(entries)
        for entry in entries:
            if self._unsaved.get(entry.key) is entry:
                del self._unsaved[entry.key]
