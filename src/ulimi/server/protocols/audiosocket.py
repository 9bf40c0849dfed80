"""Asterisk's AudioSocket: packets of a type byte, a big-endian length and a payload, over TCP."""

import asyncio
import contextlib
import ipaddress
import logging
import struct
import time
import uuid

from ulimi.common.errors import UlimiError
from ulimi.server.api.errors import ProtocolError, UnavailableError
from ulimi.server.api.parameters import CallParameters
from ulimi.server.calls.call import Call
from ulimi.server.logs import log_event
from ulimi.server.service import Service

_NAME = "audiosocket"
_HANG_UP, _CALL_ID, _DIGIT, _AUDIO, _ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), _AUDIO))
_HEADER = struct.Struct(">BH")
_UUID_BYTES = 16
_SILENCE = _HEADER.pack(_AUDIO, 320) + bytes(320)  # 20 ms
_KEEP_ALIVE_SECONDS = 1.0  # Asterisk drops a call after 2 s with no traffic, as on a line that suppresses silence
_CLOSING_SECONDS = 1.0
_DISCONNECTED = (asyncio.IncompleteReadError, OSError)


async def serve_call(service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve one connection. The verdict is stored before the hang-up, so the dialplan finds it."""
    with contextlib.closing(writer), contextlib.suppress(*_DISCONNECTED):
        if not _is_allowed(service, writer):
            return
        if call_id := await _read_call_id(service, reader, writer):
            try:
                # A drain closes the port. A balancer cannot send on a call that got in before that, so it is taken.
                with service.call_slot(despite_drain=True):
                    await _take_call(service, call_id, reader, writer)
            except UnavailableError as error:
                log_event("call", logging.WARNING, id=call_id, protocol=_NAME, ended="refused", error=str(error))
        writer.write(_HEADER.pack(_HANG_UP, 0))
        writer.write_eof()
        # Closing with audio unread would reset the connection and lose the hang-up.
        async with asyncio.timeout(_CLOSING_SECONDS):
            while await reader.read(1 << 16):
                pass


def _is_allowed(service: Service, writer: asyncio.StreamWriter) -> bool:
    peer = ipaddress.ip_address((writer.get_extra_info("peername") or ["0.0.0.0"])[0])
    networks = service.config.peer_networks
    if any(peer in network for network in networks) if networks else peer.is_loopback:
        return True
    service.metrics.failures.labels("peer").inc()
    log_event("call", logging.WARNING, protocol=_NAME, client=str(peer), ended="refused", error="not in --allow-peer")
    return False


async def _read_call_id(service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str | None:
    """Return the UUID in the first packet, or None for any other packet. Until then the connection counts as idle."""
    service.idle.add(writer.transport)
    try:
        if _HEADER.unpack(await reader.readexactly(_HEADER.size)) != (_CALL_ID, _UUID_BYTES):
            return None
        return str(uuid.UUID(bytes=await reader.readexactly(_UUID_BYTES)))
    finally:
        service.idle.discard(writer.transport)


async def _take_call(
    service: Service, call_id: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    problem = None
    with contextlib.closing(Call(service, _NAME, CallParameters())) as call:
        try:
            await call.begin(call_id)
            with contextlib.suppress(*_DISCONNECTED):
                await _read_packets(call, reader, writer)
        except UlimiError as error:
            problem = str(error)
        await call.end(problem)


async def _read_packets(call: Call, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    last_traffic = time.monotonic()

    async def keep_alive() -> None:
        nonlocal last_traffic
        if time.monotonic() - last_traffic >= _KEEP_ALIVE_SECONDS:
            last_traffic = time.monotonic()
            writer.write(_SILENCE)

    async def read(size: int) -> bytes | None:
        return await call.receive(lambda: reader.readexactly(size), keep_alive)

    audio_kind = None
    while header := await read(_HEADER.size):
        last_traffic = time.monotonic()
        kind, size = _HEADER.unpack(header)
        if kind in (_HANG_UP, _ERROR):
            return
        if audio_kind is None and kind in _RATES:
            audio_kind = kind
            await call.set_format(_RATES[kind], "s16le")
        if kind not in (_DIGIT, audio_kind):
            raise ProtocolError(f"a packet of type {kind:#04x} is out of place. Send audio at one rate")
        if (payload := await read(size)) and kind == audio_kind:
            await call.feed(payload)
