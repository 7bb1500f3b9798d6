"""`regret_curve` on awkward shapes, each beside its floor and beside the same fit in plain SciPy.

The peer also gets every width from one factorisation. The floor is the flops at the rate of
float64 `gemm`, plus NumPy's draw and SciPy's sparse product as if they used every core.
"""

import time
from contextlib import contextmanager

import numpy as np
from scipy import linalg, sparse
from timing import fit_flops, options, race

import rfcube
from rfcube.machine import gemm_rate
from rfcube.model.device import Device


def even(d):
    rng = np.random.default_rng(0)
    return sparse.csr_array((rng.random((d, d)) < 0.3) * rng.integers(1, 50, (d, d)))


def corpus_like(d):
    """Crowded among the frequent words, as a large corpus is."""
    ranks = np.arange(1, d + 1)
    return sparse.csr_array(np.random.default_rng(0).poisson(0.037 * d**2 / np.outer(ranks, ranks)))


# The counts at a given d; d and N; and whether a plain fit needs QR to keep its digits.
CASES = {
    "N = 16": (lambda d: rfcube.sample(d, 1e10, 1.0), 10**6, 16, False),
    "narrow, a tenth": (lambda d: rfcube.sample(d, 1e10, 1.0), 26_214, 256, False),
    "narrow": (lambda d: rfcube.sample(d, 1e10, 1.0), 262_144, 256, False),
    "a tenth of a million": (lambda d: rfcube.sample(d, 1e11, 1.0), 10**5, 1000, False),
    "a million": (lambda d: rfcube.sample(d, 1e11, 1.0), 10**6, 1000, False),
    "30% dense, evenly": (even, 8192, 1024, False),
    "30% dense, narrow": (even, 8192, 64, False),
    "30% dense, as a corpus": (corpus_like, 8192, 1024, False),
    "Zipf rows, n = 1e12": (lambda d: rfcube.sample(d, 1e12, 1.0, rows="zipf"), 6000, 1024, False),
    "α = 3": (lambda d: rfcube.sample(d, 1e15, 3.0), 60_000, 1024, True),
    "α = 4": (lambda d: rfcube.sample(d, 1e15, 4.0), 8000, 4096, True),
    "N = 0.99 S": (lambda d: rfcube.sample(d, 1e9, 1.0), 4000, 3960, False),
    "N = S − 1": (lambda d: rfcube.sample(d, 1e9, 1.0), 4000, 3999, True),
}


def plain_fit(counts, width, by_qr):
    """The regret at every width, and the seconds of each stage."""
    seconds = {}

    @contextmanager
    def stage(name):
        start = time.perf_counter()
        yield
        seconds[name] = seconds.get(name, 0) + time.perf_counter() - start

    with stage("draw"):
        np.random.default_rng(0).standard_normal((np.count_nonzero(np.diff(counts.indptr)), width))
    X = rfcube.embedding(counts.shape[0], width)  # so that the answers can be compared
    with stage("rest"):
        totals = counts.sum(axis=1).astype(float)
        X, Y = (X, counts) if totals.all() else (X[totals > 0], counts[totals > 0])
        totals, Y = totals[totals > 0], Y.astype(float)
        X *= np.sqrt(totals / totals.sum())[:, None]
        Y.data *= np.repeat((totals * totals.sum()) ** -0.5, np.diff(Y.indptr))
        if by_qr:
            X = linalg.qr(X, mode="economic", overwrite_a=True, check_finite=False)[0]
        else:
            factor = linalg.cholesky(linalg.blas.dsyrk(1.0, X.T), check_finite=False)
    dense = Y.nnz > Y.shape[0] * Y.shape[1] / 10
    with stage("rest" if dense else "sparse"):
        moments = ((Y.toarray() if dense else Y).T @ X).T
    with stage("rest"):
        if not by_qr:
            moments = linalg.blas.dtrsm(1.0, factor, moments, trans_a=1, overwrite_b=True)
        return Y.data @ Y.data - np.einsum("ij,ij->i", moments, moments).cumsum(), seconds


def compare(name, counts, width, by_qr, rate, rounds):
    ours, plain = [], []
    for _ in range(rounds):
        expected, stages = plain_fit(counts, width, by_qr)
        widths = np.arange(1, width + 1)
        seconds, curves = race(
            {"ours": lambda N=widths: rfcube.regret_curve(counts, N, device="cpu")}, 1
        )
        ours, plain = [*ours, seconds["ours"]], [*plain, stages]
    np.testing.assert_allclose(curves["ours"], expected, rtol=1e-6, atol=1e-12 * expected[0])
    taken, stages = min(ours), {key: min(run[key] for run in plain) for key in stages}
    seen, words = np.count_nonzero(np.diff(counts.indptr)), counts.shape[1]
    flops = fit_flops(seen, width) + 2 * seen * words * width * ("sparse" not in stages)
    floor = flops / rate + (stages["draw"] + stages.get("sparse", 0)) / Device().threads
    print(
        f"{name:<24}S = {seen:>9,}, N = {width:>5,}: {taken:6.2f} s, {taken / floor:4.1f} × "
        f"the floor, {sum(stages.values()) / taken:4.1f} × as fast as SciPy",
        flush=True,
    )


def tiny(d, width, rounds):
    """A fit so small that only the number of calls matters."""
    counts, widths, ours = rfcube.sample(d, 10**6, 1.0), np.arange(1, width + 1), []
    runs = [plain_fit(counts, width, False) for _ in range(rounds)]
    for _ in range(rounds):
        start, curve = time.perf_counter(), rfcube.regret_curve(counts, widths, device="cpu")
        ours.append(time.perf_counter() - start)
    np.testing.assert_allclose(curve, runs[0][0], rtol=1e-6)
    taken, peer = np.median(ours), np.median([sum(stages.values()) for _, stages in runs])
    print(f"{d} × {d}, N = {width}: {taken * 1e6:.0f} µs, {peer / taken:.1f} × as fast as SciPy")


if __name__ == "__main__":
    shrink = 50 if options(__doc__).quick else 1
    rate = gemm_rate(4096 // shrink, np)
    print(f"gemm: {rate / 1e9:.1f} Gflop/s")
    tiny(80, 40, 1000 // shrink)
    for name, (make, d, width, by_qr) in CASES.items():
        rounds = 1 if shrink > 1 or d * width >= 10**9 else 3
        compare(name, make(d // shrink), max(1, width // shrink), by_qr, rate, rounds)
