"""This version beside the last release, at the default effort, on sources that neither model has trained on."""

import json
import os
import subprocess
import sys
from pathlib import Path

import left_out
import numpy as np
import soundfile
from builtin import telephone_copies
from common import CORPUS, ROOT, empty_cache, measure, mono, work_folder

import ulimi
from ulimi.runtime.blas import ONE_THREAD

RELEASE, VERSION = "5329084", "0.2.0"
SOURCES = "air-hi", "indicvoices", "plh", "respin", "sphinx-ml"
FIVE = "bn", "hi", "kn", "ml", "te"
TALK_SECONDS, RATE = 180, 16000


def _released_source():
    if not (folder := work_folder() / RELEASE).exists():
        folder.mkdir()
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "src"


def _talk(clips):
    """One language's clips, one after another."""
    path = work_folder() / f"talk-{clips[0].language}.flac"
    soundfile.write(path, np.concatenate([mono(clip.path, RATE) for clip in clips])[: TALK_SECONDS * RATE], RATE)
    return [(str(path), clips[0].language)]


def _jobs():
    """Each job's name, with its call, its (path, language) pairs and its options."""
    by_source = left_out.clips_by_source(lambda clip: clip.source in SOURCES)
    regional = [(str(c.path), c.language) for own in by_source.values() for c in telephone_copies(own[::3])]
    yield "`identify`, African and South Asian telephone clips", "identify", regional, {}
    five = [pair for pair in regional if pair[1] in FIVE]
    yield "The same, with five candidates", "identify", five, {"languages": FIVE}
    more, vox14 = (ulimi.read_corpus(CORPUS / f"{name}.tsv").clips for name in ("more", "vox14-test"))
    yield "`identify`, vox14-test", "identify", [(str(clip.path), clip.language) for clip in vox14[::6]], {}
    talks = [
        *_talk([clip for clip in more if clip.source == "air-hi"]),
        *_talk([clip for clip in more if clip.source == "plh" and clip.language == "sw"]),
        *_talk([clip for clip in vox14 if clip.language == "fi"]),
    ]
    for call in ("identify", "segment"):
        yield f"`{call}`, talks of 3 minutes in Hindi, Swahili and Finnish", call, talks, {}
    checked = [(str(clip.path), clip.language) for clip in vox14 if clip.language in ("de", "fa", "fi", "tr")]
    yield "`check`, four languages of vox14-test", "check", checked, {}


def release():
    left_out.without(sources=SOURCES).save(model := work_folder() / "without-sources.ulimi")
    peer, job = Path(__file__).with_name("peer_release.py"), work_folder() / "job.json"
    yield "On one core, at normal", "Files", "Seconds, right", f"The same for {VERSION}", "Times faster"
    for name, call, pairs, options in _jobs():
        found = []
        for path, source in [(str(model), ROOT / "src"), (None, _released_source())]:
            job.write_text(json.dumps({"model": path, "call": call, "pairs": pairs, "options": options}))
            with empty_cache() as env:
                run = measure(sys.executable, peer, job, env=env | ONE_THREAD | {"PYTHONPATH": os.fspath(source)})
            found.append([*map(float, run.output.split())])
        shown = (f"{seconds:.1f}, {right:.0%}" for seconds, right in found)
        yield name, len(pairs), *shown, f"{found[1][0] / found[0][0]:.1f}"
