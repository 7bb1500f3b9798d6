"""Every CPU benchmark in turn: `python benchmarks`, with --quick for tiny sizes."""

import subprocess
import sys
from pathlib import Path

for name in (
    *("fit", "shapes", "precision", "large", "functions", "corpus", "readers", "inference"),
    *("measures", "laws", "ridge", "softmax"),
    *("training", "sweep", "plan", "large_cube", "ragged", "report", "explorer", "sharing"),
):
    print(f"\n{name}.py", flush=True)
    subprocess.run(
        [sys.executable, Path(__file__).with_name(f"{name}.py"), *sys.argv[1:]], check=True
    )
