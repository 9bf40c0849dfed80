import csv
import io
import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ulimi.common.errors import UsageError
from ulimi.runtime.files import canonical_path, check_output, file_name, plain_cell, safe_cell, table_line


def test_text_stays_text_and_names_stay_inside():
    for text in ("=cmd()", "'=x", " @x", "-1.wav", "plain"):
        assert plain_cell(safe_cell(text)) == text
        assert safe_cell(text)[0] in "'$p"
    names = [file_name(label) for label in ("../x", "..\\x", "..", "CON", "Upper Sorbian", "हिन्दी")]
    assert len(set(names)) == 6
    assert names[4:] == ["Upper Sorbian", "हिन्दी"]
    assert not set("".join(names)) & set("./\\")


def test_spellings_of_one_path_are_equal_and_links_to_one_file_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heap").mkdir()
    (tmp_path / "linked").symlink_to("heap")
    (tmp_path / "heap/b.wav").symlink_to("a.wav")
    spellings = ["heap/a.wav", "./heap//a.wav", "heap/../heap/a.wav", "linked/a.wav", tmp_path / "heap/a.wav"]
    assert len({canonical_path(each) for each in spellings}) == 1
    assert canonical_path("heap/b.wav") != canonical_path("heap/a.wav")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(" \t\r\n$'\\x0d=,\"aé\udcff", max_size=8), st.sampled_from(",\t"))
@example("$'\\x0d'", ",")
def test_any_name_survives_a_reader_that_trims_cells_and_takes_only_utf8(name, separator):
    text = io.TextIOWrapper(io.BytesIO(table_line([name, "next"], separator)), encoding="utf-8")
    [cells] = csv.reader(text, delimiter=separator, skipinitialspace=True)
    assert [plain_cell(cell.strip()) for cell in cells] == [name, "next"]


@pytest.mark.parametrize("output", ["heap/a.csv", "heap/../heap/a.csv", "linked/a.csv", "soft.csv", "hard.csv"])
def test_an_input_is_no_output_under_any_name_even_with_force(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heap").mkdir()
    (source := tmp_path / "heap/a.csv").write_text("rows")
    (tmp_path / "linked").symlink_to("heap")
    (tmp_path / "soft.csv").symlink_to(source)
    os.link(source, "hard.csv")
    with source.open("rb") as opened:
        for spelling in (source, "soft.csv", opened):
            with pytest.raises(UsageError, match="also an input"):
                check_output(tmp_path / output, force=True, inputs=[None, b"audio", "a\0", spelling])
    check_output(tmp_path / output, force=True, inputs=["heap", "gone.csv"])
