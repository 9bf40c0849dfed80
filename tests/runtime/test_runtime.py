import contextlib
import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import TEST, TRAIN, run

import ulimi
from ulimi.runtime import cache
from ulimi.runtime.executor import core_count, open_executor
from ulimi.runtime.files import file_name, plain_cell, safe_cell
from ulimi.stats import em
from ulimi.systems import data

two_cores = pytest.mark.skipif(core_count() < 2, reason="needs two cores")


def test_the_cache_keeps_to_its_cap_and_ignores_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("ULIMI_CACHE", str(tmp_path))
    monkeypatch.setenv("ULIMI_CACHE_GB", "0.001")
    for number in range(40):
        cache.put(cache.digest(number), {"x": np.zeros(10_000)})
    assert sum(path.stat().st_size for path in tmp_path.glob("arrays/*/*")) <= 1_000_000
    assert cache.get(cache.digest(39))["x"].shape == (10_000,)
    next(tmp_path.rglob(cache.digest(39))).write_bytes(b"half")
    assert cache.remember(cache.digest(39), lambda: {"x": np.ones(1)})["x"] == 1


def test_the_default_cap_spares_what_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("ULIMI_CACHE", str(tmp_path))
    monkeypatch.delenv("ULIMI_CACHE_GB", raising=False)
    monkeypatch.setattr(cache, "DEFAULT_GIGABYTES", 0.001)
    for number in range(40):
        cache.put(cache.digest(number), {"x": np.zeros(10_000)})
    entries = [*tmp_path.glob("arrays/*/*")]
    assert len(entries) == 40
    for path in entries:
        os.utime(path, (0, 0))
    cache.put(cache.digest(40), {"x": np.zeros(10_000)})
    assert len([*tmp_path.glob("arrays/*/*")]) < 13


def test_a_full_disk_damages_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setenv("ULIMI_CACHE", str(tmp_path / "cache"))
    model.save(path := tmp_path / "model.ulimi")
    before, write = path.read_bytes(), Path.write_bytes

    def half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    trained = ulimi.train(TRAIN, "gmm", settings={"components": 2, "telephone": False, "folds": 0}, jobs=1)
    with pytest.raises(ulimi.UlimiError, match="No space"):
        trained.save(path)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]
    assert path.read_bytes() == before


def test_a_home_that_cannot_be_written_still_works(model_file, tmp_path):
    (tmp_path / "file").touch()
    env = os.environ | {"ULIMI_CACHE": str(tmp_path / "file/cache")}
    assert "Accuracy" in run("evaluate", TEST, "-m", model_file, env=env).stdout


def test_killed_training_resumes_from_its_last_stage(monkeypatch):
    sizes, refine = [], em.refine

    def dying(mixtures, *rest):
        sizes.append(len(mixtures[0]))
        if sizes == [1, 2, 4]:
            raise KeyboardInterrupt
        return refine(mixtures, *rest)

    monkeypatch.setattr(em, "refine", dying)
    settings = {"components": 8, "folds": 0, "iterations": 3}
    with pytest.raises(KeyboardInterrupt):
        ulimi.train(TRAIN, "gmm", settings=settings)
    ulimi.train(TRAIN, "gmm", settings=settings)
    assert sizes == [1, 2, 4, 4, 8]


def test_threads_take_items_only_as_they_need_them():
    items = iter(range(10**6))
    with open_executor(2) as executor:
        assert next(executor.map(abs, items)) == 0
    assert next(items) < 20


def _where(item):
    if item == "bad":
        raise ulimi.UlimiError("a bad item")
    time.sleep(0.01)
    return os.getpid()


def _until_helped(executor):
    """The helper's process id."""
    return next(pid for pid in executor.map(_where, range(20_000)) if pid != os.getpid())


@two_cores
def test_a_helper_shares_long_work_and_can_be_lost():
    with open_executor(2) as executor:
        helper = _until_helped(executor)
        assert set(executor.map(_where, [threading.Lock()] * 200)) == {os.getpid()}  # which cannot be sent
        with pytest.raises(ulimi.UlimiError, match="a bad item"):
            list(executor.map(_where, [*range(200), *["bad"] * 8]))
        assert _until_helped(executor) == helper
        os.kill(helper, signal.SIGKILL)
        assert list(executor.map(_where, range(200))) == [os.getpid()] * 200


@two_cores
def test_a_helper_ends_with_a_killed_parent():
    code = "import test_runtime as t\nwith t.open_executor(2) as e: print(t._until_helped(e), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent, **pipes) as parent:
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


def test_text_stays_text_and_names_stay_inside():
    for text in ("=cmd()", "'=x", " @x", "-1.wav", "plain"):
        assert plain_cell(safe_cell(text)) == text
        assert safe_cell(text)[0] in "'p"
    names = [file_name(label) for label in ("../x", "..\\x", "..", "CON", "Upper Sorbian", "हिन्दी")]
    assert len(set(names)) == 6
    assert names[4:] == ["Upper Sorbian", "हिन्दी"]
    assert not set("".join(names)) & set("./\\")


@contextlib.contextmanager
def cluster(folder):
    """A real scheduler and two worker processes, each with a cache of its own."""
    pytest.importorskip("distributed")
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        folder / "s",
    ]
    roles = [["dask_scheduler", "--port", "0"], *[["dask_worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{role}", *options, *common],
            env=os.environ | {"ULIMI_CACHE": str(folder / f"cache{number}")},
            stderr=subprocess.DEVNULL,
        )
        for number, (role, *options) in enumerate(roles)
    ]
    try:
        from distributed import Client

        with Client(scheduler_file=str(folder / "s"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((folder / "s").read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_model_even_when_a_worker_is_killed(tmp_path, monkeypatch):
    settings = {"components": 8, "folds": 2}
    monkeypatch.setattr(data, "SHARD_SECONDS", (30, 30))
    local = ulimi.train(TRAIN, "gmm", settings=settings)
    monkeypatch.setenv("ULIMI_CACHE", str(tmp_path / "driver"))  # or it would find the local run's stages
    with cluster(tmp_path) as (address, (scheduler, *workers)):
        real_map, passes = data.TrainingData.map, []

        def killing(*arguments):
            passes.append(arguments)
            for outcome in real_map(*arguments):
                yield outcome
                if len(passes) == 5:
                    workers[0].kill()

        monkeypatch.setattr(data.TrainingData, "map", killing)
        remote = ulimi.train(TRAIN, "gmm", settings=settings, scheduler=address)
        assert workers[0].poll() is not None
        assert [*remote.identify_all(TEST, scheduler=address)] == [*remote.identify_all(TEST)]
        with pytest.raises(ulimi.UlimiError, match="has gone"):
            for _ in remote.identify_all([TEST] * 50, scheduler=address):
                scheduler.kill()
    for name, array in local.arrays.items():
        np.testing.assert_allclose(remote.arrays[name], array, rtol=1e-5, atol=1e-7)
    assert not any(b'"rows"' in path.read_bytes()[:200] for path in tmp_path.glob("driver/arrays/*/*"))
