"""Runs under any version of Ulimi: prints the seconds that a job takes, and the share of its answers that is right.

peer_release.py JOB.json
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import ulimi

job = json.loads(Path(sys.argv[1]).read_text())
(model := ulimi.load(job["model"])).warm_up()
paths, truths = zip(*job["pairs"], strict=True)
started = time.perf_counter()
if job["call"] == "identify":
    results = model.identify_all(paths, jobs=1, **job["options"])
    right = [next(iter(result.probabilities), None) == truth for result, truth in zip(results, truths, strict=True)]
elif job["call"] == "segment":
    right = []
    for path, truth in job["pairs"]:
        segments = model.segment(path, jobs=1)
        right.append(np.average([s.language == truth for s in segments], weights=[s.end - s.start for s in segments]))
else:
    rows = "".join(f"{path}\t{truth}\n" for path, truth in job["pairs"])
    (listing := Path(sys.argv[1]).with_suffix(".tsv")).write_text(f"path\tlanguage\n{rows}")
    right = [row.verdict == "match" for row in ulimi.check(listing, model=model, jobs=1).rows]
print(time.perf_counter() - started, np.mean(right))
