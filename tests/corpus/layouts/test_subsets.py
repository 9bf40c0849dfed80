import json
import shutil

import datasets
import pytest
from conftest import ROOT, TEST
from corpus_helpers import lines
from curation_helpers import ENGLISH, FIXTURES, FRENCH, VOICES

import ulimi
from ulimi.common.errors import UsageError
from ulimi.corpus.layouts.subsets import check_subset_target, write_subset
from ulimi.corpus.reading import read_every_row


def keep_english(source, target, force=False):
    """Returns the clips of the new corpus, after checking that they are the English ones."""
    clips = read_every_row(source, labels_from_folders=True).clips
    kept = [clip for clip in clips if clip.language == "en"]
    assert 0 < len(kept) < len(clips)
    check_subset_target(source, target, force=force)
    write_subset(source, clips, kept, target, force=force)
    found = ulimi.read_corpus(target).clips
    assert [(each.language, each.speaker, each.start) for each in found] == [("en", x.speaker, x.start) for x in kept]
    for clip in found:
        with clip.open() as audio:
            assert audio.rate
    return found


def test_a_table_keeps_its_separator_and_its_paths_lead_to_the_audio(tmp_path):
    shutil.copytree(TEST, tmp_path / "a")
    rows = ["File;Lang;gain", "a/en/m3/0.opus;en;-1,5", "a/fr/m3/0.opus;fr;2"]
    keep_english(lines(tmp_path / "list.csv", rows), tmp_path / "kept.csv")
    assert (tmp_path / "kept.csv").read_text().splitlines() == rows[:2]
    keep_english(tmp_path / "list.csv", tmp_path / "elsewhere/kept.csv")


def test_a_manifest_keeps_its_values(tmp_path):
    entries = [{"audio_filepath": str(path), "label": path.parts[-3], "words": [1, None]} for path in VOICES]
    keep_english(lines(tmp_path / "all.json", map(json.dumps, entries)), tmp_path / "kept.json")
    assert list(map(json.loads, (tmp_path / "kept.json").read_text().splitlines())) == entries[:2]


def test_common_voice_keeps_its_sentences_to_the_letter(tmp_path):
    rows = [
        "client_id\tpath\tsentence\tlocale",
        'a\t0.opus\t"Go," he said\ten',
        'b\t1.opus\t- "No"\ten',
        "c\t2.opus\tOui\tfr",
    ]
    lines(tmp_path / "cv/validated.tsv", rows)
    (tmp_path / "cv/clips").mkdir()
    for number, path in enumerate(VOICES[:3]):
        shutil.copy(path, tmp_path / f"cv/clips/{number}.opus")
    keep_english(tmp_path / "cv", tmp_path / "kept")
    assert (tmp_path / "kept/validated.tsv").read_text().splitlines() == rows[:3]
    assert sorted(path.name for path in (tmp_path / "kept/clips").iterdir()) == ["0.opus", "1.opus"]


def test_every_file_of_a_kaldi_directory_is_filtered(tmp_path):
    files = {
        "wav.scp": [f"r1 {ENGLISH[0]}", f"r2 {FRENCH[0]}"],
        "segments": ["u1 r1 0 3", "u2 r2 0 3"],
        "utt2lang": ["u1 en", "u2 fr"],
        "text": ["u1 hello there", "u2 bonjour"],
        "spk2gender": ["ann f", "bo m"],
    }
    for name, rows in (files | {"spk2utt": ["ann u1 u2"]}).items():
        lines(tmp_path / "data" / name, rows)
    keep_english(tmp_path / "data", tmp_path / "kept")
    written = {path.name: path.read_text().splitlines() for path in (tmp_path / "kept").glob("[!.]*")}
    assert written == {name: rows[:1] for name, rows in files.items()} | {"spk2utt": ["ann u1"]}


@pytest.mark.parametrize("name", ["cuts.jsonl.gz", "changed.jsonl", "example_supervisions_test.jsonl.gz"])
def test_lhotse(tmp_path, monkeypatch, name):
    monkeypatch.chdir(ROOT)
    if name == "changed.jsonl":  # it repeats a stretch, which reads as one clip
        lines(source := tmp_path / "in" / name, (FIXTURES / name).read_text().splitlines()[::2])
    else:
        source = FIXTURES / name
    keep_english(source, tmp_path / name)


def test_datasets_reads_a_kept_shard(tmp_path):
    keep_english(FIXTURES / "test-00000-of-00001.parquet", tmp_path / "kept.parquet")
    kept = datasets.Dataset.from_parquet(str(tmp_path / "kept.parquet"), cache_dir=str(tmp_path / "cache"))
    assert (len(kept), type(kept.features["audio"]), kept.features["label"].names) == (1, datasets.Audio, ["sw", "en"])


def test_a_folder_is_copied_and_only_an_earlier_output_is_replaced(tmp_path):
    assert [clip.path for clip in keep_english(TEST, tmp_path)] == [
        tmp_path / path.relative_to(TEST) for path in ENGLISH
    ]
    with pytest.raises(UsageError, match="--force"):
        keep_english(TEST, tmp_path)
    keep_english(TEST, tmp_path, force=True)
    (tmp_path / "en/mine.txt").touch()
    with pytest.raises(UsageError, match=r"mine\.txt"):
        keep_english(TEST, tmp_path, force=True)


@pytest.mark.parametrize(("target", "cause"), [("list.csv", "corpus itself"), ("kept.json", r"ends with \.csv")])
def test_a_target_that_would_lose_or_mislead_is_refused(tmp_path, target, cause):
    with pytest.raises(UsageError, match=cause):
        check_subset_target(lines(tmp_path / "list.csv", ["path,language"]), tmp_path / target, force=True)
