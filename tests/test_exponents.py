import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import huber

import rfcube
from rfcube import RfcubeError, fit_exponent, fit_scaling_law

WIDTHS = np.geomspace(16, 1024, 10).round()


def simulated(slices, seeds, offset, noise=0.02):
    """Noise is correlated along N and falls with it, as that of nested embeddings does."""
    rng, logs = np.random.default_rng(seeds), np.log(WIDTHS)
    sizes = noise * (WIDTHS / 16) ** -0.5
    covariance = np.exp(-np.abs(logs - logs[:, None]) / 1.5) * np.outer(sizes, sizes)
    values = (2 * WIDTHS**-0.5 + offset) * (
        1 + rng.multivariate_normal(0 * logs, covariance, (slices, seeds))
    )
    return xr.DataArray(values, {"N": WIDTHS}, ("trial", "seed", "N"))


@pytest.mark.parametrize("seeds", [4, 8, 32])
@pytest.mark.parametrize("offset", [0, 0.05])
def test_intervals_cover_the_truth(seeds, offset):
    fits = fit_exponent(simulated(2000, seeds, offset), offset=bool(offset))
    assert 0.92 <= ((fits.exponent_low < 0.5) & (fits.exponent_high > 0.5)).mean() <= 0.98


def test_the_fit_is_scipy_s():
    values = simulated(3, 4, -0.02, noise=0.1)
    fits = fit_exponent(values)
    for trial, means in enumerate(values.mean("seed").values):
        expected = optimize.least_squares(
            lambda p, y=means: np.log((p[0] * WIDTHS ** -p[1] + p[2]) / y),
            [2, 0.5, 0],
            xtol=1e-15,
            ftol=1e-15,
        ).x
        assert_allclose(
            [fits[k][trial] for k in ("prefactor", "exponent", "offset")], expected, 1e-6
        )


@pytest.mark.parametrize("method", ["log", "least_squares"])
@pytest.mark.parametrize("offset", [False, True])
def test_the_interval_is_that_of_refitting_without_each_seed(method, offset):
    N, noise = np.geomspace(8, 512, 9), np.random.default_rng(0).normal(0, 0.01, (6, 9))
    values = (2 * N**-0.6 + 0.05 * offset) * np.exp(noise.cumsum(axis=1))
    values = xr.DataArray(values, {"seed": range(6), "N": N})
    fit = rfcube.fit_exponent(values, offset=offset, method=method)
    others = xr.concat([values.drop_sel(seed=k).mean("seed") for k in range(6)], "without")
    refits = rfcube.fit_exponent(others, offset=offset, method=method).exponent
    margin = 2.570582 * np.sqrt(5 * refits.var())  # Student's t with 5 degrees of freedom
    assert_allclose(fit.exponent_high - fit.exponent, margin, rtol=0.02)


def test_nist_danwood_to_seven_digits(real_data):
    lines = (real_data / "nist-danwood.dat").read_text().splitlines()
    b1, b2 = (float(line.split()[4]) for line in lines[40:42])
    y, x = np.loadtxt(lines[60:66]).T
    fit = fit_exponent(xr.DataArray(y, {"x": x}), "x", offset=False, method="least_squares")
    assert_allclose([fit.prefactor, -fit.exponent], [b1, b2], rtol=1e-8)


@pytest.mark.parametrize(
    ("a", "b", "c"), [(5, 3, 1e-9), (-1, -0.4, 20), (3, 0.02, -2), (1e-12, 1, 0)]
)
def test_exact_curves_of_any_shape(a, b, c):
    fit = fit_exponent(xr.DataArray(a * WIDTHS**-b + c, {"N": WIDTHS}))
    assert_allclose([fit.prefactor, fit.exponent], [a, b], rtol=1e-6)


def test_empty_zero_and_sparse_slices_and_one_seed():
    values = simulated(4, 3, 0, noise=0)
    values[0, :, -1], values[0, :, 3], values[0, 1, 5] = 0, np.nan, np.nan
    values[1], values[2, :, 2:], values[3, 1:] = np.nan, np.nan, np.nan
    with dask.config.set(scheduler=lambda *args, **kwargs: 1 / 0):
        lazy = fit_exponent(values.chunk(trial=1, N=3))
    fits = lazy.compute()
    assert_allclose(fits.exponent, [0.5, np.nan, np.nan, 0.5], rtol=1e-8)
    assert fits.exponent_low.notnull().values.tolist() == [True, False, False, False]
    assert fits.note.values.tolist() == ["", "", "", "one seed gives no interval"]
    expected = np.where(np.isin(np.arange(10), [3, 9]), np.nan, 0.5)
    assert_allclose(fits.local_slope[0], expected)
    with pytest.raises(RfcubeError, match="not an axis"):
        fit_exponent(values, over="width")


def test_the_law_recovers_alpha_where_slopes_do_not(fill):
    alphas = np.array([0.5, 1.0, 1.25, 1.5, 2.5])
    widths = {"min": 16, "max": 512, "count": 6}
    cube = fill({"d": 8192, "n": 1e13, "N": widths, "alpha": alphas}, seeds=8)
    table = rfcube.compare_exponents(cube)
    assert_allclose(table.law + 1, alphas, atol=0.02)
    assert ((table.law_low + 1 <= alphas) & (alphas <= table.law_high + 1)).all()
    assert_allclose(table.A[:4], 0.1, rtol=0.03)
    assert_allclose(
        [table.slope[2:4], table.offset[2:4]], [[0.343, 0.547], [0.208, 0.487]], atol=0.03
    )
    alone = rfcube.fit_law(cube.sel(alpha=1.5, seed=0)).squeeze()
    assert_allclose([alone.fitted_alpha, alone.fitted_alpha_low], [1.5, np.nan], atol=0.05)


TRUTH = {"E": 1.8, "A": 480.0, "B": 2000.0, "alpha": 0.35, "beta": 0.37}


def runs(seed, count=120, noise=0.01, **changes):
    rng, (E, A, B, alpha, beta) = np.random.default_rng(seed), (TRUTH | changes).values()
    N, n = 10 ** rng.uniform(7.5, 10, count), 10 ** rng.uniform(9, 11.5, count)
    return N, n, (E + A / N**alpha + B / n**beta) * np.exp(noise * rng.standard_t(5, count))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["huber", "least_squares"])
def test_no_start_of_scipy_s_finds_a_lower_objective(seed, method):
    N, n, loss = runs(seed, alpha=0.2 + 0.1 * seed)

    def objective(E, A, B, alpha, beta):
        law = E + A / N**alpha + B / n**beta
        return (
            huber(1e-3, np.log(law / loss)).sum()
            if method == "huber"
            else ((law - loss) ** 2).sum() / 2
        )

    fit = fit_scaling_law(N, n, loss, bootstrap=0, method=method)
    assert_allclose(fit.objective, objective(**fit.params), rtol=1e-9)
    for start in [[0, a, b, 0.5, 0.5] for a in (5, 10) for b in (5, 10)]:
        bounds = [(-5, 2), (0, 30), (0, 30), (0, 2), (0, 2)]
        rival = optimize.minimize(lambda p: objective(*np.exp(p[:3]), *p[3:]), start, bounds=bounds)
        assert fit.objective <= rival.fun * (1 + 1e-9)


def test_bootstrap_errors_match_the_spread_over_experiments():
    fits = [fit_scaling_law(*runs(seed), bootstrap=40) for seed in range(80)]
    for name in ("E", "alpha", "beta"):
        spread = np.sqrt(np.mean([(fit.params[name] - TRUTH[name]) ** 2 for fit in fits]))
        assert_allclose(np.mean([fit.stderr[name] for fit in fits]), spread, rtol=0.35)


def test_no_floor_extrapolation_and_the_best_split():
    N, n, loss = runs(0, noise=0, E=0)
    fit = fit_scaling_law(N, n, loss, bootstrap=20)
    assert fit.params == pytest.approx(TRUTH | {"E": 0}, rel=1e-6, abs=1e-8)
    assert fit.separable
    grid = np.geomspace(1e6, 1e13, 100_001)
    assert_allclose(
        fit.best_split(1e20)["N"], grid[fit.predict(grid, 1e20 / grid).argmin()], rtol=1e-3
    )
    bent = fit_scaling_law(N, n, loss * np.where(N * n > np.quantile(N * n, 0.8), 1.25, 1), 0)
    assert_allclose(bent.extrapolation.relative_error, [-0.2] * 24, atol=1e-6)


@pytest.mark.parametrize(
    ("pairs", "message"), [(lambda N: 20 * N, "grow together"), (lambda N: 1e10, "n takes")]
)
def test_it_says_when_the_parameters_cannot_be_separated(pairs, message):
    N = np.geomspace(1e7, 1e10, 30)
    with pytest.warns(UserWarning, match=message):
        assert not fit_scaling_law(
            N, pairs(N), 1.8 + 480 / N**0.35 + 2000 / pairs(N) ** 0.37, 0
        ).separable


def test_a_cube_slice_resamples_whole_seeds(fill):
    cube = fill(
        {"d": 2000, "n": [1e6, 1e7, 1e8, 1e9], "N": [16, 32, 64, 128], "alpha": [1.5, 2]}, seeds=4
    )
    part = cube.rf.sel(alpha=2)
    fit = fit_scaling_law(part.N, part.n, part.regret * 1e-3 + 30 / part.n, bootstrap=100)
    assert_allclose([fit.params["alpha"], fit.params["beta"]], [1, 1], atol=0.1)
    assert 0 < fit.stderr["alpha"] < 0.1
    with pytest.raises(RfcubeError, match="several labels of alpha"):
        fit_scaling_law(cube.N, cube.n, cube.regret)


@pytest.mark.parametrize(
    ("loss", "message"),
    [([1, 2, 3], "one of each"), ([-1] * 6, "positive"), ([1, 1, 1, 1, 0, np.nan], "five runs")],
)
def test_a_wrong_table(loss, message):
    with pytest.raises(RfcubeError, match=message):
        fit_scaling_law(np.arange(1, 7), np.arange(1, 7), loss)
