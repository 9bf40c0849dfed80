import contextlib
import os
import subprocess
import sys
import threading

import psutil
import pytest
from conftest import ROOT, TEST
from runtime_helpers import fail_in_a_helper, process_id, two_cores, until_helped, use_standard_streams

import ulimi
from ulimi.runtime.executor import open_executor
from ulimi.runtime.helpers import HelperPool

UNGUARDED_SCRIPT = """
import multiprocessing, os
multiprocessing.set_start_method("spawn", force=True)
for name in ("fork", "sched_getaffinity", "getuid"):  # as on Windows
    vars(os).pop(name, None)
print("top level", flush=True)
from runtime_helpers import until_helped
from ulimi.runtime.executor import open_executor
with open_executor(2) as executor:
    print(until_helped(executor) != os.getpid())
"""


@two_cores
def test_a_helpers_errors_and_its_death_reach_the_caller():
    def fail(how):
        return list(executor.map(fail_in_a_helper, [(os.getpid(), how)] * 20_000))

    for how, kind, text in [
        ("error", ulimi.UlimiError, "a bad"),
        ("exit", SystemExit, "3"),
        ("odd", RuntimeError, "odd"),
    ]:
        with open_executor(2) as executor, pytest.raises(kind, match=text) as caught:
            fail(how)
        assert "in fail_in_a_helper" in "".join(getattr(caught.value, "__notes__", caught.value.args))
    with open_executor(2) as executor, pytest.raises(ulimi.UlimiError, match="helper process ended with status 7"):
        fail("die")


@two_cores
def test_an_item_that_cannot_be_sent_is_done_here(monkeypatch):
    in_the_script = type("InTheScript", (), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "InTheScript", in_the_script, raising=False)
    with open_executor(2) as executor:
        helper = until_helped(executor)
        assert set(executor.map(process_id, [threading.Lock(), in_the_script(), "/dev/fd/63"] * 50)) == {os.getpid()}
        assert until_helped(executor) == helper
    assert not psutil.pid_exists(helper)


def test_a_helper_that_cannot_start_is_reported_and_the_work_goes_on(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
    with contextlib.closing(HelperPool(1)) as pool:
        while not caplog.records:
            assert pool.run(process_id, 0) == os.getpid()
    assert "without one of its helpers" in caplog.text


@two_cores
def test_a_helper_ends_with_a_killed_parent():
    code = (
        "from runtime_helpers import until_helped; from ulimi.runtime.executor import open_executor\n"
        "with open_executor(2) as executor: print(until_helped(executor), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT / "tests", **pipes) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with contextlib.suppress(psutil.TimeoutExpired):
        helper.wait(10)
    assert not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE


@two_cores
def test_helpers_give_the_results_of_one_thread(model, monkeypatch):
    alone = [*model.identify_all(TEST, jobs=1)]
    monkeypatch.setattr("ulimi.runtime.executor.HELP_AFTER_SECONDS", 0)
    assert [*model.identify_all([TEST] * 40, jobs=2)] == alone * 40


@two_cores
def test_a_script_with_no_main_guard_runs_once_under_spawn(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("top level\nTrue\n", "")


@two_cores
def test_a_library_in_a_helper_can_use_the_standard_streams():
    """Reading the pipe of requests would block, which is how a DLL that is loading hangs a process on Windows."""
    with open_executor(2) as executor:
        outcomes = executor.map(use_standard_streams, [os.getpid()] * 20_000)
        assert next(outcome for outcome in outcomes if outcome is not None) == b""


def test_a_bundled_program_is_not_started_again(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(subprocess, "Popen", lambda *arguments, **options: pytest.fail("a process was started"))
    with contextlib.closing(HelperPool(1)) as pool:
        assert pool.run(process_id, 0) == os.getpid()
