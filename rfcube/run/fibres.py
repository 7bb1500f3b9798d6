"""What a worker does: draw each fibre's sample, and compute the cells that are asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rfcube.measures.contract import evaluate
from rfcube.measures.fibre import Fibre
from rfcube.model.blas import serial_blas
from rfcube.model.device import Crew, Device
from rfcube.model.gpu import select_device
from rfcube.run.cost import Price
from rfcube.run.heap import reusing_memory
from rfcube.study.blocks import Block, Call, calls_for
from rfcube.study.samplers import FibreMaker
from rfcube.usercode.faults import Fault

_WORTH_KEEPING = 5e8  # S N (N + 500) of a fit of about 30 ms, ten times the cost of storing a curve


@dataclass(frozen=True, eq=False)
class Job:
    """Cells to compute, with what the cube already knows of each of their fibres."""

    block: Block
    fingerprints: np.ndarray  # 0 for a new fibre
    has_curves: bool
    price: Price
    shared: Price | None = None  # if workers can share its blocks
    on_card: Price | None = None  # if there is a GPU
    curves: Sequence[np.ndarray] = ()  # read from the cube just before the job is sent

    def part(self, seeds: slice) -> Job:
        block = replace(self.block, seeds=self.block.seeds[seeds])
        return replace(self, block=block, fingerprints=self.fingerprints[seeds])

    @property
    def total_seconds(self) -> float:
        return self.price.seconds * len(self.block.seeds)


class Failure(NamedTuple):
    seed: int
    measure: str
    fault: Fault


class Result(NamedTuple):
    """Of one job. Arrays have a row for each seed, and a column for each of a measure's cells."""

    values: dict[str, np.ndarray]  # by variable
    done: dict[str, np.ndarray]  # by measure
    fingerprints: np.ndarray
    curves: list[np.ndarray | None]  # to keep
    failures: list[Failure]

    @classmethod
    def empty(cls, job: Job, fault: Fault | None = None) -> Result:
        """With no cell done; and with a `fault`, every fibre failed."""
        seeds, values, done = job.block.seeds.tolist(), {}, {}
        for measure, cells in job.block.cells.items():
            done[measure.name] = np.zeros((len(seeds), len(cells)), bool)
            for name, variable in measure.family.variables.items():
                shape = (len(seeds),) if variable.per_fibre else (len(seeds), len(cells))
                values[name] = np.full(shape, np.nan)
        failures = [Failure(seed, next(iter(done)), fault) for seed in seeds] if fault else []
        return cls(values, done, job.fingerprints.copy(), [None] * len(seeds), failures)


def _make_call(fibre: Fibre, call: Call, result: Result, row: int) -> None:
    computed = evaluate(fibre, call.grids)
    for measure, cells in call.cells.items():
        pick = call.picks[measure]
        for name, variable in measure.family.variables.items():
            found = computed.values[name]
            if variable.per_fibre:
                result.values[name][row] = found
            else:
                result.values[name][row, cells] = found[pick]
        failed = computed.failed
        result.done[measure.name][row, cells] = failed is None or ~failed[pick[: failed.ndim]]
        if failed is not None:
            result.failures.append(Failure(fibre.seed, measure.name, Fault(computed.cause)))


def _compute(job: Job, maker: FibreMaker, device: Device) -> Result:
    """A measure that raises costs only its own cells."""
    result, calls = Result.empty(job), calls_for(job.block.cells)
    for row, seed in enumerate(job.block.seeds.tolist()):
        try:
            made = maker.fibre(job.block.point, seed, device, job.fingerprints[row])
        except Exception as error:
            result.failures.append(Failure(seed, next(iter(result.done)), Fault.of(error)))
            continue
        fibre, result.fingerprints[row] = made
        fibre.offer_curve(kept := job.curves[row] if job.curves else np.empty(0))
        for call in calls:
            try:
                _make_call(fibre, call, result, row)
            except (Exception, SystemExit) as error:
                result.failures.extend(Failure(seed, x.name, Fault.of(error)) for x in call.grids)
        width = len(fibre.curve) - 1
        if width >= len(kept) and len(fibre.contexts) * width * (width + 500) >= _WORTH_KEEPING:
            result.curves[row] = fibre.curve
    return result


def compute(
    jobs: Sequence[Job],
    makers: Sequence[FibreMaker],
    device: str,
    threads: int,
    room: float | None = None,
    crew: Crew | None = None,
) -> list[Result] | Fault:
    """One Dask task: a result for each job, or why there is none. A fibre may hold `room` bytes.

    It does not raise, since Dask's client waits for ever on a traceback that cannot be pickled.
    """
    try:
        chosen = select_device(device, threads)
        with serial_blas, reusing_memory():
            results = [
                _compute(job, maker, chosen.within(room and room - job.price.held, crew))
                for job, maker in zip(jobs, makers, strict=True)
            ]
        causes = [failure.fault.cause for result in results for failure in result.failures]
        # Another process may have filled the card since the plan was made.
        is_full = device == "auto" and any(x.startswith("OutOfMemoryError") for x in causes)
        return compute(jobs, makers, "cpu", threads, room, crew) if is_full else results
    except Exception as error:
        return Fault.of(error)
