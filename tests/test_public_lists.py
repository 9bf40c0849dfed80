"""scripts/build_public_lists.py on small mock releases, and what takes its lists."""

import csv
import io
import os
import subprocess
import sys
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pytest
import soundfile
from conftest import ROOT

import ulimi
from ulimi.training.builtin import load_plan

SCRIPT = ROOT / "scripts/build_public_lists.py"
HEADER = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\tlocale\tsegment"


def audio(audio_format):
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(4000) / 5) / 4, 16000, format=audio_format)
    return file.getvalue()


def write_releases(root, order=list):
    """The layouts as they are published. `order` arranges the rows and the archives' members."""
    mp3, wav = audio("MP3"), audio("WAV")
    for locale, speakers in [("zh-CN", 70), ("sv-SE", 3), ("fr", 70), ("ab", 3)]:
        (clips := root / "cv/cv-corpus-6.1-2020-12-11" / locale / "clips").mkdir(parents=True)
        rows = []
        for number in order(range(110)):  # the same people speak French and Mandarin, in different amounts
            (clips / (name := f"common_voice_{locale}_{number}.mp3")).write_bytes(mp3)
            speaker = f"{(number + 30 * (locale == 'fr')) % speakers + 100 * speakers:0128}"
            rows.append(f'{speaker}\t{name}\t"A quote that stays open\t2\t0\t\t\t\t{locale}\t')
        clips.with_name("validated.tsv").write_text("\n".join([HEADER, *rows]))
    for locale in ("cmn_hans_cn", "nb_no", "es_419"):
        (folder := root / "fleurs/data" / locale / "audio").mkdir(parents=True)
        with tarfile.open(folder / "dev.tar.gz", "w:gz") as archive:
            for number in order(range(20)):
                (member := tarfile.TarInfo(f"dev/{number}.wav")).size = len(wav)
                archive.addfile(member, io.BytesIO(wav))
    with zipfile.ZipFile(root / "dev.zip", "w") as archive:
        for number in order(range(90)):
            for language in ("ar", "da", "it"):
                archive.writestr(f"{language}/-{language}_{number % 60}__U__S{number}---0197.720-0207.190.wav", wav)
    return "--commonvoice", root / "cv", "--fleurs", root / "fleurs", "--voxlingua", root / "dev.zip"


def build(*arguments):
    done = subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    assert "cv21-test.tsv: 40 clips in 2 languages; it lacks ar as" in build(root / "out", *write_releases(root)).stdout
    return root / "out"


def clips(folder, name):
    return ulimi.read_corpus(folder / f"{name}.tsv").clips


def test_the_lists_have_their_languages_and_sizes(lists):
    sizes = {path.stem: Counter(clip.language for clip in clips(lists, path.stem)) for path in lists.glob("*.tsv")}
    assert sizes["fleurs"] == {"zh": 15, "no": 15, "es": 15}
    assert sizes["voxlingua-test"] == {"ar": 25, "da": 25, "it": 25}
    assert sizes["vox14-train"] == {"ar": 51, "da": 51}
    assert sizes["commonvoice-train"].keys() == sizes["commonvoice-test"].keys() == {"fr", "sv", "zh"}
    assert sizes["cv21-train"].keys() == {"fr", "zh"}
    assert all(clip.path.is_file() for name in sizes for clip in clips(lists, name))


@pytest.mark.parametrize(
    ("train", "test"), [("commonvoice-train", "commonvoice-test"), ("vox14-train", "voxlingua-test")]
)
def test_no_speaker_is_on_both_sides_in_any_language(lists, train, test):
    assert not {clip.speaker for clip in clips(lists, train)} & {clip.speaker for clip in clips(lists, test)}


def test_neither_the_order_of_a_release_nor_unpacking_it_changes_the_lists(lists, tmp_path):
    *options, archive = write_releases(tmp_path, reversed)
    zipfile.ZipFile(archive).extractall(tmp_path / "vox/dev")
    for path in tmp_path.glob("fleurs/data/*/audio/dev.tar.gz"):
        subprocess.run(["tar", "xf", path.name], cwd=path.parent, check=True)
        path.unlink()
    build(tmp_path / "out", *options, tmp_path / "vox")
    assert all(path.read_text() == (tmp_path / "out" / path.name).read_text() for path in lists.glob("*.tsv"))


def test_a_wrong_path_or_a_full_folder_gets_one_line(tmp_path):
    (broken := tmp_path / "data/fr_fr/audio/dev.tar.gz").parent.mkdir(parents=True)
    broken.write_text("a page that says to log in")
    for option, path in [("--commonvoice", tmp_path), ("--fleurs", tmp_path), ("--voxlingua", broken)]:
        (line,) = build(tmp_path / "out", option, path).stderr.splitlines()
        assert str(path) in line
    assert "holds other files" in build(tmp_path, "--fleurs", tmp_path).stderr


def test_the_built_in_plan_needs_no_other_list(lists):
    plan = load_plan()
    wanted = {*plan.lists, *plan.held_back, plan.rooms, plan.sounds}
    assert {name for name in wanted if not (lists / name).exists()} == set(plan.skipped(lists))


def in_benchmarks(lists, *arguments):
    env = os.environ | {"ULIMI_CORPUS": str(lists)}
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT / "benchmarks", env=env, capture_output=True, text=True
    )


def test_the_benchmarks_skip_a_part_whose_list_is_missing(lists):
    (script := lists.parent / "part.py").write_text(
        "import runpy, sys; sys.path.insert(0, '.'); import builtin; builtin.naming = lambda: builtin.clips('more');"
        "sys.argv[1:] = ['naming']; runpy.run_path('run.py')"
    )
    done = in_benchmarks(lists, script)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "Skipped naming" in done.stderr and "more.tsv" in done.stderr


def test_the_benchmarks_simulate_their_own_calls(lists):
    code = "import common; print(*(common.derived(kind, 'vox14-test') for kind in ('phone', 'calls', 'switching')))"
    done = in_benchmarks(lists, "-c", code)
    phone, calls, switching = (ulimi.read_corpus(path).clips for path in done.stdout.split())
    assert [clip.language for clip in phone] == [clip.language for clip in clips(lists, "vox14-test")]
    assert soundfile.info(phone[0].path).subtype == "ALAW"
    assert [(clip.start, clip.end) for clip in switching[:2]] == [(0, 0.25), (0.25, 0.5)]
    assert calls[0].language != calls[1].language
    with calls[0].path.with_name("turns.tsv").open() as file:
        second_turn = list(csv.DictReader(file, delimiter="\t"))[1]
    span = {key: round(8000 * float(second_turn[edge])) for key, edge in [("start", "start"), ("stop", "end")]}
    levels = soundfile.read(calls[0].path, **span)[0].std(axis=0)
    assert (second_turn["channel"], levels[1] > 30 * levels[0] > 0) == ("1", True)
