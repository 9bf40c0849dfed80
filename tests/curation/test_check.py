import shutil

import pandas as pd
import pytest
from conftest import TEST, TRAIN
from corpus_helpers import lines
from curation_helpers import ENGLISH, FIXTURES, FRENCH, SWAHILI, VOICES, broken, call, silence, table_rows

import ulimi
from ulimi.common.errors import CorpusError, UsageError


def verdicts(checked):
    return [row.verdict for row in checked.rows]


@pytest.fixture
def corpus(tmp_path):
    """Rows that match, mismatch, have no speech, cannot be read, repeat, and have no label."""
    shutil.copytree(TEST, tmp_path / "audio")
    silence(tmp_path / "audio/quiet.wav"), broken(tmp_path / "audio/bad.wav")
    rows = [
        "note,File,Lang,score,note",
        '"=1+1",audio/sw/m3/0.opus,Swahili,-2.5,"a, b"',
        "007,audio/fr/m3/0.opus,sw,,",
        ",audio/quiet.wav,sw,,",
        ",audio/bad.wav,sw,,",
        "again,audio/sw/m3/0.opus,Swahili,,",
        ",audio/en/m3/0.opus,,,",
    ]
    return lines(tmp_path / "list.csv", rows)


def test_the_list_comes_back_whole_and_in_order(model, corpus, tmp_path):
    checked = ulimi.check(corpus, tmp_path / "checked.csv", model=model)
    assert verdicts(checked) == ["match", "mismatch", "no_speech", "error", "match", "unsure"]
    header, *written = (tmp_path / "checked.csv").read_text().splitlines()
    assert header == "note,File,Lang,score,note,verdict,ulimi_score,expected,heard,remark"
    assert written[0].startswith('\'=1+1,audio/sw/m3/0.opus,Swahili,-2.5,"a, b",match,')
    assert written[1].startswith("007,audio/fr/m3/0.opus,sw,,,mismatch,-")
    assert [row["heard"] for row in table_rows(tmp_path / "checked.csv")] == ["sw", "fr", "", "", "sw", "en"]
    assert "bad.wav" in table_rows(tmp_path / "checked.csv")[3]["remark"]
    assert checked.summary["sw"] == {"match": 2, "mismatch": 1, "no_speech": 1, "error": 1}

    ulimi.check(tmp_path / "checked.csv", tmp_path / "twice.csv", model=model)
    assert (tmp_path / "twice.csv").read_text() == (tmp_path / "checked.csv").read_text()


@pytest.mark.parametrize(
    ("old", "new", "languages"),
    [("", "", ["sw"]), ("fr/m3/0.opus,sw", "fr/m3/0.opus,fr", ["sw", "fr"]), (",mismatch,", ",match,", ["sw", "sw"])],
)
def test_a_mismatch_is_learnt_only_once_it_is_corrected(model, corpus, tmp_path, old, new, languages):
    ulimi.check(corpus, edited := tmp_path / "elsewhere/checked.csv", model=model)
    edited.write_text(edited.read_text().replace("Swahili", "sw").replace(old, new, 1))
    clips = ulimi.read_corpus(edited).clips
    assert [clip.language for clip in clips] == languages
    assert all(clip.path.exists() for clip in clips)


def test_an_edited_table_goes_into_add(whisper_folder, model, corpus, tmp_path):
    few = [{"path": path, "language": path.parts[-3]} for path in TRAIN.glob("*/m1/0.opus")]
    taught = ulimi.train(few, settings={"encoder": str(whisper_folder), "telephone": False, "folds": 0})
    ulimi.check(corpus, edited := tmp_path / "checked.csv", model=model)
    edited.write_text(edited.read_text().replace("fr/m3/0.opus,sw", "fr/m3/0.opus,French"))
    clips = {label: each.clips for label, each in ulimi.add(edited, taught, extend=True).summary.languages.items()}
    assert clips == {"en": 1, "fr": 2, "sw": 2}


@pytest.mark.parametrize("layout", ["folder", "table", "bare list", "frame"])
def test_expect_needs_no_labels(model, tmp_path, layout):
    for number, path in enumerate([*SWAHILI, FRENCH[0]]):
        shutil.copy(path, tmp_path / f"{number}.opus")
    names = [f"{number}.opus" for number in range(3)]
    corpus = {
        "folder": tmp_path,
        "table": lines(tmp_path / "list.csv", ["path", *names]),
        "bare list": lines(tmp_path / "list.txt", names),
        "frame": pd.DataFrame({"audio": [(tmp_path / name).read_bytes() for name in names]}),
    }[layout]
    with pytest.raises(CorpusError, match="label"):
        ulimi.check(corpus, model=model)
    checked = ulimi.check(corpus, tmp_path / "checked.tsv", expect="sw", model=model, codes="iso639-2")
    assert [(row.verdict, row.heard) for row in checked.rows] == [("match", "swa")] * 2 + [("mismatch", "fre")]
    assert [row["language"] for row in table_rows(tmp_path / "checked.tsv")] == ["sw"] * 3


def test_a_whole_corpus_in_another_language_is_not_a_match_for_being_consistent(model):
    assert set(verdicts(ulimi.check(TRAIN / "fr", expect="sw", model=model))) == {"mismatch"}


def test_a_speaker_who_is_wrong_throughout(model):
    wrong = sorted((TRAIN / "fr/m1").iterdir())
    records = [
        {"path": path, "language": "en", "speaker": "Ann" if path in wrong else "Bo"} for path in ENGLISH + wrong
    ]
    (speaker,) = ulimi.check(records, model=model).wrong_speakers
    assert (speaker.speaker, speaker.mismatches, speaker.heard) == ("Ann", len(wrong), "fr")


def test_a_checked_shard_is_a_corpus_of_its_rows(model, tmp_path):
    shard = FIXTURES / "test-00000-of-00001.parquet"
    ulimi.check(shard, tmp_path / "checked.csv", model=model)
    assert ulimi.read_corpus(tmp_path / "checked.csv").clips == ulimi.read_corpus(shard).clips


def test_lists_with_different_headings_make_one_corpus(model, tmp_path):
    first = lines(tmp_path / "a.csv", ["file,label", f"{VOICES[0]},en"])
    second = lines(tmp_path / "b.csv", ["path,language", f"{VOICES[-1]},sw"])
    ulimi.check([first, second], tmp_path / "checked.csv", model=model)
    assert ulimi.read_corpus(tmp_path / "checked.csv").clips == ulimi.read_corpus([first, second]).clips


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "earlier.csv"}, "--force"),
        ({"output": "other.wav", "force": True}, "suffix"),
        ({"output": "list.csv", "force": True}, "also an input"),
        ({"keep": "audio/../list.csv", "force": True}, "also an input"),
        ({"output": "earlier.csv", "label_map": "earlier.csv", "force": True}, "also an input"),
        ({"output": "a.csv", "keep": "a.csv"}, "of its own"),
        ({"expect": "Swahilli"}, "Did you mean 'Swahili'"),
        ({"expect": "sw,en"}, "one code"),
    ],
)
def test_mistakes_are_refused_before_the_work(model, corpus, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    lines(tmp_path / "earlier.csv", ["from,to", "sw,Swahili"])
    with pytest.raises(UsageError, match=cause):
        ulimi.check(corpus, model=model, **options)


@pytest.mark.parametrize("channel_column", ["", ",channel"])
def test_each_talker_of_a_call_has_a_verdict_and_a_row_is_kept_only_if_all_match(model, tmp_path, channel_column):
    paths = [call(tmp_path / "mixed.wav"), call(tmp_path / "french.wav", agent="fr"), *FRENCH]
    rows = [f"{path},fr{channel_column[:1]}" for path in paths]
    corpus = lines(tmp_path / "list.csv", [f"path,language{channel_column}", *rows])
    checked = ulimi.check(corpus, tmp_path / "checked.csv", keep=tmp_path / "kept.csv", model=model)
    assert verdicts(checked) == ["mismatch", *["match"] * 5]
    assert [row.position for row in checked.rows] == [0, 0, 1, 1, 2, 3]
    assert (tmp_path / "kept.csv").read_text().splitlines()[1:] == rows[1:]
    assert "left out 1 call" in checked.notes[-1]
    assert ulimi.read_corpus(tmp_path / "checked.csv").clips == checked.matching.clips
