"""The core count heeds the process's affinity and the quotas of its cgroups."""

import pytest

from dscan.machine import cores

VERSION_1 = "5:memory:/job\n4:cpu,cpuacct:/job"
PERIOD = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {}, 8),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 8),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        (VERSION_1, PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 1),
        (VERSION_1, PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 8),
        ("4:cpuacct,cpu:/", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
    ],
)
def test_a_quota_lowers_the_count(tmp_path, monkeypatch, memberships, files, expected):
    for name, text in (files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert cores.core_count.__wrapped__() == expected
