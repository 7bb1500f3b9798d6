"""`regret_curve` on WikiText-2: against a solve per width, the `gemm` rate and its memory bound."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import linalg
from timing import data_file, fit_flops, gemm_rate, options, race, weighted_problem

import rfcube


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
        np.testing.assert_allclose(curves[name], curves["rfcube"], rtol=1e-9)
        print(f"  {name:<26}{taken:8.3f} s {taken / seconds['rfcube']:6.1f} ×")


def timed_fit(counts, width):
    """Seconds, and this process's peak resident bytes, as Linux counts them."""
    seconds, _ = race({"fit": lambda: rfcube.regret_curve(counts, [width], device="cpu")}, 1)
    status = Path("/proc/self/status").read_text()
    return seconds["fit"], 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def against_the_machine(name, counts, width, rate, allowance):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, peak = fresh.submit(timed_fit, counts, width).result()
    seen = np.count_nonzero(counts.sum(axis=1))
    bound = allowance * (1.25 * 8 * (seen * width + width**2) + 0.5e9)
    print(
        f"{name}, S = {seen:,}, N = {width:,}: {seconds:.1f} s, "
        f"{fit_flops(seen, width) / seconds / rate:.0%} of gemm; "
        f"peak {peak / 1e9:.2f} GB, bound {bound / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    shrink = 16 if options(__doc__).quick else 1
    corpus = rfcube.read_corpus(data_file("wikitext-2/wiki.train.tokens"))
    against_peers(corpus.counts(2048 // shrink), 1024 // shrink, rounds=1 if shrink > 1 else 7)
    rate = gemm_rate(4096 // shrink)
    print(f"gemm: {rate / 1e9:.1f} Gflop/s")
    against_the_machine("WikiText-2", corpus.counts("all"), 4096 // shrink, rate, 1)
    steep = rfcube.sample(d=8000 // shrink, n=10**15, alpha=4.0)
    against_the_machine("α = 4", steep, 4096 // shrink, rate, 2)
