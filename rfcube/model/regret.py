"""Regret at many widths from one factorisation, by the cheapest route that keeps its digits."""

from typing import Any

import numpy as np

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_WIDTH
from rfcube.model.cholesky import EPSILON, TOLERANCE, fast_curve
from rfcube.model.device import Device, select_device
from rfcube.model.embeddings import Embedding, as_embedding
from rfcube.model.householder import stable_curve
from rfcube.model.rank import independent_columns
from rfcube.model.targets import root_weights, targets_of


def expects_stable_route(tail_share: float, seen: float, width: int) -> bool:
    """Whether the fast route is not worth trying.

    `tail_share` is the part of all pairs whose context is not among the `width` most frequent,
    which is close to the relative regret.
    """
    return EPSILON * seen > TOLERANCE * tail_share * (seen - width)


def fitted_width(seen: int, omega: Embedding, widths: np.ndarray) -> int:
    """The largest of `widths` at which the regret is not known to be 0."""
    return int((widths[widths < seen] if omega.full_rank(seen) else widths).max(initial=0))


def whole_curve(
    contexts: Contexts, omega: Embedding, widths: np.ndarray, device: Device
) -> np.ndarray:
    """Regret at widths 0, 1, …, up to `fitted_width`."""
    seen = len(contexts)
    width = fitted_width(seen, omega, widths)
    curve = np.full(width + 1, contexts.baseline)
    if width == 0:
        return curve
    rows, weights, columns = contexts.rows, root_weights(contexts), np.arange(width)
    tail_share = contexts.totals[width:].sum() / contexts.pairs
    with device.tasks(seen * width) as pool:
        targets = pool.submit(targets_of, contexts, device)
        panels = None
        if not expects_stable_route(tail_share, seen, width):
            panels = omega.panels(rows, columns, weights, device, pool)
            fast = fast_curve(panels, targets.result(), contexts.baseline, device, pool)
            if fast is not None:
                curve[1:] = fast[1:]
                return curve
    with device.tasks(seen * width) as pool:
        if not omega.full_rank(seen):
            panels = None
            columns = independent_columns(omega, rows, width, device)
        by_rank = np.zeros(len(columns) + 1)  # 0 at rank S
        if len(factored := columns[: seen - 1]):
            panels = panels or omega.panels(rows, factored, weights, device, pool)
            by_rank[: len(factored) + 1] = stable_curve(panels, targets.result(), device, pool)
    by_rank[0] = contexts.baseline
    return by_rank[np.searchsorted(columns, np.arange(width + 1))]


def read_curve(curve: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Regret at `widths`, from the result of `whole_curve` for them."""
    return np.append(curve, 0.0)[np.minimum(widths, len(curve))]


def regret_curve(
    counts: Any,
    widths: Any,
    seed: int = 0,
    embedding: Any = "gaussian",
    device: str | Device = "auto",
) -> np.ndarray:
    """Regret of the least-squares model at each width, all from one factorisation.

    Parameters
    ----------
    counts : sparse or dense matrix
        Pairs, with a row for each context and a column for each next word.
    widths : int or array of int
        In any order. Width N uses the first N columns of Ω.
    seed : int
        Chooses a random Ω.
    embedding : {"gaussian", "rademacher", "uniform"} or matrix
        The distribution of Ω, or Ω itself with a row for each row of `counts`.
    device : {"auto", "cpu", "gpu"}

    Returns
    -------
    numpy.ndarray
        Of the shape of `widths`, and right to 1e-6 relative or better.

    Examples
    --------
    >>> regret_curve([[3, 1], [0, 4]], [0, 1, 2], embedding=[[1, 0], [0, 1]]).round(6)
    array([0.8125, 0.5   , 0.    ])
    """
    chosen = select_device(device)
    contexts, asked = Contexts.of(counts), np.asarray(widths)
    if asked.dtype.kind not in "iuf" or not np.all(
        (asked >= 0) & (asked <= MAX_WIDTH) & (asked == np.floor(asked))
    ):
        raise RfcubeError(f"widths must be whole numbers from 0 to {MAX_WIDTH:,}, not {widths!r}")
    asked = asked.astype(np.int64)
    omega = as_embedding(embedding, contexts.counts.shape[0], asked.max(initial=0), seed)
    return read_curve(whole_curve(contexts, omega, asked, chosen), asked)
