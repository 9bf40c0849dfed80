"""Tar shards against a folder, and faster-whisper with our turns against its own `multilingual=True`."""

import os
import resource
import runpy
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from common import ROOT, ULIMI, measure, mono, percent
from timeline import Splicer

import ulimi
from ulimi.audio.resample import WIDE_RATE

CLIP_COUNTS, CLIP_SECONDS = (1_000, 10_000), 0.5  # short clips and a cheap model, so that reading counts for most
RECORDINGS, TURNS, TURN_SECONDS = 8, 4, (6, 12)


def _identify(*arguments):
    """The CPU seconds and the peak megabytes of a run."""

    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, run = spent(), measure(*ULIMI, "identify", *arguments, "--jobs", 1)
    return spent() - before, run.megabytes


def tar_shards():
    speech = mono(ROOT / "examples/test/en/m3/0.opus", WIDE_RATE)[WIDE_RATE:][: round(CLIP_SECONDS * WIDE_RATE)]
    rows = [["Clips", "CPU time of a tar, against a folder's", "Peak MB: folder", "Tar"]]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.ulimi")
        ulimi.train(ROOT / "examples/train", "gmm-ubm", settings={"components": 64}, jobs=1).save(model)
        for count in CLIP_COUNTS:
            (folder := Path(scratch, str(count))).mkdir()
            for number in range(count):
                soundfile.write(folder / f"{number:05}.wav", speech, WIDE_RATE)
            with tarfile.open(shard := folder.with_suffix(".tar"), "w") as archive:
                archive.add(folder, "")
            (plain, plain_memory), (packed, memory) = (_identify(each, "-m", model) for each in (folder, shard))
            rows.append([f"{count:,}", f"{packed / plain:.2f}", f"{plain_memory:.0f}", f"{memory:.0f}"])
    return rows


def _own_phrases(whisper, path, **decoding):
    """The start, end and language of each phrase with `multilingual=True`, which only its prompt's token shows."""
    get_prompt, languages = whisper.get_prompt, []

    def noting_language(tokenizer, *arguments, **keywords):
        languages.append(tokenizer.language_code)
        return get_prompt(tokenizer, *arguments, **keywords)

    whisper.get_prompt = noting_language
    phrases, _ = whisper.transcribe(path, multilingual=True, **decoding)
    found = [(phrase.start, phrase.end, languages[-1]) for phrase in phrases]  # they are decoded as they are taken
    whisper.get_prompt = get_prompt
    return found


def _is_right(phrases, start, end, language):
    """Whether most of what is transcribed of a turn is decoded as its language."""
    overlaps = [(max(min(end, last) - max(start, first), 0), own) for first, last, own, *_ in phrases]
    return sum(seconds for seconds, own in overlaps if own == language) > sum(seconds for seconds, _ in overlaps) / 2


def transcription():
    """ULIMI_FASTER_WHISPER names the folder of a converted Whisper base, where the hub's cannot be had."""
    from faster_whisper import WhisperModel

    transcribe = runpy.run_path(str(ROOT / "examples/transcribe.py"))["transcribe"]
    whisper = WhisperModel(os.environ.get("ULIMI_FASTER_WHISPER", "base"), compute_type="int8", cpu_threads=1)
    model, splicer, decoding = ulimi.load(effort="fast"), Splicer("vox14-test"), {"beam_size": 1, "temperature": 0}
    ours, its_own = [], []
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "recording.wav"))
        for rng, pair in splicer.draws(RECORDINGS, 2, seed=0):
            samples, truth = splicer.recording([(pair[n % 2], rng.uniform(*TURN_SECONDS)) for n in range(TURNS)], rng)
            soundfile.write(path, samples, WIDE_RATE)
            by_turn = list(transcribe(path, model, whisper, **decoding))
            whole = _own_phrases(whisper, path, **decoding)
            ours += [_is_right(by_turn, *turn) for turn in truth]
            its_own += [_is_right(whole, *turn) for turn in truth]
    ways = {"Ulimi's turns, at fast": ours, "Its own multilingual=True": its_own}
    rows = ([way, f"{np.sum(right)} of {len(right)}, {percent(right)}"] for way, right in ways.items())
    return [["faster-whisper base with", "Turns in the right language"], *rows]
