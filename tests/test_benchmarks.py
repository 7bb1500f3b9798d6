"""The benchmarks run, at tiny sizes, and their peers get the package's answers."""

import math
import multiprocessing
import re
import runpy
import sys
from pathlib import Path

import pytest

import rfcube

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = {path.stem for path in FOLDER.glob("*.py")} - {
    "__main__",
    "timing",
    "plain_counts",
    "gpu",
}


# Each script gets a process of its own, forked from one that has loaded the libraries.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["rfcube.run.filling", "rfcube.accessor", "scipy.stats"])


def run_quickly(name, output, error):
    right = rfcube.regret_curve
    if error:
        rfcube.regret_curve = lambda *args, **kwargs: (1 + error) * right(*args, **kwargs)
    sys.path.insert(0, str(FOLDER))
    sys.argv = [name, "--quick"]
    sys.stdout = sys.stderr = output.open("w", 1)
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")


def status_and_output(name, folder, error=0):
    process = PROCESSES.Process(target=run_quickly, args=(name, folder / "output", error))
    process.start()
    process.join()
    return process.exitcode, (folder / "output").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize("name", sorted(SCRIPTS))
def test_benchmark(name, real_data, tmp_path):
    status, output = status_and_output(name, tmp_path)
    assert status == 0, output
    ratios = [float(x.replace(",", "")) for x in re.findall(r"([\w.,]+) ?×", output)]
    assert ratios
    assert all(0 <= ratio < math.inf for ratio in ratios)


@pytest.mark.parametrize("name", ["fit", "shapes"])
def test_a_benchmark_fails_on_a_wrong_answer(name, real_data, tmp_path):
    status, output = status_and_output(name, tmp_path, error=1e-4)
    assert (status, "Not equal to tolerance" in output) == (1, True)
