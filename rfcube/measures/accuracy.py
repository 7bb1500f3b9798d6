"""Top-k accuracy, a block of contexts at a time. Ties count by their expected share."""

from functools import partial

import numpy as np
from scipy import sparse

from rfcube.measures.base import Axis, Fibre, Measure, Shape, factored_cost
from rfcube.model.device import Array, Device
from rfcube.model.factored import Factored, factored_fits
from rfcube.model.tiles import spans

_TIE = 1e-9  # of a row's best score: scores that are equal but for rounding are closer than this
_GROUPS = 256


def _largest(scores: Array, count: int, device: Device) -> Array:
    """The `count` largest of each row, in falling order.

    Words are dealt into groups. Those scores all lie in the `count` groups with the best maxima,
    so one cheap pass rules out most of the row.
    """
    xp, (rows, words) = device.xp, scores.shape
    if 4 * count <= _GROUPS <= words // 2:
        dealt = words - words % _GROUPS
        grouped = scores[:, :dealt].reshape(rows, -1, _GROUPS)
        best = xp.argpartition(grouped.max(axis=1), -count, axis=1)[:, -count:]
        picked = grouped[xp.arange(rows)[:, None], :, best].reshape(rows, -1)
        scores = xp.concatenate([picked, scores[:, dealt:]], axis=1)
    return xp.sort(xp.partition(scores, -count, axis=1)[:, -count:], axis=1)[:, ::-1]


def _hits(
    scores: Array, pairs: tuple[Array, Array, Array], ks: np.ndarray, device: Device
) -> Array:
    """For each k, the weight of the (row, word, weight) pairs that are in their row's top k."""
    xp, (rows, words, weights), size = device.xp, pairs, scores.shape[1]
    cuts = np.minimum(ks, size)
    top = _largest(scores, min(int(cuts.max()) + 1, size), device)
    slack, own, hits = _TIE * xp.abs(top[:, :1]), scores[rows, words], xp.zeros(len(ks))
    for index, k in enumerate(cuts.tolist()):
        low, high = top[:, k - 1 : k] - slack, top[:, k - 1 : k] + slack
        above, reached = (top > high).sum(axis=1), (top >= low).sum(axis=1)
        if len(wider := xp.flatnonzero(reached == top.shape[1])):  # the tie may run on
            reached[wider] = (scores[wider] >= low[wider]).sum(axis=1)
        share = ((k - above) / (reached - above))[rows]
        hits[index] = weights @ xp.where(own > high[rows, 0], 1.0, share * (own >= low[rows, 0]))
    return hits


def _compute(fibre: Fibre, widths: np.ndarray, ks: np.ndarray, test: bool) -> list[np.ndarray]:
    contexts, device, xp = fibre.contexts, fibre.device, fibre.device.xp
    counts = contexts.counts[contexts.rows]
    further, joint = fibre.tested() if test else (np.empty(0, int), counts / contexts.pairs)
    counts.resize(joint.shape)  # the unconstrained model scores an unseen context's words alike
    rows = np.flatnonzero(np.diff(joint.indptr))
    size = max(64, 8 * device.chunk // joint.shape[1])
    blocks = [rows[part] for part in spans(len(rows), size)]

    def pairs_of(block: np.ndarray) -> tuple[Array, Array, Array]:
        entries = sparse.coo_array(joint[block])
        return xp.asarray(entries.row), xp.asarray(entries.col), xp.asarray(entries.data)

    def unconstrained(block: np.ndarray) -> Array:
        return _hits(xp.asarray(counts[block].toarray()), pairs_of(block), ks, device)[None]

    def fitted(fit: Factored, outputs: Array, block: np.ndarray) -> Array:
        features, pairs, hits = fit.features[xp.asarray(block)], pairs_of(block), []
        scores, ends = xp.zeros((len(block), len(outputs))), fit.columns.tolist()
        for start, stop in zip([0, *ends], ends, strict=False):
            scores += features[:, start:stop] @ outputs[:, start:stop].T
            hits.append(_hits(scores, pairs, ks, device)[None])
        return xp.concatenate(hits)

    def summed(task: partial[Array]) -> np.ndarray:
        with device.tasks(joint.shape[0] * joint.shape[1]) as pool:
            return device.to_host(sum(pool.map(task, blocks)))

    accuracy = np.empty((len(widths), len(ks)))
    for fit in factored_fits(contexts, fibre.omega, widths, device, further):
        accuracy[fit.widths] = summed(partial(fitted, fit, fit.outputs(contexts, device)))
    return [accuracy, np.broadcast_to(summed(partial(unconstrained)), accuracy.shape)]


def _cost(shape: Shape) -> tuple[float, float]:
    flops, floats = factored_cost(shape)
    columns = min(shape.width, shape.seen) + shape.widths[shape.widths > shape.seen].sum()
    scoring = shape.contexts * shape.words * (2 * columns + 120 * (len(shape.widths) + 2))
    return flops + scoring, floats + 2**22 + 1024 * shape.words


_K = Axis("k", "number of guesses", 1, 10**8)
MEASURES = [
    Measure(
        {
            f"{prefix}accuracy": f"top-k accuracy on {pairs} pairs",
            f"{prefix}accuracy_unconstrained": f"unconstrained top-k accuracy on {pairs} pairs",
        },
        partial(_compute, test=bool(prefix)),
        _cost,
        _K,
        "truth" if prefix else None,
    )
    for prefix, pairs in (("", "training"), ("test_", "test"))
]
