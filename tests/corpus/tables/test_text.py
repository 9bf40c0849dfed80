import pytest

import ulimi
from ulimi.common.errors import CorpusError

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
