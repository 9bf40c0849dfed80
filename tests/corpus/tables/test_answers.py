import json

import numpy as np
import pytest
import soundfile
from conftest import TEST, run, speech
from corpus_helpers import lines

import ulimi
from ulimi.common.errors import CorpusError


def names(corpus):
    return [clip.path.stem for clip in corpus.clips]


def test_only_confirmed_or_corrected_rows_of_check_are_read(tmp_path):
    rows = [
        "path,language,verdict,score,expected,heard,remark",
        "match.wav,sw,match,3,sw,sw,",
        "unsure.wav,sw,unsure,0.1,sw,sw,",
        "mismatch.wav,sw,mismatch,-4,sw,en,",
        "doubted.wav,sw,not sure,0.1,sw,sw,",
        "corrected.wav,fr,unsure,0.1,sw,en,",
        "labelled.wav,fr,unsure,,,en,it has no label",
        "appended.wav,fr,,,,,",
    ]
    corpus = ulimi.read_corpus(lines(tmp_path / "checked.csv", rows))
    assert names(corpus) == ["match", "corrected", "labelled", "appended"]
    assert "1 row whose verdict is unsure" in corpus.notes[0]
    with pytest.raises(CorpusError, match=r"no row that can be used.*change its verdict to match"):
        ulimi.read_corpus(lines(tmp_path / "checked.csv", [rows[0], rows[2]]))


def test_rows_of_identify_that_name_no_single_language_are_left_out(tmp_path):
    rows = [
        "path,status,language,name,probability,message",
        "named.wav,ok,de,German,0.9,",
        'mixed.wav,ok,de,German,0.9,"more than one language: de 60%, fr 40%"',
        "fallback.wav,uncertain,en,English,,",
        "filled.wav,uncertain,en,,,",
        "corrected.wav,ok,nl,German,0.9,",
    ]
    corpus = ulimi.read_corpus(lines(tmp_path / "found.csv", rows))
    assert names(corpus) == ["named", "filled", "corrected"]
    assert "the labels of 1 of 3 rows are the model's own" in corpus.notes[-1]
    named = {"path": "named.wav", "status": "ok", "language": "de", "name": "German"}
    entries = [named, named | {"path": "a.wav", "mixed": {"de": 0.6, "fr": 0.4}}, named | {"language": None}]
    assert names(ulimi.read_corpus(lines(tmp_path / "found.jsonl", map(json.dumps, entries)))) == ["named"]


@pytest.mark.parametrize("name", ["found.csv", "found.jsonl"])
def test_what_identify_writes_is_known_for_the_models_own(model, model_file, tmp_path, name):
    soundfile.write(tmp_path / "mixed.wav", np.concatenate([*[speech("en")] * 3, *[speech("sw")] * 3]), 16000)
    run("identify", TEST / "en", "mixed.wav", "-m", model_file, "--min-probability", "0", "-o", name, cwd=tmp_path)
    notes = " ".join(model.evaluate(tmp_path / name).notes)
    assert "the labels of 2 of 2 rows are the model's own" in notes
    assert "left out 1 row in which `identify` heard more than one language" in notes
