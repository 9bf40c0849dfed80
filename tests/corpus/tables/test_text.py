import json
import os
import shutil

import numpy as np
import pytest
from corpus_helpers import lines

import ulimi
from ulimi.common.errors import CorpusError
from ulimi.runtime.files import write_table
from ulimi.studies.families import families_of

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
        (b'path,language,speaker\na.wav,"sw,Ann\n', "quote"),
        (b"path,label,locale\na.wav,sw,en\n", "could each be"),
        (b"path,language,channel\na.wav,sw,left\n", "not a channel"),
        (b"path,language,start,end\na.wav,sw,5,2\n", "later end"),
        (b"path,language\na.wav,sw\nlanguage,path\nen,b.wav\n", "line 3 is a second header"),
        (CLEAN.encode("cp1252"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(CorpusError, match=rf"list\.csv.*{cause}"):
        ulimi.read_corpus(tmp_path / "list.csv")


@pytest.mark.parametrize("form", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_is_called_one(tmp_path, form):
    lines(tmp_path / "corpus/list.csv", CLEAN.splitlines())
    archive = shutil.make_archive(tmp_path / "packed", form, tmp_path / "corpus")
    with pytest.raises(CorpusError, match=r"packed.* is an archive.*Unpack it"):
        ulimi.read_corpus(archive)


def test_what_is_no_table_is_called_what_it_is(tmp_path):
    table = lines(tmp_path / "list.csv", CLEAN.splitlines())
    np.save(tmp_path / "vectors.npy", np.arange(9))
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04")
    readers = [lambda path: ulimi.read_corpus(table, path), lambda path: families_of(["sw"], path)]
    for name, cause in {"": "is a folder", "vectors.npy": "is a binary file", "book.xlsx": "is a workbook"}.items():
        for read in readers:
            with pytest.raises(CorpusError, match=cause):
                read(tmp_path / name)


def test_our_own_tables_give_back_any_file_name(tmp_path):
    names = ["a.wav", " a.wav", "a\r.wav", "a\n.wav", os.fsdecode(b"caf\xe9.wav"), "-a.wav", '"a", b.wav']
    for name in names:
        (tmp_path / name).touch()
    write_table(tmp_path / "list.csv", [["path", "language"], *([name, "sw"] for name in names)])
    lines(tmp_path / "list.jsonl", (json.dumps({"path": name, "language": "sw"}) for name in names))
    for table in ("list.csv", "list.jsonl"):
        assert [clip.path.name for clip in ulimi.read_corpus(tmp_path / table).clips] == names
