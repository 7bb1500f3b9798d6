"""The laws of the linear fitters, for a fibre. Least squares is the ridge of 0."""

import functools
from typing import Any

import numpy as np

from rfcube.laws import CountLevels, Losses, accuracy_law, intercept_laws, ridge_laws
from rfcube.laws.accuracy import listed_words
from rfcube.measures.fibre import Fibre
from rfcube.measures.formulas import Law
from rfcube.measures.scores import SCORES, ranking_flops
from rfcube.measures.shape import Cost, Shape

ASSUMED = "iid_embedding", "wide"
_PEAK = "is infinite at N = S with no ridge, where unseen contexts make the mean loss infinite"


def levels_of(fibre: Fibre, test: bool) -> CountLevels:
    return fibre.shared(
        ("levels", test), lambda: CountLevels.of(fibre.contexts, fibre.truth if test else None)
    )


def _losses(score: str, fibre: Fibre, widths: np.ndarray, ridge: Any = 0.0) -> np.ndarray:
    test = SCORES[score].is_test
    if fibre.intercept:
        both: Losses = intercept_laws(fibre.contexts, widths, ridge, fibre.truth if test else None)
    else:
        both = ridge_laws(levels_of(fibre, test), widths, ridge)
    return getattr(both, score).reshape(widths.shape + np.shape(ridge))


def _accuracy(
    score: str, fibre: Fibre, widths: np.ndarray, k: np.ndarray, ridge: Any = 0.0
) -> np.ndarray:
    test = fibre.truth if SCORES[score].is_test else None
    laws = [
        accuracy_law(fibre.contexts, widths, k, fibre.afresh().rng, test, penalty)
        for penalty in np.ravel(ridge)
    ]
    return np.stack(laws, axis=1).reshape(widths.shape + np.shape(ridge) + k.shape)


def losses_cost(shape: Shape) -> Cost:
    cells = len(shape.widths) * np.prod([len(labels) for labels in shape.labels.values()])
    return Cost(2e7 + 1e6 * cells + 1000 * shape.pairs, 2**20 + 10 * shape.pairs)


def _accuracy_cost(shape: Shape) -> Cost:
    """With no ridge and N ≥ S there is no noise, and ties keep the short lists from serving."""
    ridges, listed = shape.labels.get("ridge", [0]), listed_words(shape.guesses, shape.words)
    cells, rows = len(shape.widths) * len(ridges), shape.contexts + 4096
    whole = (ridges[0] == 0) * (shape.widths >= shape.expected_seen).sum() if listed else cells
    flops = cells * (4000 * shape.pairs + 1e5 * shape.words + 15_000 * rows * listed)
    pairs = shape.pairs * (1 + 15_000 / shape.contexts)  # heavy rows are scored many times
    flops += whole * (
        ranking_flops(shape, rows, pairs) + (1000 + 6000 * shape.guesses / shape.words) * pairs
    )
    floats = 2**23 + 1024 * (shape.words + shape.seen) + 20 * shape.pairs + 5 * rows * listed
    return Cost(flops, floats)


def _peak(ridge: Any = 0.0) -> str:
    return _PEAK * bool(np.min(ridge) == 0)


def _law(score: str, *assumes: str) -> Law:
    function, cost = (_accuracy, _accuracy_cost) if SCORES[score].axes else (_losses, losses_cost)
    note = _peak if score == "test_loss" else None
    return Law(functools.partial(function, score), "", (*ASSUMED, *assumes), cost, note=note)


RIDGE_LAWS = {
    "regret": _law("regret", "away_from_S"),
    "test_loss": _law("test_loss", "away_from_S"),
    "accuracy": _law("accuracy", "no_intercept"),
    "test_accuracy": _law("test_accuracy", "no_intercept", "away_from_S"),
}
