"""Posting each final verdict to the operator's address, in the background."""

import asyncio
import hmac
import logging

import httpx

from ulimi.server.logs import log_event
from ulimi.server.metrics import Metrics

_MAX_IN_FLIGHT = 1024
_WAITS_BEFORE_TRIES = (0, 1, 4)  # seconds
_TIMEOUT_SECONDS = 5.0


class Webhook:
    """With a `secret`, the header X-Ulimi-Signature holds the body's HMAC-SHA256 in hex."""

    def __init__(self, url: str, secret: str, metrics: Metrics) -> None:
        self._url, self._secret, self._metrics = url, secret, metrics
        self._client = httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, trust_env=False)
        self._deliveries: set[asyncio.Task[None]] = set()

    def post(self, call_id: str, body: str) -> None:
        if len(self._deliveries) >= _MAX_IN_FLIGHT:
            self._report_loss(call_id, "too many are waiting")
            return
        delivery = asyncio.create_task(self._deliver(call_id, body.encode()))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def close(self, seconds: float) -> None:
        """Wait up to `seconds` for the deliveries under way, and give up the rest."""
        if self._deliveries:
            _, late = await asyncio.wait(self._deliveries, timeout=seconds)
            for delivery in late:
                delivery.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        await self._client.aclose()

    async def _deliver(self, call_id: str, body: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        if self._secret:
            headers["X-Ulimi-Signature"] = hmac.digest(self._secret.encode(), body, "sha256").hex()
        try:
            for wait in _WAITS_BEFORE_TRIES:
                await asyncio.sleep(wait)
                if not (cause := await self._try_post(body, headers)):
                    return
        except asyncio.CancelledError:
            self._report_loss(call_id, "the server stopped first")
            raise
        self._report_loss(call_id, cause)

    async def _try_post(self, body: bytes, headers: dict[str, str]) -> str:
        """Why it failed, or nothing. Not the error's own text, which quotes the address and any secret in it."""
        try:
            response = await self._client.post(self._url, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return type(error).__name__
        return "" if response.is_success else f"HTTP {response.status_code}"

    def _report_loss(self, call_id: str, cause: str) -> None:
        self._metrics.failures.labels("webhook").inc()
        log_event("webhook_lost", logging.WARNING, id=call_id, cause=cause)
