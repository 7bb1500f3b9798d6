"""Checks the GPU against the CPU, then times it. Needs NumPy, SciPy, cloudpickle and CuPy."""

import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from timing import fit_flops, options, race, weighted_problem

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # a clone is enough

import rfcube
from rfcube.counts import Contexts
from rfcube.machine import gemm_rate
from rfcube.measures.built_in import BUILT_IN_MEASURES, FITTERS
from rfcube.measures.embedders import BUILT_IN_EMBEDDERS
from rfcube.model.gpu import gpu_problem, select_device
from rfcube.schema import Point

LABELS = {"k": [1, 5], "steps": [3, 20], "ridge": [1e-4], "rate": [0.01], "batch": [8]}


def check_against_cpu(d):
    repeated = rfcube.embedding(d, d // 2)
    repeated[:, -3] = repeated[:, 1]
    cases = [
        ("fast route", 1.0, 3 * d // 4, "gaussian", 2e-7),
        ("fast route, signs", 0.5, d // 2, "rademacher", 2e-7),
        ("fast route, uniform", 1.5, d // 2, "uniform", 2e-7),
        ("single precision", 1.0, 3 * d // 8, "gaussian", 2e-7),
        ("stable route", 4.0, d - 1, "gaussian", 1e-6),
        ("dependent columns", 1.0, d // 2, repeated, 2e-7),
    ]
    for name, alpha, width, embedding, tolerance in cases:
        arguments = rfcube.sample(d, 10**15, alpha), np.arange(width + 1), 0, embedding
        gpu, cpu = (rfcube.regret_curve(*arguments, device=on) for on in ("gpu", "cpu"))
        np.testing.assert_allclose(gpu, cpu, rtol=tolerance, err_msg=name)
        error = np.max(abs(gpu - cpu)[cpu > 0] / cpu[cpu > 0])
        print(f"{name:<22} agrees with the CPU to {error:.0e}")


def fitter_runs(fitter, d, widths, labels):
    """For each device, a function that computes all the fitter's scores on a new fibre."""
    counts, test = (rfcube.sample(d, 100 * d, 1.0, seed=seed) for seed in (0, 1))
    origin = SimpleNamespace(truth=lambda *fibre: (counts + test) / (200 * d))
    point, omega = Point("zipf", d, 100 * d, 1.0), BUILT_IN_EMBEDDERS["gaussian"]
    grids = {
        x: {"N": np.array(widths), **{a.name: np.array(labels[a.name]) for a in x.family.axes}}
        for x in BUILT_IN_MEASURES.values()
        if x.score and x.method.name == fitter.name and all(a.name in labels for a in x.family.axes)
    }

    def run(on):
        fibre = rfcube.Fibre(point, 0, Contexts.of(counts), origin, omega, False, select_device(on))
        return fitter.compute(fibre, grids).values

    return {on: partial(run, on) for on in ("gpu", "cpu")}


def check_every_fitter(d):
    """Each with every score. The softmax stops within a tolerance, so it may stop elsewhere."""
    for fitter in FITTERS:
        gpu, cpu = (run() for run in fitter_runs(fitter, d, [d // 16, d // 4], LABELS).values())
        tolerance = 1e-2 if fitter.name == "softmax" else 1e-5
        for name in cpu:
            np.testing.assert_allclose(
                gpu[name], cpu[name], tolerance, equal_nan=False, err_msg=name
            )
        print(f"{fitter.name or 'least squares':<22} agrees with the CPU in {len(cpu)} scores")


def time_against_gemm(cupy, d, widths):
    rate, counts = gemm_rate(widths[-1] // 2, cupy), rfcube.sample(d, 10**9, 1.0)
    print(f"gemm: {rate / 1e12:.2f} Tflop/s")
    for width in widths:
        seconds, _ = race({"fit": lambda N=width: rfcube.regret_curve(counts, N, device="gpu")}, 3)
        share = fit_flops(d, width) / seconds["fit"] / rate
        print(f"d = {d:,}, N = {width:,}: {seconds['fit']:.3f} s, {share:.0%} of gemm")


def time_against_lstsq(cupy, d):
    counts, omega = rfcube.sample(d, 10**9, 1.0), rfcube.embedding(d, d // 2)
    widths = np.arange(1, 17) * d // 32
    X, Y = weighted_problem(counts, omega)
    X, Y = cupy.asarray(X), cupy.asarray(Y.toarray())

    def per_width():
        thetas = (cupy.linalg.lstsq(X[:, :N], Y, rcond=None)[0] for N in widths.tolist())
        return [float(((X[:, : len(theta)] @ theta - Y) ** 2).sum()) for theta in thetas]

    seconds, curves = race(
        {"ours": lambda: rfcube.regret_curve(counts, widths, device="gpu"), "lstsq": per_width}, 1
    )
    np.testing.assert_allclose(curves["ours"], curves["lstsq"], rtol=2e-7)
    print(f"d = {d:,}, 16 widths: {seconds['lstsq'] / seconds['ours']:.1f} × cupy.linalg.lstsq")


def main(shrink):
    if problem := gpu_problem():
        raise SystemExit(f"no GPU works: {problem}")
    import cupy

    check_against_cpu(3200 // shrink)
    check_every_fitter(2048 // shrink)
    time_against_gemm(cupy, 50_257 // shrink, [N // shrink for N in (1024, 4096, 16_384)])
    time_against_lstsq(cupy, 8192 // shrink)


if __name__ == "__main__":
    main(64 if options(__doc__).quick else 1)
