"""Input past each stated limit is refused, in a process with little memory and processor time."""

import json
import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

SCRIPT = """
import json, resource, sys
import numpy as np
from scipy import sparse
import rfcube
from rfcube import embedding, fit, laws, leverages, read_corpus, regret_curve, sample

def plan(**sweep):
    usual = {"dataset": "zipf", "alpha": 1, "d": 100, "n": 1000, "N": 4}
    return rfcube.plan({"store": "cube", "sweep": usual | sweep})

def spaced(low, high, count):
    return {"min": low, "max": high, "count": count}

def sgd(*changes):  # a sweep for each
    usual = {"dataset": "zipf", "alpha": 1, "d": 100, "n": 1000, "N": 4, "k": 1}
    usual |= {"measures": "sgd_accuracy", "steps": 1, "rate": 1, "batch": 1}
    return rfcube.plan({"store": "cube", "sweep": [usual | x for x in changes]})

def own(fibre, widths, tau):
    return np.outer(widths, tau)

many = eval(f"lambda fibre, widths, {', '.join(f'a{i}=1' for i in range(17))}: 0")
plan()  # loads the libraries
tall = sparse.eye_array(10**6, format="csr")
with open("line.txt", "wb") as file:
    file.write(b"a" * 5000)
    file.truncate(10**9 + 2**22)  # a hole, which takes no disk
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for call in sys.argv[1:]:
    try:
        eval(call)
    except Exception as error:
        print(json.dumps([call, f"{type(error).__name__}: {error}"]), flush=True)
"""
REFUSALS = {
    "plan(d=1e6, n=1e12, N=9e5)": "the largest N that fits",  # before the heap has grown
    "sample(1e8 + 1, 10, 1)": "d must be at most 100,000,000",
    "plan(d=1e8 + 1)": "d must be at most 100,000,000",
    "laws.zipf_law(2e15, 1e9, 5, 1, 0.1)": "d must lie between 1 and 1e+15",
    "sample(10, 1e15 + 1, 1)": "n must be at most 1,000,000,000,000,000",
    "plan(n={'phi': 1e-14})": "must be at most 1,000,000,000,000,000",
    "regret_curve(tall, [2**20 + 1])": "from 0 to 1,048,576",
    "plan(d=1e8, N={'gamma': 0.5})": "above the limit of 1,048,576",
    "sample(10, 10, 16.1)": "alpha must be at most 16",
    "sample(10, 10, 1, seed=2**53 + 2)": "seed must be at most",
    "sample(1e6, 1e15, 1, rows='zipf')": "above the limit of 1e+09",
    "plan(d=spaced(100, 1e8, 1e5), N=range(1, 99), seeds=99)": "more than 20,000,000 cells",
    "plan(d=range(10, 10**5), N=range(10**5, 2 * 10**5))": "more than 20,000,000 cells",
    "plan(d=range(10, 10**5), n={'phi': 0.1}, N={'gamma': 0.5})": "above the limit of 1e+11",
    "plan(seeds=1e6 + 1)": "seeds must be at most 1,000,000",
    "plan(n=range(1, 10**12))": "n needs from 1 to 1,000,000 values",
    "plan(n=[spaced(1, 1e15, 1e5)] * 10**5)": "n needs from 1 to 1,000,000 values",
    "plan(N={'gamma': range(1, 10**4), 'beta': [1] * 10**4})": "from 1 to 1,000,000 values",
    "sgd({'k': 1e8 + 1})": "k must be at most 100,000,000",
    "sgd({'rate': 2e30})": "rate must be at most 1e+30",
    "sgd({'rate': 0})": "rate must be at least 1e-30",
    "sgd({'batch': 1e7 + 1})": "batch must be at most 10,000,000",
    "sgd({'steps': [*range(999), 2e9], 'rate': range(1, 19_000)})": "above the limit of 1e+09",
    "sgd({'steps': 1e6, 'batch': 1e5 + 1})": "steps × batch is above the limit of 1e+11",
    "sgd({'k': range(1, 10**12)})": "k needs from 1 to 1,000,000 values",
    "sgd({'steps': range(5000), 'rate': range(1, 5000)})": "more than 20,000,000 cells",
    "sgd(*({x: range(1, 6000)} for x in ('k', 'steps', 'rate', 'batch')))": "limit of 1e+15",
    "plan(measures='ridge_regret', ridge=2e30)": "ridge must be at most 1e+30",
    "plan(measures='descent_regret', steps=1e15 + 1)": "at most 1,000,000,000,000,000",
    "fit([[1]], 1, fitter='sgd', steps=1, rate=1, batch=2e7)": "batch must be at most 10,000,000",
    "plan(measures=own, tau=spaced(1, 2, 1e6 + 1))": "count must be at most 1,000,000",
    "plan(measures=own, tau=float('inf'))": "tau must be at most 1e+300",
    "rfcube.measure(many, name='many')": "17 axes, above the limit of 16",
    "read_corpus('line.txt', workers=1)": "longer than 1,000,000,000 characters",
    "read_corpus('line.txt', context=9)": "context must be at most 8",
    "read_corpus('line.txt', workers=1025)": "workers must be at most 1,024",
    "rfcube.fit_scaling_law(1, 1, 1, bootstrap=1e6 + 1)": "bootstrap must be at most 1,000,000",
    "rfcube.predict(d=9, n=9, alpha=1, N=1, verify=10**4 + 1)": "verify must be at most 10,000",
    "regret_curve(tall, [900_000])": "but this machine has",
    "fit(tall, 900_000)": "but this machine has",
    "leverages(tall, 900_000)": "but this machine has",
    "embedding(1e7, 1e6)": "but this machine has",
}


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the caps are Linux's")
    output = subprocess.run(
        [sys.executable, "-c", SCRIPT, *REFUSALS],
        cwd=tmp_path_factory.mktemp("limits"),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        timeout=200,
    ).stdout
    return dict(map(json.loads, output.splitlines()))


@pytest.mark.parametrize("call", REFUSALS)
def test_it_is_refused(call, errors):
    assert errors[call].startswith("RfcubeError")
    assert REFUSALS[call] in errors[call]


def test_many_labels_for_one_fibre_make_few_files(fill, tmp_path):
    ks = range(1, 20_001)
    cube = fill({"k": ks}, measures="accuracy", seeds=1).squeeze()
    assert_allclose(cube.accuracy[:, 59:], 1)  # d is 60
    assert len(list((tmp_path / "cube.zarr" / "accuracy").iterdir())) < 30
