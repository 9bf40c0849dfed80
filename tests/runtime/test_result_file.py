import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ulimi.common.errors import UsageError
from ulimi.runtime.files import canonical_path
from ulimi.runtime.result_file import open_result_file
from ulimi.runtime.result_rows import RowFormat

COLUMNS = ("path", "channel", "status", "answer")
CSV = RowFormat("csv", COLUMNS, part_columns=("channel",))
SETTINGS = {"--languages": ("en", "sw")}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture(params=["csv", "tsv", "json"])
def form(request):
    return replace(CSV, kind=request.param)


def row(path, channel=None, status="ok", answer="yes"):
    return {"path": path, "channel": channel, "status": status, "answer": answer}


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
        delimiter = "\t" if form.kind == "tsv" else ","
        rows = map(json.loads, file) if form.kind == "json" else csv.DictReader(file, delimiter=delimiter)
        return [(each["path"], each["status"]) for each in rows]


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(form):
    rows = [row("=a.wav"), row("call.wav", 0), row("call.wav", 1), row('é, "b".wav')]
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
    assert [path for path, _ in stored(form)] == ["call", "call", "b"]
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


@pytest.mark.parametrize("ending", ["\r\n", "\r\n\r\n", ""])
def test_an_older_table_saved_by_a_spreadsheet_gains_the_new_columns(ending):
    Path("out").write_bytes(f'\ufeffpath,channel,status\r\n"a",,ok{ending}'.encode())
    with open_result_file(Path("out"), CSV, SETTINGS, resume=True) as file:
        file.append(row("b"))
    assert "no record" in file.notes[0]
    assert Path("out").read_text() == 'path,channel,status,answer\n"a",,ok,\nb,,ok,yes\n'


@pytest.mark.parametrize(
    "content",
    [
        "my notes",
        "path,language\na,en\n",
        "path;channel;status;answer\na;;ok;yes\n",
        'path,channel,status,answer\na,,ok,yes\n"b,,ok,yes\nc,,ok,yes',
        "path,channel,status,answer\na,,ok,yes,my own remark\n",
        "path,channel,status,answer\na,,ok,yes,my own remark",
        '{"path": "a", "status": "ok"}\nmy notes',
        '{"path": "a", "language": "en"}',
        "[1, 2]\n",
    ],
)
def test_any_other_file_is_left_alone(form, content):
    Path("out").write_text(content)
    with pytest.raises(UsageError, match="out, line"):
        run(form, [row("a")])
    assert Path("out").read_text() == content


def test_rewriting_keeps_the_permissions():
    run(CSV, [row("a", status="error")])
    Path("out").chmod(0o600)
    run(CSV, [row("a")])
    assert Path("out").stat().st_mode & 0o777 == 0o600
