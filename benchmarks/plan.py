"""The time and the peak memory that `rfcube plan` gives, beside those of `rfcube run`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import data_file, options, whole_process

COMMAND = sys.executable, "-m", "rfcube"
ZIPF, TEXT = 'dataset = "zipf"; alpha = 1', 'dataset = "text"'
SWEEPS = {
    "one small fibre": f"{ZIPF}; d = 300; n = 1e5; N = 20",
    "8,000 tiny fibres": f"{ZIPF}; d = 70; n = 900; N = [3, 9, 27]; seeds = 8000",
    "300 middling fibres": f"{ZIPF}; d = 3000; n = 1e7; N = 500; seeds = 300",
    "N = 8": f"{ZIPF}; d = 2e6; n = 1e11; N = 8; seeds = 4",
    "narrow": f"{ZIPF}; d = 4e5; n = 1e10; N = 300; seeds = 3",
    "few pairs": f"{ZIPF}; d = 3e6; n = 1e5; N = 2000; seeds = 3",
    "wide": f"{ZIPF}; d = 9000; n = 1e9; N = 7000",
    "N = S − 1": f"{ZIPF}; d = 6000; n = 1e9; N = 5999",
    "steep": 'dataset = "zipf"; alpha = 3.5; d = 20000; n = 1e15; N = 4000; seeds = 2',
    "Zipf rows": 'dataset = "rows"; alpha = 1; d = 5000; n = 1e11; N = 700; seeds = 4',
    "corpus": f'{TEXT}; d = "all"; n = "all"; N = 1500; seeds = 4',
    "corpus, subsampled": f"{TEXT}; d = 6000; n = 3e5; N = 600; seeds = 60",
    "longer contexts": 'dataset = "longer"; d = 2000; n = "all"; N = 600; seeds = 3',
    "bias": f'{ZIPF}; d = 20000; n = 1e7; N = [100, 1500]; seeds = 3; measures = "bias"',
    "test loss": f'{ZIPF}; d = 20000; n = 1e5; N = [100, 2000]; seeds = 2; measures = "test_loss"',
    "test loss past S": f'{ZIPF}; d = 9000; n = 7000; N = [2000, 5000]; measures = "test_loss"',
    "accuracy": f'{TEXT}; d = 15000; n = "all"; N = [50, 900]; measures = "accuracy"; k = 5',
    "learned": f'{TEXT}; d = 12000; n = "all"; N = [50, 600]; measures = "learned_regret"',
    "descent": f'{ZIPF}; d = 15000; n = 1e8; N = 2000; measures = "descent_regret"; steps = 99',
}


def compare(name, sweep, folder):
    files = json.dumps(str(data_file("wikitext-2/wiki.train.tokens")))
    text = (
        f'[datasets.rows]; rows = "zipf"; [datasets.text]; files = {files}; '
        f"[datasets.longer]; files = {files}; context = 2; [[sweep]]; {sweep}"
    )
    (study := Path(folder) / "study.toml").write_text(text.replace("; ", "\n"))
    plan = json.loads(subprocess.check_output([*COMMAND, "plan", study, "--json"]))
    seconds, peak = whole_process(*COMMAND, "run", study)
    print(
        f"{name:<22}{seconds:6.1f} s, planned {plan['seconds'] / seconds:.2f} ×; "
        f"{peak / 1e9:5.2f} GB, planned {plan['peak_bytes'] / peak:.2f} ×",
        flush=True,
    )


if __name__ == "__main__":
    for name, sweep in list(SWEEPS.items())[: 1 if options(__doc__).quick else None]:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, sweep, folder)
