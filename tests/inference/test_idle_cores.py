"""A lone clip's encoders run side by side, and that changes no digit."""

import threading

from conftest import TEST

import ulimi
from ulimi.encoders.extractors import EmbeddingExtractor
from ulimi.recipes import Recipe
from ulimi.runtime import cores


def test_a_lone_clip_gets_two_cores_and_the_same_result(whisper_folder, w2v_bert_folder, monkeypatch):
    systems = [{"type": "encoder", "features": {"encoder": str(each)}} for each in (whisper_folder, w2v_bert_folder)]
    model = ulimi.train(TEST, Recipe(systems=systems, telephone=False, folds=0), jobs=1)
    clip, extract = TEST / "fr/m3/0.opus", EmbeddingExtractor.extract
    monkeypatch.setattr(cores, "core_count", lambda: 1)
    on_one_core = model.identify(clip)

    def after_meeting(*arguments):
        both_encoders.wait()
        return extract(*arguments)

    both_encoders = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    monkeypatch.setattr(EmbeddingExtractor, "extract", after_meeting)
    assert model.identify(clip) == on_one_core
    assert list(model.identify_all([clip], jobs=2)) == [on_one_core]
