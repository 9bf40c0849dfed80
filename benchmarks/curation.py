"""How well `check` finds wrong labels, and how well and how quickly `group` sorts clips."""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import left_out
import numpy as np
import soundfile
from common import CORPUS, ROOT, ULIMI, available, empty_cache, measure, mono, percent

import ulimi
from ulimi.corpus.clip import Corpus

DRAWS = 10
RELATIVES = ("hi", "ur", "ta", "ml")
WHISPER_LACKS = ("lg", "rw", "kab", "dv")

_GROUP_VECTORS = """import sys, time, numpy as np
from ulimi.curation.clustering import cluster
from ulimi.runtime.blas import one_blas_thread
real, count, rng = np.load(sys.argv[1]), int(sys.argv[2]), np.random.default_rng(0)
vectors = real[rng.integers(len(real), size=count)]
vectors += rng.standard_normal(vectors.shape, np.float32) * 0.3 / vectors.shape[1] ** 0.5
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
started = time.process_time()
with one_blas_thread():
    cluster(vectors)
print(time.process_time() - started)"""


def _clips(*names):
    return ulimi.read_corpus([CORPUS / f"{name}.tsv" for name in names]).clips


def _found_and_flagged(model, effort, corpora):
    """Each corpus is a list of (clip, whether its label is wrong)."""
    verdicts = {True: [], False: []}
    for corpus in corpora:
        checked = ulimi.check(Corpus([clip for clip, _ in corpus]), model=model, effort=effort)
        for (_, is_wrong), row in zip(corpus, checked.rows, strict=True):
            verdicts[is_wrong].append(row.verdict)
    wrong, right = np.array(verdicts[True]), np.array(verdicts[False])
    return (
        f"{percent(wrong == 'mismatch')} found; of the rest, {percent(right == 'mismatch')} flagged and "
        f"{percent(right == 'unsure')} unsure"
    )


def _swapped(clips, rng):
    """One label in seven is changed to another of the corpus's. The clip keeps its speaker."""
    labels, wrong = sorted({clip.language for clip in clips}), rng.permutation(len(clips)) < len(clips) / 7
    return [
        (replace(clip, language=rng.choice([x for x in labels if x != clip.language]).item()) if swap else clip, swap)
        for clip, swap in zip(clips, wrong.tolist(), strict=True)
    ]


def _diluted(clips, language, rng):
    """One language's clips, and enough of the others under its label to make up a fifth."""
    own, others = ([clip for clip in clips if (clip.language == language) == wanted] for wanted in (True, False))
    strays = [others[number] for number in rng.permutation(len(others))[: round(len(own) / 4)]]
    return [(clip, False) for clip in own] + [(replace(clip, language=language), True) for clip in strays]


def _grouped(model, effort, heaps):
    """A clip is right if it is in a group whose majority is its language, so one that is left out is wrong."""
    shares, counts = [], []
    for clips in heaps:
        grouping, members = ulimi.group(Corpus(clips), model=model, effort=effort), defaultdict(Counter)
        for clip, row in zip(clips, grouping.rows, strict=True):
            members[row.group][clip.language] += 1
        shares.append(sum(max(own.values()) for group, own in members.items() if group) / len(clips))
        counts.append(len(grouping.groups))
    if len(heaps) == 1:
        return f"{percent(shares)} in {counts[0]} groups"
    return f"{percent(shares)} (at worst {min(shares):.1%}) in {min(counts)} to {max(counts)} groups"


def check_and_group():
    built_in, rng = ulimi.load(), np.random.default_rng(0)
    lacking, unheard = left_out.without(languages=WHISPER_LACKS), left_out.without(sources=("field", "voxlingua"))
    wild_lists = available("voxlingua-test", "field-test")
    wild, cv21, vox14 = _clips(*wild_lists), _clips("cv21-test"), _clips("vox14-test")
    swapped = [_swapped(wild, rng) for _ in range(3)]
    diluted = [_diluted(cv21, language, rng) for language in WHISPER_LACKS for _ in range(DRAWS)]
    eights = [rng.choice(sorted({clip.language for clip in vox14}), 8, replace=False) for _ in range(DRAWS)]
    heaps = [[clip for clip in vox14 if clip.language in eight] for eight in eights]
    four = [[clip for clip in cv21 if clip.language in WHISPER_LACKS]]
    relatives = [[clip for clip in [*cv21, *wild] if clip.language in RELATIVES]]
    cases = [
        (f"check: {' and '.join(wild_lists)}, one label in seven swapped", _found_and_flagged, unheard, swapped),
        ("check: lg, rw, kab or dv, deleted from the model, a fifth replaced", _found_and_flagged, lacking, diluted),
        (f"group: eight languages of vox14-test, {DRAWS} draws", _grouped, built_in, heaps),
        ("group: hi, ur, ta and ml of the test lists", _grouped, unheard, relatives),
        ("group: lg, rw, kab and dv of cv21-test", _grouped, built_in, four),
        ("The same, with the four deleted from the model", _grouped, lacking, four),
    ]
    yield "Case", "fast", "normal", "best"
    for name, score, model, data in cases:
        yield name, *(score(model, effort, data) for effort in ("fast", "normal", "best"))


def group_scale():
    """The files are copies of one second of speech under a small model, so that the time is that of the batch."""
    yield "Job", "Seconds", "Peak MB"
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        np.save(folder / "real.npy", ulimi.embed([CORPUS / "voxlingua-test.tsv"]).vectors)
        for count in (10_000, 100_000):
            run = measure(sys.executable, "-c", _GROUP_VECTORS, folder / "real.npy", count)
            name = f"Grouping {count:,} noisy copies of voxlingua-test's vectors, on one core"
            yield name, f"{float(run.output):.1f}", f"{run.megabytes:.0f}"

        ulimi.train(ROOT / "examples/train", "gmm", settings={"components": 8}).save(folder / "m.ulimi")
        speech, rng = mono(ROOT / "examples/test/sw/m3/0.opus", 8000)[4000:12000], np.random.default_rng(0)
        for count in (500, 5000):
            (heap := folder / str(count)).mkdir()
            for number in range(count):  # each with its own noise, so that the cache cannot merge them
                soundfile.write(heap / f"{number}.wav", speech + rng.normal(0, 1e-3, len(speech)), 8000)
            with empty_cache() as env:
                run = measure(*ULIMI, "group", heap, "-m", folder / "m.ulimi", "-o", f"{heap}.csv", env=env)
            yield f"ulimi group on {count:,} files of 1 s, small model", f"{run.seconds:.1f}", f"{run.megabytes:.0f}"
