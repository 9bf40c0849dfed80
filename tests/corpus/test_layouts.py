import json
import shutil

import numpy as np
import pytest
from conftest import TEST, TRAIN

import ulimi
from ulimi.common.errors import CorpusError
from ulimi.common.languages import match

CLIPS = [(path, path.parts[-3], path.parts[-2]) for path in sorted(TRAIN.rglob("*.opus"))]


def lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows))
    return path


def test_every_layout_trains_the_same_model(tmp_path):
    rows = [(n, *clip) for n, clip in enumerate(reversed(CLIPS))]
    table = lines(tmp_path / "list.csv", ["speaker,file_name,label", *(f"{s},{p},{x}" for _, p, x, s in rows)])
    nemo = lines(
        tmp_path / "m.json", (json.dumps({"audio_filepath": str(p), "label": x, "speaker": s}) for _, p, x, s in rows)
    )
    for name, column in [("wav.scp", 1), ("utt2lang", 2), ("utt2spk", 3)]:
        lines(tmp_path / "kaldi" / name, (f"u{row[0]} {row[column]}" for row in rows))
    lines(tmp_path / "kaldi/segments", (f"u{row[0]} u{row[0]} 0 -1" for row in rows))
    for language in ("en", "fr", "sw"):
        own = [row for row in rows if row[2] == language]
        entries = (f'{s}\t{n}.opus\t"An open quote' for n, _, _, s in own)
        lines(tmp_path / "cv" / language / "validated.tsv", ["client_id\tpath\tsentence", *entries])
        (clips := tmp_path / "cv" / language / "clips").mkdir()
        for n, path, *_ in own:
            shutil.copy(path, clips / f"{n}.opus")
    saved = set()
    for corpus in (TRAIN, table, nemo, tmp_path / "kaldi", tmp_path / "cv"):
        ulimi.train(corpus, "gmm", settings={"components": 4, "telephone": False}).save(tmp_path / "model.ulimi")
        saved.add((tmp_path / "model.ulimi").read_bytes())
    assert len(saved) == 1


CLEAN = "path,language,speaker,start\nsub/a.wav,sw,Ann,1.5\nsub/b c.wav,Français,Bo,\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace("1.5", "1,500").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace("\n", ",,\n,,,\n\n").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("path,language", '"File Name",LANG').replace("1.5", "0:01.5").encode(),
        f"Calls, March\n\n{CLEAN}".encode(),
        (CLEAN + CLEAN).encode(),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, saved):
    (tmp_path / "clean.csv").write_text(CLEAN, "utf-8")
    (tmp_path / "saved.csv").write_bytes(saved)
    assert ulimi.read_corpus(tmp_path / "saved.csv").clips == ulimi.read_corpus(tmp_path / "clean.csv").clips


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.wav,sw\n", "header"),
        (b'path,language,start\na.wav,sw,"1,200"\n', "1.200 s or 1200 s"),
        (b"path,language\na.wav,\n", "line 2 has no language"),
        (b"path,language\na,b.wav,sw\n", "more cells"),
        (b'path,language\n"a.wav,sw\nb.wav,en\n', "quote"),
        (b"path,label,locale\na.wav,sw,en\n", "could each be"),
        (b"path,language,channel\na.wav,sw,left\n", "not a channel"),
        (b"path,language,start,end\na.wav,sw,5,2\n", "later end"),
        (CLEAN.encode("cp1252"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(CorpusError, match=rf"list\.csv.*{cause}"):
        ulimi.read_corpus(tmp_path / "list.csv")


def test_a_kaldi_command_is_never_run(tmp_path):
    lines(tmp_path / "wav.scp", [f"a touch {tmp_path}/ran |"])
    lines(tmp_path / "utt2lang", ["a sw"])
    with pytest.raises(CorpusError, match="shell command"):
        ulimi.read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_thesis_names_group_the_sides_of_a_call(tmp_path):
    for name in ("lingala_1166secL.1.sph", "lingala_1166secR.2.sph", "Lingala_20sec.wav", "notes.txt", "stray.wav"):
        (tmp_path / name).touch()
    corpus = ulimi.read_corpus(tmp_path)
    assert corpus.languages == ["lingala"]
    assert len({clip.group for clip in corpus.clips}) == 2
    assert "stray.wav" in corpus.notes[0]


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


def test_rows_can_name_a_stretch(model, tmp_path):
    path = TEST / "en/m3/0.opus"
    trials = model.evaluate(
        lines(tmp_path / "list.csv", ["path,language,start,end", f"{path},en,1,3", f"{path},en,99,"])
    ).trials
    assert np.isclose(trials[0].seconds, 1.8, atol=0.3)
    assert "ends before 99" in trials[1].error
