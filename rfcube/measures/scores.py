"""The scores that any fitter's models get."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.limits import MAX_GUESSES
from rfcube.measures.fibre import Fibre
from rfcube.measures.models import Model
from rfcube.measures.shape import Cost, Shape
from rfcube.model.device import Array
from rfcube.schema import Axis, Scale
from rfcube.topk import top_k_hits

K = Axis("k", "number of guesses k", int, least=1, most=MAX_GUESSES)


def top_k_accuracy(
    fibre: Fibre, word_scores: Callable[[np.ndarray], Iterable[Array]], k: np.ndarray, test: bool
) -> np.ndarray:
    """A row for each array that `word_scores` gives for a block of positions in `fibre.rows`."""
    device, xp, joint = fibre.device, fibre.device.xp, fibre.pairs(test)
    rows = np.flatnonzero(np.diff(joint.indptr))

    def hits(part: slice) -> Array:
        entries = sparse.coo_array(joint[rows[part]])
        pairs = xp.asarray(entries.row), xp.asarray(entries.col), xp.asarray(entries.data)
        return xp.concatenate([top_k_hits(x, pairs, k, xp)[None] for x in word_scores(rows[part])])

    with device.tasks(joint.shape[0] * joint.shape[1]) as pool:
        blocks = spans(len(rows), max(64, 8 * device.chunk // joint.shape[1]))
        return device.to_host(sum(pool.map(hits, blocks)))


def _accuracy(fibre: Fibre, model: Model, k: np.ndarray, test: bool) -> np.ndarray:
    return top_k_accuracy(fibre, lambda at: model.word_scores(fibre.device.xp.asarray(at)), k, test)


def _regret(fibre: Fibre, model: Model) -> np.ndarray:
    return model.regret()


def _test_loss(fibre: Fibre, model: Model) -> np.ndarray:
    return model.test_loss()


class Score(NamedTuple):
    """`compute(fibre, model, **labels)` has a row for each model, and then the score's own axes."""

    title: str
    compute: Callable[..., np.ndarray]
    is_test: bool
    axes: tuple[Axis, ...] = ()
    scale: Scale = "log"
    worst: float = np.inf  # that of a run that diverged


def _accuracy_on(pairs: str) -> Score:
    compute: Any = partial(_accuracy, test=pairs == "test")
    title = f"top-k accuracy on {pairs} pairs"
    return Score(title, compute, pairs == "test", (K,), "linear", -np.inf)


SCORES = {
    "regret": Score("regret", _regret, False),
    "test_loss": Score("test loss", _test_loss, True),
    "accuracy": _accuracy_on("training"),
    "test_accuracy": _accuracy_on("test"),
}


def ranking_flops(shape: Shape, rows: float, pairs: float) -> float:
    """Of `top_k_hits`. A large k rules out fewer words at first sight, and leaves more to sort."""
    share = shape.guesses / shape.words
    ranked = min(pairs, rows * shape.guesses) * 500 * math.log2(shape.guesses + 2)
    return rows * shape.words * (170 + 150 * (shape.guesses > 63) + 400 * share) + ranked


def accuracy_cost(shape: Shape, models: float, multiplied: float) -> Cost:
    """For this many models, whose word scores multiply out `multiplied` columns in all."""
    accuracies = sum(bool(SCORES[score].axes) for score in shape.scores)
    flops = 2 * shape.contexts * shape.words * multiplied
    flops += (models + 1) * ranking_flops(shape, shape.contexts, shape.pairs)
    block = min(shape.contexts * shape.words, max(8 * shape.device.chunk, 64 * shape.words))
    floats = 4 * shape.threads * block + 1024 * shape.words
    return Cost(accuracies * flops, bool(accuracies) * floats)


def scoring_cost(shape: Shape, columns: np.ndarray, models: int, multiplied: float) -> Cost:
    """Of the scores other than regret, for `Linear` models with these numbers of columns."""
    cost, sizes = accuracy_cost(shape, models, multiplied), shape.contexts + shape.words
    if "test_loss" not in shape.scores:
        return cost
    flops = (sizes + 2 * models) * (columns**2.0).sum()
    flops += (40 * shape.pairs + 300 * sizes) * columns.sum()
    return cost.plus((flops, (2 * sizes + 2 * models) * columns.max()))
