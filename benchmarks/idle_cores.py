"""How much sooner a lone clip is answered on two cores than on one."""

import os
import sys

from common import CORPUS, measure

import ulimi

CLIPS = 6

# The process is confined to its cores before any library starts threads.
_TIME_CLIPS = """import os, sys
os.sched_setaffinity(0, map(int, sys.argv[1].split(",")))
import time, ulimi
from ulimi.audio.decode import read_audio
model, total = ulimi.load(effort="best"), 0
model.warm_up()
for path in sys.argv[3:]:
    samples, rate = read_audio(path)
    times = []
    for _ in range(3):
        started = time.perf_counter()
        model.identify(samples[0, : int(sys.argv[2]) * rate], rate)
        times.append(time.perf_counter() - started)
    total += min(times)
print(1000 * total / len(sys.argv[3:]))"""


def lone_clip():
    """Only `best` gains, since the stages of a cascade must run in turn."""
    clips = ulimi.read_corpus(CORPUS / "vox14-test.tsv").clips
    paths = [clip.path for clip in clips[:: len(clips) // CLIPS][:CLIPS]]
    first, second = sorted(os.sched_getaffinity(0))[:2]
    yield "One clip at best", "ms on one core", "ms on two cores", "Times as fast"
    for seconds in (3, 10):
        one, two = (
            float(measure(sys.executable, "-c", _TIME_CLIPS, cores, seconds, *paths).output)
            for cores in (first, f"{first},{second}")
        )
        yield f"Up to {seconds} s", f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}"
