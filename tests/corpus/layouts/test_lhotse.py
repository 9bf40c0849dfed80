import gzip
import itertools
import json
import shutil

import pytest
from conftest import ROOT
from corpus_helpers import lines
from curation_helpers import FIXTURES, VOICES

import ulimi
from ulimi.common.errors import CorpusError


@pytest.fixture(autouse=True)
def _where_lhotse_ran(monkeypatch):
    monkeypatch.chdir(ROOT)


def described(corpus):
    return [(each.path, each.language, each.speaker, each.start, each.end) for each in ulimi.read_corpus(corpus).clips]


def first_cut():
    return json.loads(gzip.decompress((FIXTURES / "cuts.jsonl.gz").read_bytes()).splitlines()[0])


def test_cuts_supervisions_and_their_folder_are_one_corpus(tmp_path):
    expected = [(path, *path.parts[-3:-1], start, start + 3) for path in VOICES for start in (0.5, 3.5)]
    for manifest in FIXTURES.glob("example_*"):
        shutil.copy(manifest, tmp_path)
    for corpus in (FIXTURES / "cuts.jsonl.gz", FIXTURES / "example_supervisions_test.jsonl.gz", tmp_path):
        assert described(corpus) == expected
    assert {clip.split for clip in ulimi.read_corpus(tmp_path).clips} == {"test"}


def test_times_are_the_files_after_truncating_speeding_up_and_joining():
    assert [(language, start, end) for _, language, _, start, end in described(FIXTURES / "changed.jsonl")] == [
        *[("en", 2, 3.5), ("en", 3.5, 6)],
        *[("en", 0.5, 3.5), ("en", 3.5, 6.5)],
        *[("sw", 0.5, 3.5), ("sw", 3.5, 6.5)],
    ]


def test_a_channel_is_counted_within_its_file(tmp_path):
    cut = first_cut()
    cut["recording"]["sources"] = [
        {"type": "file", "channels": [0], "source": "a.wav"},
        {"type": "file", "channels": [1, 2], "source": "b.wav"},
    ]
    cut["supervisions"][1]["channel"] = 2
    clips = ulimi.read_corpus(lines(tmp_path / "cuts.jsonl", [json.dumps(cut)])).clips
    assert [(each.path.name, each.channel) for each in clips] == [("a.wav", None), ("b.wav", 1)]
    assert clips[0].recording == clips[1].recording


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda cut: cut["recording"]["sources"][0].update(type="command"), "never runs"),
        (lambda cut: cut["recording"]["sources"][0].update(type="url"), "not a file"),
        (lambda cut: cut.pop("recording"), "no recording"),
        (lambda cut: cut["supervisions"][0].pop("language"), "no language"),
        (lambda cut: cut["supervisions"][0].update(channel=3), "no channel 3"),
        (lambda cut: cut.update(start="soon"), "not as lhotse writes"),
    ],
)
def test_a_bad_cut_names_its_line(tmp_path, change, cause):
    change(cut := first_cut())
    with pytest.raises(CorpusError, match=rf"cuts\.jsonl, line 1.*{cause}"):
        ulimi.read_corpus(lines(tmp_path / "cuts.jsonl", [json.dumps(cut)]))


def test_half_of_a_pair_or_of_a_file_is_refused(tmp_path):
    with pytest.raises(CorpusError, match="need their recordings"):
        ulimi.read_corpus(shutil.copy(FIXTURES / "example_supervisions_test.jsonl.gz", tmp_path))
    with pytest.raises(CorpusError, match="Give the supervisions"):
        ulimi.read_corpus(FIXTURES / "example_recordings_test.jsonl.gz")
    (tmp_path / "cuts.jsonl.gz").write_bytes((FIXTURES / "cuts.jsonl.gz").read_bytes()[:-30])
    with pytest.raises(CorpusError, match="damaged gzip"):
        ulimi.read_corpus(tmp_path / "cuts.jsonl.gz")


def test_a_folder_for_each_language(tmp_path):
    for language, split in itertools.product(("en_us", "sw_ke"), ("train", "test")):
        cut = first_cut()
        for supervision in cut["supervisions"]:
            supervision.update(language=language, speaker=split)
        lines(tmp_path / language / f"fleurs-{language}_cuts_{split}.jsonl", [json.dumps(cut)])
    clips = ulimi.read_corpus(tmp_path).clips
    assert {(clip.language, clip.speaker) for clip in clips} == {("en_us", "train"), ("sw_ke", "train")}
