"""Measure Ulimi beside its peers, and write the tables in docs/.

    python benchmarks/run.py [PART...]

With no parts named, all are run. docs/benchmarks.md says what they need.
"""

import sys

import accuracy
import against_whisper
import builtin
import curation
import live
import loops
import scale
from common import publish

PARTS = {
    "identify": against_whisper.identify,
    "graph": against_whisper.graph,
    "built-in": builtin.accuracy,
    "naming": builtin.naming,
    "hard-audio": builtin.hard_audio,
    "mixed": builtin.mixed,
    "languages": builtin.languages,
    "loops": loops.loops,
    "trained": accuracy.trained,
    "unknown": accuracy.unknown,
    "add": accuracy.add,
    "recipes": accuracy.recipes,
    "detector": accuracy.detector,
    "curation": accuracy.curation,
    "check-and-group": curation.check_and_group,
    "group-scale": curation.group_scale,
    "calls": live.calls,
    "load": live.load,
    "process": scale.process,
    "cores": scale.cores,
    "files": scale.files,
    "hours": scale.hours,
    "cluster": scale.cluster,
}

if stray := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"There is no part {min(stray)}. Choose from {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    rows = []
    for row in PARTS[name]():
        print(*row, sep=" | ", file=sys.stderr, flush=True)
        rows.append(row)
    publish(name, rows)
