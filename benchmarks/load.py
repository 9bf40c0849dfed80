"""The server, with the built-in model, under many calls at once."""

import asyncio
import io
import itertools
import re
import struct
import time
import uuid
from dataclasses import dataclass

import httpx
import numpy as np
import soundfile
from common import CORPUS, mono, percent, serving

import ulimi

SIX = "de,en,es,fa,fr,tr"
LOADS = [("fast", 100, None), ("normal", 50, None), ("normal", 50, SIX)]
LOAD_SECONDS, RAMP_SECONDS, PACKET_SECONDS = 60, 5, 0.02
PACKET_BYTES, CALL_PACKETS = 320, 3000


@dataclass
class _Line:
    writer: asyncio.StreamWriter
    audio: bytes
    """The caller's audio, which is played in a loop."""
    started: float
    packets: int = 0


async def _send_audio(lines):
    """Send each packet as soon as it has been spoken. One task serves all lines, to leave the cores to the server."""
    while True:
        await asyncio.sleep(PACKET_SECONDS - time.monotonic() % PACKET_SECONDS)
        for line in lines.values():
            while line.packets < min((time.monotonic() - line.started) // PACKET_SECONDS, CALL_PACKETS):
                start = line.packets * PACKET_BYTES % len(line.audio)
                line.writer.write(struct.pack(">BH", 0x10, PACKET_BYTES) + line.audio[start : start + PACKET_BYTES])
                line.packets += 1


async def _call(port, client, lines, audio):
    """Make a call in real time. Returns its verdict, and the seconds from the audio that settled it to the hang-up."""
    call = uuid.uuid4()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(struct.pack(">BH", 1, 16) + call.bytes)
    lines[call] = _Line(writer, audio, time.monotonic())
    await reader.read()
    seconds = time.monotonic() - lines.pop(call).started
    writer.close()
    verdict = (await client.get(f"/v1/calls/{call}")).json()
    return verdict, seconds - verdict["call_seconds"]


async def _nuisance(port, client, upload, until):
    """Run clients that send rubbish, stall and hang up mid-packet, and a long upload that never stops."""

    async def uploads():
        while upload:
            response = await client.post("/v1/identify", files={"file": upload}, timeout=None)
            await asyncio.sleep(float(response.headers.get("Retry-After", 0)))

    rubbish = itertools.cycle([b"\x77" * 99, b"\x01\x00\x10abc", None])
    uploading, stalled = asyncio.ensure_future(uploads()), []
    while time.monotonic() < until:
        half_a_packet = b"\x01\x00\x10" + uuid.uuid4().bytes + b"\x10\x01\x40ab"
        content = next(rubbish) or half_a_packet
        stalled.append((await asyncio.open_connection("127.0.0.1", port))[1])
        stalled[-1].write(content)
        if len(stalled) > 5:
            stalled.pop(0).close()
        await asyncio.sleep(0.5)
    uploading.cancel()


async def _load(server, calls, voices, upload):
    """Return each call's lag, whether it was named rightly and its seconds of speech, and also the metrics."""
    outcomes, lines, voices = [], {}, itertools.cycle(voices)
    port, until = server.audiosocket_port, time.monotonic() + LOAD_SECONDS
    async with httpx.AsyncClient(base_url=server.address, trust_env=False) as client:

        async def caller(number):
            await asyncio.sleep(RAMP_SECONDS * number / calls)
            while time.monotonic() < until:
                language, audio = next(voices)
                verdict, lag = await _call(port, client, lines, audio)
                outcomes.append((lag, verdict["language"] == language, verdict["speech_seconds"]))

        sending = asyncio.ensure_future(_send_audio(lines))
        await asyncio.gather(_nuisance(port, client, upload, until), *map(caller, range(calls)))
        sending.cancel()
        return np.array(outcomes).T, (await client.get("/metrics")).text


def _as_packets(samples):
    audio = (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
    return audio[: len(audio) // PACKET_BYTES * PACKET_BYTES]


def load():
    ulimi.download()
    clips = ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips
    recordings = [mono(clip.path, 8000) for clip in clips]
    voices = [(clips[n].language, _as_packets(recordings[n])) for n in np.random.default_rng(0).permutation(len(clips))]
    soundfile.write(upload := io.BytesIO(), np.concatenate(recordings[:90]), 8000, format="WAV")
    lag = "Seconds behind the audio: median, 95th percentile"
    yield (
        "Effort",
        "Candidates",
        "Calls at once",
        "Verdicts",
        lag,
        "Hurried",
        "Named rightly",
        "Median seconds of speech",
    )
    for effort, calls, languages in LOADS:
        own = [voice for voice in voices if not languages or voice[0] in languages.split(",")]
        with serving("--effort", effort, *(["--languages", languages] if languages else [])) as server:
            (lags, right, speech), metrics = asyncio.run(_load(server, calls, own, upload.getvalue()))
        hurried = sum(map(float, re.findall(r'failures_total{kind="hurried"} (\S+)', metrics))) / len(lags)
        quantiles = "{:.2f}, {:.2f}".format(*np.quantile(lags, [0.5, 0.95]))
        figures = quantiles, percent(hurried), percent(right), f"{np.median(speech):.1f}"
        yield effort, "Six" if languages else "All", calls, len(lags), *figures
