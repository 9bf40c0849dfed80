import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import TEST, TRAIN

import ulimi
from ulimi.dataset import shards as data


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
        monkeypatch.chdir(TEST)  # the workers are in another folder
        assert [*remote.segment_all("fr", scheduler=address)] == [*remote.segment_all("fr", jobs=1)]
        checked = ulimi.check("fr", expect="fr", model=remote, scheduler=address)
        vectors = ulimi.embed("fr", model=remote, scheduler=address).vectors
        with pytest.raises(ulimi.UlimiError, match="has gone"):
            for _ in remote.identify_all([TEST] * 50, scheduler=address):
                scheduler.kill()
    trained_remotely = remote.ensemble.to_arrays()
    for name, array in local.ensemble.to_arrays().items():
        np.testing.assert_allclose(trained_remotely[name], array, rtol=1e-5, atol=1e-7)
    assert not any(b'"rows"' in path.read_bytes()[:200] for path in tmp_path.glob("driver/arrays/*/*"))
    # These come last, since they fill the driver's cache.
    assert checked == ulimi.check("fr", expect="fr", model=remote, jobs=1)
    np.testing.assert_allclose(vectors, ulimi.embed("fr", model=remote, jobs=1).vectors, atol=1e-6)
