"""The time and the peak memory that the plan gives, beside those of a whole `rfcube run`.

It fails if a cube's values are wrong, a time is off by a factor of 2, or a memory is too low.
"""

import json
import sys
import tempfile
from pathlib import Path

from numpy.testing import assert_allclose
from timing import data_file, options, whole_process

import rfcube

LAB = """
def relu(d, N, rng):
    return (rng.standard_normal((d, 48)) @ rng.standard_normal((N, 48)).T).clip(0)
"""
RECIPES = {
    "zipf": "",
    "rows": 'rows = "zipf"',
    "relu": 'embedding = "lab.py:relu"',
    "text": "FILES",
    "longer": "FILES; context = 2",
    "centred": "FILES; intercept = true",
    "hashed": 'FILES; embedding = "hashing"',
    "words": 'FILES; embedding = "identity"',
    "arrow": 'FILES; embedding = "identity"; intercept = true',
}
ZIPF, ALL = "zipf; alpha = 1", 'n = "all"'
STEPS = "steps = [8, 60, 500]; rate = [3e-4, 3e-3]"
# Each is a recipe, the rest of a sweep, and any measures.
SWEEPS = {
    "one small fibre": f"{ZIPF}; d = 300; n = 1e5; N = 20",
    "4,000 tiny fibres": f"{ZIPF}; d = 70; n = 900; N = [3, 9, 27]; seeds = 4000",
    "100 middling fibres": f"{ZIPF}; d = 3000; n = 1e7; N = 500; seeds = 100",
    "N = 8": f"{ZIPF}; d = 1.3e6; n = 1e11; N = 8; seeds = 2",
    "few pairs": f"{ZIPF}; d = 3e6; n = 1e5; N = 1500; seeds = 2",
    "wide": f"{ZIPF}; d = 6500; n = 1e9; N = 5000",
    "N = S − 1": f"{ZIPF}; d = 4600; n = 1e9; N = 4599",
    "steep": "zipf; alpha = 3.5; d = 20000; n = 1e15; N = 2300; seeds = 2",
    "Zipf rows": "rows; alpha = 1; d = 4200; n = 1e11; N = 700; seeds = 2",
    "corpus": f'text; d = "all"; {ALL}; N = 1500; seeds = 2',
    "corpus, subsampled": "text; d = 6000; n = 3e5; N = 600; seeds = 30",
    "longer contexts": f"longer; d = 2000; {ALL}; N = 600; seeds = 2",
    "your embedding": "relu; alpha = 1; d = 34000; n = 1e8; N = [200, 500, 1100]; seeds = 2",
    "bias": f"{ZIPF}; d = 20000; n = 1e7; N = [100, 1500]; seeds = 2 | bias",
    "test loss": f"text; d = 23000; {ALL}; N = [100, 1100]; seeds = 2 | test_loss",
    "test loss past S": f"{ZIPF}; d = 7000; n = 5500; N = [1200, 3800] | test_loss",
    "accuracy": f"text; d = 11000; {ALL}; N = [50, 700]; k = [1, 20] | accuracy test_accuracy",
    "ridge, intercept": f"centred; d = 13000; {ALL}; N = [90, 400, 1300]; ridge = [0, 1e-7, 1e-5]"
    " | ridge_regret ridge_test_loss",
    "ridge, hashing": f'hashed; d = "all"; {ALL}; N = [300, 3000, 30000]; seeds = 12; '
    "ridge = [1e-7, 1e-5] | test_loss ridge_test_loss",
    "descent": f"{ZIPF}; d = 12000; n = 3e5; N = [300, 1400]; steps = [9, 999] | descent_test_loss",
    "learned": f"text; d = 8500; {ALL}; N = [20, 170] | learned_regret learned_test_loss",
    "softmax": f"text; d = 2900; {ALL}; N = [24, 110]; ridge = [3e-8, 3e-7] | softmax_test_loss",
    "sign": f"text; d = 12500; {ALL}; N = 330; {STEPS} | sign_regret sign_test_loss",
    "sign, arrow": f"arrow; d = 2600; {ALL}; N = 1700; {STEPS} | sign_regret",
    "adam": f"{ZIPF}; d = 5200; n = 1e8; N = 110; {STEPS} | adam_regret adam_test_loss",
    "adam, identity": f"words; d = 27000; {ALL}; N = 27000; {STEPS} | adam_regret",
    "adam, arrow": f"arrow; d = 1100; {ALL}; N = 650; {STEPS} | adam_regret",
    "sgd": f"text; d = 7000; {ALL}; N = 190; steps = 3e4; rate = 0.3; batch = [4, 40] | sgd_regret",
    "sgd, hashing": f"hashed; d = 16000; {ALL}; N = 5000; steps = 2e5; rate = 0.3; batch = 100"
    " | sgd_regret sgd_test_loss",
}


def study_text(sweep):
    sweep, _, measures = sweep.partition(" | ")
    label, _, sweep = sweep.partition("; ")
    paths = [str(data_file(f"wikitext-2/wiki.{part}.tokens")) for part in ("train", "test")]
    files = "files = {}; test_files = {}".format(*map(json.dumps, paths))
    recipe = f"[datasets.own]; {RECIPES[label].replace('FILES', files)}"
    asked = json.dumps(["regret", *measures.split()])
    return f'measures = {asked}; {recipe}; [[sweep]]; dataset = "own"; {sweep}'.replace("; ", "\n")


def check_values(cube, measures):
    """No cell is empty, laws hold for a Gaussian Ω, and only a learned Ω beats least squares."""
    is_gaussian = json.loads(cube.recipes)["own"]["settings"]["embedding"] == "gaussian"
    for name in measures:
        assert cube[name].notnull().all(), name
        if is_gaussian and (law := cube.get(f"law_{name}")) is not None:
            assert_allclose(cube[name].mean("seed"), law.mean("seed"), 0.15, 1e-4, err_msg=name)
        if name.endswith("_regret"):
            above = (cube[name] - cube.regret) * (-1 if name == "learned_regret" else 1)
            assert above.min() > -1e-9, name


def compare(name, sweep):
    """Whether the plan kept its promise."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "lab.py").write_text(LAB)
        (study := Path(folder) / "study.toml").write_text(study_text(sweep))
        plan = rfcube.plan(study).summary()
        seconds, peak = whole_process(sys.executable, "-m", "rfcube", "run", study)
        check_values(rfcube.open_cube(plan["store"]).load(), plan["measures"])
    time, memory = plan["seconds"] / seconds, plan["peak_bytes"] / peak
    line = f"{seconds:6.1f} s, planned {time:.2f} ×; {peak / 1e9:5.2f} GB, planned {memory:.2f} ×"
    print(f"{name:<22}{line}", flush=True)
    return 0.5 <= time <= 2 and memory >= 1


if __name__ == "__main__":
    if options(__doc__).quick:  # the tests may share the machine, so no time is judged
        compare(*next(iter(SWEEPS.items())))
    elif missed := [name for name, sweep in SWEEPS.items() if not compare(name, sweep)]:
        raise SystemExit(f"the plan was off for: {'; '.join(missed)}")
