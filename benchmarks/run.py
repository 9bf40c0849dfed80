"""Measure Ulimi beside its peers, and write the tables in docs/.

    python benchmarks/run.py [PART...]

With no parts named, all are run. docs/benchmarks.md says what they need.
"""

import re
import sys

import accuracy
import adaptation
import against_release
import against_whisper
import builtin
import curation
import idle_cores
import install
import interfaces
import live
import load
import long_files
import loops
import papers
import pipelines
import scale
import timeline
import voice_agents
from common import CORPUS, publish

from ulimi.common.errors import CorpusError

PARTS = {
    "identify": against_whisper.identify,
    "ecapa": against_whisper.ecapa,
    "release": against_release.release,
    "interfaces": interfaces.interfaces,
    "graph": against_whisper.graph,
    "built-in": builtin.accuracy,
    "new-sources": builtin.new_sources,
    "naming": builtin.naming,
    "hard-audio": builtin.hard_audio,
    "languages": builtin.languages,
    "papers-languages": builtin.papers_languages,
    "loops": loops.loops,
    "trained": accuracy.trained,
    "unknown": accuracy.unknown,
    "add": accuracy.add,
    "adapt": adaptation.gains,
    "label": adaptation.selection,
    "adapt-scale": adaptation.scale,
    "max-error": adaptation.error_bound,
    "recipes": accuracy.recipes,
    "phonotactics": accuracy.phonotactics,
    "install": install.size,
    "detector": accuracy.detector,
    "curation": accuracy.curation,
    "check-and-group": curation.check_and_group,
    "group-scale": curation.group_scale,
    "calls": live.calls,
    "live": live.live,
    "voice-agents": voice_agents.voice_agents,
    "load": load.load,
    "process": scale.process,
    "cores": scale.cores,
    "idle-cores": idle_cores.lone_clip,
    "listen": long_files.listen,
    "turns": timeline.turns,
    "tar-shards": pipelines.tar_shards,
    "transcription": pipelines.transcription,
    "files": scale.files,
    "hours": scale.hours,
    "cluster": scale.cluster,
    **papers.PARTS,
}

if stray := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"There is no part {min(stray)}. Choose from {', '.join(PARTS)}")
skipped = []
for name in sys.argv[1:] or PARTS:
    rows = []
    try:
        for row in PARTS[name]():
            print(*row, sep=" | ", file=sys.stderr, flush=True)
            rows.append(row)
    except CorpusError as error:
        if not (missing := re.match(rf"{re.escape(str(CORPUS))}.([\w-]+\.tsv) does not exist", str(error))):
            raise
        skipped.append(f"Skipped {name}, and left its table as it was: {CORPUS} has no {missing[1]}")
    except ModuleNotFoundError as error:
        skipped.append(f"Skipped {name}, and left its table as it was: it needs {error.name}")
    else:
        publish(name, rows)
for line in skipped:
    print(line, file=sys.stderr)
