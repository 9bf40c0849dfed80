"""The inner loops, each on one thread beside its peer."""

import os
import warnings

import kaldiio
import numpy as np
import soundfile
from common import CORPUS, best_seconds, measure, mono, work_folder
from hmmlearn.hmm import GaussianHMM
from kaldi import KALDI, gmm_text
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.features.htk import Coding
from ulimi.recipes import Recipe
from ulimi.runtime.blas import ONE_THREAD
from ulimi.stats import em

FRAMES = 100_000


def _row(work, ours, peer, theirs, unit):
    return work, f"{ours:,.0f} {unit}", f"{peer}: {theirs:,.0f}", f"{ours / theirs:.1f}"


def _em(frames, components, covariance):
    """Frames a second for one E and M step: ours and scikit-learn's, from one start."""
    mixture = ulimi.GMM(components, covariance_type=covariance, max_iter=1, n_jobs=1).fit(frames[:20000]).mixture_
    precisions = np.linalg.inv(mixture.variances) if mixture.full else 1 / mixture.variances
    start = {"weights_init": mixture.weights, "means_init": mixture.means, "precisions_init": precisions}
    theirs = GaussianMixture(components, covariance_type=covariance, max_iter=1, reg_covar=0.01, **start)
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(frames[:20000])  # `fit` would add an E step to every timing, so the steps are called below
    ours = best_seconds(lambda: em.maximise(mixture, mixture.statistics(frames)), 5)
    return (
        mixture,
        len(frames) / ours,
        len(frames) / best_seconds(lambda: theirs._m_step(frames, theirs._e_step(frames)[1]), 2),
    )


def _kaldi_em(mixture, frames):
    (model := work_folder() / "kaldi.gmm").write_text(gmm_text(mixture))
    kaldiio.save_ark(
        str(archive := work_folder() / "frames.ark"), dict(zip("abcdefghij", np.split(frames, 10), strict=True))
    )
    return (
        len(frames)
        / measure(KALDI / "gmm-global-acc-stats", model, f"ark:{archive}", os.devnull, env=ONE_THREAD).seconds
    )


def _products_alone(components, terms):
    """Frames a second for the two matrix products of an E step, on blocks that stay in the processor's cache."""
    left, right = np.ones((components, terms), "f4"), np.ones((terms, 512), "f4")
    return 512 * 200 / best_seconds(lambda: [(left @ right) @ right.T for _ in range(200)], 5)


def _baum_welch(frames, states, peer_sequences):
    """The peer is slow enough to be timed on fewer sequences."""
    lengths, gmm = [300] * 100, ulimi.GMM(states, max_iter=2).fit(frames[:30000])
    peer = GaussianHMM(states, "diag", n_iter=1, params="st", init_params="st", implementation="scaling")
    peer.means_, peer.covars_ = gmm.means_, gmm.covariances_
    ours = 30000 / best_seconds(lambda: ulimi.HMM(gmm, n_iter=1).fit(frames[:30000], lengths))
    some = frames[: 300 * peer_sequences]
    theirs = len(some) / best_seconds(lambda: peer.fit(some, lengths[:peer_sequences]), 1)
    return _row(f"Baum-Welch, {states} states, 3 s sequences", ours, "hmmlearn, scaling", theirs, "frames/s")


def _top_c():
    """Speed, and the accuracy that it costs, on a real model."""
    system = {"type": "gmm-ubm", "components": 1024, "features": {"kind": "SDC"}}
    recipe = Recipe(systems=[system], telephone=False, folds=0)
    top, full = (ulimi.train(CORPUS / "cv21-train.tsv", recipe, settings={"top_c": c}) for c in (5, 0))
    accuracies = [model.evaluate(CORPUS / "cv21-test.tsv").accuracy for model in (top, full)]
    windows = np.random.default_rng(0).standard_normal(
        (30, 300, top.ensemble.to_arrays()["0.means"].shape[2]), np.float32
    )
    scorers = [model.ensemble.systems[0] for model in (top, full)]
    ours, theirs = (9000 / best_seconds(lambda own=own: [own.evidence(rows) for rows in windows]) for own in scorers)
    work = "21 languages from 1024 components, top 5 (accuracy {:.1%}; in full {:.1%})".format(*accuracies)
    return _row(work, ours, "full scoring", theirs, "frames/s")


def loops():
    clips = ulimi.read_corpus(CORPUS / "vox14-train.tsv").clips[:120]
    speech = np.concatenate([mono(clip.path, 8000) for clip in clips])
    frames = Coding().with_kind("MFCC_E_D_A").code(speech, 8000)[:FRAMES]
    frames = (frames - frames.mean(axis=0)) / frames.std(axis=0)
    yield "Work", "Ulimi", "Peer", "Times faster"
    with threadpool_limits(1):
        mixture, ours, theirs = _em(frames, 512, "diag")
        yield _row("EM, 512 diagonal, 39 dimensions", ours, "scikit-learn", theirs, "frames/s")
        yield _row("The same", ours, "Kaldi", _kaldi_em(mixture, frames), "frames/s")
        products = _products_alone(*mixture.coefficients(0).shape)
        yield (
            "The same",
            f"{ours:,.0f} frames/s",
            f"the two products alone: {products:,.0f}",
            f"{ours / products:.2f}",
        )
        _, ours, theirs = _em(frames[:, :26].copy(), 64, "full")
        yield _row("EM, 64 full, 26 dimensions", ours, "scikit-learn", theirs, "frames/s")
        yield _top_c()

        soundfile.write(wave := work_folder() / "speech.wav", speech, 8000)
        (listing := work_folder() / "wav.scp").write_text("".join(f"{key} {wave}\n" for key in "abcd"))
        options = ["--sample-frequency=8000", "--dither=0", f"scp:{listing}", f"ark:{os.devnull}"]
        theirs = 4 * len(speech) / 8000 / measure(KALDI / "compute-mfcc-feats", *options, env=ONE_THREAD).seconds
        ours = (
            len(speech) / 8000 / best_seconds(lambda: Coding().with_kind("MFCC_E").code(read_audio(wave)[0][0], 8000))
        )
        yield _row("MFCC from 8 kHz WAV", ours, "Kaldi", theirs, "times real time")

        yield _baum_welch(frames[:, :26].copy(), 64, 100)
        yield _baum_welch(frames[:, :26].copy(), 512, 20)
