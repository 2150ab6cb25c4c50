"""How many threads run, and when they stop."""

import os

import pytest

from ilk import blocking, parallel


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"slice/cpu.max": "300000 100000", "slice/unit/cpu.max": "800000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(files, expected, tmp_path, monkeypatch):
    for name, content in (files | {"own": "1:cpu:/\n0::/slice/unit\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.delenv("ILK_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(parallel, "CGROUPS", tmp_path)
    monkeypatch.setattr(parallel, "OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(parallel, "_cpu_quotas", parallel._cpu_quotas.__wrapped__)
    assert parallel.cores() == expected


def test_cancelled_work_starts_no_further_task():
    done = []
    with blocking.cancellable(lambda: bool(done)), pytest.raises(blocking.Cancelled):
        parallel.map_threads(done.append, range(1_000))
    assert 1 <= len(done) <= parallel.cores()


def test_tasks_may_not_block_where_their_caller_may_not():
    with blocking.nonblocking(), pytest.raises(blocking.WouldBlock):
        parallel.map_threads(lambda _: blocking.may_block(), range(4))
