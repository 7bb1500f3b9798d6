"""What the plan tells a measure's cost function."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from rfcube.model.device import Device


class Shape(NamedTuple):
    """The sizes of one fibre, as expected before it is drawn.

    Attributes
    ----------
    widths : numpy.ndarray
        Those asked for, ascending. They share one Ω.
    labels : mapping
        The labels asked for on each of the measure's own axes.
    scores : tuple of str
        Those asked of a fitter.
    guesses : int
        The largest k that is asked for, up to d; or 0.
    seen, expected_seen : float
        S: a bound, and its mean.
    contexts : float
        The rows of Ω that may be needed, with those of the test pairs.
    words : int
        d.
    pairs : float
        Distinct pairs, of the sample or of its truth if that is needed and has more.
    device : Device
        Its sizes, such as the `threads` that one fit may use. It is not for computing.
    tail : callable
        The weight of the contexts after the k most frequent.
    full_rank, one_hot : bool
        Whether Ω surely has full rank; whether it has one entry in a row.
    known_width : int
        The width up to which the cube keeps least squares' regret for this fibre.
    is_noise : bool
        Whether all of Ω is independent entries of mean 0, as single precision needs.
    is_arrow : bool
        Whether Ω has one entry in a row beside an intercept, so that XᵀX is an arrow.
    room : float
        The float64 values that it may hold: on one machine, or with `hands` on each worker.
    hands : int
        The workers that would share its blocks, or 0. A cost that can be shared is an `InBlocks`.
    speedup : float
        A GPU's flops in the time of one flop of its host; 1 on the CPU.
    """

    widths: np.ndarray
    labels: Mapping[str, np.ndarray]
    scores: tuple[str, ...]
    guesses: int
    seen: float
    expected_seen: float
    contexts: float
    words: int
    pairs: float
    device: Device
    tail: Callable[[int], float]
    full_rank: bool
    one_hot: bool
    known_width: int
    is_noise: bool = False
    is_arrow: bool = False
    room: float = math.inf
    hands: int = 0
    speedup: float = 1.0

    @property
    def threads(self) -> int:
        return self.device.threads

    @property
    def call(self) -> float:
        """The flops that take as long as starting one library function."""
        return 4e4 * self.device.call_cost * self.speedup

    @property
    def width(self) -> int:
        """The largest."""
        return int(self.widths[-1])


class Cost(NamedTuple):
    """Of one fibre: flops, as if at the rate of a matrix product, and float64 values held."""

    flops: float
    floats: float

    def plus(self, other: tuple[float, float]) -> Cost:
        return Cost(self.flops + other[0], self.floats + other[1])


class OnOneCore(Cost):
    """The cost of work that more cores do not shorten."""


class InBlocks(Cost):
    """The cost of a fit in passes, whose blocks go to `device.crew` if there is one.

    Its floats are those of one worker. Its flops count what cannot be shared once for each hand.
    """
