import csv
from collections import Counter

import numpy as np
import pytest
import soundfile
from conftest import TRAIN, json_lines, ringback, run, speech

import ulimi
from ulimi.common.errors import UsageError
from ulimi.corpus.prepare import Cutting


def read_sets(folder):
    return {
        name: [*csv.DictReader((folder / f"{name}.tsv").read_text().splitlines(), delimiter="\t")]
        for name in ("train", "dev", "test")
    }


@pytest.mark.parametrize("form", ["wav", "flac", "sph"])
def test_a_call_becomes_two_sides_without_ringback_or_cross_talk(tmp_path, form):
    left, right = speech("en", rate=8000), speech("sw", rate=8000)
    call = np.vstack([np.outer(ringback(9), [1, 1]), np.outer(left, [1, 0.03]), np.outer(right, [0.03, 1])])
    soundfile.write(tmp_path / "call.wav", call, 8000, "ALAW")
    (tmp_path / "list.csv").write_text("path,channel,language\ncall.wav,0,../x\ncall.wav,1,=cmd()\n")
    done = run("prepare", tmp_path / "list.csv", "-o", tmp_path / "out", "--format", form)
    assert "too few speakers" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"call.wav", "list.csv", "out"}
    turn = 9 + len(left) / 8000
    expected = {"../x": (9, turn, "secL"), "'=cmd()": (turn, len(call) / 8000, "secR")}
    kept = Counter()
    for row in read_sets(tmp_path / "out")["train"]:
        start, end, (first, last, side) = (
            float(row["source_start"]),
            float(row["source_end"]),
            expected[row["language"]],
        )
        assert first - 0.3 < start < end < last + 0.3
        assert side in row["path"]
        assert soundfile.info(tmp_path / "out" / row["path"]).duration == pytest.approx(end - start, abs=0.01)
        kept[row["language"]] += (end - start) / (last - first)
    assert min(kept[label] for label in expected) > 0.85
    assert ulimi.read_corpus(tmp_path / "out/train.tsv").languages == ["../x", "=cmd()"]


def test_speakers_stay_in_one_set_and_a_killed_run_resumes(tmp_path):
    ulimi.prepare(TRAIN, tmp_path)
    sets = read_sets(tmp_path)
    speakers = [{row["speaker"] for row in rows} for rows in sets.values()]
    assert all(speakers)
    assert sum(map(len, speakers)) == len(set.union(*speakers))
    lost, kept = (tmp_path / row["path"] for row in sets["train"][:2])
    content, written = lost.read_bytes(), kept.stat().st_mtime_ns
    lost.unlink()
    (tmp_path / "test.tsv").unlink()
    ulimi.prepare(TRAIN, tmp_path)
    assert (read_sets(tmp_path), lost.read_bytes(), kept.stat().st_mtime_ns) == (sets, content, written)
    with pytest.raises(UsageError, match="different job"):
        ulimi.prepare(TRAIN, tmp_path, min_frames=64)
    with pytest.raises(UsageError, match="inside the corpus"):
        ulimi.prepare(TRAIN, TRAIN / "out")


def test_long_talk_is_cut_at_a_pause_and_short_sounds_are_dropped():
    steps = np.r_[0:1200, 1210:2000, 3000:3010].astype(float)
    np.testing.assert_allclose([*Cutting().spans(steps, 200)], [(0, 48.18), (48.18, 80.16)])


def test_identify_sorts_a_heap_through_prepare(model_file, tmp_path):
    (tmp_path / "heap").mkdir()
    for name, samples in {"=a": speech("en"), "b": speech("sw"), "c": np.zeros(9000)}.items():
        soundfile.write(tmp_path / f"heap/{name}.wav", samples, 16000)
    run("identify", "heap", "-m", model_file, "--closed-set", "-o", "found.csv", cwd=tmp_path)
    run("prepare", "found.csv", "-o", "sorted", cwd=tmp_path)
    assert sorted(path.name for path in (tmp_path / "sorted").iterdir() if path.is_dir()) == ["en", "sw"]
    assert json_lines(run("evaluate", "found.csv", "-m", model_file, "--format", "json", cwd=tmp_path))[0]["clips"] == 2
