"""Asterisk's AudioSocket: packets of a type byte, a big-endian length and a payload, over TCP."""

import asyncio
import contextlib
import ipaddress
import struct
import uuid

from ulimi.common.errors import UlimiError
from ulimi.server.calls import Call, CallRegistry

HANG_UP, CALL_ID, DIGIT = 0x00, 0x01, 0x03
RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), 0x10))
_HEADER = struct.Struct(">BH")
_SILENCE = _HEADER.pack(0x10, 320) + bytes(320)
_KEEP_ALIVE_SECONDS = 1.0  # Asterisk drops a call after 2 s with no traffic, as on a line that suppresses silence


async def _read(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, call: Call, size: int) -> bytes:
    while call.patience > 0:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(call.patience, _KEEP_ALIVE_SECONDS)):
                return await reader.readexactly(size)
        if call.id:
            writer.write(_SILENCE)
    raise TimeoutError


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, call: Call) -> None:
    """Returns at the verdict, or at anything that is not the protocol."""
    audio_kind = None
    while not call.over:
        kind, size = _HEADER.unpack(await _read(reader, writer, call, _HEADER.size))
        if not (kind in (DIGIT, *RATES) if call.id else (kind, size) == (CALL_ID, 16)):
            return
        payload = await _read(reader, writer, call, size)
        if kind == CALL_ID:
            call.begin(str(uuid.UUID(bytes=payload)))
        elif kind in RATES:
            if audio_kind is None:
                call.tune(RATES[audio_kind := kind], "s16le")
            if kind != audio_kind:
                return
            async for _ in call.hear(payload):
                pass
        await asyncio.sleep(0)  # a flood of small packets never waits for the network, and would starve other calls


async def answer(calls: CallRegistry, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve one connection. The verdict is stored before the hang-up, so the dialplan finds it."""
    with contextlib.closing(writer), contextlib.suppress(OSError):
        peer = ipaddress.ip_address((writer.get_extra_info("peername") or ["0.0.0.0"])[0])
        allowed = calls.config.allow_peer
        if not (any(peer in network for network in allowed) if allowed else peer.is_loopback):
            calls.failures.labels("peer").inc()
            return
        with contextlib.suppress(UlimiError), calls.place():
            call = Call(calls, "audiosocket")
            try:
                with contextlib.suppress(asyncio.IncompleteReadError, OSError):
                    await _converse(reader, writer, call)
            finally:
                await call.end()
        writer.write(_HEADER.pack(HANG_UP, 0))
        writer.write_eof()
        async with asyncio.timeout(1):  # closing with audio unread would reset the connection and lose the hang-up
            while await reader.read(1 << 16):
                pass
