"""The benchmarks run, at tiny sizes, and their peers get the package's answers."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = {path.stem for path in FOLDER.glob("*.py")} - {"__main__", "timing", "gpu"}


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize("name", sorted(SCRIPTS))
def test_benchmark(name, real_data):
    output = subprocess.check_output([sys.executable, FOLDER / f"{name}.py", "--quick"])
    assert "×" in output.decode()
