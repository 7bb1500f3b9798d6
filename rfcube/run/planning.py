"""The plan: what a study still needs, and what that will cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rfcube.cures import cures
from rfcube.errors import RfcubeError
from rfcube.limits import gibibytes
from rfcube.measures.contract import Measure
from rfcube.run import cost
from rfcube.run.crew import Muster
from rfcube.run.fibres import Job
from rfcube.run.hosts import Host
from rfcube.run.results import by_measure, fibres_of
from rfcube.schema import DIMS
from rfcube.store.damage import find_damage
from rfcube.store.files import Files
from rfcube.store.names import check_names
from rfcube.store.reader import Store
from rfcube.study.blocks import Block, same_rows
from rfcube.study.recipes import check_unchanged
from rfcube.study.request import Request, check_span
from rfcube.study.settings import located
from rfcube.usercode.faults import user_errors

_GPU_SHARE = 0.3  # of its gemm rate that a fit is taken to reach: low, so that a GPU never loses
_START_SECONDS = 4.0  # of worker processes


class Plan:
    """What running a study would do. Print it, or read `summary()`."""

    def __init__(self, request: Request, hosts: Sequence[Host], device: str) -> None:
        self.request, self.hosts, self.device = request, hosts, device
        if device == "gpu" and all(host.card.problem for host in hosts):
            problem = hosts[0].card.problem
            raise RfcubeError(f"device 'gpu' was asked for, but no GPU works: {problem}")
        files = Files(request.store)
        self.location, store = files.location, None if files.is_vacant() else Store(request.store)
        damage = store and find_damage(store)
        self.damaged, self._has_lost = bool(damage), bool(damage and damage.faults)
        self.records = {label: x.record(files.home) for label, x in request.recipes.items()}
        self.families, self.labels = [x.family for x in request.measures], request.labels
        self.check_against(store)
        roomiest = max(hosts, key=self.capacity)
        self._pricing = cost.Pricing(request, roomiest.threads, self.capacity(roomiest))
        self.muster = crew = Muster.of(hosts, device)
        self._sharing = (
            cost.SharedPricing(request, crew.threads, crew.room, crew.hands) if crew.hands else None
        )
        jobs = list(self._jobs(request.blocks, store))
        jobs.sort(key=lambda job: -job.price.seconds)
        self.slots = sum(host.slots for host in hosts)
        self.core_seconds = sum(job.total_seconds for job in jobs)
        self.shared = [replace(x, price=x.shared) for x in jobs if x.shared and self._is_shared(x)]
        jobs = [job for job in jobs if not self._is_shared(job)]
        self.core_seconds = sum(job.total_seconds for job in jobs)
        self.large = [job for job in jobs if self._is_large(job)]
        self.small = [job for job in jobs if not self._is_large(job)]
        self.core_seconds += sum(job.total_seconds for job in self.shared)

    @property
    def jobs(self) -> list[Job]:
        return self.shared + self.large + self.small

    @property
    def needs_processes(self) -> bool:
        """Whether the work repays starting them."""
        return self.core_seconds > _START_SECONDS

    def check_against(self, store: Store | None) -> None:
        """Refuse a label or a name that means something else in the cube, or too large a grid."""
        for label, stored in store.recipes.items() if store else ():
            if label in self.records:
                check_unchanged(label, stored, self.records[label])
        stored_families = store.families if store else {}
        for family in self.families:
            before = stored_families.get(family.name, family)
            if (before.code, before.dims, {*before.variables}) != (
                family.code,
                family.dims,
                {*family.variables},
            ):
                raise RfcubeError(
                    f"'{family.name}' is already in the cube, but its code, "
                    "a value that it uses, or its variables have changed. "
                    + cures("measure", family.name)
                )
        check_names([*stored_families.values(), *self.families])
        known = store.labels if store else {}
        check_span(len({*self.labels[dim], *known.get(dim, ())}) for dim in DIMS)

    def _gpu_seconds(self, job: Job, host: Host) -> float:
        """Of one fibre, whose sample is still drawn on one core. Infinite if it has no room."""
        if job.price.memory > host.card.memory:
            return math.inf
        return 0.02 + job.price.wall(_GPU_SHARE * host.card.rate / cost.core_rate())

    def uses_gpu(self, job: Job, host: Host) -> bool:
        """Whether a fibre that has a host to itself runs on its GPU."""
        return self.device == "gpu" or self._gpu_seconds(job, host) < job.price.wall(host.threads)

    def _alone_seconds(self, job: Job, host: Host) -> float:
        return min(job.price.wall(host.threads), self._gpu_seconds(job, host))

    def _shared_seconds(self, price: cost.Price) -> float:
        crew, card = self.muster, max(host.card.rate for host in self.hosts)
        on_gpus = crew.gpus * _GPU_SHARE * card / cost.core_rate()
        return price.wall((crew.hands - crew.gpus) * crew.threads + on_gpus)

    def _is_shared(self, job: Job) -> bool:
        """Whether the workers share each fibre's blocks: for want of room, or of other work."""
        able = [host for host in self.hosts if job.price.memory <= self.capacity(host)]
        if job.shared is None or not able:
            return job.shared is not None
        alike, alone = self.core_seconds / job.price.seconds, self._alone_seconds(job, able[0])
        in_turn = alone * max(1, alike / len(able))
        # Passes on one worker would lose the whole fit with it.
        liking = 1.2 if job.price.in_passes else 0.8
        return self.muster.hands > 1 and alike * self._shared_seconds(job.shared) < liking * in_turn

    def _is_large(self, job: Job) -> bool:
        """Whether a fibre gets a host to itself, and so all its cores or its GPU."""
        if self.device == "gpu" or job.price.memory > min(host.slot_memory for host in self.hosts):
            return True
        if (seconds := job.price.seconds) < 0.5:
            return False
        alike, threads = self.core_seconds / seconds, max(host.threads for host in self.hosts)
        side_by_side = seconds * math.ceil(alike / self.slots - 0.01)
        if alike < side_by_side * sum(1 / self._gpu_seconds(job, host) for host in self.hosts):
            return True
        # On one core it would hold up the end of the run; but drawing a sample uses only one.
        in_turn = alike * job.price.wall(threads) / len(self.hosts)
        return (
            seconds >= min(30, self.core_seconds / (4 * self.slots))
            and in_turn < 1.15 * side_by_side
        )

    def _devices(self) -> str:
        """Which are used; and why no GPU is, where CuPy is installed."""
        problems = [host.card.problem for host in self.hosts]
        on_gpu = [x for x in self.large if any(self.uses_gpu(x, host) for host in self.hosts)]
        on_gpu += self.shared if self.muster.gpus else []
        if fibres := sum(len(job.block.seeds) for job in on_gpu):
            return f"GPU for {fibres:,} fibres" + ", CPU for the rest" * (
                len(on_gpu) < len(self.jobs)
            )
        if not all(problems):
            return "CPU, since the GPU would be no faster or has too little memory"
        unused = self.device == "auto" and "No module named 'cupy'" not in str(problems[0])
        return "CPU" + f", since {problems[0]}" * unused

    def _jobs(self, blocks: list[Block], store: Store | None) -> Iterator[Job]:
        """What the cube lacks of these blocks."""
        if store is None:
            for block in blocks:
                yield self._job(block, np.zeros(len(block.seeds), np.uint64), cost.Known())
            return
        missing: list[dict[Measure, np.ndarray]] = [{} for _ in blocks]
        for measure, members, _, cells in by_measure(store, blocks):
            sizes = [len(blocks[at].seeds) * len(blocks[at].cells[measure]) for at in members]
            parts = np.split(~store.done(measure.family, cells), np.cumsum(sizes)[:-1])
            for at, part in zip(members, parts, strict=True):
                if part.any():
                    missing[at][measure] = part.reshape(len(blocks[at].seeds), -1)
        if not (todo := [x for x in zip(blocks, missing, strict=True) if x[1]]):
            return
        where, first = fibres_of(store, [block for block, _ in todo]), 0
        marks, kept = store.fingerprints(where), store.curve_widths(where)
        has_seen = "regret" in store.families
        seen = store.read("contexts_seen", where) if has_seen else np.full(len(marks), np.nan)
        for block, wanted in todo:
            own, first = first + np.arange(len(block.seeds)), first + len(block.seeds)
            for alike in same_rows(np.column_stack([*wanted.values(), kept[own]])):
                lacking = {x: wanted[x][alike[0]] for x in block.cells if x in wanted}
                if asked := {x: block.cells[x][at] for x, at in lacking.items() if at.any()}:
                    known = cost.Known(seen[at := own[alike]].max(), int(kept[at[0]]))
                    yield self._job(Block(block.point, block.seeds[alike], asked), marks[at], known)

    def _job(self, block: Block, marks: np.ndarray, known: cost.Known) -> Job:
        with located(str(block.point)), user_errors():
            price, room = self._pricing.price(block, known), self._pricing.room
            shared = None
            if self._sharing and (price.memory > room or price.in_passes or price.seconds > 2):
                shared = self._sharing.price(block, known)
                shared = shared if shared.memory <= self._sharing.room else None
            if price.memory > room and not shared:
                raise RfcubeError(self._refusal(block, known))
        return Job(block, marks, known.width > 0, price, shared)

    def _refusal(self, block: Block, known: cost.Known) -> str:
        measure, width, most, price = self._pricing.culprit(block, known)
        room, why = self._pricing.room, ", and it has no route in passes at this width"
        if price.in_passes:
            why = " even in passes, for its sample and a few N × N matrices"
        if self._sharing and price.in_passes:  # workers that share it hold no sample
            own = Block(block.point, block.seeds, {measure: block.cells[measure]})
            if (shared := self._sharing.price(own, known)).memory <= self._sharing.room:
                why += ", and the other measures of its sweep keep workers from sharing it"
            elif shared.in_passes:
                most = max(most, self._sharing.culprit(own, known)[2])
        cure = f"the largest N that fits is {most:,}" if most else "no N fits; lower d or n"
        return (
            f"{measure.name} at N = {width:,} does not fit: its fibre needs "
            f"{gibibytes(price.memory)} of memory{why}. There is room for {gibibytes(room)}; {cure}"
        )

    def capacity(self, host: Host) -> float:
        """The memory that one fit can have on a host."""
        return host.card.memory if self.device == "gpu" else host.memory

    def summary(self) -> dict[str, Any]:
        """Counts of fibres and cells, and the estimated seconds and peak bytes."""
        blocks, todo = self.request.blocks, [job.block for job in self.jobs]
        host = max(self.hosts, key=self.capacity)
        beside = min(host.slots, sum(len(job.block.seeds) for job in self.small))
        fits = [job.price.memory for job in self.large] + [
            beside * job.price.memory for job in self.small
        ]
        fits += [x.price.held + len(host.addresses) * x.price.memory for x in self.shared]
        processes = 1 + host.slots * self.needs_processes
        start = _START_SECONDS if self.needs_processes else 2.0
        cores = sum(host.threads for host in self.hosts)
        large = [(self._alone_seconds(job, host), len(job.block.seeds)) for job in self.large]
        small = [(job.price.seconds, len(job.block.seeds)) for job in self.small]
        seconds = start + _side_by_side(large, len(self.hosts)) + _side_by_side(small, cores)
        seconds += sum(self._shared_seconds(x.price) * len(x.block.seeds) for x in self.shared)
        return {
            "store": self.location,
            "fibres": sum(len(block.seeds) for block in blocks),
            "cells": sum(block.measured_cells for block in blocks),
            "fibres_to_do": sum(len(block.seeds) for block in todo),
            "cells_to_do": sum(block.measured_cells for block in todo),
            "cores": cores,
            "device": self._devices(),
            "seconds": seconds if todo else 0.0,
            "peak_bytes": max(fits) + processes * cost.PROCESS_BYTES if todo else 0,
            "measures": [x.name for x in self.request.measures if not x.is_law],
            "notes": self._notes(),
        }

    def _notes(self) -> list[str]:
        """What is left empty, guessed or repaired, and what costs more than it seems to."""
        laws = dict.fromkeys(x for job in self.jobs for x in job.block.cells if x.is_law)
        notes = self.request.notes + self._pricing.notes
        if not any(job.block.measured_cells for job in self.jobs) and laws:
            notes.append(f"Only laws are missing: {', '.join(x.name for x in laws)}.")
        if count := sum(len(x.block.seeds) for x in self.large + self.small if x.price.in_passes):
            notes.append(f"Fibres fitted in passes, to stay within memory: {count:,}.")
        if count := sum(len(job.block.seeds) for job in self.shared):
            notes.append(
                f"Fibres whose blocks {self.muster.hands:,} workers share: {count:,}. "
                "This process draws their samples."
            )
        notes += [f"{x.name} {x.note}." for x in laws if x.note]
        return notes + ["Damaged chunks will be recomputed."] * self._has_lost

    def __repr__(self) -> str:
        figures = self.summary()
        lines = [
            "Store:  {store}",
            "Fibres: {fibres_to_do:,} to do, of {fibres:,}",
            "Cells:  {cells_to_do:,} to do, of {cells:,}",
        ]
        lines = [line.format_map(figures) for line in lines]
        if self.jobs:
            lines.append(
                f"Time:   about {duration(figures['seconds'])} on {figures['cores']} cores"
            )
            lines.append(f"Device: {figures['device']}")
            lines.append(f"Memory: at most {gibibytes(figures['peak_bytes'])} at its peak")
        return "\n".join(lines + figures["notes"])


def _side_by_side(tasks: list[tuple[float, int]], places: int) -> float:
    """The time that some numbers of tasks of these lengths take."""
    longest = max((seconds for seconds, _ in tasks), default=0.0)
    return max(longest, sum(seconds * count for seconds, count in tasks) / places)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
