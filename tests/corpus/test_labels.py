import re

import numpy as np
import pytest
from conftest import TEST
from corpus_helpers import lines

import ulimi
from ulimi.common.errors import CorpusError
from ulimi.common.languages import match
from ulimi.corpus.hashes import _hashes, speaker_hashes


def test_labels_are_merged_mapped_and_matched(tmp_path):
    labels = ["Tshi Luba", "tshiluba", "Tshi Luba", "sw-CD", "sw-TZ", "हिन्दी", "old"]
    table = lines(tmp_path / "list.tsv", ["path\tlanguage", *(f"{n}.wav\t{each}" for n, each in enumerate(labels))])
    renames = lines(tmp_path / "map.csv", ["From;To", "OLD;हिन्दी"])
    assert ulimi.read_corpus(table, renames).languages == ["Tshi Luba", "sw-CD", "sw-TZ", "हिन्दी"]
    known = ["sw", "jv", "he", "fil", "lg", "sv"]
    assert [match(each, known) for each in ("Swahili", "jw", "iw", "tl", "Luganda", "sv-SE")] == known
    assert match("Swahili (coast)", known) is match("sw-CD", ["sw-TZ"]) is None


def test_a_test_corpus_may_use_names(model, tmp_path):
    (tmp_path / "Swahili").symlink_to(TEST / "sw")
    assert model.evaluate(tmp_path).figures.recall == {"sw": 1}


@pytest.fixture
def table(tmp_path):
    return lines(tmp_path / "list.csv", ["path,language", "a.wav,Kingwana", "b.wav,old", "c.wav,en"])


def test_a_misspelt_entry_is_refused(table):
    with pytest.raises(CorpusError, match=r"'Kingwanna'.*Did you mean 'Kingwana'"):
        ulimi.read_corpus(table, {"Kingwanna": "sw", "en": "English"})


def test_a_map_that_matches_nothing_is_refused(table):
    with pytest.raises(CorpusError, match=r"matches no label.*'de'.*Kingwana, en, old"):
        ulimi.read_corpus(table, {"de": "German"})


def test_a_map_may_serve_several_corpora_and_its_spare_entries_are_named(table):
    corpus = ulimi.read_corpus(table, {"Kingwana": "sw", "de": "German"})
    assert corpus.languages == ["en", "old", "sw"]
    assert "'de'" in corpus.notes[0]
    assert "'Kingwana'" in ulimi.read_corpus(corpus, {"Kingwana": "sw"}).notes[-1]


def test_labels_that_look_like_headings_are_mapped(table, tmp_path):
    assert "new" in ulimi.read_corpus(table, lines(tmp_path / "map.csv", ["from,to", "old,new"])).languages


def test_a_speaker_is_recognised_under_a_name_that_had_no_code_when_the_model_was_saved():
    saved = _hashes("salt", ["isixhosa/ann"])
    assert np.isin(saved, speaker_hashes("salt", "isiXhosa", "Ann")).all()
    assert np.isin(speaker_hashes("salt", "xh", "ann"), speaker_hashes("salt", "isiXhosa", "Ann")).all()


def labelled(tmp_path, labels):
    return lines(tmp_path / "list.csv", ["path,language", *(f"{n}.wav,{label}" for n, label in enumerate(labels))])


def test_placeholders_and_statuses_are_no_labels_but_real_codes_are(tmp_path):
    words = ["?", "??", "-", "N/A", "n.a.", "#N/A", "NA", "NaN", "None", "TBD", "und", "zxx", "(unknown)", "Unknown"]
    words += ["uncertain", "No_Speech", "no speech", "error", "mixed", "unsure", "Other", "skip"]
    corpus = ulimi.read_corpus(labelled(tmp_path, [*words, "na", "no", "nan", "mix", "हिन्दी"]))
    assert corpus.languages == ["mix", "na", "nan", "no", "हिन्दी"]
    assert f"left out {len(words)} clips whose label names no language: '?' (1)" in corpus.notes[0]
    marked = [clip.language for clip in ulimi.read_corpus(corpus).unlabelled]
    assert (len(marked), marked.count("no speech"), marked[-2:]) == (len(words), 2, ["other", "skip"])
    with pytest.raises(CorpusError, match=r"no label of the corpus names a language.*'\?' \(2\)"):
        ulimi.read_corpus(labelled(tmp_path, ["?", "?", "n/a"]))


def test_a_label_map_comes_before_the_placeholders(tmp_path):
    corpus = ulimi.read_corpus(labelled(tmp_path, ["other", "en", "fr"]), "other=Sheng, fr=skip")
    assert (corpus.languages, [clip.language for clip in corpus.unlabelled]) == (["Sheng", "en"], ["skip"])


@pytest.mark.parametrize(("slip", "meant"), [("Tamill", "Tamil"), ("frnech", "French"), ("Swahli", "Swahili")])
def test_a_near_miss_is_queried_and_both_remedies_work(tmp_path, slip, meant):
    table = labelled(tmp_path, [slip, "?", "en"])
    with pytest.raises(CorpusError, match=f"Did you mean '{meant}'") as raised:
        ulimi.read_corpus(table)
    correction, confirmation = re.findall(r"--label-map (\w+=\w+)", str(raised.value))
    assert meant in ulimi.read_corpus(table, correction).languages
    assert slip in ulimi.read_corpus(ulimi.read_corpus(table, confirmation)).languages
    assert slip in ulimi.read_corpus(table, known=[slip]).languages


def test_new_labels_pass_unless_they_nearly_spell_one_of_the_models(tmp_path):
    labels = ["Sheng", "Tamil 2", "Tamil B", "Swahili (coast)", "Spanglish", "Hindko", "Camfranglai"]
    assert ulimi.read_corpus(labelled(tmp_path, labels)).languages == sorted(labels)
    with pytest.raises(CorpusError, match="Did you mean 'Camfranglais'"):
        ulimi.read_corpus(tmp_path / "list.csv", known=["Camfranglais"])
