import contextlib
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from conftest import ROOT, TEST
from runtime_helpers import process_id, two_cores, until_helped, use_standard_streams

import ulimi
from ulimi.runtime.executor import open_executor
from ulimi.runtime.helpers import HelperPool

UNGUARDED_SCRIPT = """
import multiprocessing, os
multiprocessing.set_start_method("spawn", force=True)
del os.fork, os.sched_getaffinity  # as on Windows
print("top level", flush=True)
from runtime_helpers import until_helped
from ulimi.runtime.executor import open_executor
with open_executor(2) as executor:
    print(until_helped(executor) != os.getpid())
"""


@two_cores
def test_a_helper_shares_long_work_and_can_be_lost():
    with open_executor(2) as executor:
        helper = until_helped(executor)
        assert set(executor.map(process_id, [threading.Lock()] * 200)) == {os.getpid()}  # which cannot be sent
        with pytest.raises(ulimi.UlimiError, match="a bad item"):
            list(executor.map(process_id, [*range(200), *["bad"] * 8]))
        with pytest.raises(SystemExit):
            list(executor.map(process_id, [*range(200), *["exit"] * 8]))
        assert until_helped(executor) == helper
        os.kill(helper, signal.SIGKILL)
        assert list(executor.map(process_id, range(200))) == [os.getpid()] * 200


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
