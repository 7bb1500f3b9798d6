"""Further measures and `rfcube.fit` against plain SciPy, and the width that `predict` plans."""

import sys
from functools import partial

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import svds
from timing import data_file, fibre_of, options, race, weighted_problem, whole_process

import rfcube
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.measures.contract import evaluate
from rfcube.model.blas import serial_blas
from rfcube.model.embeddings import hashing

KS = np.array([1, 10])


def ours(name, counts, truth, widths, embedding="gaussian"):
    measure = BUILT_IN_MEASURES[name]
    grid = {"N": widths, **{axis.name: KS for axis in measure.family.axes}}
    with serial_blas:
        return evaluate(fibre_of(counts, truth, embedding), {measure: grid}).values[name]


def models(counts, widths):
    """Ω and Θ at each width, by a Cholesky solve."""
    omega = rfcube.embedding(counts.shape[0], widths[-1])
    X, Y = weighted_problem(counts, omega)
    targets = Y.T.tocsr()
    for width in widths:
        part = np.ascontiguousarray(X[:, :width])
        factor = linalg.cho_factor(linalg.blas.dsyrk(1.0, part.T), check_finite=False)
        theta = linalg.cho_solve(factor, (targets @ part).T, check_finite=False)
        yield np.ascontiguousarray(omega[:, :width]), theta


def loss_per_width(counts, truth, widths):
    """With no d × d array."""
    roots, targets, losses = np.sqrt(truth.sum(axis=1))[:, None], truth.T.tocsr(), []
    for omega, theta in models(counts, widths):
        spread = linalg.blas.dsyrk(1.0, (roots * omega).T)
        pulled = linalg.blas.dsymm(1.0, spread, theta) - 2 * (targets @ omega).T
        losses.append(1 + np.einsum("ij,ij", pulled, theta))
    return losses


def accuracy_per_width(counts, truth, widths):
    shares, accuracies = counts.toarray() / counts.sum(), []
    for omega, theta in models(counts, widths):
        scores = linalg.blas.dgemm(1.0, theta, omega.T, trans_a=True).T
        top = np.argpartition(scores, -KS, axis=1)[:, ::-1][:, : KS[-1]]
        accuracies.append(np.take_along_axis(shares, top, 1).sum(axis=0).cumsum()[KS - 1])
    return accuracies


def learned_per_width(counts, truth, widths):
    _, Y = weighted_problem(counts, np.empty((counts.shape[0], 0)))
    tops = (svds(Y, width, return_singular_vectors=False, rng=0) for width in widths)
    return [(Y.data**2).sum() - (values**2).sum() for values in tops]


def bucket_means(counts, N):
    """Ω of hashing and its Θ, both sparse."""
    columns, signs = hashing(d := counts.shape[0], N, 0).buckets(np.arange(d), N)
    omega = sparse.csr_array((signs, columns, np.arange(d + 1)), (d, N))
    totals = np.bincount(columns, counts.sum(axis=1), N)
    return omega, sparse.diags_array(1 / np.maximum(totals, 1)) @ (omega.T.tocsr() @ counts)


def hashed_loss_per_width(counts, truth, widths):
    losses = []
    for omega, theta in (bucket_means(counts, N) for N in widths):
        square = (omega.power(2).T @ truth.sum(axis=1)) @ theta.power(2).sum(axis=1)
        losses.append(1 + square - 2 * (omega.T.tocsr() @ truth).multiply(theta).sum())
    return losses


def against_each_width(counts, truth, widths, rounds):
    problem = counts, truth, widths
    for name, embedding, peer in [
        ("test_loss", "gaussian", loss_per_width),
        ("test_loss", "hashing", hashed_loss_per_width),
        ("accuracy", "gaussian", accuracy_per_width),
        ("learned_regret", "gaussian", learned_per_width),
    ]:
        seconds, values = race(
            {"ours": partial(ours, name, *problem, embedding), "peer": partial(peer, *problem)},
            1 if name == "learned_regret" else rounds,
        )
        np.testing.assert_allclose(values["ours"], values["peer"], rtol=1e-5)
        case, ratio = f"16 widths to {widths[-1]:,}", seconds["peer"] / seconds["ours"]
        print(f"{name}, {embedding}, {case}: {seconds['ours']:.2f} s, {ratio:.1f} ×")


def plain_fit(counts, N, fitter="ridge", embedding=None, intercept=False, ridge=0, steps=0):
    """Ω and Θ, as `rfcube.fit` takes these settings."""
    if embedding:
        return tuple(x.toarray() for x in bucket_means(counts, N))
    if fitter == "learned":
        roots, Y = weighted_problem(counts, np.ones((counts.shape[0], 1)))
        left, values, right = svds(Y, N, rng=0)
        return left / roots, values[:, None] * right
    omega = rfcube.embedding(counts.shape[0], N)
    X, Y = weighted_problem(
        counts, omega := np.pad(omega, [(0, 0), (int(intercept), 0)], constant_values=1)
    )
    gram, pulls = X.T @ X, (Y.T @ X).T
    if fitter == "descent":
        values, vectors = np.linalg.eigh(gram)
        return omega, (
            vectors * (1 - (1 - values / values[-1]) ** steps) / values
        ) @ vectors.T @ pulls
    return omega, np.linalg.inv(gram + np.diag([0] * intercept + [ridge] * N)) @ pulls


def one_model(counts, N, rounds):
    for settings in [
        {"ridge": 1e-5},
        {"ridge": 1e-5, "intercept": True},
        {"fitter": "descent", "steps": 100},
        {"embedding": "hashing"},
        {"fitter": "learned"},
    ]:
        both = {x.__name__: partial(x, counts, N, **settings) for x in (rfcube.fit, plain_fit)}
        seconds, found = race(both, 1 if "learned" in settings.values() else rounds)
        (omega, theta), scores = found["plain_fit"], found["fit"].word_scores(np.arange(50))
        np.testing.assert_allclose(scores, omega[:50] @ theta, atol=1e-6)
        case, ratio = f"d = {counts.shape[0]:,}, N = {N}", seconds["plain_fit"] / seconds["fit"]
        print(f"fit, {case}, {settings}: {seconds['fit']:.2f} s, {ratio:.2f} ×", flush=True)


def planner(name, file, tokenizer, targets):
    corpus = rfcube.read_corpus(file, tokenizer)
    arguments = "predict", file, f"--tokenizer={tokenizer}", f"--relative-regret={targets[0]}"
    seconds = [whole_process(sys.executable, "-m", "rfcube", *arguments)[0] for _ in range(3)]
    found = rfcube.predict(corpus, relative_regret=targets, verify=4)
    misses = found["measured_relative_regret"] / targets - 1
    listed = ", ".join(f"{x:+.2%} at N = {N:,}" for x, N in zip(misses, found["N"], strict=True))
    print(f"predict, {name}: {np.median(seconds):.2f} s; four fits' mean is off by {listed}")


if __name__ == "__main__":
    quick = options(__doc__).quick
    train, test = (data_file(f"wikitext-2/wiki.{part}.tokens") for part in ("train", "test"))
    d, corpus = 128 if quick else 4096, rfcube.read_corpus(train)
    held_out = corpus.counts_of(rfcube.read_corpus(test), d, "merge")
    widths = np.arange(1, 17) * d // 64
    against_each_width(corpus.counts(d), held_out / held_out.sum(), widths, 1 if quick else 3)
    for d, N in [(100, 5)] if quick else [(2300, 60), (23_000, 200)]:
        one_model(corpus.counts(d), N, 1 if quick else 3)
    planner("WikiText-2", train, "whitespace", [0.95] if quick else [0.75, 0.65, 0.55])
    if not quick:  # it needs a download
        web = data_file("openwebtext-1000.jsonl.zst")
        planner("web sample", web, "openai-community/gpt2", [0.73, 0.65, 0.58])
