"""The plan: what a study still needs, and what that will cost."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rfcube.cube import cost, schema
from rfcube.cube.blocks import Block, Request, same_rows
from rfcube.cube.cluster import Host
from rfcube.cube.fibres import Job
from rfcube.cube.recipes import check_unchanged
from rfcube.cube.store import Store, is_vacant
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_CUBE_CELLS
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.regret import fitted_width

_START_SECONDS = 4.0  # of worker processes


class Plan:
    """What running a study would do. Print it, or read `summary()`."""

    def __init__(self, request: Request, hosts: Sequence[Host], device: str) -> None:
        self.request, self.hosts, self.device = request, hosts, device
        if device == "gpu" and all(host.gpu_problem for host in hosts):
            problem = hosts[0].gpu_problem
            raise RfcubeError(f"device 'gpu' was asked for, but no GPU works: {problem}")
        store = None if is_vacant(request.store) else Store(request.store)
        self.records = {
            label: recipe.record(request.store) for label, recipe in request.recipes.items()
        }
        self.labels = _labels(request.blocks)
        self.check_against(store)
        jobs = sorted(self._jobs(store), key=lambda job: -job.seconds)
        self.slots = sum(host.slots for host in hosts)
        self.core_seconds = sum(job.total_seconds for job in jobs)
        self.large = [job for job in jobs if self._is_large(job)]
        self.small = [job for job in jobs if not self._is_large(job)]

    @property
    def jobs(self) -> list[Job]:
        return self.large + self.small

    @property
    def needs_processes(self) -> bool:
        """Whether the work repays starting them."""
        return self.core_seconds > _START_SECONDS

    def check_against(self, store: Store | None) -> None:
        """Refuse a label that means something else in the cube, or a grid that is too large."""
        for label, stored in store.recipes.items() if store else ():
            if label in self.records:
                check_unchanged(label, stored, self.records[label])
        sizes = [len({*x, *(store.labels[dim] if store else ())}) for dim, x in self.labels.items()]
        if math.prod(sizes) > MAX_CUBE_CELLS:
            raise RfcubeError(
                f"the cube's axes would span {math.prod(sizes):.1e} cells, above the limit of "
                f"{MAX_CUBE_CELLS:.0e}; put unrelated sweeps in separate stores"
            )

    def _is_large(self, job: Job) -> bool:
        """Whether a fibre gets a machine to itself, and its GPU if there is one."""
        if self.device == "gpu" or job.memory > min(host.slot_memory for host in self.hosts):
            return True
        if job.seconds > 0.5 and not all(host.gpu_problem for host in self.hosts):
            return True
        # Alone on one core, it would hold up the end of the run.
        return job.seconds > min(30, max(0.5, self.core_seconds / (4 * self.slots)))

    def _jobs(self, store: Store | None) -> Iterator[Job]:
        blocks = self.request.blocks
        fibres, cells = sum(len(b.seeds) for b in blocks), sum(b.cells for b in blocks)
        missing, marks = np.ones(cells, bool), np.zeros(fibres, np.uint64)
        kept, seen = np.zeros(fibres, np.int64), np.full(fibres, np.nan)
        if store:
            missing = store.read(schema.STATUS, store.cells_of(blocks)) != schema.Status.DONE
            if not missing.any():
                return
            where, names = store.fibres_of(blocks), (schema.FINGERPRINT, schema.CURVE_WIDTH)
            marks, kept, seen = (store.read(name, where) for name in (*names, "contexts_seen"))
        first_cell = first_fibre = 0
        for block in blocks:
            wanted = missing[first_cell : first_cell + block.cells].reshape(len(block.seeds), -1)
            own = first_fibre + np.arange(len(block.seeds))
            for members in same_rows(np.column_stack([wanted, kept[own]])):
                if len(widths := block.widths[wanted[members[0]]]):
                    part, at = Block(block.point, block.seeds[members], widths), own[members]
                    yield self._job(part, marks[at], kept[at], seen[at].max())
            first_cell, first_fibre = first_cell + block.cells, first_fibre + len(block.seeds)

    def _job(self, block: Block, marks: np.ndarray, kept: np.ndarray, known_seen: float) -> Job:
        point, size = block.point, self.request.sizes[block.point]
        omega = RandomEmbedding(point.d, 0, self.request.samplers[point[:2]].embedding)
        seen = cost.most_contexts(size, point.d) if np.isnan(known_seen) else known_seen
        width = fitted_width(round(seen), omega, block.widths)
        if width <= kept[0]:
            width = 0
        else:
            kept = np.zeros_like(kept)
        host = max(self.hosts, key=self.capacity)
        memory = cost.fibre_bytes(size, point.d, width, host.threads)
        if memory > (capacity := self.capacity(host)):
            most = cost.largest_width(size, point.d, host.threads, capacity)
            cure = f"the largest N that fits is {most:,}" if most > 0 else "no N fits; lower d or n"
            raise RfcubeError(
                f"{point}: a fit at N = {width:,} needs {gibibytes(memory)} of memory, but "
                f"there is room for {gibibytes(capacity)}; {cure}"
            )
        return Job(block, marks, kept, cost.fibre_seconds(size, point.d, width), memory)

    def capacity(self, host: Host) -> float:
        """The memory that one fit can have on a host."""
        return 0.8 * host.gpu_memory if self.device == "gpu" else host.memory

    def summary(self) -> dict[str, Any]:
        """Counts of fibres and cells, and the estimated seconds (on CPUs) and peak bytes."""
        blocks, todo = self.request.blocks, [job.block for job in self.jobs]
        host = max(self.hosts, key=self.capacity)
        beside = min(host.slots, sum(len(job.block.seeds) for job in self.small))
        fits = [job.memory for job in self.large] + [beside * job.memory for job in self.small]
        processes = 1 + host.slots * self.needs_processes
        start = _START_SECONDS if self.needs_processes else 1.0
        cores = sum(host.threads for host in self.hosts)
        return {
            "store": str(self.request.store),
            "fibres": sum(len(block.seeds) for block in blocks),
            "cells": sum(block.cells for block in blocks),
            "fibres_to_do": sum(len(block.seeds) for block in todo),
            "cells_to_do": sum(block.cells for block in todo),
            "cores": cores,
            "seconds": start + self.core_seconds / cores if todo else 0.0,
            "peak_bytes": max(fits) + processes * cost.PROCESS_BYTES if todo else 0,
            "notes": self.request.notes,
        }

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
            lines.append(f"Memory: at most {gibibytes(figures['peak_bytes'])} at its peak")
        return "\n".join(lines + figures["notes"])


def _labels(blocks: Sequence[Block]) -> dict[str, list[Any]]:
    labels = {
        dim: sorted({getattr(block.point, dim) for block in blocks}) for dim in schema.Point._fields
    }
    labels["N"] = np.unique(np.concatenate([block.widths for block in blocks])).tolist()
    labels["seed"] = np.unique(np.concatenate([block.seeds for block in blocks])).tolist()
    return {dim: labels[dim] for dim in schema.DIMS}


def gibibytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
