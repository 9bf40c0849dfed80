import csv
import io
import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from ulimi.common.errors import UsageError
from ulimi.runtime.files import canonical_path
from ulimi.runtime.result_file import open_result_file
from ulimi.runtime.result_rows import RowFormat

COLUMNS = ("path", "channel", "status", "language", "name")
CSV = RowFormat("csv", COLUMNS, part_columns=("channel",))
JSON = replace(CSV, kind="json")
SETTINGS = {"--languages": ("en", "sw")}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(params=["csv", "json"])
def form(request):
    return replace(CSV, kind=request.param)


def row(path, channel=None, status="ok"):
    answer = {} if status == "error" else {"language": "fr", "name": "Français, ok"}
    return {"path": path, "channel": channel, "status": status, **answer}


def run(form, rows, *, settings=SETTINGS, path="out", stop=False):
    """Write the rows of the inputs that are not finished, as a command does. Returns their paths."""
    with open_result_file(Path(path), form, settings, resume=True) as file:
        pending = [each for each in rows if canonical_path(each["path"]) not in file.finished]
        for each in pending:
            file.append(each)
        if stop:
            raise KeyboardInterrupt
    return [each["path"] for each in pending]


def stored(form, path="out"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = map(json.loads, file) if form.kind == "json" else csv.DictReader(file)
        return [(each["path"], each["status"]) for each in rows]


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(form):
    rows = [row("=a.wav"), row("call.wav", 0), row("call.wav", 1), row('é, "b".wav'), row("é")]
    run(form, rows)
    whole = Path("out").read_bytes()
    for size in range(0, len(whole), 1 if form.kind == "csv" else 7):
        Path("out").write_bytes(whole[:size])
        run(form, rows)
        assert Path("out").read_bytes() == whole, size


def test_other_inputs_cost_no_row(form):
    run(form, [row("a"), row("call", 0), row("call", 1)])
    before = Path("out").read_bytes()
    assert run(form, [row("b")]) == ["b"]
    assert Path("out").read_bytes().startswith(before)
    assert run(form, [row("a"), row("call", 0), row("call", 1), row("b")]) == []


def test_a_half_written_call_is_remembered_through_a_run_on_other_inputs(form):
    with pytest.raises(KeyboardInterrupt):
        run(form, [row("call", 0)], stop=True)
    run(form, [row("b")])
    assert run(form, [row("call", 0), row("call", 1), row("b")]) == ["call", "call"]
    assert [path for path, _ in stored(form)] == ["call", "b", "call"]
    assert run(form, [row("call", 0), row("call", 1)]) == []


@pytest.mark.parametrize("stopped", [False, True])
def test_errors_are_retried_and_replaced_in_place(form, stopped):
    run(form, [row("a", status="error"), row("b", status="error"), row("c")])
    again = [row("a", 0), row("a", 1), row("b", status="error"), row("c")]
    if stopped:
        with pytest.raises(KeyboardInterrupt):
            run(form, again, stop=True)
    assert run(form, again) == (["b"] if stopped else ["a", "a", "b"])
    assert stored(form) == [("a", "ok"), ("a", "ok"), ("b", "error"), ("c", "ok")]


def test_the_error_of_a_folder_goes_once_it_has_files():
    Path("heap").mkdir()
    run(CSV, [row("heap", status="error")])
    run(CSV, [row("heap/a")])
    assert stored(CSV) == [("heap/a", "ok")]


def test_an_input_is_one_input_however_it_is_spelt(form):
    run(form, [row("heap/a"), row("./heap/a")])
    assert run(form, [row("./heap/a"), row(str(Path("heap/a").absolute()))]) == []
    assert len(stored(form)) == 1


def test_standard_input_is_new_every_time():
    assert run(CSV, [row("-")]) == run(CSV, [row("-")]) == ["-"]
    assert len(stored(CSV)) == 2


def test_the_same_name_in_another_working_folder_is_another_input(monkeypatch):
    run(CSV, [row("a")])
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run(CSV, [row("../a"), row("a")], path="../out") == ["a"]
    assert stored(CSV, "../out") == [("a", "ok"), (str(Path("a").absolute()), "ok")]


def test_a_project_that_was_moved_resumes(tmp_path, monkeypatch):
    run(CSV, [row("a")])
    monkeypatch.chdir(shutil.move(tmp_path / "work", tmp_path / "moved"))
    assert run(CSV, [row("a"), row("b")]) == ["b"]


def test_other_settings_are_refused_by_name_and_nothing_changes(form):
    run(form, [row("a"), row("b")])
    Path("out").write_bytes(before := Path("out").read_bytes()[:-3])
    with pytest.raises(UsageError, match=r'--languages was \["en", "sw"\] and is now not set'):
        run(form, [row("c")], settings={"--languages": None})
    assert Path("out").read_bytes() == before


def test_a_second_run_at_once_is_refused():
    with open_result_file(Path("out"), CSV, SETTINGS, resume=False):
        Path("link").symlink_to("out")
        for name in ("out", "link"):
            with pytest.raises(UsageError, match="another run"):
                run(CSV, [row("a")], path=name)
    assert run(CSV, [row("a")]) == ["a"]


SAVED = {
    "plain": ("path,channel,status,language,name", "a,,error,,", "b,0,ok,sw,", "b,1,ok,yo,Yoruba"),
    "semicolons": ("path;channel;status;language;name", "a;;error;;", ";;;;", "b;0;ok;sw;", "b;1;ok;yo;Yoruba"),
    "tabs": ("path\tchannel\tstatus\tlanguage", "a\t\terror\t", "b\t0\tok\tsw", "b\t1\tok\tyo"),
    "quoted": ('"path","channel","status","language"', '"a","","error",""', '"b","0","ok","sw"', '"b","1","ok","yo"'),
    "added": ('path,channel,status,language,name,"by, when"', "a,,error,,,", 'b,0,ok,sw,,"A\nB"', "b,1,ok,yo,Yoruba"),
    "reordered": ("language,me,name,status,path,channel", ",,,error,a,", "yo,x,,ok,b,1", "sw,,,ok,b,0"),
    "shortened": ("path,channel,status,language,name", "a,,error,,", "b,0,ok,sw", "b,1,ok,yo"),
    "remark": ("path,channel,status,language,name", "a,,error,,", "b,0,ok,sw,", 'b,1,ok,yo,Yoruba,the 5" tape'),
    "side deleted": ("path,channel,status,language,name", "a,,error,,", "b,1,ok,yo,Yoruba"),
}


@pytest.mark.parametrize("lines", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(("mark", "line_end", "ending"), [("", "\n", ""), ("\ufeff", "\r\n", "\r\n"), ("", "\r\n", "")])
@pytest.mark.parametrize("stopped", [False, True])
def test_corrections_survive_however_the_table_was_saved(lines, mark, line_end, ending, stopped):
    with pytest.raises(KeyboardInterrupt) if stopped else nullcontext():
        run(CSV, [row("a", status="error"), row("b", 0), row("b", 1)], stop=stopped)
    Path("out").write_bytes((mark + line_end.join(lines) + ending).encode())
    for _ in range(2):
        run(CSV, [row("a"), row("b", 0), row("b", 1), row("c")])
        text = Path("out").read_bytes().decode()
        assert text.startswith(mark + lines[0] + line_end)
        assert line_end + line_end.join(lines[2:]) + line_end in text
        separator = max(",;\t", key=lines[0].count)
        found = [*csv.DictReader(io.StringIO(text.removeprefix(mark)), delimiter=separator)]
        assert [each["path"] for each in found if each["language"] == "fr"] == ["a", "c"]
        assert len(found) == len(lines)


def test_corrections_survive_in_json_with_no_final_newline():
    run(JSON, [row("call", 0), row("call", 1)])
    corrected = "\ufeff" + Path("out").read_text().replace('"fr"', '"sw"').replace("\n", "\r\n").rstrip()
    Path("out").write_bytes(corrected.encode())
    run(JSON, [row("call", 0), row("call", 1), row("b")])
    assert Path("out").read_bytes() == f"{corrected}\r\n{json.dumps(row('b'))}\r\n".encode()


def test_an_error_that_a_person_has_answered_or_remarked_on_stays():
    Path("out").write_text(saved := "path,channel,status,language,note\na,,error,sw,\nb,,error,,ask Ops\n")
    with open_result_file(Path("out"), CSV, SETTINGS, resume=True) as file:
        assert file.finished == {canonical_path("a")}
        file.append(row("b"))
    assert "no record" in file.notes[0]
    assert Path("out").read_text() == saved + "b,,ok,fr,\n"


def test_a_correction_that_is_saved_during_a_run_survives():
    run(CSV, [row("a", status="error"), row("b")])
    with open_result_file(Path("out"), CSV, SETTINGS, resume=True) as file:
        Path("new").write_bytes(Path("out").read_bytes().replace(b",fr,", b",sw,").rstrip())
        Path("new").replace("out")
        file.append(row("a"))
    assert [line[:8] for line in Path("out").read_text("utf-8").splitlines()[1:]] == ["a,,ok,fr", "b,,ok,sw"]


def test_headings_may_be_in_capitals():
    Path("out").write_text("Path, Channel, Status, Language\na,,ok,sw\n")
    assert run(CSV, [row("a"), row("b")]) == ["b"]
    assert Path("out").read_text().endswith("a,,ok,sw\nb,,ok,fr\n")


def test_turns_that_a_person_has_moved_gain_no_rows():
    turns = RowFormat("csv", ("path", "start", "status", "language"), part_columns=("start",))
    rows = [row("a") | {"start": start} for start in (0.0, 4.5, 9.0)]
    run(turns, rows)
    Path("out").write_text(corrected := Path("out").read_text().replace("4.5", "5.25"))
    run(turns, rows)
    assert Path("out").read_text() == corrected


def test_any_name_is_known_again(form):
    rows = [row(name) for name in ("a", " a", "a ", "a\rb", "a\nb", "caf\udce9", "=a")]
    assert len(run(form, rows)) == len(rows)
    assert run(form, rows) == []


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("csv", b"my notes", "no column 'path'"),
        ("csv", b"path,language\na,en\n", "no column 'status'"),
        ("csv", b"path,status,language\na,ok,en\n", "no column 'channel'"),
        ("csv", b"My calls\npath,channel,status,language\n", "no column 'path' in its first line"),
        ("csv", b'{"path": "a", "status": "ok"}\n', "--format"),
        ("csv", b'path,channel,status,language\na,,ok,sw\n"b,,ok,sw\nc,,ok,sw', "line 3 has a stray quote"),
        ("csv", "path,channel,status,language\né.wav,,ok,sw".encode("cp1252"), "line 2 is not UTF-8"),
        ("csv", "path,channel,status,language\n".encode("utf-16"), "line 1 is not UTF-8"),
        ("json", b"my notes", "line 1 is not JSON"),
        ("json", b"path,channel,status,language\n", "--format"),
        ("json", b'{"path": "a", "status": "ok"}\nmy notes', "line 2 is not JSON"),
        ("json", b'{"path": "a", "status": "ok", "language": sw}', "line 1 is not JSON"),
        ("json", b'{"path": "a", "language": "en"}', "with a path and a status"),
        ("json", b"[1, 2]\n", "line 1 is not JSON"),
    ],
)
def test_any_other_file_is_left_alone_and_the_cause_is_named(kind, content, cause):
    Path("out").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        run(replace(CSV, kind=kind), [row("a")])
    assert Path("out").read_bytes() == content


def test_rewriting_keeps_the_permissions():
    run(CSV, [row("a", status="error")])
    Path("out").chmod(0o600)
    run(CSV, [row("a")])
    assert Path("out").stat().st_mode & 0o777 == 0o600
