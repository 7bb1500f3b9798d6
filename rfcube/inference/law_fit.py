"""α and A fitted through the finite-size law, which finite d does not bias as it does a slope."""

import json
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, real_number
from rfcube.inference import TOLERANCE
from rfcube.inference.estimates import ENDS, with_best
from rfcube.inference.exponents import fit_exponent
from rfcube.inference.optimiser import minimise, newton_step, sensitivity
from rfcube.inference.residuals import (
    FAILS,
    OUTCOME_TITLES,
    UNDECIDED,
    Outcome,
    allowed_miss,
    judge_form,
)
from rfcube.inference.seeds import (
    as_array,
    axis_of,
    for_each_slice,
    jackknife_margin,
    jackknife_means,
)
from rfcube.inference.slices import slices_by_width
from rfcube.laws import averaged_law
from rfcube.query.cells import slice_keys, table
from rfcube.query.described import record_of
from rfcube.schema import ASSUMPTIONS, NOT_GAUSSIAN, Point

PAPER_S_MODEL = "iid_embedding", "no_intercept", "zipf_marginal", "constant_collision"
_TITLES = {
    "fitted_alpha": "fitted Zipf exponent",
    "fitted_alpha_low": "lower end of the interval of alpha",
    "fitted_alpha_high": "upper end of the interval of alpha",
    "A": "fitted collision probability",
    "A_low": "lower end of the interval of A",
    "A_high": "upper end of the interval of A",
    "residual": "root mean square of the log residuals",
    "seeds": "seeds with data",
    **OUTCOME_TITLES,
}
NEEDED = ["regret", "law_averaged"]  # by `exponents_of`
_STARTS = np.array([0.25, 0.5, 0.75, 1, 1.3, 1.7, 2.2, 3, 4])
_BOUNDS = np.array([0, 1e-9]), np.array([15, 1])


def small_width_error(N: Any, alpha: Any) -> Any:
    """About how far, relatively, the laws run below the true mean: 4% at N = 10 for α = 2."""
    return 0.1 * alpha**2 / N


def _weights(values: np.ndarray, N: np.ndarray) -> np.ndarray:
    """Inverse variances of the log means. Few seeds make a variance wild, so neighbours pool."""
    known = np.isfinite(logs := np.log(values))
    count, logs = known.sum(axis=0), np.where(known, logs, 0)
    squares = (known * (logs - logs.sum(axis=0) / count.clip(1)) ** 2).sum(axis=0)
    if not squares[used := count > 0].all():
        return count * N**2 / (N**2).mean()  # about how the variance falls
    levels, window = np.zeros(len(N)), np.ones(3)
    levels[used] = np.log(squares[used] / (count[used] - 1))
    pooled = np.convolve(levels, window, "same") / np.convolve(used, window, "same").clip(1)
    return count * np.exp(np.where(used, pooled[used].min() - pooled, 0))


@lru_cache(256)  # slices share their starts, and a report fits some of them twice
def _terms(d: float, n: float, N: tuple[float, ...], *alphas: float) -> np.ndarray:
    """The law at A = 1 and at A = 0, between which it is linear."""
    ends = np.array([1, 0]).reshape(2, 1, 1)
    return averaged_law(d, n, N, np.array(alphas)[:, None], ends, refined=True) + 1e-300


def _fit_slice(
    values: np.ndarray,
    d: float,
    n: float,
    gaussian: bool,
    N: np.ndarray,
    level: float,
    tolerance: float,
) -> list[Any]:
    points = np.flatnonzero((values > 0).any(axis=0) & (N > 0))
    points = points[np.argsort(N[points])]
    values, N = np.where(values > 0, values, np.nan)[:, points], N[points]
    values = values[np.isfinite(values).any(axis=1)]
    no_fit = [*[np.nan] * 7, len(values), np.nan]
    if len(np.unique(N)) < 3:
        return [*no_fit, "", ""]
    means, without = (np.log(mean[0]) for mean in jackknife_means(values[None]))
    weights = _weights(values, N)

    terms = partial(_terms, d, n, tuple(N))

    def model(parameters: np.ndarray, which: Any = None) -> tuple[np.ndarray, np.ndarray]:
        ((alpha, A),) = parameters
        bias, variance = terms(alpha, alpha + 1e-6)
        law = A * bias + (1 - A) * variance
        slopes = np.log(law[1] / law[0]) / 1e-6, (bias - variance)[0] / law[0]
        return (np.log(law[0]) - means)[None], np.array([slopes])

    bias, variance = terms(*_STARTS)
    shares = np.geomspace(1e-5, 1, 60)[:, None, None]
    misfit = (np.log(shares * bias + (1 - shares) * variance) - means) ** 2 @ weights
    share, start = np.unravel_index(misfit.argmin(), misfit.shape)
    guess = np.array([[_STARTS[start], shares.flat[share]]])
    best = minimise(model, guess, weights[None], bounds=_BOUNDS, tolerance=1e-8, steps=40)[0]
    residuals, jacobian = model(best)
    if np.abs(residuals).max() > 100:
        return [*no_fit, FAILS, "it is 0 at a width where the regret is not"]

    def shift(change: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Where the optimum goes when the log means change. The law is linear over so little."""
        gradient = jacobian @ (weights * (residuals[0] - np.nan_to_num(change)))
        return newton_step(jacobian, weights[None], gradient, 1e-12)[0]

    margin = np.full(2, np.nan)
    if len(values) > 1:
        others = (np.delete(values, seed, axis=0) for seed in range(len(values)))
        moves = [shift(w - means, _weights(o, N)) for w, o in zip(without, others, strict=True)]
        margin = jackknife_margin(np.transpose(moves), np.ones((2, len(values)), bool), level)
        if not gaussian:  # the next order then differs, by about its own size
            margin += np.abs(shift(-small_width_error(N, best[0, 0]), weights))
    ends = np.clip([best[0], best[0] - margin, best[0] + margin], *_BOUNDS)
    changes = np.nan_to_num(without - means)[None]
    changes -= changes @ sensitivity(jacobian, weights[None]).transpose(0, 2, 1) @ jacobian
    allowed = allowed_miss(np.exp(means)[None], tolerance)
    outcome = judge_form(residuals, changes, np.isfinite(values)[None], allowed, level)
    return [*ends.T.ravel(), np.sqrt(np.mean(residuals**2)), len(values), *(x[0] for x in outcome)]


def _fit(values: np.ndarray, *of_slices: np.ndarray, **settings: Any) -> list[Any]:
    fits = [_fit_slice(*one, **settings) for one in zip(values, *of_slices, strict=True)]
    return list(zip(*fits, strict=True))


def fit_law(regret: Any, confidence: float = 0.95, *, tolerance: float = TOLERANCE) -> xr.Dataset:
    """Fit α and A of the refined `laws.averaged_law` along N, for every other slice at once.

    It fits log mean regret, weighted by the inverse variance of log regret over seeds.

    Parameters
    ----------
    regret : DataArray with the coordinates d, n and N, or a cube
    confidence : float
        Of the intervals, which are a jackknife over whole seeds. For a dataset whose Ω is not
        Gaussian they are widened by what the law's own error at small N could do.
    tolerance : float
        How far the law may miss a point, as in `fit_exponent`.

    Returns
    -------
    xarray.Dataset
        `fitted_alpha` and `A`, each with `_low` and `_high`; `residual` and `seeds`; and `form`,
        `note` and `misfit`, which say whether the law holds, as in `fit_exponent`.
    """
    regret = as_array(regret)
    dim, N = axis_of(regret, "N")
    if any(name not in regret.coords or dim in regret[name].dims for name in ("d", "n")):
        raise RfcubeError("the law needs the coordinates d and n, constant along N")
    level = real_number("confidence", confidence, 0.01, 0.9999)
    fit = partial(_fit, N=N, level=level, tolerance=real_number("tolerance", tolerance, 1e-12, 1))
    method = f"weighted fit of the refined law_averaged; {level:.0%} jackknife over seeds"
    labels = regret.coords.get("dataset", xr.DataArray(""))
    gaussian = ~labels.isin(json.loads(labels.attrs.get(NOT_GAUSSIAN, "[]")) or [None])
    coordinates = regret["d"], regret["n"], gaussian
    return for_each_slice(fit, regret, dim, _TITLES, *coordinates, method=method)


def described_as(values: xr.DataArray, cube: xr.Dataset) -> xr.DataArray:
    """Slices of a cube's table, with what that cube's axis says of its datasets."""
    return values.assign_coords(dataset=values["dataset"].assign_attrs(cube["dataset"].attrs))


def _at_own_parameters(
    regret: xr.DataArray, law: xr.DataArray, confidence: float, tolerance: float
) -> Outcome:
    """Whether the stored law holds, with nothing fitted. Two free parameters hide much."""
    (means, without), (predicted, others) = (jackknife_means(x.values) for x in (regret, law))
    with np.errstate(all="ignore"):
        residuals = np.log(predicted / means)
        changes = np.nan_to_num(np.log(others / without) - residuals[:, None], posinf=0, neginf=0)
        allowed = tolerance + small_width_error(regret["N"].values, regret["alpha"].values[:, None])
    return judge_form(residuals, changes, regret.notnull().values, allowed, confidence)


def _three_fits(
    cube: xr.Dataset, regret: xr.DataArray, law: xr.DataArray, confidence: float, tolerance: float
) -> dict[str, np.ndarray]:
    """The columns of `compare_exponents` for these slices, up to the choice among the fits."""
    regret = regret.where(regret > 0)
    law, has_law = law.where(regret.notnull()), law.notnull().any(["seed", "N"])
    columns = {"predicted": np.maximum(regret["alpha"].values - 1, 0)}
    for name in ("slope", "offset"):
        along = partial(fit_exponent, offset=name == "offset")
        fit = along(regret, confidence=confidence, tolerance=tolerance)
        outcome = Outcome(*(fit[part].values for part in Outcome._fields))
        if name == "offset":  # no regret is negative; the offset is real if the plain slope fails
            below, real = fit["offset"].values < 0, columns["slope_form"] == FAILS
            outcome.overrule(below & real, FAILS, "it levels off below 0")
            outcome.overrule(below, UNDECIDED, "it levels off below 0, which may be noise")
        columns |= {name + end: fit[f"exponent{end}"].values for end in ENDS}
        columns[f"{name}_expected"] = along(law)["exponent"].values
        columns |= {f"{name}_form": outcome.form, f"{name}_note": outcome.note}
    seeds = fit["seeds"].fillna(0).values.astype(int)
    fit = fit_law(regret.where(has_law), confidence, tolerance=tolerance)
    outcome = Outcome(*(fit[part].values for part in Outcome._fields))
    own = _at_own_parameters(regret, law, confidence, tolerance)
    for at in np.flatnonzero(own.form == FAILS):
        where = np.arange(len(seeds)) == at
        outcome.overrule(where, FAILS, f"at the data's own α and A {own.note[at]}")
    breaks = [record_of(cube, label).get("breaks", []) for label in regret["dataset"].values]
    for key in PAPER_S_MODEL:
        broken = np.array([key in own for own in breaks])
        outcome.overrule(broken, FAILS, f"the law needs {ASSUMPTIONS[key]}")
    outcome.note[~has_law.values] = (
        "it has no value for this dataset, as for contexts of several words"
    )
    columns |= {f"law{end}": fit[f"fitted_alpha{end}"].values - 1 for end in ENDS}
    columns |= {"law_form": outcome.form, "law_note": outcome.note}
    return {
        **columns,
        "fitted_alpha": fit["fitted_alpha"].values,
        "A": fit["A"].values,
        "seeds": seeds,
    }


def exponents_of(
    cube: xr.Dataset, cells: pd.DataFrame, confidence: float = 0.95, tolerance: float = TOLERANCE
) -> pd.DataFrame:
    """`compare_exponents`, for a table of some of a cube's cells."""
    keys = [key for key in slice_keys(cells) if key != "N"]
    frames = [
        pd.DataFrame(
            {key: regret[key].values for key in keys}
            | _three_fits(cube, described_as(regret, cube), law, confidence, tolerance)
        )
        for regret, law in zip(*(slices_by_width(cells, keys, x) for x in NEEDED), strict=True)
    ]
    if not frames:
        return pd.DataFrame(columns=keys)
    return with_best(pd.concat(frames).sort_values(keys, ignore_index=True), keys)


def compare_exponents(
    cube: xr.Dataset, confidence: float = 0.95, *, tolerance: float = TOLERANCE
) -> pd.DataFrame:
    """Three fits along N for each slice of a cube, led by the one whose form holds.

    Parameters
    ----------
    cube : Dataset
        A cube or a selection from one. Each dimension but N and seed makes rows.
    confidence : float
        Of the intervals.
    tolerance : float
        How far a form may miss a point, as in `fit_exponent`.

    Returns
    -------
    pandas.DataFrame
        `best` is "law", "slope", "offset" or "none". Its `estimate`, with `_low` and `_high`, is
        α for the law and an exponent for the others, and is to be compared with `expected`. `note`
        says why a fit was passed over.

        Then come the fits: `slope` is the plain log-log slope, `offset` the exponent with an offset
        fitted, and `law` is `fitted_alpha` − 1. Each has `_low`, `_high`, `_form` and `_note`.
        `slope_expected` and `offset_expected` are the same fits to `law_averaged`. `predicted` is
        the exponent as d → ∞: α − 1, or 0 for α ≤ 1.
    """
    needed = {*NEEDED, *Point._fields, "N", "seed"}
    if not isinstance(cube, xr.Dataset) or not needed <= set(cube.variables):
        raise RfcubeError(
            f"compare_exponents needs a cube that still has {', '.join(sorted(needed))}"
        )
    return exponents_of(cube, table(cube[NEEDED]), confidence, tolerance)
