"""Feeding a plan's jobs to Dask, a few tasks at a time, and collecting what comes back."""

import queue
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from rfcube.cube.cluster import Host
from rfcube.cube.fibres import Failure, Job, Result, compute
from rfcube.cube.planning import Plan
from rfcube.cube.samplers import CorpusSampler
from rfcube.cube.store import Store
from rfcube.errors import RfcubeError

_TASK_SECONDS = 1.0  # a task costs Dask some milliseconds, so small fibres share one


class Outcome(NamedTuple):
    results: list[Result]
    failures: list[Failure]
    seconds: float  # as planned


def batches(jobs: Iterable[Job], seconds: float) -> Iterator[list[Job]]:
    """Tasks of about `seconds` each, or of one fibre."""
    batch, room = [], seconds
    for job in jobs:
        start = 0
        while start < len(job.block.seeds):
            part = job.part(slice(start, start + max(1, int(room / job.seconds))))
            batch.append(part)
            start, room = start + len(part.block.seeds), room - part.total_seconds
            if room < job.seconds:
                yield batch
                batch, room = [], seconds
    if batch:
        yield batch


def _tasks(jobs: list[Job], slots: int) -> deque[list[Job]]:
    """Several tasks for each core, so that the cores finish together."""
    share = sum(job.total_seconds for job in jobs) / (8 * slots)
    return deque(batches(jobs, min(_TASK_SECONDS, share)))


def _same(value: Any) -> Any:
    return value


class Dispatcher:
    def __init__(self, plan: Plan, client: Client, store: Store) -> None:
        self._plan, self._client, self._store = plan, client, store
        self._shipped: dict[tuple[str, int], Any] = {}
        self._running: dict[Future, tuple[list[Job], Host | None]] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._large, self._small = (_tasks(jobs, plan.slots) for jobs in (plan.large, plan.small))

    def outcomes(self) -> Generator[Outcome]:
        """Run everything. An empty outcome comes every second in which nothing finishes."""
        try:
            self._submit_more()
            while self._running:
                try:
                    outcome = self._collect(self._finished.get(timeout=1))
                except queue.Empty:
                    outcome = Outcome([], [], 0)
                self._submit_more()
                yield outcome
        finally:
            for future in self._running:
                future.release()

    def _submit_more(self) -> None:
        """Large fits first, one to a machine; then small ones, on every core."""
        busy = {host for _, host in self._running.values() if host}
        for host in set(self._plan.hosts) - busy:
            fits = (jobs for jobs in self._large if _memory(jobs) <= self._plan.capacity(host))
            if (jobs := next(fits, None)) is not None:
                self._large.remove(jobs)
                self._submit(jobs, host)
                busy.add(host)
        while self._small and not busy and len(self._running) < 3 * self._plan.slots:
            self._submit(self._small.popleft(), None)

    def _submit(self, jobs: list[Job], host: Host | None) -> None:
        on_gpu = host and not host.gpu_problem and _memory(jobs) <= 0.8 * host.gpu_memory
        future = self._client.submit(
            compute,
            tuple(map(self._with_curves, jobs)),
            [self._sampler(job.block.point[:2]) for job in jobs],
            "gpu" if on_gpu else "cpu",
            host.threads if host else 1,
            pure=False,
            workers=[host.address] if host and host.address else None,
            allow_other_workers=bool(host and host.address),  # should that one be lost
        )
        self._running[future] = jobs, host
        future.add_done_callback(self._finished.put)

    def _with_curves(self, job: Job) -> Job:
        if not job.curve_widths.any():
            return job
        where = self._store.fibres_of([job.block])
        curves = [
            self._store.curve({dim: at[index] for dim, at in where.items()}, int(width))
            for index, width in enumerate(job.curve_widths)
        ]
        return replace(job, curves=curves)

    def _sampler(self, key: tuple[str, int]) -> Any:
        sampler = self._plan.request.samplers[key]
        if isinstance(sampler, CorpusSampler) and key not in self._shipped:
            # As a task's result, the counts reach each worker once and outlive any one of them.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._shipped[key] = self._client.submit(_same, sampler, pure=False)
        return self._shipped.get(key, sampler)

    def _collect(self, future: Future) -> Outcome:
        jobs, host = self._running.pop(future)
        seconds = sum(job.total_seconds for job in jobs)
        if future.cancelled():
            raise RfcubeError("the cluster went away; what was finished is stored, so run again")
        if (error := future.exception()) is None:
            return Outcome(future.result(), [], seconds)
        if len(singles := list(batches(jobs, 0))) > 1:  # find which fibre is to blame
            (self._large if host else self._small).extendleft(singles)
            return Outcome([], [], 0)
        return Outcome([], [Failure(jobs[0].block, _cause(error))], seconds)


def _memory(jobs: list[Job]) -> int:
    return max(job.memory for job in jobs)


def _cause(error: BaseException) -> str:
    if isinstance(error, KilledWorker):
        return "its worker died each time it was tried, perhaps for lack of memory"
    return str(error) if isinstance(error, RfcubeError) else f"{type(error).__name__}: {error}"
