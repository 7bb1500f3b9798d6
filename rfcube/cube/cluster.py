"""The machines that a study runs on, and the local Dask cluster that is started by default."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from rfcube.cube.cost import PROCESS_BYTES
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_WORKERS
from rfcube.model.device import gpu_problem
from rfcube.processes import script_not_rerun


class Host(NamedTuple):
    """One machine's workers, seen as a whole."""

    address: str  # of the worker that takes the machine's large fits
    slots: int  # small fits that run side by side
    threads: int  # for a large fit
    memory: float  # for a large fit
    slot_memory: float  # for each small one
    gpu_problem: str | None
    gpu_memory: float


class _Abilities(NamedTuple):
    memory: int
    gpu_problem: str | None
    gpu_memory: int


def _abilities(device: str) -> _Abilities:
    problem = "the CPU was asked for" if device == "cpu" else gpu_problem()
    free = 0 if problem else sys.modules["cupy"].cuda.Device().mem_info[1]
    return _Abilities(MEMORY_LIMIT, problem, free)


def _usable(memory: float, processes: int) -> float:
    """Dask starts to pause workers at 80% of their limit."""
    return 0.8 * memory - processes * PROCESS_BYTES


def local_host(workers: int | None, device: str) -> Host:
    """This machine, as the default cluster will use it."""
    slots = CPU_COUNT if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
    machine = _abilities(device)
    # No limit is set on these workers, so only the system needs a margin.
    memory = 0.95 * machine.memory - (slots + 1) * PROCESS_BYTES
    return Host("", slots, min(slots, CPU_COUNT), memory, memory / slots, *machine[1:])


def hosts_of(client: Client, device: str) -> list[Host]:
    """The machines of a user's cluster, once it has a worker."""
    client.wait_for_workers(1)
    abilities = client.run(_abilities, device)
    by_machine = defaultdict(list)
    for address, worker in client.scheduler_info(n_workers=-1)["workers"].items():
        if address in abilities:
            machine = abilities[address]
            limit = min(worker["memory_limit"] or machine.memory, machine.memory)
            by_machine[worker["host"]].append((_usable(limit, 1), worker["nthreads"], address))
    hosts = []
    for workers in by_machine.values():
        memory, _, address = max(workers)
        slots, machine = sum(threads for _, threads, _ in workers), abilities[address]
        shares = [limit / threads for limit, threads, _ in workers]
        each = min(*shares, _usable(machine.memory, len(workers)) / slots)
        hosts.append(Host(address, slots, slots, memory, each, *machine[1:]))
    return hosts


@contextmanager
def local_client(slots: int, processes: bool) -> Iterator[Client]:
    """A cluster of one-thread workers on loopback, which leaves this process as it found it."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))  # Dask's nanny sets BLAS's variables here
        stack.enter_context(script_not_rerun())
        settings = {
            "distributed.worker.profile.enabled": False,
            "distributed.scheduler.worker-ttl": None,  # the nanny notices a death at once
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # slows each draw
        }
        stack.enter_context(dask.config.set(settings))
        cluster = LocalCluster(
            n_workers=slots,
            threads_per_worker=1,
            processes=processes,
            memory_limit=0,  # the plan has shared out the memory; one fit may take nearly all
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        yield stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def connect(scheduler: str) -> Client:
    """A client of the cluster at an address, or of the one that a scheduler file names."""
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    try:
        return Client(**where, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RfcubeError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
