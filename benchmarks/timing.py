"""What the benchmarks share. Needs only NumPy."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    return parser.parse_args()


def data_file(name):
    folder = os.environ.get("RFCUBE_TEST_DATA")
    if not folder:
        raise SystemExit("set RFCUBE_TEST_DATA to the folder of real corpora")
    return Path(folder).resolve() / name


def race(contenders, rounds):
    """Each contender's median seconds, and its result. They take turns, to share any noise."""
    times, results = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            time.sleep(0 if "--quick" in sys.argv else 0.2)  # until idle BLAS threads stop spinning
            start = time.perf_counter()
            results[name] = contender()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}, results


def fit_flops(seen, width):
    return 2 * seen * width**2 + width**3 / 3


def weighted_problem(counts, omega):
    """X, and Y as a sparse matrix, for the peers."""
    totals = counts.sum(axis=1).astype(float)
    seen = totals > 0
    X = np.sqrt(totals[seen] / totals.sum())[:, None] * omega[seen]
    return X, counts[seen].multiply((totals[seen] * totals.sum())[:, None] ** -0.5).tocsr()


def fibre_of(counts, truth=None, embedding="gaussian"):
    """What a worker would give a measure, for these counts and test pairs, at seed 0."""
    from rfcube.measures.embedders import BUILT_IN_EMBEDDERS
    from rfcube.model.device import Device
    from rfcube.schema import Point
    from rfcube.study.corpus_data import CorpusSampler
    from rfcube.study.samplers import FibreMaker

    point = Point("benchmark", counts.shape[1], int(counts.sum()), 1.0)
    sampler = CorpusSampler(counts, "merge", truth, True, False, point.n)
    maker = FibreMaker(sampler, embedding, BUILT_IN_EMBEDDERS[embedding], False)
    return maker.fibre(point, 0, Device())[0]


def whole_process(*command, env=None):
    """Wall seconds of a command, and the peak of the resident bytes of all its processes."""
    import psutil

    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, env={**os.environ, **(env or {})}, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            process.wait(0.1)
    if process.wait():
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak
