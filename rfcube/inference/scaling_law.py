"""The joint scaling law E + A/N^alpha + B/n^beta, for a cube slice or any table of runs."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, one_of, real_number, whole_number
from rfcube.inference.optimiser import minimise
from rfcube.inference.seeds import ONE_SEED

NAMES = ("E", "A", "B", "alpha", "beta")
_BOUNDS = np.zeros(5), np.array([np.inf, np.inf, np.inf, 10, 10])
_EXPONENTS = np.geomspace(0.03, 3, 9)


@dataclass(frozen=True, eq=False)
class ScalingLaw:
    """A fitted E + A/N^alpha + B/n^beta.

    `A`, `alpha` and `beta` are the literature's names. They are not the cube's collision
    probability, Zipf exponent and width exponent.

    Attributes
    ----------
    params, stderr : dict
        For E, A, B, alpha and beta. Errors are the spread of `samples`, and NaN without them.
    samples : pandas.DataFrame
        The parameters of each bootstrap resample.
    objective : float
        The minimised sum: of Huber losses, or of half the squared residuals.
    extrapolation : pandas.DataFrame
        The fifth of the runs with the largest N·n, as predicted by a fit to the rest.
    separable : bool
        Whether the data can tell the parameters apart. If not, `notes` says why.
    """

    params: dict[str, float]
    stderr: dict[str, float]
    samples: pd.DataFrame
    objective: float
    extrapolation: pd.DataFrame
    separable: bool
    notes: list[str]

    def predict(self, N: Any, n: Any) -> Any:
        return _law(self.params, N, n)

    def best_split(self, budget: Any) -> dict[str, Any]:
        """The N and n of least loss with N·n = budget. For C flops of training, budget is C/6."""
        _, A, B, alpha, beta = self.params.values()
        if not A * alpha * B * beta > 0:
            raise RfcubeError("there is no best split: the loss does not fall with both N and n")
        N = np.exp(
            (np.log(alpha * A / (beta * B)) + beta * np.log(1.0 * np.asarray(budget)))
            / (alpha + beta)
        )
        return {"N": N, "n": budget / N, "loss": self.predict(N, budget / N)}

    def __repr__(self) -> str:
        lines = ["E + A/N^alpha + B/n^beta (the literature's names, not the cube's)"]
        lines += [f"  {key:<6}{self.params[key]:>12.6g} ± {self.stderr[key]:.2g}" for key in NAMES]
        if len(self.extrapolation):
            worst = self.extrapolation["relative_error"].abs().max()
            lines.append(f"Fitted without its largest runs, it misses them by at most {worst:.1%}.")
        return "\n".join(lines + self.notes)


def _law(params: dict[str, Any], N: Any, n: Any) -> Any:
    E, A, B, alpha, beta = params.values()
    return E + A * np.power(N, -alpha) + B * np.power(n, -beta)


class _Runs:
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


def _table(N: Any, n: Any, loss: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """N and n for each run, its loss for each seed, and whether the runs came with seeds."""
    seeded = isinstance(loss, xr.DataArray) and "seed" in loss.dims
    if all(isinstance(column, xr.DataArray) for column in (N, n, loss)):
        along = {*N.dims, *n.dims}
        loss, N, n = xr.broadcast(loss.compute(), N, n)
        for dim in {"dataset", "d", "alpha"} & set(loss.dims) - along:
            if loss.dropna(dim, how="all").sizes[dim] > 1:
                raise RfcubeError(f"the slice has several labels of {dim}: select one")
        N, n, loss = (x.transpose("seed", ...) if seeded else x for x in (N, n, loss))
    try:
        columns = np.broadcast_arrays(*(np.asarray(x, dtype=np.float64) for x in (N, n, loss)))
    except (ValueError, TypeError) as error:
        raise RfcubeError(
            f"N, n and loss must be numbers, one of each for a run: {error}"
        ) from None
    N, n, loss = (x.reshape(len(x) if seeded else 1, -1) for x in columns)
    loss = np.where(loss == 0, np.nan, loss)
    runs = ~np.isnan(loss).all(axis=0)
    N, n, loss = N[0, runs], n[0, runs], loss[~np.isnan(loss).all(axis=1)][:, runs]
    for name, column in (("N", N), ("n", n), ("loss", loss[~np.isnan(loss)])):
        if len(bad := column[~((column > 0) & np.isfinite(column))]):
            raise RfcubeError(f"{name} must be positive and finite, but holds {bad[0]}")
    if len(N) < len(NAMES):
        raise RfcubeError(f"five parameters need at least five runs with a loss, not {len(N)}")
    return N, n, loss, seeded


def _resample(runs: _Runs, best: Any, by_seed: Any, count: int, rng: np.random.Generator) -> Any:
    """Fits to resampled runs; or, where `by_seed` has each seed's losses, to resampled seeds."""
    units = len(runs.loss) if by_seed is None else len(by_seed)
    found = [np.empty((0, 5))]
    for done in range(0, count if units > 1 else 0, 256):
        weights = rng.multinomial(units, np.full(units, 1 / units), min(256, count - done))
        losses = runs.loss
        if by_seed is not None:
            seen = weights @ np.isfinite(by_seed)
            means = weights @ np.nan_to_num(by_seed) / runs.unit / np.maximum(seen, 1)
            # A bootstrap of few seeds spreads too little, by this power.
            spread = np.where(seen > 0, means / runs.loss, 1) ** np.sqrt(units / (units - 1))
            losses, weights = runs.loss * spread, seen > 0
        found.append(
            runs.solve(np.tile(best, (len(weights), 1)), losses, weights, tolerance=1e-6)[0]
        )
    return np.concatenate(found)


def _doubts(runs: _Runs, best: np.ndarray, samples: np.ndarray) -> list[str]:
    """Reasons why the data cannot separate the parameters."""
    doubts, scales, resampled = [], runs.named(best), runs.named(samples)
    for index, (size, term) in enumerate((("N", "A and alpha"), ("n", "B and beta"))):
        if len(np.unique(runs.sizes[index])) < 3:
            doubts.append(f"{size} takes fewer than three values, so {term} are not fixed")
        elif len(samples) > 1 and samples[:, 3 + index].std() > best[3 + index] / 2:
            doubts.append(f"{term} change by more than half from one resample to another")
        elif len(samples) > 1 and resampled[term[0]].std() > 10 * scales[term[0]]:
            doubts.append(f"{term[0]} changes more than tenfold from one resample to another")
    if not doubts and abs(np.corrcoef(runs.sizes)[0, 1]) > 0.9995:
        doubts.append("N and n grow together, so their two terms can trade places")
    strengths = np.linalg.svd(runs.model(best[None])[1][0], compute_uv=False)
    if not doubts and strengths[-1] < 1e-7 * strengths[0]:
        doubts.append("other parameters fit equally well: a term is absent, or as flat as E")
    return doubts


def _extrapolation(runs: _Runs, N: np.ndarray, n: np.ndarray) -> pd.DataFrame:
    largest = N * n > np.quantile(N * n, 0.8)
    largest &= (~largest).sum() > len(NAMES)
    table = pd.DataFrame({"N": N, "n": n, "loss": runs.loss * runs.unit})[largest]
    fitted = runs.named(runs.search(~largest)[0])
    table["predicted"] = _law(fitted, table["N"], table["n"])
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
) -> ScalingLaw:
    """Fit loss = E + A/N^alpha + B/n^beta, with no parameter negative and no starting values.

    Its `A`, `alpha` and `beta` are the literature's names, not the cube's. It warns if the data
    cannot separate the parameters.

    Parameters
    ----------
    N, n, loss : arrays, columns or DataArrays
        They broadcast. Losses that are NaN or 0 are skipped. If `loss` has a `seed` dimension,
        its mean is fitted and whole seeds are resampled.
    bootstrap : int
        The number of resamples.
    method : {"huber", "least_squares"}
        Minimise the sum of Huber(`delta`) over log residuals, or of plain squared residuals.
    seed : int
        Of the resampling.

    Examples
    --------
    >>> N, n = np.meshgrid(np.logspace(6, 9, 6), np.logspace(8, 11, 6))
    >>> law = fit_scaling_law(N, n, 1.7 + 400 / N**0.34 + 410 / n**0.28, bootstrap=0)
    >>> {name: round(value, 3) for name, value in law.params.items()}
    {'E': 1.7, 'A': 400.0, 'B': 410.0, 'alpha': 0.34, 'beta': 0.28}
    """
    robust = one_of("method", method, ("huber", "least_squares")) == "huber"
    count = whole_number("bootstrap", bootstrap, 0, 10**6)
    N, n, losses, seeded = _table(N, n, loss)
    threshold = real_number("delta", delta, 1e-12, 1e12) if robust else None
    runs = _Runs(N, n, np.nanmean(losses, axis=0), threshold)
    best, objective = runs.search(np.ones(len(N)))
    fits = _resample(runs, best, losses if seeded else None, count, np.random.default_rng(seed))
    samples, doubts = pd.DataFrame(runs.named(fits)), _doubts(runs, best, fits)
    notes = [f"The data cannot separate the parameters: {doubt}." for doubt in doubts]
    if notes:
        warnings.warn(" ".join(notes), stacklevel=2)
    if seeded and len(losses) == 1:
        notes.append(f"{ONE_SEED.capitalize()}.")
    params = {name: float(value) for name, value in runs.named(best).items()}
    stderr, extrapolation = samples.std().to_dict(), _extrapolation(runs, N, n)
    return ScalingLaw(params, stderr, samples, float(objective), extrapolation, not doubts, notes)
