"""`fit_exponent` against xarray's `curvefit`, and `fit_scaling_law` against a grid of L-BFGS."""

from itertools import product

import numpy as np
import xarray as xr
from scipy import optimize, special
from timing import options, race

import rfcube


def against_curvefit(slices, rounds):
    rng, N = np.random.default_rng(0), np.geomspace(8, 2048, 16).round()
    exponents, noise = rng.uniform(0.2, 1.5, (slices, 1, 1)), rng.normal(size=(slices, 8, 16))
    values = (2 * N**-exponents + 0.01) * np.exp(0.005 * noise.cumsum(axis=2))
    values = xr.DataArray(values, {"N": N}, ("slice", "seed", "N"))

    def theirs():
        fits = values.mean("seed").curvefit("N", lambda x, a, b, c: a * x**-b + c)
        return fits.curvefit_coefficients.sel(param="b")

    seconds, found = race(
        {
            "the same loss": lambda: rfcube.fit_exponent(values, method="least_squares").exponent,
            "the default loss": lambda: rfcube.fit_exponent(values).exponent,
            "curvefit": theirs,
        },
        rounds,
    )
    np.testing.assert_allclose(found["the same loss"], found["curvefit"], rtol=1e-4)
    peer = seconds.pop("curvefit")
    for name, taken in seconds.items():
        print(f"{slices:,} slices, {name}, with intervals: {taken:.3f} s, {peer / taken:.1f} ×")


def usual_method(N, n, loss, resamples, stride):
    """L-BFGS with an exact gradient from each start of a grid, then a refit to each resample."""

    def objective(parameters, log_N, log_n, log_loss):
        a, b, e, alpha, beta = parameters
        terms = np.array([a - alpha * log_N, b - beta * log_n, np.full_like(log_N, e)])
        fitted = np.logaddexp.reduce(terms)
        pulls = np.exp(terms - fitted) * np.clip(fitted - log_loss, -1e-3, 1e-3)
        gradient = *pulls.sum(axis=1), -pulls[0] @ log_N, -pulls[1] @ log_n
        return special.huber(1e-3, fitted - log_loss).sum(), np.array(gradient)

    def solve(start, runs):
        return optimize.minimize(objective, start, tuple(runs), "L-BFGS-B", jac=True)

    logs, rng = np.log([N, n, loss]), np.random.default_rng(0)
    scales, powers = np.arange(0, 30, 5), np.arange(0, 2.5, 0.5)
    starts = list(product(scales, scales, np.arange(-1, 1.5, 0.5), powers, powers))[::stride]
    best = min((solve(start, logs) for start in starts), key=lambda fit: fit.fun)
    for _ in range(resamples):
        solve(best.x, logs[:, rng.integers(len(N), size=len(N))])
    return best.fun


def against_the_grid(resamples, stride):
    rng = np.random.default_rng(1)
    N, n = 10 ** rng.uniform(7.5, 10.2, 240), 10 ** rng.uniform(9, 11.5, 240)
    loss = (1.8 + 480 / N**0.35 + 2100 / n**0.37) * np.exp(0.005 * rng.standard_t(3, 240))
    seconds, objectives = race(
        {
            "ours": lambda: rfcube.fit_scaling_law(N, n, loss, resamples).objective,
            "usual": lambda: usual_method(N, n, loss, resamples, stride),
        },
        1,
    )
    assert objectives["ours"] <= objectives["usual"] * (1 + 1e-9)
    print(
        f"240 runs, {resamples:,} resamples: {seconds['ours']:.2f} s, "
        f"{seconds['usual'] / seconds['ours']:.1f} × L-BFGS; "
        f"objective {objectives['ours']:.10g} against {objectives['usual']:.10g}"
    )


if __name__ == "__main__":
    quick = options(__doc__).quick
    against_curvefit(*((20, 1) if quick else (1000, 7)))
    against_the_grid(*((10, 200) if quick else (4000, 1)))
