"""The time and the memory that a fibre will take, known before it is drawn."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rfcube import machine
from rfcube.measures.contract import Grid, Measure
from rfcube.measures.shape import InBlocks, Shape
from rfcube.model.blas import serial_blas
from rfcube.model.streams import DISTRIBUTIONS
from rfcube.run.guessing import Guess
from rfcube.study.blocks import Block, calls_for
from rfcube.study.request import Request
from rfcube.study.samplers import SampleSize, needs_truth

PROCESS_BYTES = 300 * 2**20  # an idle worker, with its libraries loaded


@functools.cache
def core_rate() -> float:
    """`gemm_rate` on one core of this machine."""
    with serial_blas:
        return machine.gemm_rate(384, np)


def most_contexts(size: SampleSize) -> float:
    """A bound on S: its variance is below both its mean and that of d − S."""
    variance = max(0.0, min(size.seen, size.rows - size.seen))
    return min(size.rows, size.seen + 6 * math.sqrt(variance))


class Price(NamedTuple):
    """Of one fibre."""

    seconds: float  # on one core
    serial: float  # the part of those that more cores do not shorten
    memory: int
    held: int = 0  # by its sample: part of that, or in the client if workers share the fibre
    in_passes: bool = False

    def wall(self, threads: float) -> float:
        return self.serial + (self.seconds - self.serial) / threads


_NO_ROUTE = Price(math.inf, math.inf, 2**62)
_SHARING_SECONDS = 1.0  # of waiting for the scheduler between a shared fit's passes


class Known(NamedTuple):
    """What the cube already holds of some fibres."""

    seen: float = math.nan  # the largest S
    width: int = 0  # of their kept curves


class Pricing:
    """For fits that may have `threads`, and `room` bytes.

    With `hands`, that many workers have those each. They share a fibre's blocks, and this process
    holds its sample and computes its laws.
    """

    def __init__(self, request: Request, threads: int, room: float, hands: int = 0) -> None:
        self._request, self._threads, self.room, self._hands = request, threads, room, hands
        self._guesses: dict[tuple[str, ...], Guess] = {}

    @property
    def notes(self) -> list[str]:
        problems = {names[1]: guess.problem for names, guess in self._guesses.items()}
        return [
            f"{name} gives no cost, so its share is a guess: "
            + (f"a small case raised {problem}." if problem else "a small case was timed.")
            for name, problem in problems.items()
        ]

    def rate(self) -> float:
        """The flops a second that a fit reaches on one core."""
        return 0.8 * core_rate()

    def _shapes(
        self,
        block: Block,
        size: SampleSize,
        known: Known,
        grids: Mapping[Measure, Grid],
        room: float,
    ) -> Iterator[Shape]:
        """One for each Ω."""
        maker, measure = self._request.makers[block.point[:2]], next(iter(grids))
        seen = most_contexts(size) if math.isnan(known.seen) else known.seen
        tested, widths = bool(needs_truth(grids)), grids[measure]["N"] + maker.intercept
        labels = {axis.name: grids[measure][axis.name] for axis in measure.method.axes}
        for nest in [widths] if maker.embedder.nested else widths[:, None]:
            yield Shape(
                nest,
                labels,
                tuple(x.score for x in grids if x.score),
                seen,
                min(size.seen, seen),
                size.rows if tested else seen,
                block.point.d,
                max(size.distinct_pairs, tested * size.true_pairs),
                self._threads,
                size.tail,
                maker.embedding in DISTRIBUTIONS
                and (maker.embedding != "rademacher" or seen > 128),
                maker.embedding in ("hashing", "identity") and not maker.intercept,
                known.width,
                maker.embedding in DISTRIBUTIONS and not maker.intercept,
                room // 8,
                self._hands,
            )

    def _cost_function(self, block: Block, grids: Mapping[Measure, Grid]) -> Callable[..., Any]:
        if (cost := next(iter(grids)).method.cost) is not None:
            return cost
        if (key := (block.point.dataset, *(x.name for x in grids))) not in self._guesses:
            recipe = self._request.recipes[block.point.dataset]
            self._guesses[key] = Guess(recipe, block.point, int(block.seeds[0]), grids)

        def guessed(shape: Shape) -> tuple[float, float]:
            seconds, floats = self._guesses[key].seconds_and_floats(shape)
            return self.rate() * seconds, min(floats, self.room / 16)  # it refuses nothing

        return guessed

    def price(self, block: Block, known: Known) -> Price:
        """Of one fibre of a block.

        The constants are seconds or bytes for an entry, as `benchmarks/plan.py` checks them.
        """
        maker, d = self._request.makers[block.point[:2]], block.point.d
        size = maker.sampler.size(block.point)
        true_pairs = size.true_pairs if needs_truth(block.cells) else 0
        serial = 1.2e-3 + 1.3e-7 * size.draws + 1.5e-7 * d + 4e-8 * size.distinct_pairs
        serial += 4e-7 * true_pairs
        held = 100 * (d + true_pairs) + 72 * max(size.distinct_pairs, size.draws) + maker.nbytes
        held = int(held + 8 * bool(true_pairs) * self._threads * 2**22)
        room = self.room if self._hands else self.room - held
        flops, floats, here, in_passes = 0.0, 0.0, 0.0, False
        for call in calls_for(block.cells):
            measure = next(iter(call.grids))
            if self._hands and measure.method.cost is None and not measure.is_law:
                return _NO_ROUTE
            cost = self._cost_function(block, call.grids)
            is_serial = measure.is_law or measure.family.code != "rfcube"  # on one core of the host
            for found in map(cost, self._shapes(block, size, known, call.grids, room)):
                (own, most), is_shared = found, isinstance(found, InBlocks)
                if self._hands and not is_shared and not measure.is_law and own:
                    return _NO_ROUTE
                in_passes |= is_shared
                serial += is_serial * own / self.rate()
                flops += (not is_serial) * own
                if self._hands and not is_shared:
                    here = max(here, most)
                else:
                    floats = max(floats, most)
        seconds = float(serial + flops / self.rate())
        if not self._hands:
            return Price(seconds, float(serial), int(held + 8 * floats), held, in_passes)
        if not in_passes or held + 8 * here > 0.8 * machine.memory():
            return _NO_ROUTE
        return Price(
            seconds + _SHARING_SECONDS, serial + _SHARING_SECONDS, int(8 * floats), held, True
        )

    def culprit(self, block: Block, known: Known) -> tuple[Measure, int, int, Price]:
        """For a block with no room: a measure and a width to blame, the widest that fits, and the
        price at the width to blame."""

        def price(measure: Measure, width: float) -> Price:
            cells = block.cells[measure]
            widest = cells[cells[:, 0] == cells[cells[:, 0] >= width, 0].min()]
            cells = np.vstack([cells[cells[:, 0] < width], np.insert(widest[:, 1:], 0, width, 1)])
            return self.price(Block(block.point, block.seeds, {measure: cells}), known)

        def memory(measure: Measure, width: float) -> int:
            return price(measure, width).memory

        measure = max(block.cells, key=lambda x: memory(x, block.cells[x][-1, 0]))
        asked, key = np.unique(block.cells[measure][:, 0]), functools.partial(memory, measure)
        width = int(asked[min(bisect.bisect(asked.tolist(), self.room, key=key), len(asked) - 1)])
        most = bisect.bisect(range(1, width), self.room, key=key)
        return measure, width, most, price(measure, width)
