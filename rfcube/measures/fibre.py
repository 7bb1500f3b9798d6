"""What a measure is given: one sample, and the embedding that goes with it."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.data.drawing import stream
from rfcube.errors import whole_number
from rfcube.limits import MAX_WIDTH
from rfcube.measures.embedders import Embedder
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import Embedding, WithIntercept
from rfcube.schema import Point


class PopulationLaws(NamedTuple):
    """At some widths, from the population that a sample was drawn from. NaN where it has none."""

    zipf: np.ndarray
    averaged: np.ndarray


class Origin(Protocol):
    """What a fibre can ask of the data that its sample came from."""

    def truth(self, point: Point, seed: int) -> sparse.csr_array: ...
    def collision(self, fibre: Fibre) -> float: ...
    def population_laws(self, fibre: Fibre, widths: np.ndarray) -> PopulationLaws: ...
    def rarest_share(self, fibre: Fibre) -> float: ...
    def merged_share(self, fibre: Fibre) -> float: ...


class Nest(NamedTuple):
    """Widths whose embeddings are the first columns of one Ω."""

    widths: np.ndarray
    omega: Embedding
    columns: np.ndarray  # for each width: one more than it, with an intercept


class Fibre:
    """One sample and its embedding. A measure's function gets one as its first argument.

    Attributes
    ----------
    d, n, alpha, seed
        Its coordinates.
    intercept : bool
        Whether Ω has a first column of ones.
    contexts : Contexts
        The contexts that occur, most frequent first: their `rows` in `counts`, and `totals`.
    device : Device
        Where the built-in fitters compute. Its `xp` is NumPy or CuPy.
    scores : tuple of str
        For a fitter, the scores that will be asked of its models.
    """

    def __init__(
        self,
        point: Point,
        seed: int,
        contexts: Contexts,
        origin: Origin,
        embedder: Embedder,
        intercept: bool,
        device: Device,
    ) -> None:
        self.point, self.seed, self.contexts, self.origin = point, seed, contexts, origin
        self.embedder, self.intercept, self.device = embedder, intercept, device
        _, self.d, self.n, self.alpha = point
        self.scores: tuple[str, ...] = ()
        self.is_tested = False
        self._kept: dict[Any, Any] = {}

    def __repr__(self) -> str:
        return f"<Fibre of {self.point}, seed = {self.seed}>"

    def afresh(self, scores: tuple[str, ...] = (), is_tested: bool = False) -> Fibre:
        """A copy for one call of a function, with its own `counts`, `truth` and `rng`."""
        own = copy.copy(self)
        for name in ("counts", "truth", "rng", "rows"):
            vars(own).pop(name, None)
        own.scores, own.is_tested = scores, is_tested
        return own

    @property
    def curve(self) -> np.ndarray:
        """Least squares' regret for each number of columns from 0, as far as it is known."""
        return self._kept.get("curve", np.empty(0))

    def offer_curve(self, curve: np.ndarray) -> None:
        """Keep a longer `curve`, if it holds for every width: that is, if widths are nested."""
        if self.embedder.nested and len(curve) > len(self.curve):
            self._kept["curve"] = curve

    def shared[Kept](self, key: Any, make: Callable[[], Kept]) -> Kept:
        """`make()`, computed once for all the measures of this fibre that use this key."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    @functools.cached_property
    def counts(self) -> sparse.csr_array:
        """The sample: a row for each context and a column for each next word."""
        return self.contexts.counts.copy()

    @functools.cached_property
    def truth(self) -> sparse.csr_array:
        """The probability of each pair: exact for synthetic data, or its share of the test files.

        It may have more rows than `counts`, for longer contexts that only the test files hold.
        """
        return self.shared("truth", lambda: self.origin.truth(self.point, self.seed)).copy()

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """A generator that depends only on the fibre's coordinates. Each call starts anew."""
        return stream("measure", self.d, self.n, self.alpha, self.seed)

    def omega(self, N: int) -> np.ndarray:
        """The embedding at width N, with a row for each row of `counts`.

        With an intercept it has N + 1 columns, of which the first is all ones.
        """
        (nest,) = self.nests(np.array([whole_number("N", N, 1, MAX_WIDTH)]))
        rows = np.arange(self.contexts.counts.shape[0])
        return nest.omega.matrix(rows, int(nest.columns[0]), Device(self.device.threads))

    def nests(self, widths: np.ndarray) -> Iterator[Nest]:
        """These ascending widths, in as few groups as share an Ω."""
        for own in [widths] if self.embedder.nested else widths[:, None]:
            omega = self.embedder.at(self.contexts.counts.shape[0], int(own[-1]), self.seed)
            yield Nest(own, WithIntercept(omega) if self.intercept else omega, own + self.intercept)

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The contexts that a model must score: those seen, then any that only a test needs."""
        if not self.is_tested:
            return self.contexts.rows
        tested = np.flatnonzero(np.diff(self.truth.indptr))
        return np.append(self.contexts.rows, np.setdiff1d(tested, self.contexts.rows))

    def by_context(self, features: Array) -> np.ndarray:
        """An array with a row for each of `rows`, on the host with one for each row of `counts`."""
        placed = np.zeros((self.contexts.counts.shape[0], features.shape[1]))
        known = self.rows < len(placed)
        placed[self.rows[known]] = self.device.to_host(features)[known]
        return placed

    def pairs(self, test: bool) -> sparse.csr_array:
        """Probabilities of the test pairs or of the sample's, with a row for each of `rows`."""
        if test:
            return self.truth[self.rows]
        return self.contexts.counts[self.contexts.rows] / self.contexts.pairs
