"""A fitter's model, or its scores, for one set of counts outside any study."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError, one_of
from rfcube.laws.levels import joint_of
from rfcube.limits import check_memory
from rfcube.measures.built_in import FITTERS
from rfcube.measures.contract import Grid
from rfcube.measures.embedders import BUILT_IN_EMBEDDERS, embedder
from rfcube.measures.fibre import Fibre
from rfcube.measures.fitters import Fitter, fitter
from rfcube.model.device import Device
from rfcube.model.embeddings import Embedding
from rfcube.model.gpu import select_device
from rfcube.model.predictor import Fit
from rfcube.schema import Point


class _Given:
    """The origin of counts that come with test pairs, or with nothing."""

    def __init__(self, test: Any = None) -> None:
        self._test = test

    def _lacks(self, *asked: Any) -> NoReturn:
        raise RfcubeError("rfcube.fit has only the counts, so a fitter cannot read fibre.truth")

    collision = population_laws = rarest_share = merged_share = _lacks

    def truth(self, point: Point, seed: int) -> sparse.csr_array:
        return self._lacks() if self._test is None else joint_of(self._test)


def _point(contexts: Contexts) -> Point:
    return Point("counts", contexts.counts.shape[1], round(contexts.pairs), np.nan)


class _WholeFibre(Fibre):
    """One whose models score every context."""

    @functools.cached_property
    def rows(self) -> np.ndarray:
        seen = self.contexts.rows
        return np.append(seen, np.setdiff1d(np.arange(self.contexts.counts.shape[0]), seen))


def _as_fitter(given: Any) -> Fitter:
    if callable(given):
        return given if isinstance(given, Fitter) else fitter(given)
    known = {each.name or "least_squares": each for each in FITTERS}
    return known[one_of("fitter", given, known)]


def _on(omega: np.ndarray, found: Fit, spares_first: bool) -> Fit:
    """The same model with the Θ of least norm for Ω, if its features are made of Ω's columns.

    With `spares_first` that norm leaves out the first column, of ones, as a ridge does.
    """
    centres = spares_first * omega.mean(axis=0)
    mixing = np.linalg.lstsq(omega - centres, found.omega)[0]
    if spares_first:
        mixing[0] += found.omega.mean(axis=0) - centres @ mixing
    errors, sizes = (np.linalg.norm(x, axis=0) for x in (omega @ mixing - found.omega, found.omega))
    if ((errors > 1e-7 * sizes) & (errors > 1e-13 * sizes.max())).any():
        return found
    return replace(found, omega=omega, theta=mixing @ found.theta)


def fit_with(
    given: Any,
    contexts: Contexts,
    N: int,
    seed: int,
    omega: Embedding,
    intercept: bool,
    device: Device,
    ridge: float | None,
    labels: Mapping[str, float],
) -> Fit:
    """The `Fit` of a fitter, or of a built-in one's name, at a label for each of its axes."""
    chosen, (rows, words), uses = _as_fitter(given), contexts.counts.shape, []
    check_memory(f"a model of width {N:,}", 16 * N * (rows + words))
    if ridge or (ridge is not None and any(axis.name == "ridge" for axis in chosen.axes)):
        labels = {**labels, "ridge": ridge}

    def use(d: int, width: int) -> Embedding:
        uses.append(width)
        return omega

    fibre = _WholeFibre(
        _point(contexts), seed, contexts, _Given(), embedder(use), intercept, device
    )
    # No fitter knows an accuracy without a model.
    (found,) = chosen.model(fibre.afresh(("accuracy",)), N, labels).fits()
    if not uses:
        return found
    (nest,), some = fibre.nests(np.array([N])), contexts.rows[:: len(contexts) // 256 + 1]
    if np.array_equal(nest.omega.matrix(some, N + intercept, Device(1)), found.omega[some]):
        return found
    return _on(fibre.omega(N), found, intercept and bool(ridge))


def losses_with(
    name: str, contexts: Contexts, test: Any, seed: int, grid: Grid, scores: Iterable[str]
) -> dict[str, np.ndarray]:
    """A built-in fitter's "regret" or "test_loss" on a grid, with a Gaussian Ω."""
    origin, omega, chosen = _Given(test), BUILT_IN_EMBEDDERS["gaussian"], _as_fitter(name)
    fibre = Fibre(_point(contexts), seed, contexts, origin, omega, False, select_device("auto"))
    measures = [chosen.scored(score) for score in scores]
    values = chosen.compute(fibre, dict.fromkeys(measures, grid)).values
    return {x.score: values[x.name] for x in measures}
