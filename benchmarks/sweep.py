"""`rfcube run` against xyzpy, on fits of real size and on tiny ones, and on one worker and two."""

import functools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import linalg
from timing import data_file, options, weighted_problem, whole_process

import rfcube


@functools.lru_cache(maxsize=1)
def problem(d, seed, widest):
    """Drawn once for all the widths that a worker takes in a row."""
    corpus = rfcube.read_corpus(data_file("wikitext-2/wiki.train.tokens"))
    X, Y = weighted_problem(corpus.counts(d), rfcube.embedding(d, widest, seed))
    return X, Y.T.tocsr()


def cholesky_cell(d, seed, N, widest):
    X, targets = problem(d, seed, widest)
    part = np.ascontiguousarray(X[:, :N])
    moments = (targets @ part).T
    factor = linalg.cho_factor(linalg.blas.dsyrk(1.0, part.T), check_finite=False)
    theta = linalg.cho_solve(factor, moments, check_finite=False)
    return (targets.data**2).sum() - np.einsum("ij,ij", theta, moments)


def empty_cell(d, seed, N, widest):
    return 1.0


def xyzpy_sweep(cell, combos, output):
    import sweep  # by name, so that each worker keeps its own cache
    import xyzpy

    start, constants = time.perf_counter(), {"widest": max(combos["N"])}
    grid = xyzpy.combo_runner_to_ds(
        getattr(sweep, cell), combos, "regret", constants=constants, num_workers=2, verbosity=0
    )
    np.savez(output, regret=grid.regret.values, seconds=time.perf_counter() - start)


def theirs(folder, cell, combos):
    arguments = json.dumps([cell, combos, str(output := folder / "xyzpy.npz")])
    seconds, _ = whole_process(sys.executable, __file__, "xyzpy", arguments, env=ONE_THREAD)
    return seconds, np.load(output)


def ours(folder, sweep, workers):
    study = Path(tempfile.mkdtemp(dir=folder)) / "study.toml"
    study.write_text("[[sweep]]\n" + "\n".join(f"{k} = {json.dumps(v)}" for k, v in sweep.items()))
    command = "run", study, f"--workers={workers}", "--device=cpu"
    return whole_process(sys.executable, "-m", "rfcube", *command)[0], study


def real_fits(folder, d, seeds):
    combos = {"d": [d], "seed": list(range(seeds)), "N": [k * d // 32 for k in range(1, 17)]}
    problem(d, 0, 1)  # both find the corpus counted
    seconds, study = ours(folder, {"dataset": "wikitext-2", "n": "all", **combos}, 2)
    peer, found = theirs(folder, "cholesky_cell", combos)
    regret = rfcube.open_cube(study.with_suffix(".zarr")).regret.squeeze().T
    np.testing.assert_allclose(regret, found["regret"][0], rtol=2e-7)
    print(f"d = {d:,}, {seeds} seeds of 16 widths: {seconds:.1f} s, {peer / seconds:.1f} × xyzpy")


def tiny_fits(folder, seeds):
    """What is added is the whole process less the same fibres in a bare loop, shared by 2."""
    from rfcube.run.fibres import compute

    combos = {"d": [32], "seed": list(range(seeds)), "N": list(range(1, 17))}
    sweep = {"dataset": "zipf", "alpha": 1.0, "n": 1000, **combos}
    plan, start = rfcube.plan({"sweep": [sweep]}, folder / "unused"), time.perf_counter()
    (result,) = compute(plan.jobs, [*plan.request.makers.values()], "cpu", 1)
    assert result.done["regret"].all()
    bare = time.perf_counter() - start
    seconds, peer = ours(folder, sweep, 2)[0], theirs(folder, "empty_cell", combos)[0]
    added, cells = seconds - bare / 2, 16 * seeds
    print(
        f"{cells:,} tiny cells: {seconds:.1f} s, of which fits {bare / 2:.1f}; adds "
        f"{added / cells * 1e6:.0f} µs a cell, {added / peer:.2f} × xyzpy's "
        f"{peer / cells * 1e6:.0f} µs"
    )


def two_workers(folder, d, seeds):
    sweep = {"dataset": "zipf", "alpha": 1.0, "d": d, "n": 10**7, "N": d // 4, "seeds": seeds}
    one, two = (ours(folder, sweep, workers)[0] for workers in (1, 2))
    print(f"{seeds} fibres at d = {d:,}: {two:.1f} s on two workers, {one / two:.2f} × one")


ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}

if __name__ == "__main__" and sys.argv[1:2] == ["xyzpy"]:
    xyzpy_sweep(*json.loads(sys.argv[2]))
elif __name__ == "__main__":
    quick = options(__doc__).quick
    os.environ["WIKITEXT_2_TRAIN"] = str(data_file("wikitext-2/wiki.train.tokens"))
    with tempfile.TemporaryDirectory() as scratch:
        real_fits(Path(scratch), *((64, 2) if quick else (4096, 6)))
        tiny_fits(Path(scratch), 4 if quick else 2500)
        two_workers(Path(scratch), *((40, 2) if quick else (4000, 160)))
