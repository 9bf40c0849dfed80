import shutil

import pytest
from conftest import TEST, TRAIN
from corpus_helpers import lines
from curation_helpers import VOICES, broken, silence, table_rows

import ulimi
from ulimi.common.errors import CorpusError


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
