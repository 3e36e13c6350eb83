import psutil
import pytest

from launcher.planning.resources import available_memory

V1_UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step/task", {"job/memory.max": 1000, "job/step/memory.max": 2000, "job/step/task/memory.max": "max"}),
        ("0::/job/task", {"job/memory.max": 2000, "job/task/memory.max": 1000, "other/memory.max": 5}),
        ("0::/", {"memory.max": 1000}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job/task\n0::/",
            {
                "memory/slurm/job/memory.limit_in_bytes": 1000,
                "memory/slurm/job/task/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/other/memory.limit_in_bytes": 5,
            },
        ),
        ("4:memory:/docker/a:b", {"memory/memory.limit_in_bytes": 1000}),
    ],
    ids=["slurm-v2", "own-group", "container-v2", "slurm-v1", "container-v1"],
)
def test_the_lowest_limit_on_the_way_up_counts(tmp_path, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available_memory(tmp_path) == 1000


def test_without_control_groups_it_is_what_is_free(tmp_path, monkeypatch):
    now = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: now)
    assert available_memory(tmp_path) == now.available
