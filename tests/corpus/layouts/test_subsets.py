import gzip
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


@pytest.mark.parametrize(("target", "cause"), [("list.csv", "input"), ("kept.json", r"ends with \.csv")])
def test_a_target_that_would_lose_or_mislead_is_refused(tmp_path, target, cause):
    with pytest.raises(UsageError, match=cause):
        check_subset_target(lines(tmp_path / "list.csv", ["path,language"]), tmp_path / target, force=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "header", "kept", "dropped"),
    [
        ("a.tsv", "speaker\tpath\tlang\ttext\n", '+25470\t{}\ten\t- Hello\nb\t{}\ten\tsay "hi" now\n', "c\tx\tfr\t\n"),
        ("a.tsv", "text\tpath\tlang\r\n", '"Go," he said\t{}\ten\r\n"Open\t{}\ten', "Oui\tx\tfr\r\n"),
        ("a.csv", "March\r\ntext;path;lang\r\n", '"a;\r\n""b""";{}; en \r\n\'=1;{};"en";;\r\n', "c;x;fr\r\n"),
        (
            "a.jsonl",
            "",
            '{{"text":"caf\\u00e9 é","path" : "{}","lang":"en","n":1.50}}\r\n{{"path":"{}","lang":"en"}}\r\n',
            '{"path": "x", "lang": "fr"}\r\n',
        ),
    ],
)
def test_kept_rows_are_the_same_bytes_but_for_a_path_that_moves(tmp_path, encoding, name, header, kept, dropped):
    audio = [shutil.copy(path, tmp_path / f"{number}.opus") for number, path in enumerate(ENGLISH)]
    rows = kept.format("0.opus", "1.opus")
    (tmp_path / name).write_bytes((header + dropped + rows).encode(encoding))
    keep_english(tmp_path / name, tmp_path / f"kept-{name}")
    assert (tmp_path / f"kept-{name}").read_bytes() == (header + rows).encode(encoding)
    keep_english(tmp_path / name, tmp_path / "elsewhere" / name)
    assert (tmp_path / "elsewhere" / name).read_bytes() == (header + kept.format(*audio)).encode(encoding)


def test_kaldi_keeps_its_line_ends_and_the_paths_that_stay_right(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(TEST, tmp_path / "project"))
    files = {
        "wav.scp": (b"a\ten/m3/0.opus \r\n", b"b fr/m3/0.opus\r\n"),
        "utt2lang": (b"a  en\r\n", b"b fr\r\n"),
        "text": (b"a\r\n", b"b oui\r\n"),
    }
    (data := tmp_path / "data").mkdir()
    for name, rows in files.items():
        (data / name).write_bytes(b"".join(rows))
    keep_english(data, tmp_path / "kept")
    assert {name: (tmp_path / "kept" / name).read_bytes() for name in files} == {n: r[0] for n, r in files.items()}


def test_a_second_lhotse_subset_replaces_both_of_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    source, target = FIXTURES / "example_supervisions_test.jsonl.gz", tmp_path / "supervisions.jsonl"
    clips = read_every_row(source, labels_from_folders=True).clips
    write_subset(source, clips, [clip for clip in clips if clip.language == "sw"], target, force=False)
    target.unlink()
    with pytest.raises(UsageError, match=r"recordings\.jsonl exists"):
        keep_english(source, target)
    keep_english(source, target, force=True)
    for kind in ("supervisions", "recordings"):
        original = gzip.decompress((FIXTURES / f"example_{kind}_test.jsonl.gz").read_bytes())
        assert original.startswith((tmp_path / f"{kind}.jsonl").read_bytes())


def test_a_kept_common_voice_folder_is_still_divided(tmp_path):
    header, rows = "client_id\tpath\tlocale", ["a\t0.opus\ten", "b\t1.opus\ten", "c\t2.opus\tfr"]
    lines(tmp_path / "cv/validated.tsv", [header, *rows])
    lines(tmp_path / "cv/test.tsv", [header, *rows[1:]])
    for number in range(3):
        lines(tmp_path / f"cv/clips/{number}.opus", [])
    clips = read_every_row(tmp_path / "cv", labels_from_folders=True).clips
    write_subset(tmp_path / "cv", clips, clips[:2], tmp_path / "kept", force=False)
    assert (tmp_path / "kept/test.tsv").read_text().splitlines() == [header, rows[1]]
    assert [clip.speaker for clip in ulimi.read_corpus(tmp_path / "kept").clips] == ["a"]
