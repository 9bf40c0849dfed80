"""Scripted calls through Pipecat and LiveKit Agents, in real time, that change language at their third turn."""

import asyncio
import sys
import time

import numpy as np
from common import ROOT, mono
from live import TURN_SECONDS, draws, vox14_test

import ulimi

sys.path.append(str(ROOT / "tests"))
from voice_agent_helpers import RATE, Call, through_livekit, through_pipecat

CALLS, CANDIDATES, HEARTBEAT_SECONDS = 5, 6, 0.002


async def _watched(work, call):
    """Do the work, and return each gap between heartbeats during the call: on the clock, and in the loop's own CPU."""
    task, gaps = asyncio.create_task(work), []
    while not task.done():
        wall, cpu = time.perf_counter(), time.thread_time()
        await asyncio.sleep(HEARTBEAT_SECONDS)
        if call.is_playing:
            gaps.append((time.perf_counter() - wall - HEARTBEAT_SECONDS, time.thread_time() - cpu))
    await task
    return gaps


def voice_agents():
    """With the built-in model at `normal`."""
    model = ulimi.load()
    model.warm_up()
    yield (
        "Framework",
        "Calls switched at the third turn",
        "Seconds from its end: median, most",
        "The same in CPU time",
        "Longest hold of the loop, ms",
        "The same in the loop's CPU time",
    )
    for name, through in [("Pipecat", through_pipecat), ("LiveKit Agents", through_livekit)]:
        delays, gaps = [], []
        for _, own in draws(vox14_test(), CALLS, CANDIDATES):
            first, second = (mono(clips[0].path, RATE) for clips in own[:2])
            size, languages = TURN_SECONDS * RATE, [clips[0].language for clips in own]
            script = [("caller", samples) for samples in (first[:size], first[size : 2 * size], second[:size])]
            call = Call(script, languages, real_time=True)
            gaps += asyncio.run(_watched(through(model, call, languages=languages), call))
            if call.heard[-1] == (languages[1],) * 3:
                delays.append(call.delays[[verdict.language for verdict in call.verdicts].index(languages[1])])
        spreads = [f"{np.median(each):.2f}, {max(each):.2f}" for each in np.transpose(delays)]
        yield name, f"{len(delays)} of {CALLS}", *spreads, *(f"{1000 * most:.0f}" for most in np.max(gaps, axis=0))
