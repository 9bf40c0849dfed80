from dataclasses import replace

import pytest
from conftest import TRAIN

import ulimi
from ulimi.corpus.clip import Corpus
from ulimi.corpus.index import index_clips
from ulimi.runtime.executor import open_executor
from ulimi.training.data import training_data
from ulimi.training.splitters import BySource, BySpeaker

CLIPS = [replace(clip, source=f"pair{clip.speaker[1]}") for clip in ulimi.read_corpus(TRAIN).clips]


def folds(splitter, clips):
    with open_executor(1) as executor:
        indexes = index_clips(clips, "trained", executor)
        return splitter.split(training_data(ulimi.load_recipe("gmm"), indexes, ["en", "fr", "sw"], executor))


@pytest.mark.parametrize(("splitter", "unit"), [(BySpeaker(3), "group"), (BySource(), "source")])
def test_each_clip_is_tested_once_and_never_beside_its_own_kind(splitter, unit):
    tested = []
    for fold in folds(splitter, CLIPS):
        train, test = ({example.clip for example in part.examples} for part in (fold.train, fold.test))
        assert not {getattr(clip, unit) for clip in train} & {getattr(clip, unit) for clip in test}
        tested += test
    assert sorted(clip.path for clip in tested) == sorted(clip.path for clip in CLIPS)


def test_a_language_from_one_source_is_no_rival_while_that_is_left_out():
    clips = [replace(clip, source="pair1") if clip.language == "fr" else clip for clip in CLIPS]
    first, *others = folds(BySource(), clips)
    assert (first.train.languages, others[0].train.languages) == (("en", "sw"), ("en", "fr", "sw"))
    assert {shard.language for shard in first.train.shards} == {0, 1}
    assert not any(example.clip.language == "fr" for fold in (first, *others) for example in fold.test.examples)


def test_a_corpus_with_a_source_column_is_validated_on_sources_left_out():
    model = ulimi.train(Corpus(CLIPS), "gmm", settings={"components": 8, "telephone": False})
    assert "cross-validated by leaving out each of 3 sources" in model.notes
    accuracies = [each.accuracy["normal"] for each in model.summary.languages.values()]
    assert [each.tested_clips for each in model.summary.languages.values()] == [30, 30, 30]
    assert sum(accuracies) / 3 == pytest.approx(model.summary.accuracy, abs=0.002)
