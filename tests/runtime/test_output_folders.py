import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ulimi
from ulimi.common.errors import UlimiError, UsageError
from ulimi.runtime.files import write_text
from ulimi.runtime.folders import check_output_folder, claim_folder, output_folder, written_together

STALLED_RUN = """
import sys, time, pathlib
from ulimi.runtime.folders import output_folder
with output_folder(pathlib.Path(sys.argv[1]), force=True) as scratch:
    (scratch / "new.wav").write_text("new")
    print(flush=True)
    time.sleep(600)
"""
EARLIER = {"en/a.wav": "old", "list.csv": "old"}


def contents(folder):
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names if name != ".ulimi")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


@pytest.fixture
def earlier(tmp_path):
    with output_folder(tmp_path / "out", force=False) as scratch:
        for name, text in EARLIER.items():
            write_text(scratch / name, text)
    return tmp_path / "out"


def test_a_folder_that_holds_an_input_or_lies_in_one_is_refused_even_with_force(earlier, tmp_path):
    (tmp_path / "link.wav").symlink_to(earlier / "en/a.wav")
    (tmp_path / "linked").symlink_to(earlier)
    with (earlier / "en/a.wav").open("rb") as opened:
        for source in (earlier / "en/a.wav", tmp_path / "link.wav", tmp_path / "linked/en", opened, tmp_path):
            for folder in (earlier, tmp_path / "linked"):
                with pytest.raises(UsageError, match=r"input|inside the corpus"):
                    check_output_folder(folder, force=True, inputs=[source])
    check_output_folder(earlier, force=True, inputs=[tmp_path / "outside.wav"])


def test_a_folder_belongs_to_one_job(earlier, tmp_path):
    for _ in range(2):
        claim_folder(tmp_path / "cuts", "first")
        write_text(tmp_path / "cuts/a.wav", "cut")
    for folder in (tmp_path / "cuts", earlier):
        with pytest.raises(UsageError, match="different job"):
            claim_folder(folder, "second")
    with pytest.raises(UsageError, match="different job"):
        check_output_folder(tmp_path / "cuts", force=True)


@pytest.mark.parametrize("failing_rename", range(6))
def test_a_failure_at_any_step_leaves_all_the_old_files(earlier, monkeypatch, failing_rename):
    renames, replace = iter(range(100)), Path.replace

    def replace_on_a_full_disk(source, target):
        if next(renames) == failing_rename:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_on_a_full_disk)
    with pytest.raises(UlimiError, match="No space") as caught, written_together(earlier) as scratch:
        for name in EARLIER:
            write_text(scratch / name, "new")
    assert contents(earlier) == EARLIER
    assert "unfinished" not in str(caught.value)


@pytest.mark.skipif(os.name != "posix", reason="it sends signals to a process group")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_only_the_earlier_output(earlier, stop):
    command = [sys.executable, "-c", STALLED_RUN, earlier]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as run:
        run.stdout.readline()
        with written_together(earlier):  # a second run leaves the first one's files alone
            pass
        is_written = "new" in contents(earlier).values()
        os.killpg(run.pid, getattr(signal, stop))
    assert is_written
    deadline = time.monotonic() + 30
    while any(earlier.glob("ulimi-*")) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert contents(earlier) == EARLIER


def test_the_next_run_removes_what_a_power_cut_left(earlier):
    for name in ("lock", "new/en/b.wav"):
        write_text(earlier / "ulimi-unfinished-0" / name, "")
    with output_folder(earlier, force=True) as scratch:
        write_text(scratch / "list.csv", "new")
    assert contents(earlier) == {"list.csv": "new"}


def test_features_never_replace_a_recording(tmp_path):
    (recording := tmp_path / "a.htk").write_bytes(b"samples with no header")
    with pytest.raises(UsageError, match="also an input"):
        ulimi.export_features([recording], tmp_path, force=True)
