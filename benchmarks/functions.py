"""The functions that need no cube, each beside plain NumPy and SciPy, at sizes tenfold apart."""

from functools import partial

import numpy as np
from scipy import integrate, linalg, optimize, sparse, stats
from timing import options, race, weighted_problem

import rfcube
from rfcube import laws
from rfcube.data.synthetic import zipf_probabilities

ALPHA, A, N = 1.3, 0.1, 200


def root(excess):
    return np.exp(optimize.brentq(lambda x: excess(np.exp(x)), -30, 7, xtol=1e-12))


def plain_nu(p, widths):
    return np.array([root(lambda nu, N=N: (p / (p + nu)).sum() - N) for N in widths])


def plain_sample(d, n):
    rng = np.random.default_rng(0)
    rows = rng.multinomial(rng.multinomial(n, zipf_probabilities(d, ALPHA)), np.full(10, A))
    words = rng.integers(d, size=rows.size)  # it does not even make them distinct
    counts = sparse.csr_array((rows.ravel(), words, 10 * np.arange(d + 1)), (d, d))
    counts.sum_duplicates()
    return counts


def plain_zipf_rows(d, n):
    rng, p = np.random.default_rng(0), zipf_probabilities(d, 1.0)
    ends, rows = p[:-1].cumsum(), []
    for total in rng.multinomial(n, p):
        if total >= d:
            counts = (counts := rng.multinomial(total, p))[counts > 0]
        else:
            counts = np.unique(ends.searchsorted(np.sort(rng.random(total))), return_counts=True)[1]
        rows.append((rng.permutation(counts), np.sort(rng.choice(d, len(counts), replace=False))))
    starts = np.cumsum([0, *(len(counts) for counts, _ in rows)])
    return sparse.csr_array((*map(np.concatenate, zip(*rows, strict=True)), starts), (d, d))


def plain_fit(counts, omega):
    X, Y = weighted_problem(counts, omega)
    return linalg.cho_solve(linalg.cho_factor(X.T @ X), (Y.T @ X).T, check_finite=False)


def plain_leverages(counts, omega):
    X = weighted_problem(counts, omega)[0]
    solved = linalg.solve_triangular(linalg.cholesky(X.T @ X), X.T, trans="T", check_finite=False)
    return np.einsum("ij,ij->j", solved, solved)


def plain_context_law(counts, widths):
    totals, squares = counts.sum(axis=1), counts.astype(float).power(2).sum(axis=1)
    p = totals / totals.sum()
    return [nu / (p + nu) @ (squares / totals / totals.sum()) for nu in plain_nu(p, widths)]


def plain_averaged_law(d, n, widths):
    means, c = n * zipf_probabilities(d, ALPHA), np.arange(1, 2 * n)
    contexts = stats.poisson.pmf(c, means[:, None]).sum(axis=0)
    mu = np.array([root(lambda mu, N=N: contexts @ (c / (c + mu)) - N) for N in widths])
    return (A * widths * mu + (1 - A) * (contexts.sum() - widths)) / n


def plain_rho(psi):
    return root(lambda rho: integrate.quad(lambda u: 1 / (1 + rho * u**ALPHA), 0, 1)[0] - psi)


def cases(d):
    """By name: rfcube's call, the plain one, and whether they give the same numbers."""
    n, p = 10**15, zipf_probabilities(d, ALPHA)
    counts, widths = rfcube.sample(d, n, ALPHA), np.geomspace(2, N, 16).round()
    model, some, psi = rfcube.fit(counts, N), np.arange(200), np.linspace(0.05, 0.9, d // 200)

    def drawn():
        return np.random.default_rng(0).standard_normal((d, N))

    def ranked(scores):
        return np.argpartition(-scores, 5, axis=1)[:, :5]

    def spread():
        return A * widths * plain_nu(p, widths) + (1 - A) * (d - widths) / n

    return {
        "sample": (lambda: rfcube.sample(d, n, ALPHA), lambda: plain_sample(d, n), False),
        "embedding": (lambda: rfcube.embedding(d, N), drawn, False),
        "fit": (
            lambda: rfcube.fit(counts, N).theta,
            lambda: (drawn(), plain_fit(counts, model.omega))[1],
            True,
        ),
        "Fit.predict": (
            lambda: np.sort(model.predict(some, 5)),
            lambda: np.sort(ranked(model.omega[some] @ model.theta)),
            True,
        ),
        "leverages": (
            lambda: rfcube.leverages(counts, N),
            lambda: (drawn(), plain_leverages(counts, model.omega))[1],
            True,
        ),
        "fixed_point": (lambda: laws.fixed_point(p, widths), lambda: plain_nu(p, widths), True),
        "context_law": (
            lambda: laws.context_law(counts, widths),
            lambda: plain_context_law(counts, widths),
            True,
        ),
        "counts_law": (lambda: laws.counts_law(counts, widths), spread, True),
        "zipf_law": (lambda: laws.zipf_law(d, n, widths, ALPHA, A), spread, True),
        "averaged_law": (
            lambda: laws.averaged_law(d, 100, widths / 10, ALPHA, A),
            lambda: plain_averaged_law(d, 100, widths / 10),
            True,
        ),
        "proportional_rho": (
            lambda: laws.proportional_rho(ALPHA, psi),
            lambda: [plain_rho(x) for x in psi],
            True,
        ),
    }


def large_samples(d, many, n):
    """Zipf rows over d words, and the default rows over those and over `many`."""
    found = {
        "Zipf rows": (
            lambda: rfcube.sample(d, n, 1.0, rows="zipf"),
            partial(plain_zipf_rows, d, n),
            False,
        )
    }
    for size in (d, many):
        calls = partial(rfcube.sample, size, n, ALPHA), partial(plain_sample, size, n)
        found[f"d = {size:,}"] = (*calls, False)
    return found


def compare(title, contenders, rounds):
    print(title)
    for name, (ours, plain, same) in contenders.items():
        seconds, found = race({"ours": ours, "plain": plain}, rounds)
        if same:
            slack = 1e-8 * np.abs(found["plain"]).max()
            np.testing.assert_allclose(found["ours"], found["plain"], 1e-4, slack, err_msg=name)
        ratio = seconds["plain"] / seconds["ours"]
        print(f"  {name:<18}{seconds['ours']:8.4f} s {ratio:7.1f} × as fast", flush=True)


if __name__ == "__main__":
    quick = options(__doc__).quick
    for d in [400] if quick else [3000, 30_000, 300_000]:
        compare(f"d = {d:,}", cases(d), 1 if quick else 3)
    sizes = (400, 4000, 10**4) if quick else (50_257, 10**6, 10**8)
    compare(f"Samples of {sizes[2]:.0e} pairs", large_samples(*sizes), 1 if quick else 3)
