import shutil

import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, json_lines, needs_whisper, run

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.audio.simulation.telephone import simulate_line

QUICK = ulimi.load_recipe("gmm-ubm", {"components": 32})


def rewritten(folder, change):
    """The example corpus as WAV, after `change(samples, rate, language, rng)`."""
    rng = np.random.default_rng(0)
    for path in sorted(TRAIN.rglob("*.opus")):
        samples, rate = read_audio(path)
        (target := folder / path.relative_to(TRAIN).with_suffix(".wav")).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(target, change(np.pad(samples[0], rate // 2), rate, path.parts[-3], rng), rate)
    return folder


def checks(corpus):
    return {finding.check: finding for finding in ulimi.audit(corpus, recipe=QUICK).findings}


def test_audit_flags_a_line_that_marks_one_language(tmp_path):
    found = checks(rewritten(tmp_path, lambda x, rate, label, rng: simulate_line(x, rate, rng) if label == "sw" else x))
    assert "sw" in found["channel"].problem
    assert "sw" in found["non_speech"].problem


def test_audit_is_quiet_when_the_line_is_random(tmp_path):
    found = checks(
        rewritten(tmp_path, lambda x, rate, _, rng: simulate_line(x, rate, rng) if rng.random() < 0.5 else x)
    )
    assert not found.keys() & {"channel", "duplicates", "non_speech"}


def test_audit_finds_copies_and_wrong_labels(tmp_path):
    shutil.copytree(TRAIN, tmp_path, dirs_exist_ok=True)
    shutil.copy(TRAIN / "en/m1/0.opus", tmp_path / "en/m2/copy.opus")
    samples, rate = read_audio(TRAIN / "fr/m1/1.opus")
    soundfile.write(tmp_path / "fr/m1/quieter.ogg", samples[0] / 3, rate)
    shutil.move(tmp_path / "sw/m1/1.opus", tmp_path / "en/f1/wrong.opus")
    (report,) = json_lines(run("audit", tmp_path, "--recipe", "gmm-ubm", "--format", "json"))
    found = {finding["check"]: finding["clips"] for finding in report["findings"]}
    assert len(found["duplicates"]) == 2
    assert "wrong.opus" in found["mislabelled"][0]


def one_language(folder, label, languages):
    """A table that gives one `label` to the test voices of `languages`."""
    paths = [path for language in languages for path in sorted((TEST / language).rglob("*.opus"))]
    (folder / "list.csv").write_text("\n".join(["path,language", *(f"{path},{label}" for path in paths)]))
    return folder / "list.csv"


def mislabelled(report):
    return [clip for finding in report.findings if finding.check == "mislabelled" for clip in finding.clips]


def test_one_label_on_two_languages_is_found(model, tmp_path):
    clips = mislabelled(ulimi.audit(one_language(tmp_path, "English", ["en", "fr"]), model=model))
    assert len(clips) == 2
    assert all("/fr/" in clip and "sounds like fr" in clip for clip in clips)
    assert not mislabelled(ulimi.audit(one_language(tmp_path, "English", ["en"]), model=model))


def test_one_label_on_two_languages_is_found_when_the_model_lacks_it(model, tmp_path):
    clips = mislabelled(ulimi.audit(one_language(tmp_path, "Kikongo", ["sw", "fr"]), model=model))
    assert [clip for clip in clips if "/fr/" in clip] == clips != []
    report = ulimi.audit(one_language(tmp_path, "Mine", ["sw"]), model=model)
    assert not mislabelled(report)
    assert "lacks 'Mine'" in report.notes[-1]


@needs_whisper
@pytest.mark.parametrize("label", ["fr", "Kikongo"])
def test_the_built_in_model_checks_a_corpus_of_one_language(tmp_path, label):
    clips = mislabelled(ulimi.audit(one_language(tmp_path, label, ["fr", "en"])))
    assert sum("/en/" in clip for clip in clips) == 2


def test_audit_reads_every_set_and_finds_times_that_are_not_seconds(model, tmp_path):
    (tmp_path / "train.csv").write_text(f"path,language,start,end\n{TEST}/en/m3/0.opus,en,0,4000\n")
    (tmp_path / "test.csv").write_text(f"path,language,start,end\n{TEST}/en/f3/0.opus,en,0,4\n")
    report = ulimi.audit(tmp_path, model=model)
    assert report.languages["en"].clips == 2
    (clip,) = next(finding.clips for finding in report.findings if finding.check == "times")
    assert "m3" in clip
