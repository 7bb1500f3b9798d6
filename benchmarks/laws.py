"""The laws of the other measures on WikiText-2's whole vocabulary, against the fits they spare.

Fits with a ridge or with descent cost more than one least-squares `regret_curve` at the same
widths, so that stands in for them.
"""

import sys
from functools import partial

import numpy as np
from scipy import optimize, sparse
from timing import data_file, options, race, whole_process

import rfcube
from rfcube import laws
from rfcube.arrays import spans
from rfcube.counts import Contexts
from rfcube.topk import top_k_hits

quick = options(__doc__).quick
path = data_file("wikitext-2/wiki.train.tokens")
corpus, held_out = rfcube.read_corpus(path), rfcube.read_corpus(path.with_name("wiki.test.tokens"))
d, widest = (1000, 256) if quick else (corpus.types, 4096)
counts, test = corpus.counts(d), corpus.counts_of(held_out, d)
widths = np.geomspace(16, widest, 16).round().astype(int)
ridges, steps = np.append(0, np.geomspace(1e-8, 1e-2, 7)), 10 ** np.arange(16)

fit_seconds, fitted = race({"fit": lambda: rfcube.regret_curve(counts, widths)}, 1)
seconds, found = race(
    {
        "ridge law, 8 ridges": lambda: laws.ridge_laws(counts, widths, ridges, test).regret[:, 0],
        "descent law, 16 t": lambda: laws.descent_laws(counts, widths, steps, test).regret[:, -1],
    },
    1 if quick else 5,
)
print(f"d = {d:,}, 16 widths up to {widest:,}: one regret_curve takes {fit_seconds['fit']:.2f} s")
for name, taken in seconds.items():
    np.testing.assert_allclose(found[name][-1], fitted["fit"][-1], rtol=0.03)
    print(f"{name:24}{1e3 * taken:8.1f} ms {fit_seconds['fit'] / taken:8.0f}× faster")


def plain_law(intercept):
    """The test loss at each cell, by `brentq` and sums over all the contexts."""
    totals, joint = counts.sum(axis=1), test / test.sum()
    p, rows = totals / totals.sum(), sparse.diags_array(1 / totals) @ counts
    a, q, qb = rows.power(2).sum(axis=1), joint.sum(axis=1), rows.multiply(joint).sum(axis=1)

    def excess(log_nu, N, ridge):
        return (p / (p + np.exp(log_nu))).sum() + ridge * len(p) / np.exp(log_nu) - N

    def loss(N, ridge):
        h = p / (p + np.exp(optimize.brentq(excess, -40, 20, (N, ridge))))
        along = square = agreed = 0
        if intercept:
            mean = h @ rows / h.sum()
            along, square, agreed = rows @ mean, mean @ mean, (1 - h) @ (joint @ mean)
        noise = h**2 @ (a - 2 * along + square) / (N - h @ h)
        norms = h**2 * a + 2 * h * (1 - h) * along + (1 - h) ** 2 * (square + noise)
        return 1 + q @ norms - 2 * (h @ qb + agreed)

    return [[loss(N, ridge) for ridge in ridges] for N in widths]


for intercept, law in enumerate([laws.ridge_laws, laws.intercept_laws]):
    both = {
        "law": partial(law, counts, widths, ridges, test),
        "plain": partial(plain_law, intercept),
    }
    seconds, found = race(both, 1 if quick else 3)
    np.testing.assert_allclose(found["law"].test_loss, found["plain"], rtol=1e-9)
    ratio = seconds["plain"] / seconds["law"]
    print(f"{law.__name__:24}{1e3 * seconds['law']:8.1f} ms {ratio:8.1f}× faster than plain sums")

d, widest = (300, 64) if quick else (4000, 1024)
small, widths = Contexts.of(rfcube.sample(d, 1e9, 1.0)), widest // 2 ** np.arange(7)[::-1]
seconds, _ = race(
    {
        "fit": lambda: rfcube.regret_curve(small, widths),
        "refined law": lambda: laws.refined_law(small, widths),
        "ridge law, 8 ridges": lambda: laws.ridge_laws(small, widths, ridges, small.counts),
        "descent law, 16 t": lambda: laws.descent_laws(small, widths, steps, small.counts),
    },
    1 if quick else 5,
)
fit = seconds.pop("fit")
print(f"Zipf, d = {d:,}, 7 widths up to {widest:,}: one regret_curve takes {fit:.3f} s")
for name, taken in seconds.items():
    print(f"{name:24}{1e3 * taken:8.1f} ms {taken / fit:8.1%} of it")


def score_the_fit(model, joint, ks):
    hits = 0
    for rows in spans(joint.shape[0], 256):
        pairs, scores = joint[rows].tocoo(), model.omega[rows] @ model.theta
        hits += top_k_hits(scores, (pairs.row, pairs.col, pairs.data), ks, np)
    return hits


for d, width in [(500, 64)] if quick else [(2000, 256), (20_000, 512)]:
    counts, joint = corpus.counts(d), corpus.counts_of(held_out, d) / held_out.tokens
    ks, rng = np.array([1, 10]), np.random.default_rng(0)
    both = {
        "law": partial(laws.accuracy_law, counts, width, ks, rng, joint),
        "fit": partial(score_the_fit, rfcube.fit(counts, width), joint, ks),
    }
    seconds, found = race(both, 1)
    np.testing.assert_allclose(found["law"][0], found["fit"], rtol=0.1 if quick else 0.03)
    print(
        f"accuracy law at d = {d:,}, N = {width}: {1e3 * seconds['law']:.0f} ms, "
        f"{seconds['law'] / seconds['fit']:.2f}× the time of scoring one fit"
    )

QUESTIONS = ["--budget 1e9", "--N 300 --n 1e8 --ridge 1e-6", "--relative-regret 0.8 --steps 1e4"]
for question in QUESTIONS[:1] if quick else [*QUESTIONS, "--N 75 150 300 --steps 100 --verify"]:
    seconds, _ = whole_process(sys.executable, "-m", "rfcube", "predict", path, *question.split())
    print(f"rfcube predict {question}, counts cached: {seconds:.2f} s")
