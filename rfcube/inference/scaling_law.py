"""The joint scaling law E + A/N^alpha + B/n^beta, for a cube slice or any table of runs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from rfcube.errors import one_of, real_number, whole_number
from rfcube.inference import TOLERANCE
from rfcube.inference.fitted_law import NAMES, ScalingLaw, extents, joint_loss
from rfcube.inference.optimiser import minimise, sensitivity
from rfcube.inference.residuals import FAILS, HOLDS, Outcome, allowed_miss, judge_form
from rfcube.inference.runs import paired_runs
from rfcube.inference.seeds import ONE_SEED, jackknife_means

_BOUNDS = np.zeros(5), np.array([np.inf, np.inf, np.inf, 10, 10])
_EXPONENTS = np.geomspace(0.03, 3, 9)


class _Problem:
    """The fit in units where N, n and the loss are near 1, which decorrelates the parameters."""

    def __init__(self, N: np.ndarray, n: np.ndarray, loss: np.ndarray, delta: float | None) -> None:
        self.sizes = np.log([N, n])
        self.centres, self.unit = self.sizes.mean(axis=1), np.exp(np.log(loss).mean())
        self.sizes -= self.centres[:, None]
        self.loss, self.delta = loss / self.unit, delta

    def model(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The law, or its log for Huber's loss, and the derivatives."""
        slopes = np.ones((len(parameters), 5, self.sizes.shape[1]))
        slopes[:, 1:3] = np.exp(-parameters[:, 3:, None] * self.sizes)
        terms = parameters[:, 1:3, None] * slopes[:, 1:3]
        slopes[:, 3:] = terms * -self.sizes
        values = parameters[:, :1] + terms[:, 0] + terms[:, 1]
        if self.delta is None:
            return values, slopes
        slopes *= (1 / values)[:, None]
        return np.log(values), slopes

    def solve(self, start: np.ndarray, losses: Any, weights: Any, **stop: Any) -> tuple[Any, Any]:
        shape = len(start), len(self.loss)
        targets = np.broadcast_to(losses if self.delta is None else np.log(losses), shape)

        def residuals(parameters: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = self.model(parameters)
            return values - targets[which], slopes

        weights, delta = np.broadcast_to(1.0 * weights, shape), self.delta or np.inf
        return minimise(residuals, start, weights, delta=delta, bounds=_BOUNDS, **stop)

    def search(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The global optimum. Given its exponents the law is linear, so only they need a grid."""
        exponents = np.stack(np.meshgrid(_EXPONENTS, _EXPONENTS), axis=-1).reshape(-1, 2)
        starts = np.column_stack([np.ones((len(exponents), 3)), exponents])
        for start in starts:
            design = np.exp(-np.append(0, start[3:])[:, None] * np.r_[self.sizes[:1], self.sizes])
            linear = np.linalg.lstsq((design * weights / self.loss).T, 1.0 * weights)[0]
            start[:3] = np.maximum(linear, 0.01 / (design / self.loss).max(axis=1))
        found, sums = self.solve(starts, self.loss, weights, tolerance=1e-7, steps=60)
        leaders = found[np.argsort(sums)[:8]]
        found, sums = self.solve(leaders, self.loss, weights, tolerance=1e-18, steps=2000)
        return found[sums.argmin()], sums.min() * (self.unit**2 if self.delta is None else 1)

    def named(self, parameters: np.ndarray) -> dict[str, Any]:
        """In the user's units."""
        E, A, B, alpha, beta = parameters.T
        scales = self.unit * np.exp(parameters[..., 3:] * self.centres).T
        return dict(
            zip(NAMES, (E * self.unit, A * scales[0], B * scales[1], alpha, beta), strict=True)
        )


def _deviations(losses: np.ndarray) -> np.ndarray:
    """Each seed's relative part in each run's mean. Their squares sum to the mean's variance."""
    counts = np.isfinite(losses).sum(axis=0)
    relative = np.nan_to_num(losses / np.nanmean(losses, axis=0) - 1)
    return relative / np.sqrt(counts * np.maximum(counts - 1, 1))


def _resample(
    problem: _Problem, best: Any, by_seed: Any, count: int, rng: np.random.Generator
) -> Any:
    """Fits to resampled runs; or, where `by_seed` has each seed's losses, to reweighted seeds."""
    units = len(problem.loss) if by_seed is None else len(by_seed)
    found = [np.empty((0, 5))]
    for done in range(0, count if units > 1 else 0, 256):
        size, losses = min(256, count - done), problem.loss
        weights: Any = 1
        if by_seed is None:
            weights = rng.multinomial(units, np.full(units, 1 / units), size)
        else:  # Student's t, since drawing a few seeds again spreads too little
            spread = np.sqrt((units - 1) / rng.chisquare(units - 1, (size, 1)))
            moves = spread * rng.normal(size=(size, units)) @ _deviations(by_seed)
            losses = losses * np.exp(np.clip(moves, -20, 20))
        found.append(problem.solve(np.tile(best, (size, 1)), losses, weights, tolerance=1e-6)[0])
    return np.concatenate(found)


def _covariance(problem: _Problem, best: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Of the parameters, linearised: from several seeds' noise, or else from the residuals."""
    fitted, slopes = problem.model(best[None])
    moves = sensitivity(slopes, np.ones_like(fitted))[0]
    if len(losses) > 1:
        noise = _deviations(losses) * (problem.loss if problem.delta is None else 1)
        scale, covariance = (
            np.sqrt((noise**2).sum(axis=0).mean()),
            moves @ noise.T @ noise @ moves.T,
        )
    else:
        residuals = fitted[0] - (problem.loss if problem.delta is None else np.log(problem.loss))
        # Five residuals are spent on the parameters. The median of the rest ignores outliers.
        scale = 1.4826 * np.median(np.sort(np.abs(residuals))[len(NAMES) :])
        covariance = scale**2 * moves @ moves.T
    return covariance * (np.pi / 2 if scale > (problem.delta or np.inf) else 1)  # as for a median


def _doubts(problem: _Problem, best: np.ndarray, losses: np.ndarray) -> list[str]:
    """Reasons why the data cannot separate the parameters. No random number enters."""
    terms = [("N", "A", "alpha"), ("n", "B", "beta")]
    if doubts := [
        f"{size} takes fewer than three values, so {scale} and {exponent} are not fixed"
        for values, (size, scale, exponent) in zip(problem.sizes, terms, strict=True)
        if len(np.unique(values)) < 3
    ]:
        return doubts
    if abs(np.corrcoef(problem.sizes)[0, 1]) > 0.9995:
        return ["N and n grow together, so their two terms can trade places"]
    strengths = np.linalg.svd(problem.model(best[None])[1][0], compute_uv=False)
    if strengths[-1] < 1e-7 * strengths[0]:
        return ["other parameters fit equally well: a term is absent, or as flat as E"]
    if len(losses) == 1 and len(problem.loss) == len(NAMES):
        return ["five runs leave none to show the noise"]
    covariance = _covariance(problem, best, losses)
    for index, (_, scale, exponent) in enumerate(terms):
        log_scale = np.zeros(5)  # the gradient of log A or log B, in the user's units
        log_scale[[1 + index, 3 + index]] = 1 / best[1 + index], problem.centres[index]
        if 4 * covariance[3 + index, 3 + index] > best[3 + index] ** 2:
            doubts.append(f"{exponent} is within two standard errors of 0")
        elif log_scale @ covariance @ log_scale > np.log(10) ** 2:
            doubts.append(f"the standard error of {scale} is more than a factor of ten")
    return doubts


def _outcome(
    problem: _Problem, best: np.ndarray, losses: np.ndarray, confidence: float, tolerance: float
) -> Outcome:
    """Whether the form holds."""
    fitted, slopes = problem.model(best[None])
    if problem.delta is None:
        fitted, slopes = np.log(fitted), slopes / fitted[:, None]
    means, without = jackknife_means(losses[None])
    changes = np.nan_to_num(without / means - 1)
    changes -= changes @ sensitivity(slopes, np.ones_like(fitted))[0].T @ slopes
    residuals, allowed = fitted - np.log(problem.loss), allowed_miss(means, tolerance)
    return judge_form(residuals, changes, np.isfinite(losses)[None], allowed, confidence)


def _extrapolation(problem: _Problem, N: np.ndarray, n: np.ndarray) -> pd.DataFrame:
    largest = N * n > np.quantile(N * n, 0.8)
    largest &= (~largest).sum() > len(NAMES)
    table = pd.DataFrame({"N": N, "n": n, "loss": problem.loss * problem.unit})[largest]
    fitted = problem.named(problem.search(~largest)[0])
    table["predicted"] = joint_loss(fitted, table["N"], table["n"])
    return table.assign(relative_error=table["predicted"] / table["loss"] - 1)


def fit_scaling_law(
    N: Any,
    n: Any,
    loss: Any,
    bootstrap: int = 1000,
    *,
    method: str = "huber",
    delta: float = 1e-3,
    seed: int = 0,
    confidence: float = 0.95,
    tolerance: float = TOLERANCE,
) -> ScalingLaw:
    """Fit loss = E + A/N^alpha + B/n^beta, with no parameter negative and no starting values.

    Its `A`, `alpha` and `beta` are the literature's names, not the cube's. It warns if the data
    cannot separate the parameters.

    Parameters
    ----------
    N, n, loss : arrays, columns or DataArrays
        Columns of one shape pair up, or N and n span a grid of losses. Losses that are NaN or 0
        are skipped. If `loss` has a `seed` dimension, its mean is fitted and whole seeds are
        resampled. Any other dimension that N and n lack must be selected.
    bootstrap : int
        The number of resamples.
    method : {"huber", "least_squares"}
        Minimise the sum of Huber(`delta`) over log residuals, or of plain squared residuals.
    delta : float
        Where Huber's loss turns from a square into a line.
    seed : int
        Of the resampling.
    confidence : float
        Of the intervals.
    tolerance : float
        How far the form may miss a run, as in `fit_exponent`.

    Returns
    -------
    ScalingLaw

    Examples
    --------
    >>> N, n = np.meshgrid(np.logspace(6, 9, 6), np.logspace(8, 11, 6))
    >>> law = fit_scaling_law(N, n, 1.7 + 400 / N**0.34 + 410 / n**0.28, bootstrap=0)
    >>> {name: round(value, 3) for name, value in law.params.items()}
    {'E': 1.7, 'A': 400.0, 'B': 410.0, 'alpha': 0.34, 'beta': 0.28}
    """
    robust = one_of("method", method, ("huber", "least_squares")) == "huber"
    count = whole_number("bootstrap", bootstrap, 0, 10**6)
    threshold = real_number("delta", delta, 1e-12, 1e12) if robust else None
    level = real_number("confidence", confidence, 0.01, 0.9999)
    tolerance = real_number("tolerance", tolerance, 1e-12, 1)
    N, n, losses, seeded, d = paired_runs(N, n, loss)
    problem = _Problem(N, n, np.nanmean(losses, axis=0), threshold)
    best, objective = problem.search(np.ones(len(N)))
    fits = _resample(problem, best, losses if seeded else None, count, np.random.default_rng(seed))
    doubts = _doubts(problem, best, losses)
    notes = [f"The data cannot separate the parameters: {doubt}." for doubt in doubts]
    if notes:
        warnings.warn(" ".join(notes), stacklevel=2)
    (misfit,), (form,), (reason,) = _outcome(problem, best, losses, level, tolerance)
    if len(losses) > 1 and form != HOLDS:
        notes.append(f"The form {'fails' if form == FAILS else 'is in doubt'}: {reason}.")
    elif form != HOLDS:
        notes.append(f"The form misses a run by {misfit:.1%}, which may be noise.")
    if seeded and len(losses) == 1:
        notes.append(f"{ONE_SEED.capitalize()}.")
    return ScalingLaw(
        params={name: float(value) for name, value in problem.named(best).items()},
        samples=pd.DataFrame(problem.named(fits)),
        confidence=level,
        objective=float(objective),
        extrapolation=_extrapolation(problem, N, n),
        separable=not doubts,
        form=form,
        misfit=float(misfit),
        notes=notes,
        ranges={name: (float(x.min()), float(x.max())) for name, x in extents(N, n).items()},
        d=d,
        runs=pd.DataFrame({"N": N, "n": n, "loss": np.nanmean(losses, axis=0)}),
    )
