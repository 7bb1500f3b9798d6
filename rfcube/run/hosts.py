"""The machines that a study runs on, and what each may use."""

import importlib.util
import sys
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from dask.system import CPU_COUNT
from distributed import Client

from rfcube import __version__, machine
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_WORKERS, gibibytes
from rfcube.model.gpu import Gpu, gpu_problem
from rfcube.processes import process_pool
from rfcube.run.cost import PROCESS_BYTES, core_rate
from rfcube.run.demand import Demand

_GPU_SHARE = 0.3  # of its gemm rate that a fit is taken to reach: low, so that a GPU never loses
_RESERVED_ADDRESSES = 2**29  # by a worker's threads, their heaps and BLAS


class Card(NamedTuple):
    """A process's GPU, or why it has none."""

    problem: str | None
    name: str = ""
    memory: int = 0  # for a fit
    rate: float = 0.0  # float64 flops a second
    favours_single: bool = False

    @property
    def speedup(self) -> float:
        """Of a fit, over one core."""
        return _GPU_SHARE * self.rate / core_rate()


class Abilities(NamedTuple):
    """What one worker process may use."""

    job: tuple[frozenset[int], str]  # its cores and control groups, which a batch job has to itself
    cores: int
    memory: float  # shared with the rest of its job
    address_room: float
    card: Card


class Host(NamedTuple):
    """Workers that share their cores and memory, and their GPU if they have one."""

    name: tuple[Any, ...]
    addresses: tuple[str, ...]  # the first takes the large fits
    slots: int  # small fits that run side by side
    threads: int  # for a large fit
    memory: float  # for a large fit
    slot_memory: float  # for each small one
    card: Card
    worker_memory: float = 0.0  # for each of its workers, when all have a block of a shared fit


def _card(device: str) -> Card:
    if problem := "the CPU was asked for" if device == "cpu" else gpu_problem():
        return Card(problem)
    cupy = sys.modules["cupy"]
    card, order = cupy.cuda.Device(), 256
    free = card.mem_info[0]
    if free < 2**29:
        return Card(f"the GPU has only {gibibytes(free)} free")
    while (rate := machine.gemm_rate(order, cupy)) > 2 * order**3 / 2e-3 and order < 4096:
        order *= 2  # until a product takes long enough to time
    return Card(None, card.pci_bus_id, int(0.8 * free), rate, Gpu().favours_single)


def _card_of_a_worker(device: str) -> Card:
    """Asking here would hold a CUDA context, which in exclusive mode locks the workers out."""
    if device == "cpu" or "cupy" in sys.modules or not importlib.util.find_spec("cupy"):
        return _card(device)
    with process_pool(1) as pool:
        return pool.submit(_card, device).result()


def _abilities(device: str, card: Card | None = None) -> Abilities:
    job, room = (machine.cores(), machine.cgroups()), machine.address_room() - _RESERVED_ADDRESSES
    return Abilities(job, CPU_COUNT, machine.memory(), room, card or _card(device))


def _usable(memory: float, processes: int) -> float:
    """Dask starts to pause workers at 80% of their limit."""
    return 0.8 * memory - processes * PROCESS_BYTES


def local_host(workers: int | None, device: str) -> Host:
    """This machine, as the default cluster will use it."""
    slots = CPU_COUNT if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
    able = _abilities(device, _card_of_a_worker(device))
    # No limit is set on these workers, so only the system needs a margin.
    memory = max(0, min(0.95 * able.memory - (slots + 1) * PROCESS_BYTES, able.address_room))
    return Host((), (), slots, min(slots, able.cores), memory, memory / slots, able.card)


class Survey:
    """Keeps track of the workers of a user's cluster, which may come and go."""

    def __init__(self, client: Client, device: str) -> None:
        self._client, self._device = client, device
        self._abilities: dict[str, Abilities] = {}
        self._check_version("the scheduler", client.run_on_scheduler(_version_asker()))

    def first_hosts(self) -> list[Host]:
        """Once there are any. A cluster that scales from none is asked for one."""
        with Demand(self._client) as demand:
            while not (hosts := self.hosts()):
                demand.ask_for(1)
                demand.report("a worker")
                time.sleep(0.2)
        return hosts

    @staticmethod
    def _check_version(who: str, found: str | None) -> None:
        if found != __version__:
            has = f"rfcube {found}" if found else "no rfcube"
            raise RfcubeError(f"{who} has {has}; install version {__version__} there, as here")

    def _meet(self, addresses: list[str]) -> None:
        options: Any = {"workers": addresses, "on_error": "ignore", "callback_timeout": 5}
        for address, found in self._client.run(_version_asker(), **options).items():
            self._check_version(f"the worker {address}", found)
        self._abilities |= self._client.run(_abilities, self._device, **options)

    def hosts(self) -> list[Host]:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if new := [address for address in workers if address not in self._abilities]:
            with suppress(TimeoutError):  # one has just died, or is slow to start: ask again later
                self._meet(new)
        groups, in_job = defaultdict(list), defaultdict(list)
        for address, worker in workers.items():
            if able := self._abilities.get(address):
                limit = _usable(min(worker["memory_limit"] or able.memory, able.memory), 1)
                member = min(limit, able.address_room), worker["nthreads"], address
                groups[worker["host"], able.job, able.card.name].append(member)
                in_job[worker["host"], able.job[1]].append(worker["nthreads"])
        hosts = []
        for name, members in groups.items():
            limits, threads, addresses = zip(*sorted(members, reverse=True), strict=True)
            able, slots = self._abilities[addresses[0]], sum(threads)
            sharing = in_job[name[0], able.job[1]]
            a_slot = _usable(able.memory, len(sharing)) / sum(sharing)
            each = min(a_slot, *(limit / count for limit, count, _ in members))
            memory, cores = min(limits[0], a_slot * slots), min(slots, able.cores)
            least = min(limits[-1], a_slot * min(threads))
            hosts.append(Host(name, addresses, slots, cores, memory, each, able.card, least))
        return hosts


def _version_asker() -> Any:
    # A nested function travels by value, so it runs where rfcube is not installed.
    def ask() -> str | None:
        try:
            import rfcube
        except ImportError:
            return None
        return getattr(rfcube, "__version__", None)

    return ask
