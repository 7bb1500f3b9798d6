"""Top-k hits of a block of scores, on NumPy or CuPy. Ties count by their expected share."""

import operator
from typing import Any

import numpy as np

_TIE = 1e-9  # of a row's largest size: scores that are equal but for rounding are closer
_GROUPS = 256


def _largest(scores: Any, count: int, xp: Any) -> Any:
    """The `count` largest of each row, in falling order.

    Words are dealt into groups. Those scores all lie in the `count` groups with the best maxima,
    so one cheap pass rules out most of the row.
    """
    rows, words = scores.shape
    if 4 * count <= _GROUPS <= words // 2:
        dealt = words - words % _GROUPS
        grouped = scores[:, :dealt].reshape(rows, -1, _GROUPS)
        best = xp.argpartition(grouped.max(axis=1), -count, axis=1)[:, -count:]
        picked = grouped[xp.arange(rows)[:, None], :, best].reshape(rows, -1)
        scores = xp.concatenate([picked, scores[:, dealt:]], axis=1)
    return xp.sort(xp.partition(scores, -count, axis=1)[:, -count:], axis=1)[:, ::-1]


def _leading(holds: Any, top: Any, rows: Any, limits: Any, xp: Any) -> Any:
    """For how many first entries of each of these rows `holds(entry, limit)`, by bisection."""
    count, size = xp.zeros_like(rows), top.shape[1]
    for bit in reversed(range(size.bit_length())):
        further = xp.minimum(count + 2**bit, size)
        count = xp.where(holds(top[rows, further - 1], limits), further, count)
    return count


def top_k_hits(scores: Any, pairs: tuple[Any, Any, Any], ks: np.ndarray, xp: Any) -> Any:
    """For each k, the weight of the (row, word, weight) pairs that are in their row's top k.

    A pair's weight is spread evenly over the places that it ties for, so one tally serves every k.
    """
    (rows, words, weights), size = pairs, scores.shape[1]
    most = min(int(ks.max()), size)
    top = _largest(scores, min(most + 1, size), xp)
    # The best score may be 0; the worst counts up to 1, since a logit can be infinitely low.
    slack = _TIE * xp.maximum(xp.abs(top[:, 0]), xp.minimum(-scores.min(axis=1), 1.0))
    own, low = scores[rows, words], top[:, most - 1] - slack
    if not len(near := xp.flatnonzero(own >= low[rows])):
        return xp.zeros(len(ks))
    rows, own, ends = rows[near], own[near], (top >= low[:, None]).sum(axis=1)
    if len(wider := xp.flatnonzero(ends == top.shape[1])):  # the last tie may run on
        ends[wider] = (scores[wider] >= low[wider][:, None]).sum(axis=1)
    above = _leading(operator.gt, top, rows, own + slack[rows], xp)
    reached = _leading(operator.ge, top, rows, own - slack[rows], xp)
    reached = xp.where(reached >= most, ends[rows], reached)
    shares = weights[near] / (reached - above)
    rises, falls = (xp.bincount(xp.minimum(x, most), shares, most + 1) for x in (above, reached))
    return (rises - falls).cumsum().cumsum()[xp.asarray(np.minimum(ks, most) - 1)]
