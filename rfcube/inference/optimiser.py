"""The fitting core: many small robust least-squares problems, solved side by side."""

from collections.abc import Callable

import numpy as np

# For some parameter vectors and the problems they belong to: the residuals (problem, point) and
# their derivatives (problem, parameter, point).
type Model = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_ENTRIES = 2**15  # residuals to a batch of problems, so that a step stays in cache


def huber(residuals: np.ndarray, delta: float) -> np.ndarray:
    """Half the square up to `delta`, and linear beyond."""
    size = np.abs(residuals)
    inner = np.minimum(size, delta)
    return inner * (size - inner / 2)


def _hessian(
    jacobian: np.ndarray, curvatures: np.ndarray, damping: np.ndarray | float
) -> np.ndarray:
    hessian = (jacobian * curvatures[:, None]) @ jacobian.transpose(0, 2, 1)
    diagonal = np.einsum("bii->bi", hessian)
    diagonal += np.reshape(damping, (-1, 1)) * diagonal + (diagonal < 1e-290)
    return hessian


def newton_step(
    jacobian: np.ndarray, curvatures: np.ndarray, gradient: np.ndarray, damping: np.ndarray | float
) -> np.ndarray:
    """The Gauss–Newton step. A parameter with no curvature stays where it is."""
    return -np.linalg.solve(_hessian(jacobian, curvatures, damping), gradient[..., None])[..., 0]


def sensitivity(jacobian: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How each least-squares parameter moves with each target: (problem, parameter, point)."""
    return np.linalg.inv(_hessian(jacobian, weights, 1e-13)) @ (jacobian * weights[:, None])


def minimise(
    model: Model,
    start: np.ndarray,
    weights: np.ndarray,
    *,
    delta: float = np.inf,
    bounds: tuple[np.ndarray | float, np.ndarray | float] = (-np.inf, np.inf),
    tolerance: float = 1e-12,
    steps: int = 200,
) -> tuple[np.ndarray, np.ndarray]:
    """For each problem, the parameters that minimise Σ weights · huber(residuals), and that sum.

    Levenberg–Marquardt. Residuals beyond `delta` have no curvature of their own: they get that of
    reweighted least squares, which always descends, faded out as steps succeed. A problem stops
    when a step gains less than `tolerance` of its sum.
    """
    best, sums = np.array(start, dtype=np.float64), np.empty(len(start))
    size = _ENTRIES // weights.shape[1] + 1

    def evaluate(at: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        residuals, jacobian = model(at, which)
        total = np.einsum("ij,ij->i", weights[which], huber(residuals, delta))
        return (
            residuals,
            jacobian,
            np.where(np.isfinite(total + jacobian.sum((1, 2))), total, np.inf),
        )

    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        for first in range(0, len(start), size):
            which = np.arange(first, min(first + size, len(start)))
            residuals, jacobian, sums[which] = evaluate(best[which], which)
            caution, going = np.ones(len(which)), np.isfinite(sums[which])
            for _ in range(steps):
                if not going.all():
                    which, caution = which[going], caution[going]
                    residuals, jacobian = residuals[going], jacobian[going]
                if len(which) == 0:
                    break
                here, curvatures = best[which], weights[which]
                pull = curvatures * np.clip(residuals, -delta, delta)
                gradient = (jacobian @ pull[..., None])[..., 0]
                held = np.where(gradient > 0, here <= bounds[0], here >= bounds[1])
                if np.isfinite(delta):
                    far = np.abs(residuals)
                    fade = delta * np.minimum(caution, 1)[:, None]
                    curvatures = curvatures * np.where(far > delta, fade / far, 1)
                free = jacobian * ~held[..., None] if held.any() else jacobian
                step = newton_step(free, curvatures, gradient * ~held, 1e-13 + 1e-6 * caution**2)
                trial = np.clip(here + step, *bounds)
                *tried, total = evaluate(trial, which)
                better = total <= sums[which]
                hoped = -np.einsum("ij,ij->i", gradient, step)
                going = (hoped > tolerance * sums[which]) & (caution < 1e8) & (trial != here).any(1)
                best[which[better]], sums[which[better]] = trial[better], total[better]
                for new, old in zip(tried, (residuals, jacobian), strict=True):
                    new[~better] = old[~better]
                residuals, jacobian = tried
                caution = np.where(better, np.maximum(caution / 3, 1e-6), caution * 5)
    return best, sums
