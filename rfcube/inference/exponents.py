"""Power laws along one axis, with or without an offset."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import one_of, real_number
from rfcube.inference import TOLERANCE
from rfcube.inference.optimiser import minimise, sensitivity
from rfcube.inference.residuals import (
    FAILS,
    NO_SPARE_POINT,
    OUTCOME_TITLES,
    UNDECIDED,
    allowed_miss,
    judge_form,
)
from rfcube.inference.seeds import (
    as_array,
    axis_of,
    distinct_points,
    for_each_slice,
    jackknife_margin,
    jackknife_means,
)
from rfcube.inference.slices import slices_by_width

_TITLES = {
    "exponent": "b of a·x^−b + c",
    "exponent_low": "lower end of the exponent's interval",
    "exponent_high": "upper end of the exponent's interval",
    "prefactor": "a of a·x^−b + c",
    "offset": "c of a·x^−b + c",
    "residual": "root mean square of the residuals",
    "points": "points fitted",
    "seeds": "seeds with data",
    **OUTCOME_TITLES,
}


def _curve(parameters: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the curve at t in [0, 1], which is log x rescaled, and its derivatives.

    The parameters are the logs of its two ends and, with an offset, the exponent in t. Unlike a
    and c these stay well-conditioned, and finite as the exponent passes through 0.
    """
    first, last = parameters[:, :1], parameters[:, 1:2]
    if parameters.shape[1] == 2:
        return first + (last - first) * t, np.stack([1 - t, t], axis=1)
    rate = _rate(parameters)[:, None]
    decay, end = np.exp(-rate * t), np.exp(-rate)
    risen = (1 - decay) / (1 - end)
    slopes = np.empty((len(t), 3, t.shape[1]))
    slopes[:, 0], slopes[:, 1] = (decay - end) * (np.exp(first) / (1 - end)), risen * np.exp(last)
    slopes[:, 2] = (t * decay - risen * end) * ((np.exp(last) - np.exp(first)) / (1 - end))
    values = slopes[:, 0] + slopes[:, 1]
    slopes /= values[:, None]
    return np.log(values), slopes


def _rate(parameters: np.ndarray) -> np.ndarray:
    if parameters.shape[1] == 2:
        return parameters[:, 0] - parameters[:, 1]
    return np.where(np.abs(parameters[:, 2]) < 1e-5, 1e-5, parameters[:, 2])  # 0 is 0/0


def _solve(
    start: np.ndarray, t: np.ndarray, means: np.ndarray, logs: bool, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    usable = means > 0
    targets = np.where(usable, means, 1.0)
    targets = np.log(targets) if logs else targets

    def model(parameters: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fitted, slopes = _curve(parameters, t[which])
        if not logs:
            fitted = np.exp(fitted)
            slopes = slopes * fitted[:, None]
        return fitted - targets[which], slopes

    return minimise(model, start, 1.0 * usable, tolerance=tolerance)


def _linearised(
    best: np.ndarray, t: np.ndarray, means: np.ndarray, without: np.ndarray, logs: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log residuals; and how the rate and they move as each seed is left out, with no refit."""
    usable = means > 0
    fitted, slopes = _curve(best, t)
    slopes = (slopes if logs else slopes * np.exp(fitted)[:, None]) * usable[:, None]
    changes = np.log(without / means[:, None]) if logs else without - means[:, None]
    changes[~(np.isfinite(changes) & usable[:, None])] = 0
    moves = changes @ sensitivity(slopes, usable).transpose(0, 2, 1)
    rates = moves[..., 2] if best.shape[1] == 3 else moves[..., 0] - moves[..., 1]
    changes -= moves @ slopes
    residuals = np.where(usable, fitted - np.log(means), np.nan)
    return residuals, rates, changes if logs else changes / means[:, None]


def _fit(
    values: np.ndarray, x: np.ndarray, offset: bool, logs: bool, confidence: float, tolerance: float
) -> list[np.ndarray]:
    values = np.where((x > 0) & (values != 0), values, np.nan)
    means, without = jackknife_means(values)
    usable, log_x = means > 0, np.log(np.where(x > 0, x, 1))
    known = np.isfinite(values) & usable[:, None]
    used, spare = known.any(axis=2), distinct_points(usable, x) - (3 if offset else 2)
    low = np.where(usable, log_x, log_x.max()).min(axis=1, keepdims=True)
    span = np.where(usable, log_x - low, 0).max(axis=1, keepdims=True)
    span[spare < 0] = np.nan
    t = np.clip((log_x - low) / span, 0, 1)
    best, sums = _solve(np.zeros((len(t), 2)), t, means, True, 1e-6)
    if offset:
        best = np.column_stack([best, _rate(best)])
    best, sums = _solve(best, t, means, logs, 1e-11)
    best[spare < 0] = np.nan
    rate, (first, last) = _rate(best), np.exp(best[:, :2].T)
    exponent, points = rate / span[:, 0], usable.sum(axis=1)
    with np.errstate(all="ignore"):  # slices with no fit
        residuals, rates, replicates = _linearised(best, t, means, without, logs)
        height = (last - first) / np.expm1(-rate) if offset else first
        prefactor, residual = height * np.exp(exponent * low[:, 0]), np.sqrt(2 * sums / points)
    residual[np.isnan(exponent)] = np.nan
    margin = jackknife_margin(rates / span, used, confidence)
    interval = exponent - margin, exponent + margin
    outcome = judge_form(residuals, replicates, known, allowed_miss(means, tolerance), confidence)
    outcome.overrule(spare == 0, UNDECIDED, NO_SPARE_POINT)
    if offset:  # with a and b both negative the form fits a curve that falls ever faster
        falls = last < first
        outcome.overrule(falls & (interval[0] <= 0), UNDECIDED, "its exponent may be 0 or less")
        rising = np.fmax(exponent, interval[1]) < 0
        outcome.overrule(falls & rising, FAILS, "it falls ever faster: no decaying power law")
    fits = exponent, *interval, prefactor, first - height, residual, points, used.sum(axis=1)
    return [*fits, *outcome, _local_slopes(means, x)]


def _local_slopes(means: np.ndarray, x: np.ndarray) -> np.ndarray:
    """−Δ log y / Δ log x between each usable x's usable neighbours; one-sided at an end.

    Points with the same x count as one, at the mean of their logs.
    """
    order = np.argsort(x)
    sizes, starts = np.unique(x[order], return_index=True)
    logs = np.log(np.where(means > 0, means, 1))
    logs, repeats = (np.add.reduceat(y[:, order], starts, axis=1) for y in (logs, 1 * (means > 0)))
    usable, count = repeats > 0, len(sizes)
    own = np.broadcast_to(np.arange(count), usable.shape)
    before = np.roll(np.maximum.accumulate(np.where(usable, own, -1), axis=-1), 1, axis=-1)
    after = np.minimum.accumulate(np.where(usable, own, count)[..., ::-1], axis=-1)[..., ::-1]
    after = np.roll(after, -1, axis=-1)
    before = np.where((before >= 0) & (before < own), before, own)
    after = np.where((after < count) & (after > own), after, own)
    with np.errstate(all="ignore"):
        logs, log_x = logs / repeats, np.log(sizes)
        fall = np.take_along_axis(logs, before, -1) - np.take_along_axis(logs, after, -1)
        slopes = fall / (log_x[after] - log_x[before])
    return np.where(means > 0, slopes[:, np.searchsorted(sizes, x)], np.nan)


def fit_exponent(
    values: Any,
    over: str = "N",
    offset: bool = True,
    *,
    method: str = "log",
    confidence: float = 0.95,
    tolerance: float = TOLERANCE,
) -> xr.Dataset:
    """Fit a·x^−b + c to the mean over seeds along one axis, for every other slice at once.

    Empty and zero cells are skipped, and so is a mean below 0. A slice with too few points gives
    NaN. The result is lazy if `values` is.

    Parameters
    ----------
    values : DataArray, or a cube for its regret
    over : str
        The axis x, such as "N", "n" or "d".
    offset : bool
        Whether c is fitted, with either sign, or held at 0.
    method : {"log", "least_squares"}
        Whether the squared residuals are those of log y or of y.
    confidence : float
        Of the interval, which is a linearised jackknife over whole seeds. One seed gives none.
    tolerance : float
        How far the form may miss a point, as a share of its value or, if that is less, of the
        curve's whole fall.

    Returns
    -------
    xarray.Dataset
        `exponent` (b), `exponent_low`, `exponent_high`, `prefactor` (a), `offset` (c),
        `local_slope` at each x, `residual`, `points` and `seeds`. `form` is "holds", "fails" or
        "undecided", `note` says why, and `misfit` is the largest relative residual. The interval
        is the seeds' noise alone, so it says nothing of the data unless the form holds.

    Examples
    --------
    >>> N = xr.DataArray([8, 16, 32, 64], coords={"N": [8, 16, 32, 64]})
    >>> fit = fit_exponent(3 * N**-0.5 + 0.1)
    >>> [round(float(fit[name]), 6) for name in ("prefactor", "exponent", "offset")]
    [3.0, 0.5, 0.1]
    """
    values = as_array(values)
    dim, x = axis_of(values, over)
    logs = one_of("method", method, ("log", "least_squares")) == "log"
    level = real_number("confidence", confidence, 0.01, 0.9999)
    tolerance = real_number("tolerance", tolerance, 1e-12, 1)
    fit = partial(_fit, x=x, offset=offset, logs=logs, confidence=level, tolerance=tolerance)
    description = f"least squares on {'log ' * logs}mean; {level:.0%} jackknife over seeds"
    titles = {**_TITLES, "local_slope": f"−d log y / d log {over}"}
    return for_each_slice(fit, values, dim, titles, method=description, pointwise=["local_slope"])


def local_slopes(cells: pd.DataFrame) -> pd.DataFrame:
    """From a table of regrets, a row for each slice and width that has a `local_slope` along N."""
    frames = [
        fit_exponent(regret, offset=False)["local_slope"].to_dataframe().reset_index()
        for regret in slices_by_width(cells)
    ]
    return pd.concat(frames, ignore_index=True).dropna(subset="local_slope") if frames else cells
