"""`check` runs a later encoder only on the clips whose label is in doubt, and on a few references."""

from collections import Counter
from dataclasses import replace

import pytest
from conftest import TRAIN

import ulimi
from ulimi.corpus.clip import Corpus
from ulimi.curation import analysis
from ulimi.recipes import Recipe


@pytest.fixture(scope="module")
def cascade(whisper_folder, w2v_bert_folder):
    systems = [{"type": "encoder", "features": {"encoder": str(each)}} for each in (whisper_folder, w2v_bert_folder)]
    efforts = {"fast": (1,), "normal": (1, 2)}
    return ulimi.train(TRAIN, Recipe(systems=systems, efforts=efforts, telephone=False, folds=0), jobs=1)


def test_plain_clips_skip_the_last_encoder_and_the_verdicts_stay(cascade, monkeypatch):
    english, french, swahili = (
        [clip for clip in ulimi.read_corpus(TRAIN).clips if clip.language == language]
        for language in ("en", "fr", "sw")
    )
    wrong, unknown = replace(swahili[0], language="fr"), replace(swahili[1], language="zu")
    corpus = Corpus([*english[:7], *french[:7], wrong, unknown])
    light = {clip: cascade.identify(clip.path, effort="fast").probabilities for clip in corpus.clips}
    doubted = {clip for clip in corpus.clips if light[clip].get(clip.language, 0) < 0.7}
    at_last_stage, load_evidence = set(), analysis.load_evidence

    def recording(ensemble, parts, stage):
        at_last_stage.update(part.clip for part in parts if stage == 2)
        return load_evidence(ensemble, parts, stage)

    monkeypatch.setattr(analysis, "load_evidence", recording)
    normal = ulimi.check(corpus, model=cascade, jobs=1)
    assert {wrong, unknown} <= doubted <= at_last_stage
    assert Counter(clip.language for clip in at_last_stage - doubted) == {"en": 4, "fr": 4}
    assert len(at_last_stage) < len(corpus.clips)
    best = ulimi.check(corpus, model=cascade, effort="best", jobs=1)
    assert len(at_last_stage) == len(corpus.clips)
    for checked in (normal, best):
        assert [row.verdict for row in checked.rows[:-1]] == ["match"] * 14 + ["mismatch"]
    assert normal.rows[-2].score == pytest.approx(best.rows[-2].score, abs=0.3)
