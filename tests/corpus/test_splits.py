import pytest
from conftest import TRAIN
from corpus_helpers import lines

import ulimi
from ulimi.common.errors import UsageError

SETS = {"train": "a", "validation": "b", "test": "c"}


def lists(folder):
    for name, speaker in SETS.items():
        lines(folder / f"{name}.csv", ["path,language,speaker", f"{speaker}.wav,sw,{speaker}"])


def common_voice(folder):
    for name, speaker in SETS.items():
        lines(folder / f"sw/{name}.tsv", ["client_id\tpath", f"{speaker}\t{speaker}.mp3"])
        lines(folder / f"sw/clips/{speaker}.mp3", [])


def column(folder):
    rows = (f"{speaker}.wav,sw,{speaker},{name.title()}" for name, speaker in SETS.items())
    lines(folder / "metadata.csv", ["path,language,speaker,split", *rows])


def sets_above_languages(folder):
    for name, speaker in SETS.items():
        lines(folder / name / "sw" / speaker / "0.wav", [])


def sets_under_languages(folder):
    for name, speaker in SETS.items():
        lines(folder / "sw" / name / speaker / "0.wav", [])


def speakers(corpus, **options):
    return sorted(clip.speaker for clip in ulimi.read_corpus(corpus, **options).clips)


@pytest.mark.parametrize("layout", [lists, common_voice, column, sets_above_languages, sets_under_languages])
def test_a_divided_corpus_gives_one_set(tmp_path, layout):
    layout(tmp_path)
    corpus = ulimi.read_corpus(tmp_path)
    assert (speakers(tmp_path), corpus.languages) == (["a"], ["sw"])
    assert "left out 2 clips of dev and test" in corpus.notes[0]
    assert [speakers(tmp_path, split=split) for split in ("dev", "test", "all")] == [["b"], ["c"], ["a", "b", "c"]]


def test_a_missing_set_has_a_stand_in(tmp_path):
    lists(tmp_path)
    assert speakers(tmp_path / "test.csv") == ["c"]
    (tmp_path / "test.csv").unlink()
    assert speakers(tmp_path, split="test") == ["b"]
    (tmp_path / "validation.csv").unlink()
    assert speakers(tmp_path, split="test") == ["a"]
    with pytest.raises(UsageError, match="Choose from train"):
        speakers(tmp_path, split="tests")


def test_speakers_may_be_called_dev_and_val(tmp_path):
    for speaker in ("Ann", "Dev", "Val"):
        lines(tmp_path / "hi" / speaker / "0.wav", [])
    assert speakers(tmp_path) == ["Ann", "Dev", "Val"]


def test_a_prepared_folder_trains_on_train_and_is_evaluated_on_test(tmp_path):
    sets = ulimi.prepare(TRAIN, tmp_path).sets
    model = ulimi.train(tmp_path, "gmm", settings={"components": 2, "telephone": False, "folds": 0})
    trials = model.evaluate(tmp_path).trials
    assert [trial.clip.path for trial in trials] == [tmp_path / cut.path for cut in sets["test"]]
    assert not any(trial.seen for name in ("dev", "test") for trial in model.evaluate(tmp_path / f"{name}.tsv").trials)


def test_common_voice_trains_on_no_dev_or_test_clip_or_speaker(tmp_path):
    sets = {"train": ["a\t1.mp3"], "dev": ["b\t2.mp3"], "test": ["c\t3.mp3"]}
    sets["validated"] = ["a\t1.mp3", "b\t2.mp3", "c\t3.mp3", "c\t4.mp3", "d\t5.mp3"]
    for name, rows in sets.items():
        lines(tmp_path / f"sw/{name}.tsv", ["client_id\tpath", *rows])
    (tmp_path / "sw/clips").mkdir()
    for corpus in (tmp_path, tmp_path / "sw"):
        assert [speakers(corpus, split=split) for split in ("train", "dev", "test")] == [["a", "d"], ["b"], ["c"]]
        assert "left out 3 clips of dev and test and their speakers" in ulimi.read_corpus(corpus).notes[0]
    assert speakers(tmp_path, split="all") == speakers(tmp_path / "sw/validated.tsv") == [*"abccd"]
