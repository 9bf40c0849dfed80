import io

import numpy as np
import pytest
import soundfile
from conftest import TEST, json_lines, run, speech
from corpus_helpers import lines
from curation_helpers import FRENCH, SWAHILI, broken, table_rows

import ulimi


def test_check_summarises_keeps_and_exits_1_for_a_bad_file(model_file, tmp_path):
    paths = [*SWAHILI, FRENCH[0], broken(tmp_path / "bad.wav")]
    corpus = lines(tmp_path / "list.csv", ["path,language", *(f"{path},sw" for path in paths)])
    done = run("check", corpus, "-m", model_file, "-o", tmp_path / "out.tsv", "--keep", tmp_path / "kept.csv", status=1)
    assert done.stdout.splitlines()[1].split() == ["sw", "4", "2", "1", "0", "0", "1", "fr", "1"]
    assert [row["path"] for row in table_rows(tmp_path / "kept.csv")] == list(map(str, SWAHILI))
    assert "bad.wav" in done.stderr


def test_group_and_embed(model_file, tmp_path):
    done = run("group", TEST, "-m", model_file, "-o", tmp_path / "groups.csv", "--codes", "iso639-2", "-j", 1)
    assert "fre " in done.stdout
    assert {row["group"] for row in table_rows(tmp_path / "groups.csv")} == {"group-1", "group-2", "group-3"}
    run("embed", TEST, "-m", model_file, "-o", tmp_path / "vectors.npy", "--effort", "fast")
    assert len(np.load(tmp_path / "vectors.npy")) == 6


def test_a_batch_ends_with_hours_and_its_edited_table_is_a_corpus(model_file, tmp_path):
    options = ["-m", model_file, "-o", tmp_path / "found.csv", "--codes", "iso639-2"]
    assert run("identify", TEST / "en", *options).stderr.splitlines()[-1].split()[:2] == ["eng", "2"]
    done = run("identify", TEST, *options, "--resume")
    rows = table_rows(tmp_path / "found.csv")
    hours = {label: float(hours) for label, _, hours in map(str.split, done.stderr.splitlines()[-3:])}
    for label in ("eng", "fre", "swa"):
        seconds = sum(float(row["speech_seconds"]) for row in rows if row["language"] == label)
        assert hours[label] == pytest.approx(seconds / 3600, abs=5e-4)
    (tmp_path / "found.csv").write_text((tmp_path / "found.csv").read_text().replace(",ok,eng,", ",ok,Kikongo,", 1))
    corpus = ulimi.read_corpus(tmp_path / "found.csv")
    assert corpus.languages == ["Kikongo", "eng", "fre", "swa"]
    [note] = corpus.notes
    assert "5 of 6 rows are the model's own answers" in note


def test_segment_splits_a_pipe_into_a_corpus(model, model_file, tmp_path):
    soundfile.write(call := io.BytesIO(), np.concatenate([speech("en"), speech("sw")]), 16000, format="WAV")
    arguments = ["segment", "-", "-m", model_file, "--split", tmp_path, "--format", "json"]
    segments = json_lines(run(*arguments, stdin=call.getvalue()))
    clips = ulimi.read_corpus(tmp_path).clips
    assert [clip.language for clip in clips] == [each["language"] for each in segments] == ["en", "sw"]
    for clip, segment in zip(clips, segments, strict=True):
        assert soundfile.info(clip.path).duration == pytest.approx(segment["end"] - segment["start"], abs=0.05)
        assert model.identify(clip.path).language == clip.path.parent.name == clip.language
    assert "--force" in run(*arguments, stdin=call.getvalue(), status=2).stderr
