"""The time and the memory that a fibre will take, known before it is drawn."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rfcube import machine
from rfcube.measures.contract import Grid, Measure
from rfcube.measures.scores import K
from rfcube.measures.shape import InBlocks, OnOneCore, Shape
from rfcube.model.blas import serial_blas
from rfcube.model.device import Device
from rfcube.run.guessing import Guess, Making, tried_making
from rfcube.study.blocks import Block, calls_for
from rfcube.study.request import Request
from rfcube.study.samplers import FibreMaker, SampleSize, needs_truth

PROCESS_BYTES = 300 * 2**20  # an idle worker, with its libraries loaded
USUAL_RATE = 5e10  # the flops a second at which costs were set against real times


@functools.cache
def core_rate() -> float:
    """The flops a second of one core of this machine, as costs count them.

    About half of a cost is other work, whose speed varies less between machines than BLAS's does.
    """
    with serial_blas:
        return math.sqrt(machine.gemm_rate(384, np) * USUAL_RATE)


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


class _Part(NamedTuple):
    """Of a fibre's work: one call of a method, with one Ω."""

    seconds: float
    bytes: int
    is_serial: bool  # more cores do not shorten it
    in_passes: bool = False
    is_law: bool = False


def _sample_price(maker: FibreMaker, block: Block, size: SampleSize, device: Device) -> Price:
    """The constants are seconds or bytes for an entry, as `benchmarks/plan.py` checks them."""
    d, true_pairs = block.point.d, size.true_pairs if needs_truth(block.cells) else 0
    seconds = 2.2e-3 + 1.6e-7 * size.draws + 6e-7 * d + 6e-8 * size.distinct_pairs
    seconds += 4e-7 * true_pairs
    held = 100 * (d + true_pairs) + 72 * max(size.distinct_pairs, size.draws) + maker.nbytes
    if device.keeps_targets:  # dense, wherever that is faster
        held += 8 * min(size.seen * d, device.sparse_cost * size.distinct_pairs)
    held = int(held + 8 * bool(true_pairs) * device.threads * 2**22)
    return Price(seconds, seconds, held, held)


def _with_parts(sample: Price, parts: list[_Part]) -> Price:
    """The parts run one after another, in the process that holds the sample."""
    return Price(
        float(sample.seconds + sum(x.seconds for x in parts)),
        float(sample.serial + sum(x.seconds for x in parts if x.is_serial)),
        sample.held + max(x.bytes for x in parts),
        sample.held,
        any(x.in_passes for x in parts),
    )


class Pricing:
    """For fibres that one process computes, on a device with `room` bytes.

    Seconds are those of one core. A GPU does all but the serial ones `speedup` times as fast.
    """

    _hands = 0

    def __init__(self, request: Request, device: Device, room: float, speedup: float = 1) -> None:
        self._request, self._device, self.room, self._speedup = request, device, room, speedup
        self._guesses: dict[tuple[str, ...], Guess] = {}
        self._tried_making: Callable[..., Making] = functools.lru_cache(32)(tried_making)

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

    def _making(self, block: Block, N: int) -> Making:
        maker = self._request.makers[block.point[:2]]
        rows = maker.sampler.rows(block.point.d)
        if maker.embedder.is_free:
            return Making.of(maker.embedder.at(rows, N, 0), 1, N)
        return self._tried_making(maker.embedder, rows, N)

    def _shapes(
        self,
        block: Block,
        size: SampleSize,
        known: Known,
        grids: Mapping[Measure, Grid],
        making: Making,
        room: float,
    ) -> Iterator[Shape]:
        """One for each Ω of a call."""
        maker, measure = self._request.makers[block.point[:2]], next(iter(grids))
        seen = most_contexts(size) if math.isnan(known.seen) else known.seen
        tested, widths = bool(needs_truth(grids)), grids[measure]["N"] + maker.intercept
        guesses = max(int(grid.get(K.name, [0])[-1]) for grid in grids.values())
        for nest in [widths] if maker.embedder.nested else widths[:, None]:
            yield Shape(
                widths=nest,
                labels={axis.name: grids[measure][axis.name] for axis in measure.method.axes},
                scores=tuple(x.score for x in grids if x.score),
                guesses=min(guesses, block.point.d),
                seen=seen,
                expected_seen=min(size.seen, seen),
                contexts=size.rows if tested else seen,
                words=block.point.d,
                pairs=max(size.distinct_pairs, tested * size.true_pairs),
                device=self._device,
                tail=size.tail,
                full_rank=making.omega.full_rank(int(seen)),
                one_hot=making.is_one_hot and not maker.intercept,
                known_width=known.width,
                is_noise=maker.embedder.iid and not maker.intercept,
                is_arrow=making.is_one_hot and maker.intercept,
                room=room // 8,
                hands=self._hands,
                speedup=self._speedup,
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

    def _parts(self, block: Block, size: SampleSize, known: Known, room: float) -> Iterator[_Part]:
        making = self._making(block, widest := int(max(x[-1, 0] for x in block.cells.values())))
        for call in calls_for(block.cells):
            measure, cost = next(iter(call.grids)), self._cost_function(block, call.grids)
            is_plain = measure.is_law or measure.family.code != "rfcube"  # it starts no threads
            for shape in self._shapes(block, size, known, call.grids, making, room):
                flops, floats = found = cost(shape)
                if not measure.is_law and making.floats:  # each call makes its Ω anew
                    yield _Part(making.seconds * shape.width / widest, 0, True)
                    floats += making.floats
                traits = is_plain or isinstance(found, OnOneCore), isinstance(found, InBlocks)
                yield _Part(flops / self.rate(), int(8 * floats), *traits, measure.is_law)

    def price(self, block: Block, known: Known) -> Price:
        """Of one fibre of a block."""
        maker = self._request.makers[block.point[:2]]
        sample = _sample_price(maker, block, size := maker.sampler.size(block.point), self._device)
        return _with_parts(sample, list(self._parts(block, size, known, self.room - sample.held)))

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


class SharedPricing(Pricing):
    """For fibres whose blocks `hands` workers share, each with `threads` and `room` bytes.

    This process holds the sample and computes the laws, so a price's memory is that of a worker.
    """

    def __init__(self, request: Request, threads: int, room: float, hands: int) -> None:
        super().__init__(request, Device(threads), room)
        self._hands = hands

    def price(self, block: Block, known: Known) -> Price:
        if any(x.method.cost is None and not x.is_law for x in block.cells):
            return _NO_ROUTE
        maker = self._request.makers[block.point[:2]]
        sample = _sample_price(maker, block, size := maker.sampler.size(block.point), self._device)
        parts = list(self._parts(block, size, known, self.room))
        sent, here = ([x for x in parts if x.in_passes == is_sent] for is_sent in (True, False))
        held = sample.held + max((x.bytes for x in here), default=0)
        if (
            not sent
            or held > 0.8 * machine.memory()
            or any(x.seconds for x in here if not x.is_law)
        ):
            return _NO_ROUTE
        waited = sample._replace(
            seconds=sample.seconds + _SHARING_SECONDS, serial=sample.serial + _SHARING_SECONDS
        )
        return _with_parts(waited, parts)._replace(memory=max(x.bytes for x in sent))
