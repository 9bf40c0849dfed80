import os
import threading

import pytest

from ulimi.runtime import cores

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n0::/\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected_cores", "expected_jobs"),
    [
        (None, {}, 64, 64),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 64),
        ("0::/\n", {"cpu.max": "200000 100000"}, 2, 2),
        ("0::/\n", {"cpu.max": "250000 100000"}, 3, 3),
        ("0::/\n", {"cpu.max": "10000 100000"}, 1, 1),
        ("0::/\n", {"cpu.max": "12800000 100000"}, 64, 64),
        ("0::/\n", {"cpu.max": "800000 100000", "memory.max": 2 * 2**30}, 8, 2),
        ("0::/\n", {"memory.max": 2**29}, 64, 1),
        ("0::/pod/app\n", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "400000 100000"}, 4, 4),
        ("0::/pod/app\n", {"pod/app/memory.max": 3 * 2**30, "pod/memory.max": 8 * 2**30}, 64, 3),
        ("0::/pod/app\n", {"other/cpu.max": "100000 100000"}, 64, 64),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 9223372036854771712}, 64, 64),
        (V1, PERIOD | {"cpu/cpu.cfs_quota_us": 400000, "memory/memory.limit_in_bytes": 3 * 2**30}, 4, 3),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": 100000, "cpu/docker/abc/cpu.cfs_period_us": 50000}, 2, 2),
    ],
)
def test_a_container_on_a_large_host_keeps_to_its_limits(
    tmp_path, monkeypatch, membership, files, expected_cores, expected_jobs
):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    if membership:
        (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (cores.core_count(), cores.default_jobs()) == (expected_cores, expected_jobs)


def threads_used(count=3):
    """Check that `map_on_idle_cores` keeps the order, and return whether any item ran on another thread."""
    outcomes = cores.map_on_idle_cores(lambda number: (number, threading.get_ident()), range(count))
    assert [number for number, _ in outcomes] == list(range(count))
    return {thread for _, thread in outcomes} != {threading.get_ident()}


def test_a_lone_caller_runs_items_side_by_side(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    both_running = threading.Barrier(2, timeout=60)
    with cores.using_a_core():
        assert sorted(cores.map_on_idle_cores(lambda _: both_running.wait(), "ab")) == [0, 1]
        with pytest.raises(ZeroDivisionError):
            cores.map_on_idle_cores(lambda number: 1 / number, [0, 1])
        assert threads_used()  # the core was given back


def test_no_core_is_borrowed_unasked_or_beyond_jobs_or_under_load(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    assert not threads_used()
    with cores.using_a_core(1):
        assert not threads_used()
    with cores.using_a_core(), cores.using_a_core():
        assert not threads_used()
