"""Where each job runs, and so how long a run takes and how much memory it holds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rfcube.run import cost
from rfcube.run.crew import Muster
from rfcube.run.fibres import Job
from rfcube.run.hosts import Host

_START_SECONDS = 5.0  # of worker processes


def capacity(host: Host, device: str) -> float:
    """The memory that one fit can have on a host."""
    return host.card.memory if device == "gpu" else host.memory


def fibres_in(jobs: Iterable[Job]) -> int:
    return sum(len(job.block.seeds) for job in jobs)


def _side_by_side(tasks: list[tuple[float, int]], places: int) -> float:
    """The time that some numbers of tasks of these lengths take."""
    longest = max((seconds for seconds, _ in tasks), default=0.0)
    return max(longest, sum(seconds * count for seconds, count in tasks) / places)


class Schedule:
    """The jobs, dearest first, in three kinds.

    Attributes
    ----------
    shared, large, small : list of Job
        Each fibre has all the workers, a host, or a core.
    core_seconds : float
        Of all three.
    """

    def __init__(self, jobs: Iterable[Job], hosts: Sequence[Host], muster: Muster) -> None:
        self.hosts, self.muster, self.device = hosts, muster, muster.device
        self.slots = sum(host.slots for host in hosts)
        self._roomiest = max(hosts, key=lambda host: capacity(host, self.device))
        jobs = sorted(jobs, key=lambda job: -job.price.seconds)
        self.shared, lone, total = [], [], sum(job.total_seconds for job in jobs)
        for job in jobs:
            if job.shared and self._is_shared(job, job.shared, total):
                self.shared.append(replace(job, price=job.shared))
            else:
                lone.append(job)
        self._lone_seconds = sum(job.total_seconds for job in lone)
        self.large = [job for job in lone if self._is_large(job)]
        self.small = [job for job in lone if not self._is_large(job)]
        self.core_seconds = self._lone_seconds + sum(job.total_seconds for job in self.shared)

    @property
    def jobs(self) -> list[Job]:
        return self.shared + self.large + self.small

    @property
    def needs_processes(self) -> bool:
        """Whether the work repays starting them."""
        return self.core_seconds > _START_SECONDS

    def _gpu_seconds(self, job: Job, host: Host) -> float:
        """Of one fibre, whose sample is still drawn on one core. Infinite if it has no room."""
        if job.on_card is None or job.on_card.memory > host.card.memory:
            return math.inf
        if job.on_card.in_passes > job.price.in_passes:  # which may lose its digits and be refused
            return math.inf
        return 0.02 + job.on_card.wall(host.card.speedup)

    def uses_gpu(self, job: Job, host: Host) -> bool:
        """Whether a fibre that has a host to itself runs on its GPU."""
        return self.device == "gpu" or self._gpu_seconds(job, host) < job.price.wall(host.threads)

    def _alone_seconds(self, job: Job, host: Host) -> float:
        on_gpu = self.uses_gpu(job, host)
        return self._gpu_seconds(job, host) if on_gpu else job.price.wall(host.threads)

    def _shared_seconds(self, price: cost.Price) -> float:
        crew = self.muster
        on_gpus = crew.gpus * max(host.card.speedup for host in self.hosts)
        return price.wall((crew.hands - crew.gpus) * crew.threads + on_gpus)

    def _is_shared(self, job: Job, shared: cost.Price, total_seconds: float) -> bool:
        """Whether the workers share each fibre's blocks: for want of room, or of other work."""
        able = [host for host in self.hosts if job.price.memory <= capacity(host, self.device)]
        if not able:
            return True
        alike, alone = total_seconds / job.price.seconds, self._alone_seconds(job, able[0])
        in_turn = alone * max(1, alike / len(able))
        # Passes on one worker would lose the whole fit with it.
        liking = 1.2 if job.price.in_passes else 0.8
        return self.muster.hands > 1 and alike * self._shared_seconds(shared) < liking * in_turn

    def _is_large(self, job: Job) -> bool:
        """Whether a fibre gets a host to itself, and so all its cores or its GPU."""
        if self.device == "gpu" or job.price.memory > min(host.slot_memory for host in self.hosts):
            return True
        if (seconds := job.price.seconds) < 0.5:
            return False
        alike, threads = self._lone_seconds / seconds, max(host.threads for host in self.hosts)
        side_by_side = seconds * math.ceil(alike / self.slots - 0.01)
        if alike < side_by_side * sum(1 / self._gpu_seconds(job, host) for host in self.hosts):
            return True
        # On one core it would hold up the end of the run; but drawing a sample uses only one.
        in_turn = alike * job.price.wall(threads) / len(self.hosts)
        return (
            seconds >= min(30, self._lone_seconds / (4 * self.slots))
            and in_turn < 1.15 * side_by_side
        )

    def devices(self) -> str:
        """Which are used; and why no GPU is, where CuPy is installed."""
        problems = [host.card.problem for host in self.hosts]
        on_gpu = [x for x in self.large if any(self.uses_gpu(x, host) for host in self.hosts)]
        on_gpu += self.shared if self.muster.gpus else []
        if fibres := fibres_in(on_gpu):
            return f"GPU for {fibres:,} fibres" + ", CPU for the rest" * (
                len(on_gpu) < len(self.jobs)
            )
        if not all(problems):
            return "CPU, since the GPU would be no faster or has too little memory"
        unused = self.device == "auto" and "No module named 'cupy'" not in str(problems[0])
        return "CPU" + f", since {problems[0]}" * unused

    def seconds(self) -> float:
        """Of the whole run."""
        cores = sum(host.threads for host in self.hosts)
        large = [(self._alone_seconds(x, self._roomiest), len(x.block.seeds)) for x in self.large]
        small = [(job.price.seconds, len(job.block.seeds)) for job in self.small]
        shared = sum(self._shared_seconds(x.price) * len(x.block.seeds) for x in self.shared)
        # With no step at `needs_processes`, since the run may fall on its other side.
        start = np.interp(self.core_seconds, [0, _START_SECONDS], [2, _START_SECONDS]).item()
        return start + shared + _side_by_side(large, len(self.hosts)) + _side_by_side(small, cores)

    def peak_bytes(self, carried: int) -> int:
        """On the roomiest host, if each process keeps copies of `carried` bytes of data."""
        host = self._roomiest
        fits = [job.price.memory for job in self.large]
        beside = min(host.slots, fibres_in(self.small))
        fits += [beside * job.price.memory for job in self.small]
        fits += [x.price.held + len(host.addresses) * x.price.memory for x in self.shared]
        # The run times this machine again, and may find that processes are just worth starting.
        processes = 1 + host.slots * (self.core_seconds > _START_SECONDS / 2)
        return max(fits) + processes * (cost.PROCESS_BYTES + 2 * carried) + 4 * carried
