import csv
import json

import numpy as np
import pytest
import soundfile
from conftest import run, speech

import ulimi


@pytest.fixture
def folder(tmp_path):
    """Two calls, of 6 s of one language and then 6 s of another."""
    for name, languages in {"a.wav": ("en", "sw"), "b.wav": ("fr", "en")}.items():
        soundfile.write(tmp_path / name, np.concatenate([speech(each)[:96000] for each in languages]), 16000)
    (tmp_path / "list.csv").write_text("file;start;end;text\na.wav;6;12;=x\nb.wav;0;6;y\na.wav;0;6;z\n")
    return tmp_path


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_layout_is_heard_at_its_offsets(model, folder):
    (folder / "nemo.json").write_text(json.dumps({"audio_filepath": "a.wav", "offset": 6, "duration": 6}))
    (kaldi := folder / "kaldi").mkdir()
    (kaldi / "wav.scp").write_text(f"b {folder}/b.wav\n")
    (kaldi / "segments").write_text("u1 b 0 6\nu2 b 6 12\n")
    (folder / "bad.csv").write_text("file,start\na.wav,soon\n")
    lists = [folder / name for name in ("list.csv", "nemo.json", "kaldi", "bad.csv")]
    *results, bad = model.identify_all(lists, closed_set=True, jobs=1)
    assert [(each.start, each.language) for each in results] == [
        *[(6, "sw"), (0, "fr"), (0, "en")],
        *[(6, "sw"), (0, "fr"), (6, "en")],
    ]
    assert all(each.speech_seconds <= 6 and not each.mixed for each in results)
    assert "line 2: 'soon' is not a time" in bad.message


def test_a_list_resumes_row_by_row_and_its_output_is_a_corpus_of_the_same_parts(model_file, folder):
    arguments = ["identify", "list.csv", "-m", model_file, "--closed-set", "-j", 1, "-o", output := folder / "out.csv"]
    run(*arguments, cwd=folder)
    marked = output.read_text().replace("Swahili", "Kept it")
    output.write_text("".join(marked.splitlines(keepends=True)[:-1]))  # a.wav has a row, and lacks another
    run(*arguments, "--resume", cwd=folder)
    assert output.read_text() == marked
    parts = [(clip.start, clip.end, clip.language) for clip in ulimi.read_corpus(output).clips]
    assert parts == [(6, 12, "sw"), (0, 6, "fr"), (0, 6, "en")]


def test_the_list_comes_back_with_its_languages_and_keeps_its_own(model, model_file, folder):
    options = ["-m", model_file, "-j", 1, "--languages", "en,fr", "--fallback", "fr"]
    run("identify", folder / "list.csv", *options, "--write-list", first := folder / "first.csv")
    assert [(row["file"], row["start"], row["text"], row["language"], row["status"]) for row in read(first)] == [
        ("a.wav", "6", "'=x", "fr", "unknown"),
        ("b.wav", "0", "y", "fr", "ok"),
        ("a.wav", "0", "z", "en", "ok"),
    ]
    assert [clip.path.name for clip in ulimi.read_corpus(first).clips] == ["b.wav", "a.wav"]
    ulimi.identify_list(first, second := folder / "second.csv", model=model, closed_set=True, jobs=1)
    assert next((row["language"], row["ulimi_language"]) for row in read(second)) == ("fr", "sw")
    with pytest.raises(ulimi.UlimiError, match="also an input"):
        ulimi.identify_list(first, first, model=model, force=True)
