"""Kaldi's programs, as an independent answer for Gaussian mixtures."""

import os
import re
import subprocess
from pathlib import Path

import kaldiio
import numpy as np

from ulimi.runtime.blas import ONE_THREAD

KALDI = Path(os.environ.get("KALDI_BIN", ""))
# Kaldi has MAP only for acoustic models, so the UBM becomes the one state of one phone.
_ONE_STATE = """<TransitionModel> <Topology> <TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
</TopologyEntry> </Topology> <Triples> 1 1 0 0 </Triples> <LogProbs> [ 0 -0.693 -0.693 ] </LogProbs> </TransitionModel>
"""


def _run(program, *arguments):
    subprocess.run([KALDI / program, *arguments], check=True, capture_output=True, env=os.environ | ONE_THREAD)


def _archive(path, arrays):
    kaldiio.save_ark(str(path), {f"{number:08}": array for number, array in enumerate(arrays)})
    return f"ark:{path}"


def gmm_text(mixture):
    """A diagonal mixture in Kaldi's text format."""

    def matrix(rows):
        return "[\n" + "\n".join(" ".join(map(str, row)) for row in rows) + " ]"

    weights = " ".join(map(str, mixture.weights))
    parts = f"<WEIGHTS> [ {weights} ] <MEANS_INVVARS> {matrix(mixture.means / mixture.variances)}"
    return f"<DiagGMM> {parts} <INV_VARS> {matrix(1 / mixture.variances)} </DiagGMM>\n"


def adapt_means(ubm, sequences, relevance, folder):
    """The text of the mixture that Kaldi's MAP makes from `ubm` and `sequences` of frames."""
    model, statistics, adapted = folder / "ubm.mdl", folder / "statistics", folder / "adapted.mdl"
    model.write_text(f"{_ONE_STATE}<DIMENSION> {ubm.means.shape[1]} <NUMPDFS> 1 {gmm_text(ubm)}")
    alignments = _archive(folder / "alignments", [np.ones(len(rows), np.int32) for rows in sequences])
    _run("gmm-acc-stats-ali", model, _archive(folder / "frames", sequences), alignments, statistics)
    _run("gmm-est-map", "--binary=false", "--update-flags=m", f"--mean-tau={relevance}", model, statistics, adapted)
    return re.search(r"<DiagGMM>.*</DiagGMM>", adapted.read_text(), re.DOTALL)[0]


def log_likelihoods(ubm, mixture_texts, sequences, top, folder):
    """Means over frames, (sequences, mixtures), from the UBM's `top` components of each frame or, at 0, from all."""
    model, scores, frames, options = folder / "gmm", folder / "scores", _archive(folder / "frames", sequences), []
    if top:
        model.write_text(gmm_text(ubm))
        _run("gmm-gselect", f"--n={top}", model, frames, f"ark,t:{(selected := folder / 'selected')}")
        # Kaldi lists them best first, but its scorer takes a list such as 10, 73, 12 for the range from 10 to 12.
        in_order = re.sub(
            r"(?<= )[\d ]+(?= ;)", lambda row: " ".join(sorted(row[0].split(), key=int)), selected.read_text()
        )
        selected.write_text(in_order)
        options = [f"--gselect=ark:{selected}"]
    columns = []
    for text in mixture_texts:
        model.write_text(text + "\n")
        _run("gmm-global-get-frame-likes", *options, model, frames, f"ark:{scores}")
        columns.append([each.mean(dtype=np.float64) for _, each in kaldiio.load_ark(str(scores))])
    return np.transpose(columns)
