"""Bias and variance, measured: the bias is the regret that the true rows would leave."""

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.measures.base import Fibre, Measure, Shape
from rfcube.model.regret import read_curve, whole_curve


def _compute(fibre: Fibre, widths: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    scale = np.zeros(fibre.truth.shape[0])
    scale[fibre.contexts.rows] = (
        fibre.contexts.totals / fibre.truth.sum(axis=1)[fibre.contexts.rows]
    )
    expected = Contexts.of(sparse.diags_array(scale) @ fibre.truth)
    bias, regret = (
        read_curve(whole_curve(counts, fibre.omega, widths, fibre.device), widths)
        for counts in (expected, fibre.contexts)
    )
    return [bias, regret - bias]


def _cost(shape: Shape) -> tuple[float, float]:
    width = int(shape.widths[shape.widths < shape.seen].max(initial=0))
    flops = 2 * width * (2.3 * shape.seen * width + 500 * shape.seen + 20 * shape.pairs)
    return flops, 1.3 * (shape.seen + width) * width


MEASURES = [
    Measure(
        {"bias": "measured bias", "variance": "measured variance: regret less bias"},
        _compute,
        _cost,
        needs="synthetic",
    )
]
