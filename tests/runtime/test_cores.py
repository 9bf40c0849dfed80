import os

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
