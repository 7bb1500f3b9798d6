"""The softmax model, under cross-entropy."""

from collections.abc import Iterator

import numpy as np

from rfcube.measures.contract import Extra, Grid
from rfcube.measures.fibre import Fibre
from rfcube.measures.fitters import FitFailedError, fitter
from rfcube.measures.models import Fits, Model
from rfcube.measures.scores import SCORES, accuracy_cost
from rfcube.measures.shape import Cost, Shape
from rfcube.model.cross_entropy import block_rows
from rfcube.model.device import Array
from rfcube.model.softmax import MOST_STEPS, NotConvergedError, SoftmaxFit, Solution, solve_softmax
from rfcube.model.word_classes import WordClasses
from rfcube.model.word_hessians import kept_contexts
from rfcube.schema import Variable


class _Softmax(Model):
    def __init__(self, fibre: Fibre, classes: WordClasses, omega: Array, found: Solution) -> None:
        self._fibre, self._omega, self._found = fibre, omega, found
        self._offset = classes.word_offset
        self._theta = found.theta[fibre.device.xp.asarray(classes.of_word)]
        self._theta *= fibre.device.xp.asarray(np.isfinite(self._offset))[:, None]

    def regret(self) -> np.ndarray:
        return np.array([self._found.regret])

    def test_loss(self) -> np.ndarray:
        return np.array([self._found.test_loss])

    def word_scores(self, contexts: Array) -> Iterator[Array]:
        scores = self._omega[contexts] @ self._theta.T
        scores += self._fibre.device.xp.asarray(self._offset)
        yield scores

    def fits(self) -> Iterator[SoftmaxFit]:
        theta = self._fibre.device.to_host(self._theta).T
        yield SoftmaxFit(self._fibre.by_context(self._omega), theta, self._offset)


def _minima(fibre: Fibre, widths: np.ndarray, ridge: np.ndarray) -> Fits:
    """A width starts from the one before at the largest ridge, and a ridge from the one above."""
    device, contexts = fibre.device, fibre.contexts
    test = fibre.pairs(test=True) if "test_loss" in fibre.scores else None
    classes = WordClasses(contexts.counts[contexts.rows], test, fibre.intercept, device)
    for nest in fibre.nests(widths):
        widest, narrower = nest.omega.matrix(fibre.rows, int(nest.columns[-1]), device), None
        for N, columns in zip(nest.widths.tolist(), nest.columns.tolist(), strict=True):
            omega, start = widest[:, :columns], narrower
            for own in ridge[::-1].tolist():
                where = {"N": N, "ridge": own}
                try:
                    found = solve_softmax(classes, omega, own, start)
                except NotConvergedError as error:
                    cell = f"the softmax fit at N = {N:,} and ridge {own:g}"
                    yield where, FitFailedError(f"{cell} did not converge: {error}")
                    continue
                start = found.theta
                narrower = start if own == ridge[-1] else narrower
                yield where, _Softmax(fibre, classes, omega, found)


def _skip(ridge: float) -> str | None:
    return None if ridge else "with a ridge of 0 the cross-entropy may have no minimum"


def _expected_steps(shape: Shape, width: int, ridge: float) -> float:
    """A rule fitted to text and Zipf data. Steps grow as the model comes to fit rows exactly."""
    conditioning = width / shape.words / max(ridge, 1e-30)
    leverage, room = conditioning / shape.pairs, min(width * shape.words / shape.pairs, 6)
    fitted = 1 - shape.tail(width) / shape.tail(0)
    steps = 6 * leverage**0.15 + leverage**0.5 * room / 2 + conditioning**0.25 * fitted**6
    return min(steps, MOST_STEPS)


def _cost(shape: Shape) -> Cost:
    ridges, widths, tested = shape.labels["ridge"], shape.widths, "test_loss" in shape.scores
    classes, flops = min(shape.words, shape.expected_seen), 2e4 * shape.pairs
    for width in widths.tolist():
        steps = sum(_expected_steps(shape, width, ridge) for ridge in ridges.tolist())
        passes = steps * (1.05 + 0.25 * tested) + len(ridges) * (4 + 3 * tested)
        one_pass = classes * (shape.expected_seen * (2 * width + 60) + 800 * width + 1e5)
        one_pass += 500 * shape.call
        setting_up = width * (30 * shape.pairs + 6 * shape.contexts * width + 20 * width**2)
        flops += passes * one_pass + len(ridges) * setting_up
    words, width = int(min(shape.words, shape.pairs + 1)), shape.width
    floats = words * width * (36 + kept_contexts(shape.seen, width) / 2 + 8 * shape.threads)
    floats += shape.threads * (words * block_rows(words, shape.device) + 2**19) + 8 * width**2
    floats += (7 * shape.contexts + 3 * shape.words) * width + 16 * shape.pairs + 300 * words
    cells, multiplied = len(widths) * len(ridges), widths.sum() * len(ridges)
    return accuracy_cost(shape, 2 * cells, multiplied).plus((flops, floats))


def _perplexity(fibre: Fibre, values: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    with np.errstate(over="ignore"):
        return {"softmax_perplexity": np.exp(values)}


SOFTMAX = fitter(
    _minima,
    name="softmax",
    title="of the softmax model",
    cost=_cost,
    skip=_skip,
    variables={
        score: Variable(title, scale=SCORES[score].scale, tolerance=1e-3)  # where its fit stops
        for score, title in {
            "regret": "regret of the softmax model (nats)",
            "test_loss": "test cross-entropy of the softmax model (nats)",
            **{x: f"{SCORES[x].title} of the softmax model" for x in ("accuracy", "test_accuracy")},
        }.items()
    },
    extras={
        "test_loss": Extra(
            {"softmax_perplexity": Variable("test perplexity of the softmax model")}, _perplexity
        )
    },
)
