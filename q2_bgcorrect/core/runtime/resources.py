"""The cores and memory that this process may use."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

from .errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_values(controller: str, filename: str) -> Iterator[list[str]]:
    """The words of `filename` in our cgroup and each ancestor. Version 2's controller is ''."""
    if not CGROUP_MEMBERSHIP.exists():
        return
    for line in CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                path = CGROUP_ROOT / controller / folder / filename
                if os.access(path, os.R_OK):
                    yield path.read_text().split()


def available_cores() -> int:
    """Cores in the affinity mask, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        math.ceil(int(quota) / int(period))
        for quota, period in _cgroup_values("", "cpu.max")
        if quota != "max"
    ]
    return min([cores or 1, *quotas])


def available_memory() -> int:
    """Bytes that can still be allocated, under the machine's, the cgroup's and ulimit's caps."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    for controller, filename in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        room += [
            int(cap) - used.rss for (cap,) in _cgroup_values(controller, filename) if cap != "max"
        ]
    for limit, taken in (
        (resource.RLIMIT_AS, used.vms),
        (resource.RLIMIT_DATA, getattr(used, "data", used.rss)),
    ):
        soft, _ = resource.getrlimit(limit)
        if soft != resource.RLIM_INFINITY:
            room.append(soft - taken)
    return max(min(room), 0)


def shortfall(what: str, needed: float, available: float) -> str:
    return (
        f"{what} needs about {needed / 1e9:,.1f} GB of memory, and "
        f"{available / 1e9:,.1f} GB is available."
    )


def require_memory(needed: float, what: str, way_out: str) -> None:
    """Refuse, before any heavy work, a job that needs `needed` more bytes than can be had."""
    if needed > (available := available_memory()):
        raise InputError(f"{shortfall(what, needed, available)} {way_out}")
