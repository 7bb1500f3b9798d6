"""The benchmarks run, at tiny sizes, and their peers get the package's answers."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = {path.stem for path in FOLDER.glob("*.py")} - {
    "__main__",
    "timing",
    "plain_counts",
    "gpu",
}


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize("name", sorted(SCRIPTS))
def test_benchmark(name, real_data):
    output = subprocess.check_output([sys.executable, FOLDER / f"{name}.py", "--quick"])
    ratios = [float(x.replace(",", "")) for x in re.findall(r"([\w.,]+) ?×", output.decode())]
    assert ratios
    assert all(0 <= ratio < math.inf for ratio in ratios)


@pytest.mark.parametrize("name", ["fit", "shapes"])
def test_a_benchmark_fails_on_a_wrong_answer(name, real_data):
    program = (
        "import runpy, rfcube\nright = rfcube.regret_curve\n"
        "rfcube.regret_curve = lambda *args, **kwargs: 1.0001 * right(*args, **kwargs)\n"
        f"runpy.run_path('{name}.py', run_name='__main__')"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, "--quick"], cwd=FOLDER, capture_output=True
    )
    assert b"Not equal to tolerance" in ran.stderr
