"""What this process may really use, in a container or a batch job as well."""

import functools
import math
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


def cgroups() -> str:
    """The control groups of this process, as Linux lists them; elsewhere, nothing."""
    with suppress(OSError):
        return (_PROCESS / "cgroup").read_text()
    return ""


def cores() -> frozenset[int]:
    """Those that this process may run on."""
    if sys.platform == "linux":
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@functools.cache
def memory() -> float:
    """The machine's bytes, or the least limit of this process's control groups."""
    if os.name != "posix":
        import psutil

        return psutil.virtual_memory().total
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    files = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # of versions 2 and 1
    for _, controller, path in (line.split(":", 2) for line in cgroups().splitlines()):
        for group in (Path(path), *Path(path).parents) if controller in files else ():
            file = _CGROUPS / controller / group.relative_to("/") / files[controller]
            with suppress(OSError, ValueError):  # no limit reads "max"
                limits.append(int(file.read_text()))
    return min(limits)


def address_room() -> float:
    """The bytes that `ulimit -v` still leaves this process."""
    if sys.platform == "linux":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            pages = int((_PROCESS / "statm").read_text().split()[0])
            return max(0, limit - pages * resource.getpagesize())
    return math.inf


def gemm_rate(order: int, xp: Any) -> float:
    """Float64 flops a second of the best of a few square products, in NumPy or CuPy."""
    square, best = xp.ones((order, order)), math.inf
    for _ in range(4):
        start = time.perf_counter()
        float((square @ square)[0, 0])  # waits for a GPU
        best = min(best, time.perf_counter() - start)
    return 2 * order**3 / best
