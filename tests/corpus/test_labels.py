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
