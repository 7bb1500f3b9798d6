"""Feeding a plan's jobs to Dask, a few tasks at a time, and collecting what comes back."""

import math
import queue
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from rfcube.errors import RfcubeError
from rfcube.limits import gibibytes
from rfcube.run.crew import Workers
from rfcube.run.demand import Demand
from rfcube.run.fibres import Job, Result, compute
from rfcube.run.hosts import Host
from rfcube.run.parcels import Load, call_with, pack
from rfcube.run.planning import Plan
from rfcube.run.results import fibres_of
from rfcube.run.schedule import capacity
from rfcube.store.reader import Store
from rfcube.usercode.faults import Fault

_TASK_SECONDS = 1.0  # a task costs Dask some milliseconds, so small fibres share one
_SURVEY_SECONDS = 2.0
_CORE_SECONDS = 10.0  # of waiting work that make another core worth asking for
_DEATHS = 3  # of workers under a large fit, before the fit is blamed
_DIED = Fault("its worker died each time it was tried, perhaps for lack of memory")


class Outcome(NamedTuple):
    finished: list[tuple[Job, Result]]
    seconds: float  # as planned


def bundles(jobs: Iterable[Job], seconds: float) -> Iterator[list[Job]]:
    """Tasks of about `seconds` each, or of one fibre."""
    bundle, room = [], seconds
    for job in jobs:
        start = 0
        while start < len(job.block.seeds):
            part = job.part(slice(start, start + max(1, int(room / job.price.seconds))))
            bundle.append(part)
            start, room = start + len(part.block.seeds), room - part.total_seconds
            if room < job.price.seconds:
                yield bundle
                bundle, room = [], seconds
    if bundle:
        yield bundle


def _tasks(jobs: list[Job], slots: int) -> deque[list[Job]]:
    """Several tasks for each core, so that the cores finish together."""
    share = _seconds(jobs) / (8 * slots)
    return deque(bundles(jobs, min(_TASK_SECONDS, share)))


def _same(value: Any) -> Any:
    return value


class _Task(NamedTuple):
    jobs: list[Job]
    host: Host | None  # which it has to itself
    addresses: tuple[str, ...]  # where it may run; none for anywhere
    sent: float
    alone: bool  # on the whole cluster


class Dispatcher:
    """`survey` gives the hosts as they are now."""

    def __init__(
        self, plan: Plan, client: Client, store: Store, survey: Callable[[], list[Host]]
    ) -> None:
        self._schedule, self._makers = plan.schedule, plan.request.makers
        self._client, self._store, self._survey = client, store, survey
        self._hosts, self._surveyed = survey(), time.monotonic()
        self._shipped: dict[Load, Future] = {}
        self._running: dict[Future, _Task] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._large = _tasks(plan.schedule.large, plan.schedule.slots)
        self._small = _tasks(plan.schedule.small, plan.schedule.slots)
        self._suspects: deque[list[Job]] = deque()
        self._deaths: Counter[Job] = Counter()
        self._demand = Demand(client)
        self._shared: _Task | None = None  # the fibre that all the workers are on

    def outcomes(self) -> Generator[Outcome]:
        """Run everything. An empty outcome comes every second in which nothing finishes."""
        try:
            for jobs in bundles(self._schedule.shared, 0):
                yield from self._share(jobs)
            self._submit_more()
            self._show_demand()
            while self._running or self._large or self._small or self._suspects:
                try:
                    outcome = self._collect(self._finished.get(timeout=1))
                except queue.Empty:
                    outcome = Outcome([], 0)
                yield outcome
                if self._survey_again():
                    yield from map(self._give_up, self._stranded())
                    self._show_demand()
                self._submit_more()
        finally:
            self._demand.ask_for(0)
            for future in self._running:
                future.release()

    def _survey_again(self) -> bool:
        """If it is time to."""
        if is_due := time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            self._check_connection()
            self._hosts, self._surveyed = self._survey(), time.monotonic()
        return is_due

    def _share(self, jobs: list[Job]) -> Iterator[Outcome]:
        """Compute one fibre in a thread of this process, with the workers as its crew."""
        muster, (job,) = self._schedule.muster, map(self._with_curves, jobs)
        crew = Workers(self._send, lambda: self._hosts, muster)
        maker = self._makers[job.block.point[:2]]
        answers: list[list[Result] | Fault] = []
        call = [job], [maker], "cpu", muster.threads, muster.room + job.price.held, crew
        thread = threading.Thread(target=lambda: answers.append(compute(*call)), daemon=True)
        self._shared = _Task(jobs, None, (), time.monotonic(), True)
        self._demand.ask_for(self._schedule.slots)  # the workers are idle while the sample is drawn
        thread.start()
        try:
            while thread.is_alive():
                thread.join(1)
                yield Outcome([], 0)
                self._survey_again()
                self._demand.report(None if self._hosts else "a worker")
        finally:
            crew.dismiss()
            self._shared = None
        self._check_connection(lost=not answers)
        result = Result.empty(job, answers[0]) if isinstance(answers[0], Fault) else answers[0][0]
        yield Outcome([(job, result)], job.total_seconds)

    def _show_demand(self) -> None:
        """A large fit wants a whole host, and small ones a core for every so many seconds."""
        threads = max(host.slots for host in self._hosts or self._schedule.hosts)
        small = math.floor(sum(map(_seconds, self._small)) / _CORE_SECONDS)
        waiting = self._large or self._small or self._suspects
        idle = not (self._hosts and self._running)
        self._demand.ask_for(max(threads * len(self._large) + small, bool(waiting and idle)))
        needed = min(map(_memory, self._large), default=0) if self._hosts else 0
        what = f"a worker with room for {gibibytes(needed)}" if needed else "a worker"
        self._demand.report(what if idle else None)

    def _stranded(self) -> list[Future]:
        """Tasks whose workers have all gone. Dask would keep them waiting for ever."""
        alive = {address for host in self._hosts for address in host.addresses}
        pinned = {future: task.addresses for future, task in self._running.items()}
        return [x for x, at in pinned.items() if at and alive.isdisjoint(at) and not x.done()]

    def _give_up(self, future: Future) -> Outcome:
        future.release()
        return self._after_failure(self._running.pop(future), _DIED)

    def seconds_under_way(self) -> float:
        """A guess at how much of the large fits now running is done, in the plan's seconds."""
        tasks = [(task, task.host.threads) for task in self._running.values() if task.host]
        tasks += [(self._shared, self._schedule.slots)] if self._shared else []
        now = time.monotonic()
        return sum(min((now - x.sent) * cores, 0.95 * _seconds(x.jobs)) for x, cores in tasks)

    def _check_connection(self, lost: bool = False) -> None:
        if lost or self._client.status != "running":
            raise RfcubeError("the cluster went away; what was finished is stored, so run again")

    def _submit_more(self) -> None:
        """Large fits first, one to a host. Hosts that have none run small ones on every core."""
        tasks = list(self._running.values())
        busy, free = {task.host.name for task in tasks if task.host}, []
        for host in (host for host in self._hosts if host.name not in busy):
            if (jobs := next((x for x in self._large if self._holds(host, x)), None)) is None:
                free.append(host)
            elif all(x.addresses and {*x.addresses}.isdisjoint(host.addresses) for x in tasks):
                self._large.remove(jobs)  # only now, with no small fit left there
                self._submit(jobs, host, host.addresses[:1])
        room = 3 * sum(host.slots for host in free) - sum(not task.host for task in tasks)
        # With no large fit about they may run anywhere, so that workers that join can take them.
        reserved = self._large or len(free) < len(self._hosts)
        addresses = tuple(address for host in free for address in host.addresses if reserved)
        for _ in range(min(room, len(self._small))):
            self._submit(self._small.popleft(), None, addresses)
        if self._suspects and self._hosts and not (self._running or self._large or self._small):
            self._submit(self._suspects.popleft(), None, (), alone=True)

    def _holds(self, host: Host, jobs: list[Job]) -> bool:
        return _memory(jobs) <= capacity(host, self._schedule.device)

    def _submit(
        self, jobs: list[Job], host: Host | None, addresses: tuple[str, ...], alone: bool = False
    ) -> None:
        device, room = "cpu", min(x.slot_memory for x in self._schedule.hosts)
        if host and all(self._schedule.uses_gpu(x, host) for x in jobs):
            device, room = self._schedule.device, host.card.memory
        elif host:
            room = host.memory
        makers, threads = (
            [self._makers[x.block.point[:2]] for x in jobs],
            host.threads if host else 1,
        )
        parcel, loads = pack(([*map(self._with_curves, jobs)], makers, device, threads, room))
        shipped = [self._ship(load) for load in loads]
        future = self._send(call_with, compute, parcel, shipped, workers=list(addresses) or None)
        self._running[future] = _Task(jobs, host, addresses, time.monotonic(), alone)
        future.add_done_callback(self._finished.put)

    def _with_curves(self, job: Job) -> Job:
        if not job.has_curves:
            return job
        return replace(job, curves=self._store.curves(fibres_of(self._store, [job.block])))

    def _ship(self, load: Load) -> Future:
        """As a task's result, it reaches each worker once and outlives any one of them."""
        if load not in self._shipped:
            self._shipped[load] = self._send(_same, load)
        return self._shipped[load]

    def _send(self, *call: Any, **options: Any) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=False, **options)

    def _collect(self, future: Future) -> Outcome:
        if (task := self._running.pop(future, None)) is None:  # it was given up
            return Outcome([], 0)
        try:
            answer = future.result()
        except Exception as error:
            self._check_connection(lost=future.cancelled())
            answer = _DIED if isinstance(error, KilledWorker) else Fault.of(error)
        if isinstance(answer, Fault):
            return self._after_failure(task, answer)
        return Outcome(list(zip(task.jobs, answer, strict=True)), _seconds(task.jobs))

    def _after_failure(self, task: _Task, fault: Fault) -> Outcome:
        jobs = task.jobs
        if len(singles := list(bundles(jobs, 0))) > 1:  # find which fibre is to blame
            (self._large if task.host else self._small).extendleft(singles)
        elif fault is not _DIED or task.alone:
            return Outcome([(jobs[0], Result.empty(jobs[0], fault))], _seconds(jobs))
        elif not task.host:  # Dask blames every task that the dead worker held
            self._suspects.append(jobs)
        else:  # a batch job's time may just have run out
            self._deaths[jobs[0]] += 1
            if self._deaths[jobs[0]] >= _DEATHS:
                return Outcome([(jobs[0], Result.empty(jobs[0], fault))], _seconds(jobs))
            self._large.append(jobs)
        return Outcome([], 0)


def _seconds(jobs: list[Job]) -> float:
    return sum(job.total_seconds for job in jobs)


def _memory(jobs: list[Job]) -> int:
    return max(job.price.memory for job in jobs)
