"""How many cores this process may use."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    """The cores in the affinity mask, or fewer if a cgroup's quota pays for fewer."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    return min(cores, cgroup_quota() or cores)


@cache
def cgroup_quota(root: str = "/") -> int | None:
    """The tightest CPU quota on this process's cgroups and their parents, in whole cores.

    It is rounded down, to no less than 1: a throttled thread stalls all that wait for it.
    """
    quotas = []
    for group in _cpu_cgroups(Path(root)):
        fields = _read(group / "cpu.max").split() or [
            _read(group / "cpu.cfs_quota_us").strip(),
            _read(group / "cpu.cfs_period_us").strip(),
        ]
        # No limit is spelled "max" in version 2, and -1 in version 1.
        if len(fields) == 2 and all(field.isdecimal() and int(field) for field in fields):
            quotas.append(max(1, int(fields[0]) // int(fields[1])))
    return min(quotas, default=None)


def _cpu_cgroups(root: Path) -> Iterator[Path]:
    """The directories that may hold a quota. A container sees its own group as the mount's root."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
