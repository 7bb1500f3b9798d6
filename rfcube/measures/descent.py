"""Regret after t steps of gradient descent from Θ = 0, with step 1/s₁², in closed form."""

import numpy as np

from rfcube.measures.base import Axis, Fibre, Measure, Shape
from rfcube.model.targets import root_weights, targets_of


def _left_after(steps: np.ndarray, curvatures: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """Σ (1 − curvature/largest)^(2t) · energy, for each t."""
    shares = np.minimum(curvatures / max(curvatures.max(), 1e-300), 1 - 1e-16)
    rates = 2 * np.log1p(-shares)
    return np.array([np.exp(t * rates) @ energies for t in steps])


def _compute(fibre: Fibre, widths: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    contexts, device, xp = fibre.contexts, fibre.device, fibre.device.xp
    matrix = fibre.omega.matrix(contexts.rows, int(widths[-1]), device)
    matrix *= xp.asarray(root_weights(contexts))[:, None]
    with device.threaded_blas():
        # A direction that QR invents for a dependent column has s = 0, so it is never learned.
        basis, triangle = xp.linalg.qr(matrix)
    outputs, regrets = targets_of(contexts, device).times(basis), []
    with device.threaded_blas():
        energy = outputs.T @ outputs
        for width in widths.tolist():
            own = energy[:width, :width]
            directions, values, _ = xp.linalg.svd(triangle[:width, :width], full_matrices=False)
            energies = device.to_host(xp.einsum("ij,ij->j", directions, own @ directions))
            outside = max(contexts.baseline - energies.sum(), 0.0) * (width < len(contexts))
            regrets.append(outside + _left_after(steps, device.to_host(values) ** 2, energies))
    unconstrained = _left_after(steps, contexts.totals, contexts.energy)
    return [np.maximum(regrets, 0), np.tile(unconstrained, (len(widths), 1))]


def _cost(shape: Shape) -> tuple[float, float]:
    rank = min(shape.width, shape.seen)
    flops = (10 * shape.seen + shape.words) * shape.width * rank + 20 * shape.pairs * rank
    flops += 35 * (shape.widths * np.minimum(shape.widths, shape.seen) ** 2.0).sum()
    return flops, (5 * shape.seen + shape.words + 9 * rank) * shape.width


MEASURES = [
    Measure(
        {
            "descent_regret": "regret after gradient descent",
            "descent_regret_unconstrained": "unconstrained regret after gradient descent",
        },
        _compute,
        _cost,
        Axis("steps", "steps of gradient descent", 0, 10**15),
    )
]
