"""The best model of each rank, whose embedding is learned from the sample."""

import weakref
from typing import Any

import numpy as np

from rfcube.counts import Contexts
from rfcube.measures.fibre import Fibre
from rfcube.measures.fitters import fitter
from rfcube.measures.models import Fits, Linear, first_columns
from rfcube.measures.scores import scoring_cost
from rfcube.measures.shape import Cost, Shape
from rfcube.model.principal import Principal, is_small, principal, subspace_size
from rfcube.model.targets import root_weights, targets_of
from rfcube.schema import Variable

# It does not depend on Ω, so seeds that share a sample share it.
_known: weakref.WeakKeyDictionary[Contexts, dict[Any, Principal]] = weakref.WeakKeyDictionary()


def _truncations(fibre: Fibre, found: Principal, widths: np.ndarray) -> Any:
    """A context that the sample lacks has no learned features, so it gets only the intercept."""
    regrets = found.regrets[np.minimum(widths, len(found.regrets) - 1)]
    if found.directions is None:
        return {"regret": regrets}
    device = fibre.device
    xp, contexts, roots = device.xp, fibre.contexts, root_weights(fibre.contexts)[:, None]
    basis = np.hstack([roots] * fibre.intercept + [found.directions])
    features = np.zeros((len(fibre.rows), basis.shape[1]))
    features[: len(contexts)], features[:, : int(fibre.intercept)] = basis / roots, 1
    outputs = targets_of(contexts, fibre.device).times(xp.asarray(basis))
    # A context that the directions miss must score its words alike, not by their rounding.
    features *= np.abs(features) * device.to_host(device.column_squares(outputs)) ** 0.5 > 1e-7
    filters = first_columns(widths + fibre.intercept, basis.shape[1])
    return Linear(fibre, xp.asarray(features), outputs, filters, regrets)


def _learn(fibre: Fibre, widths: np.ndarray) -> Fits:
    known, directions = _known.setdefault(fibre.contexts, {}), fibre.scores != ("regret",)
    if (found := known.get(key := (widths.tobytes(), fibre.intercept, directions))) is None:
        known.clear()
        found = principal(fibre.contexts, widths, fibre.intercept, directions, fibre.device)
        known[key] = found
    yield {"N": widths}, _truncations(fibre, found, widths)


def _cost(shape: Shape) -> Cost:
    (size, other), block = sorted((shape.seen, shape.words)), subspace_size(shape.width)
    directions = shape.scores != ("regret",)
    if is_small(size, shape.width):
        flops = (28 if directions else 6) * size**3
        cost = Cost(flops, 3 * size**2 + 2 * size * min(other, shape.pairs))
    else:
        flops = (13 if directions else 6) * block * (20 * size * (block + 150) + 100 * shape.pairs)
        cost = Cost(flops, (7 * size + 2 * other) * block)
    if not directions:
        return cost
    cost = cost.plus((0, cost.floats + (4 * shape.contexts + other) * shape.width))
    return cost.plus(scoring_cost(shape, shape.widths[-1:], len(shape.widths), shape.width))


LEARNED = fitter(
    _learn,
    name="learned",
    title="of the best embedding of this width",
    cost=_cost,
    variables={"regret": Variable("regret of the best embedding of this width", beside="regret")},
)
