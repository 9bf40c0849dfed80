"""Posting each final verdict to the operator's address, in the background."""

import asyncio
import hmac
import logging
from urllib.parse import urlsplit

import httpx

from ulimi.common.errors import UsageError
from ulimi.server.config import is_loopback
from ulimi.server.logs import log_event
from ulimi.server.metrics import Metrics

_MAX_IN_FLIGHT = 1024
_WAITS_BEFORE_TRIES = (0, 1, 4)  # seconds
_TIMEOUT_SECONDS = 5.0


def _open_client(url: str) -> httpx.AsyncClient:
    """Return a client that trusts the system's certificates too, and uses the environment's proxy off loopback."""
    certificates = httpx.create_ssl_context(trust_env=False)
    certificates.load_default_certs()  # which SSL_CERT_FILE and SSL_CERT_DIR can name
    is_local = is_loopback(urlsplit(url).hostname or "")
    try:
        return httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, verify=certificates, trust_env=not is_local)
    except (ValueError, ImportError, httpx.InvalidURL):  # its text may quote the proxy's password
        raise UsageError("the webhook cannot use the proxy. Write HTTPS_PROXY as http://host:3128") from None


class Webhook:
    """Posts verdicts to `url`. With a `secret`, the header X-Ulimi-Signature holds the body's HMAC-SHA256 in hex."""

    def __init__(self, url: str, secret: str, metrics: Metrics) -> None:
        self._url, self._secret, self._metrics = url, secret, metrics
        self._client = _open_client(url)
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
        """Post once, and return why that failed, if it did. An error's own text would quote the address's secrets."""
        try:
            response = await self._client.post(self._url, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return type(error).__name__
        return "" if response.is_success else f"HTTP {response.status_code}"

    def _report_loss(self, call_id: str, cause: str) -> None:
        self._metrics.failures.labels("webhook").inc()
        log_event("webhook_lost", logging.WARNING, id=call_id, cause=cause)
