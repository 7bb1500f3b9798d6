"""The plan: what a study still needs, and what that will cost."""

import math
from collections.abc import Sequence
from typing import Any

from rfcube.cures import cures
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_MEASURE_CELLS, check_span, gibibytes
from rfcube.model.device import Device
from rfcube.model.gpu import Gpu
from rfcube.run import cost
from rfcube.run.crew import Muster
from rfcube.run.fibres import Job
from rfcube.run.hosts import Host
from rfcube.run.lacking import Lacking, lacking
from rfcube.run.parcels import pack
from rfcube.run.schedule import Schedule, capacity, fibres_in
from rfcube.schema import DIMS
from rfcube.store.damage import find_damage
from rfcube.store.files import Files
from rfcube.store.names import check_names
from rfcube.store.reader import Store
from rfcube.study.blocks import Block
from rfcube.study.recipes import check_unchanged
from rfcube.study.request import Request
from rfcube.study.settings import located
from rfcube.usercode.faults import user_errors


class Plan:
    """What running a study would do. Print it, or read `summary()`."""

    def __init__(self, request: Request, hosts: Sequence[Host], device: str) -> None:
        self.request = request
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
        roomiest, crew = max(hosts, key=lambda x: capacity(x, device)), Muster.of(hosts, device)
        card = max((host.card for host in hosts), key=lambda card: card.memory)
        on_cores = cost.Pricing(request, Device(roomiest.threads), roomiest.memory)
        on_card = cost.Pricing(request, Gpu(card.favours_single), card.memory, card.speedup)
        self._pricing = on_card if device == "gpu" else on_cores
        self._on_card = None if card.problem else on_card
        self._sharing = (
            cost.SharedPricing(request, crew.threads, crew.room, crew.hands) if crew.hands else None
        )
        self.schedule = Schedule(map(self._job, lacking(store, request.blocks)), hosts, crew)

    @property
    def jobs(self) -> list[Job]:
        return self.schedule.jobs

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
        sizes = {
            x: len({*self.labels.get(x, ()), *known.get(x, ())}) for x in {*self.labels, *known}
        }
        check_span(sizes[dim] for dim in DIMS)
        for family in (*stored_families.values(), *self.families):
            if (span := math.prod(sizes[dim] for dim in family.dims)) > MAX_MEASURE_CELLS:
                raise RfcubeError(
                    f"the axes of '{family.name}' would span {span:.1e} cells, above the limit of "
                    f"{MAX_MEASURE_CELLS:.0e}; put unrelated sweeps in separate stores"
                )

    def _job(self, lacked: Lacking) -> Job:
        block, marks, known = lacked
        with located(str(block.point)), user_errors():
            price, room = self._pricing.price(block, known), self._pricing.room
            shared = None
            if self._sharing and (price.memory > room or price.in_passes or price.seconds > 2):
                shared = self._sharing.price(block, known)
                shared = shared if shared.memory <= self._sharing.room else None
            if price.memory > room and not shared:
                raise RfcubeError(self._refusal(block, known))
            on_card = self._on_card.price(block, known) if self._on_card else None
        return Job(block, marks, known.width > 0, price, shared, on_card)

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

    def _carried_bytes(self) -> int:
        """Of the data that is sent to every worker."""
        return sum(x.nbytes for x in pack([self.request.makers, self.request.measures])[1])

    def summary(self) -> dict[str, Any]:
        """Counts of fibres and cells, and the estimated seconds and peak bytes."""
        blocks, todo, schedule = self.request.blocks, [x.block for x in self.jobs], self.schedule
        return {
            "store": self.location,
            "fibres": sum(len(block.seeds) for block in blocks),
            "cells": sum(block.measured_cells for block in blocks),
            "fibres_to_do": sum(len(block.seeds) for block in todo),
            "cells_to_do": sum(block.measured_cells for block in todo),
            "cores": sum(host.threads for host in schedule.hosts),
            "device": schedule.devices(),
            "seconds": schedule.seconds() if todo else 0.0,
            "peak_bytes": schedule.peak_bytes(self._carried_bytes()) if todo else 0,
            "measures": [x.name for x in self.request.measures if not x.is_law],
            "notes": self._notes(),
        }

    def _notes(self) -> list[str]:
        """What is left empty, guessed or repaired, and what costs more than it seems to."""
        laws = dict.fromkeys(x for job in self.jobs for x in job.block.cells if x.is_law)
        notes, schedule = self.request.notes + self._pricing.notes, self.schedule
        if not any(job.block.measured_cells for job in self.jobs) and laws:
            notes.append(f"Only laws are missing: {', '.join(x.name for x in laws)}.")
        if count := fibres_in(x for x in schedule.large + schedule.small if x.price.in_passes):
            notes.append(f"Fibres fitted in passes, to stay within memory: {count:,}.")
        if count := fibres_in(schedule.shared):
            notes.append(
                f"Fibres whose blocks {schedule.muster.hands:,} workers share: {count:,}. "
                "This process draws their samples."
            )
        notes += dict.fromkeys(
            f"{x.name} {note}."
            for job in self.jobs
            for x, cells in job.block.cells.items()
            if x.note and (note := x.note(*cells.T[1:]))
        )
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


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
