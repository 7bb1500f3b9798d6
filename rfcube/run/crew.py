"""Sharing the blocks of one fit between a cluster's workers.

The fibre itself stays in the client, so no worker's death can cost more than its blocks: Dask
computes those again from their arguments, which are counts and the key of Ω.
"""

import queue
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from distributed import Future, get_worker

from rfcube.errors import RfcubeError
from rfcube.model.gpu import select_device
from rfcube.model.passes import add_to
from rfcube.run.heap import reusing_memory
from rfcube.run.hosts import Host

# A block is sized for a whole worker. One that Dask moves to a busy worker waits for its turn.
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class _Member(NamedTuple):
    address: str
    device: str  # "auto" for a GPU, so that its block can move to a worker with none
    threads: int
    room: float


def _members_of(host: Host, device: str) -> list[_Member]:
    """One worker for a GPU; or else each of the host's."""
    if not host.card.problem:
        room = min(host.worker_memory, host.card.memory)
        return [_Member(address, "auto", 1, room) for address in host.addresses[:1]]
    addresses = () if device == "gpu" else host.addresses
    threads = max(1, host.threads // max(1, len(addresses)))
    return [_Member(address, "cpu", threads, host.worker_memory) for address in addresses]


class Muster(NamedTuple):
    """The workers that a plan counts on to share a fit. A block suits the least of them."""

    device: str
    hands: int
    gpus: int
    threads: int
    room: float

    @classmethod
    def of(cls, hosts: Sequence[Host], device: str) -> Muster:
        """Those with under half the room of the largest would make every block too small."""
        members = [x for host in hosts for x in _members_of(host, device)]
        most = max((x.room for x in members), default=0)
        members = [x for x in members if x.room >= most / 2 > 0]
        threads = min((x.threads for x in members if x.device == "cpu"), default=1)
        gpus, room = (
            sum(x.device != "cpu" for x in members),
            min((x.room for x in members), default=0),
        )
        return cls(device, len(members), gpus, threads, room)


def _apply(device: str, threads: int, task: Callable[..., Any], *args: Any) -> Any:
    with _turns[get_worker().address], reusing_memory():
        return task(select_device(device, threads), *args)


def _add_block(total: Any, *call: Any) -> Any:
    return add_to(total, _apply(*call))


def _add(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]


class Workers:
    """A crew of Dask workers. Each keeps a running sum, and gets a block whenever it is free.

    `hosts` gives the cluster as it is now, and `send` submits a task.
    """

    def __init__(
        self, send: Callable[..., Future], hosts: Callable[[], list[Host]], planned: Muster
    ) -> None:
        self._send, self._hosts, self._planned = send, hosts, planned
        self.name = "gpu" if planned.gpus else "cpu"
        self._sent: weakref.WeakSet[Future] = weakref.WeakSet()
        self._is_dismissed = False

    def _members(self) -> dict[str, str]:
        """The device of each worker that has room for a block."""
        device, room = self._planned.device, self._planned.room
        members = (x for host in self._hosts() for x in _members_of(host, device))
        return {x.address: x.device for x in members if x.room >= room}

    @property
    def hands(self) -> int:
        return max(1, len(self._members()))

    def dismiss(self) -> None:
        """Give up the fit. Safe to call from another thread."""
        self._is_dismissed = True
        for future in list(self._sent):
            future.release()

    def _submit(self, addresses: list[str], *call: Any) -> Future:
        # With other workers allowed, a lost one's tasks move by themselves.
        future = self._send(*call, workers=addresses or None, allow_other_workers=bool(addresses))
        self._sent.add(future)
        return future

    def apply(self, task: Callable[..., Any], *args: Any) -> Future:
        members = self._members()
        device = "auto" if "auto" in members.values() else "cpu"
        chosen = [address for address in members if members[address] == device]
        return self._submit(chosen, _apply, device, self._planned.threads, task, *args)

    def total(self, task: Callable[..., Any], parts: Iterable[Any], *shared: Any) -> Future:
        sums: dict[str, Future] = {}
        busy: dict[Future, str] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for part in parts:
            while not (free := [x for x in self._members().items() if x[0] not in busy.values()]):
                self._await_one(finished, busy)
            address, device = free[0]
            call = _add_block, sums.get(address), device, self._planned.threads, task, part, *shared
            sums[address] = future = self._submit([address], *call)
            busy[future] = address
            future.add_done_callback(finished.put)
        while busy:
            self._await_one(finished, busy)
        left = list(sums.items())
        while len(left) > 1:  # in a tree, so that no worker receives more than one at a time
            (address, first), (_, second), *left = left
            left.append((address, self._submit([address], _add, first, second)))
        return left[0][1]

    def _await_one(self, finished: queue.SimpleQueue[Future], busy: dict[Future, str]) -> None:
        """For at most a second, in which workers may have come or gone."""
        if self._is_dismissed:
            raise RfcubeError("the run was stopped")
        try:
            future = finished.get(timeout=1)
        except queue.Empty:
            return
        del busy[future]
        if future.status in ("error", "cancelled"):
            future.result()

    def fetch(self, handle: Future) -> Any:
        return handle.result()
