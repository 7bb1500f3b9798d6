"""Fits larger than memory: in passes, on small workers, and projected to a large cluster."""

import argparse
import contextlib
import logging
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from fit import in_a_new_process, timed_fit
from timing import fit_flops

import rfcube
from rfcube.model.device import Device
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.memory import block_bytes, resident_floats

PAIRS = 10**11


def in_passes(d, width):
    counts = rfcube.sample(d, PAIRS, 1.0)
    quarter = max(5e7, 8 * resident_floats(d, d, width, Device(), heavy=256) / 4)
    whole, expected, peak = in_a_new_process(timed_fit, counts, width, 1)
    seconds, regret, less = in_a_new_process(timed_fit, counts, width, 1, quarter)
    np.testing.assert_allclose(regret, expected, rtol=2e-7)
    print(
        f"d = {d:,}, N = {width:,}: {whole:.1f} s and {peak / 1e9:.2f} GB in memory; given "
        f"{quarter / 1e9:.2f} GB, {seconds / whole:.2f} × the time and {less / 1e9:.2f} GB"
    )


def peak_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def on_workers(d, width, workers, limit):
    """Seconds, the regret, and the largest peak of a worker."""
    sweep = {"dataset": "zipf", "alpha": 1, "d": d, "n": PAIRS, "N": width}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": limit}
    with contextlib.ExitStack() as stack:
        cluster = LocalCluster(**sizes, **loopback, silence_logs=logging.ERROR)
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        store = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "cube"
        print(*rfcube.plan({"sweep": sweep}, store, client).summary()["notes"], flush=True)
        start = time.perf_counter()
        regret = float(rfcube.fill({"sweep": sweep}, store, client, progress=False).regret.sum())
        return time.perf_counter() - start, regret, max(client.run(peak_bytes).values())


def shared(d, width, limit, counts=(2, 1)):
    expected, times = rfcube.regret_curve(rfcube.sample(d, PAIRS, 1.0), width, device="cpu"), []
    for workers in counts:
        seconds, regret, peak = on_workers(d, width, workers, limit)
        times.append(seconds)
        print(
            f"d = {d:,}, N = {width:,}, {workers} of {limit / 1e9:.1f} GB: {seconds:.1f} s, "
            f"{seconds / times[0]:.2f} × the first; peak {peak / 1e9:.2f} GB; "
            f"equal to one machine to {abs(regret / expected - 1):.0e}",
            flush=True,
        )
        np.testing.assert_allclose(regret, expected, rtol=1e-6)


def million():
    seconds, regret, peak = in_a_new_process(
        timed_fit, counts := rfcube.sample(10**6, PAIRS, 1.0), 4096, 1, 7e9
    )
    law = rfcube.laws.context_law(counts, 4096)
    print(
        f"d = 10⁶, N = 4,096: {seconds:.0f} s, peak {peak / 1e9:.2f} GB, {regret / law:.4f} × law"
    )


def best_seconds(call):
    starts = [(time.perf_counter(), call(), time.perf_counter()) for _ in range(3)]
    return min(stop - start for start, _, stop in starts)


def projection(size, d=10**7, width=32_768, machines=64, cores=16, room=64e9, link=1.25e9):
    """From the rates of one core here. A context has 10 next words."""
    one, counts = Device(1), rfcube.sample(16 * size, PAIRS, 1.0)
    omega, columns = RandomEmbedding(d, 0, "gaussian"), np.arange(64)
    draw = best_seconds(lambda: omega.block(np.arange(2048), columns, one)) / 2**17
    fit = best_seconds(lambda: rfcube.regret_curve(counts, size, device=one))
    rate, triangle = fit_flops(16 * size, size) / fit, 4 * width**2
    parts = machines * math.ceil(
        4 * d * width / block_bytes(width, room, Device(cores), True) / machines
    )
    draws = 1 + parts * (1 - (1 - 1 / parts) ** 10)  # the rate includes one more
    stages = {
        "products": 2 * d * width**2 / rate / machines / cores,
        "drawing again": draws * d * width * draw / machines / cores,
        "the factor, on one machine": 2 * width**3 / 3 / rate / cores,
        "moving XᵀX and its factor": 2 * math.log2(machines) * triangle / link,
    }
    print(
        f"PROJECTION for d = {d:,}, N = {width:,} on {machines} machines of {cores} cores, from "
        f"{rate / 1e9:.0f} Gflop/s and {draw * 1e9:.1f} ns an entry on one core: "
        f"{sum(stages.values()):.0f} s; "
        + ", ".join(f"{name} {seconds:.0f} s" for name, seconds in stages.items())
        + f"; {2 * (machines - 1) * triangle / 1e9:.0f} GB of those travel"
    )


CASES = {
    "passes": lambda: in_passes(200_000, 2048),
    "workers": lambda: shared(400_000, 1024, 1.2e9),
    "projection": lambda: projection(2048),
    "million": million,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    parser.add_argument("--case", choices=CASES, help="by default, all but the million")
    given = parser.parse_args()
    if given.quick:
        in_passes(30_000, 128)
        projection(128)
    else:
        for name in [given.case] if given.case else list(CASES)[:-1]:
            CASES[name]()
