"""`regret_curve` on WikiText-2: against plain SciPy, the `gemm` rate and its memory bound."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import linalg
from shapes import plain_fit
from timing import data_file, fit_flops, options, race, weighted_problem

import rfcube
from rfcube.machine import gemm_rate


def cholesky_per_width(counts, omega, widths, solve):
    """With `solve`, find Θ as a Cholesky solve does. Without, stop after its first half."""
    X, Y = weighted_problem(counts, omega)
    targets, regrets = Y.T.tocsr(), []
    for width in widths:
        part = np.ascontiguousarray(X[:, :width])
        gram, moments = linalg.blas.dsyrk(1.0, part.T), (targets @ part).T
        factor = linalg.cholesky(gram, overwrite_a=True, check_finite=False)
        if solve:
            other = linalg.cho_solve((factor, False), moments, check_finite=False)
        else:
            moments = other = linalg.solve_triangular(
                factor, moments, trans="T", overwrite_b=True, check_finite=False
            )
        regrets.append((Y.data**2).sum() - np.einsum("ij,ij", other, moments))
    return regrets


def lstsq_per_width(counts, omega, widths):
    X, Y = weighted_problem(counts, omega)
    Y, regrets = Y.toarray(), []
    for width in widths:
        theta = linalg.lstsq(X[:, :width], Y, lapack_driver="gelsy", check_finite=False)[0]
        regrets.append(((linalg.blas.dgemm(1.0, X[:, :width], theta) - Y) ** 2).sum())
    return regrets


def against_peers(counts, width, rounds):
    omega, widths = rfcube.embedding(counts.shape[0], width), np.arange(1, 17) * width // 16
    problem = counts, omega, widths
    seconds, curves = race(
        {
            "rfcube": lambda: rfcube.regret_curve(counts, widths, embedding=omega, device="cpu"),
            "Cholesky solve per width": lambda: cholesky_per_width(*problem, solve=True),
            "the same, without Θ": lambda: cholesky_per_width(*problem, solve=False),
            "gelsy per width": lambda: lstsq_per_width(*problem),
        },
        rounds,
    )
    print(f"d = {counts.shape[0]:,}, 16 widths up to {width:,}, Ω given")
    for name, taken in seconds.items():
        np.testing.assert_allclose(curves[name], curves["rfcube"], rtol=2e-7)
        print(f"  {name:<26}{taken:8.3f} s {taken / seconds['rfcube']:6.1f} ×")


def timed_fit(counts, width, rounds, memory=None):
    """The best seconds, the regret, and this process's peak resident bytes as Linux counts them."""
    fit = {"fit": lambda: rfcube.regret_curve(counts, width, device="cpu", memory=memory)}
    runs = [race(fit, 1) for _ in range(rounds)]
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return min(seconds["fit"] for seconds, _ in runs), runs[0][1]["fit"], peak


def in_a_new_process(*call):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(*call).result()


def against_the_machine(name, counts, width, rate, rounds, steep=False):
    seconds, regret, peak = in_a_new_process(timed_fit, counts, width, rounds)
    seen = np.count_nonzero(counts.sum(axis=1))
    bound = 1.25 * ((8 if steep else 4) * seen * width + 8 * width**2) + 0.5e9
    print(
        f"{name}, S = {seen:,}, N = {width:,}: {seconds:.2f} s, "
        f"{fit_flops(seen, width) / seconds / rate:.0%} of gemm; "
        f"peak {peak / 1e9:.2f} GB, bound {bound / 1e9:.2f} GB",
        flush=True,
    )
    if not steep:
        curves, stages = zip(*(plain_fit(counts, width, False) for _ in range(rounds)), strict=True)
        peer, error = min(sum(run.values()) for run in stages), abs(regret / curves[0][-1] - 1)
        print(f"  {peer / seconds:.2f} × as fast as plain SciPy, and equal to it to {error:.0e}")
        assert error < 2e-7


if __name__ == "__main__":
    shrink = 16 if options(__doc__).quick else 1
    corpus = rfcube.read_corpus(data_file("wikitext-2/wiki.train.tokens"))
    against_peers(corpus.counts(2048 // shrink), 1024 // shrink, rounds=1 if shrink > 1 else 7)
    rate, whole = gemm_rate(4096 // shrink, np), corpus.counts("all" if shrink == 1 else 2000)
    print(f"gemm: {rate / 1e9:.1f} Gflop/s")
    against_the_machine("WikiText-2", whole, 4096 // shrink, rate, rounds=2)
    if shrink == 1:
        against_the_machine("WikiText-2", whole, 1024, rate, rounds=5)
    steep = rfcube.sample(d=8000 // shrink, n=10**15, alpha=4.0)
    against_the_machine("α = 4", steep, 4096 // shrink, rate, rounds=1, steep=True)
