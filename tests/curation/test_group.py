import os
import shutil
import sys

import pandas as pd
import pytest
from conftest import TEST, TRAIN
from corpus_helpers import lines
from curation_helpers import VOICES, broken, call, silence, table_rows

import ulimi
from ulimi.common.errors import CorpusError, UsageError


def test_it_finds_the_languages_and_says_which_they_are_near(model):
    grouping = ulimi.group(TRAIN, model=model)
    assert sorted(next(iter(each.nearest)) for each in grouping.groups) == ["en", "fr", "sw"]
    nearest = {each.name: next(iter(each.nearest)) for each in grouping.groups}
    assert all(nearest[row.group] == row.clip.path.parts[-3] for row in grouping.rows)
    assert all(clip.path.parts[-3] == nearest[each.name] for each in grouping.groups for clip in each.typical)
    assert len(ulimi.group(TRAIN / "fr", model=model).groups) == 1
    assert len(ulimi.group(TRAIN, groups=2, model=model).groups) == 2
    with pytest.raises(CorpusError, match="cannot make 7 groups"):
        ulimi.group(TEST, groups=7, model=model)


def test_a_bad_file_or_folder_is_a_row_with_no_group(model, tmp_path):
    (tmp_path / "empty").mkdir()
    bad = [silence(tmp_path / "quiet.wav"), broken(tmp_path / "bad.wav"), tmp_path / "empty", tmp_path / "gone.wav"]
    ulimi.group([*bad, TEST], tmp_path / "groups.csv", model=model)
    rows = table_rows(tmp_path / "groups.csv")
    assert [row["path"] for row in rows] == list(map(str, [*bad, *VOICES]))
    assert [(row["status"], row["group"]) for row in rows[:4]] == [("no_speech", ""), *[("error", "")] * 3]
    assert not ulimi.group(bad, report=tmp_path / "none.html", model=model).groups


@pytest.mark.parametrize("names", [["group-1,Kikongo", "group-2,Lari", "group-3,"], ["1,Kikongo", "2,Lari"]])
def test_named_groups_are_a_corpus_and_the_others_are_left_out(model, tmp_path, names):
    label_map = lines(tmp_path / "names.csv", ["from,to", *names])
    ulimi.group(TEST, tmp_path / "groups.csv", model=model)
    named = ulimi.group(TEST, tmp_path / "named.csv", label_map=label_map, model=model)
    corpus = ulimi.read_corpus(tmp_path / "groups.csv", label_map)
    assert (corpus.languages, len(corpus.clips)) == (["Kikongo", "Lari"], 4)
    assert corpus.clips == ulimi.read_corpus(tmp_path / "named.csv").clips == named.corpus.clips


def test_the_rows_of_a_list_keep_their_times_and_speakers(model, tmp_path):
    rows = [f"{path},{start},{start + 4},{path.parts[-2]}" for path in VOICES[:2] for start in (0, 4)]
    ulimi.group(lines(tmp_path / "a.csv", ["path,start,end,speaker", *rows]), tmp_path / "b.csv", groups=1, model=model)
    clips = ulimi.read_corpus(tmp_path / "b.csv").clips
    assert [f"{clip.path},{clip.start:g},{clip.end:g},{clip.speaker}" for clip in clips] == rows


@pytest.mark.parametrize("embed_audio", [False, True])
def test_the_page_maps_every_clip_and_keeps_names_as_text(model, tmp_path, embed_audio):
    shutil.copytree(TEST, tmp_path / "heap")
    shutil.copy(TRAIN / "en/m1/0.opus", tmp_path / 'heap/"><b>#1.opus')
    ulimi.group([tmp_path / "heap"], report=tmp_path / "page.html", embed_audio=embed_audio, model=model)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (page.count("<circle"), page.count("<audio"), page.count("data:audio")) == (7, 7, 7 * embed_audio)
    assert "<b>" not in page
    assert embed_audio or 'src="heap/%22%3E%3Cb%3E%231.opus"' in page


def test_each_talker_of_a_call_is_grouped_and_named_alone(model, tmp_path):
    grouping = ulimi.group([call(tmp_path / "call.wav"), TEST], tmp_path / "groups.csv", model=model)
    agent, caller, english, _, french, *_ = grouping.rows
    assert agent.group == english.group != french.group == caller.group
    assert [(row.position, row.clip.channel) for row in grouping.rows[:3]] == [(0, 0), (0, 1), (1, None)]
    clips = ulimi.read_corpus(tmp_path / "groups.csv", {caller.group: "Kikongo"}).clips
    assert [(clip.path.name, clip.channel) for clip in clips] == [("call.wav", 1), ("0.opus", None), ("0.opus", None)]
    with pytest.raises(UsageError, match="also an input"):
        ulimi.group(tmp_path / "groups.csv", tmp_path / "groups.csv", model=model, force=True)


def test_repeated_rows_of_a_frame_line_up_and_change_no_group(model):
    groups = {row.clip.path: row.group for row in ulimi.group(TEST, model=model).rows}
    frame = pd.DataFrame({"path": [*VOICES[:1] * 30, *VOICES]})
    assert [row.group for row in ulimi.group(frame, model=model).rows] == [groups[path] for path in frame.path]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_file_names_survive_the_tables(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a\rb.opus", " a.opus", os.fsdecode(b"caf\xe9.opus"), "a\r\nb.opus", "a.opus ", "=a.opus"]
    for voice, name in zip(VOICES, names, strict=True):
        shutil.copy(voice, name)
    ulimi.group(names, "groups.csv", model=model)
    ulimi.check("groups.csv", "checked.tsv", model=model)
    for table in ("groups.csv", "checked.tsv"):
        assert len(pd.read_csv(table, sep=None, engine="python")) == len(names)
        embeddings = ulimi.embed(table, model=model)
        assert (embeddings.paths, embeddings.errors) == (names, [])


def test_languages_narrow_the_names_and_a_mixed_group_says_what_it_holds(model, tmp_path):
    narrowed = ulimi.group(TEST, languages="English,sw", model=model)
    assert len(narrowed.groups) == 3
    assert not any("no group" in note for note in narrowed.notes)
    assert "no group is mainly sw" in ulimi.group(VOICES[:2], languages="en,sw", model=model).notes[-1]
    assert {code for each in narrowed.groups for code in each.nearest} == {"en", "sw"}
    joined = ulimi.group(VOICES[:4], tmp_path / "groups.csv", groups=1, model=model)
    assert sorted(joined.groups[0].may_hold) == ["en", "fr"]
    assert "group-1 may hold" in joined.notes[0]
    assert all("may hold" in row["message"] for row in table_rows(tmp_path / "groups.csv"))
    assert not ulimi.group(TEST, model=model).notes
