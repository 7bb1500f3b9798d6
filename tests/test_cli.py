import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rfcube
from rfcube.cli import main
from rfcube.measures.built_in import BUILT_IN_MEASURES

STUDY = """
seeds = 3
datasets."=1+1" = { collision = 0.5 }
sweep = [{ dataset = ["zipf", "=1+1"], alpha = 1.0, d = 50, n = 1e4, N = [5, 50] }]
"""


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)

    def command(line, status=0):
        assert main(line.split()) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in line else output.out

    return command


def test_the_demo_shows_three_regimes_beside_the_laws(command):
    printed = command("demo --json")
    table, tested = pd.DataFrame(printed["table"]), pd.DataFrame(printed["tables"]["test_loss"])
    assert set(table.alpha) == {0.5, 1, 1.5}
    assert_allclose(table.regret, table.law_context, rtol=0.04)
    assert_allclose(tested.test_loss, tested.law_test_loss, atol=0.002)
    assert 0 < tested.test_loss.idxmin() < len(tested) - 1
    assert "0 to do" in (text := command("demo"))
    assert "law_test_loss" in text
    assert "bigram" in Path(text.split("The report is ")[1].strip()).read_text("utf-8")


def test_plan_run_info_export(command, client):
    assert command("plan study.toml --json")["cells_to_do"] == 12
    assert "law_context" in command(f"run study.toml --scheduler {client.scheduler.address}")
    assert command("plan study.toml --json")["cells_to_do"] == 0
    assert command("info study.zarr --json")["labels"]["N"] == [5, 50]
    assert "12 done" in command("info study.zarr")
    expected = rfcube.open_cube("study.zarr").rf.table()
    command("export study.zarr -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_dtype=False)
    command("export study.zarr -o OUT.CSV")
    csv = pd.read_csv("OUT.CSV", engine="pyarrow")
    assert csv.regret.tolist() == expected.regret.tolist()
    assert set(csv.dataset) == {"'=1+1", "zipf"}


def test_a_plan_with_every_measure_is_json(command):
    labels = "k = 1\nsteps = 1\nridge = 1e-3\nrate = 0.1\nbatch = 2"
    Path("study.toml").write_text(f"measures = {list(BUILT_IN_MEASURES)}\n{labels}{STUDY}")
    assert command("plan study.toml --json")["measures"] == list(BUILT_IN_MEASURES)


def test_a_run_says_which_cells_diverged(command, capsys):
    labels = "measures = 'sgd_regret'\nsteps = 200\nrate = [0.1, 1e4]\nbatch = 1\n"
    sweep = 'sweep = {dataset = "zipf", alpha = 1, d = 60, n = 5000, N = 8}'
    Path("study.toml").write_text(labels + sweep)
    assert command("run study.toml --json")["diverged"] == {"sgd_regret": 1}
    assert command("info study.zarr --json")["diverged"] == {"sgd_regret": 1}
    assert main(["info", "study.zarr"]) == 0
    assert "infinite: 1 of the done cells of sgd_regret" in capsys.readouterr().out


def test_predict(command, text_file):
    found = command("predict --d 2000 --n 1e7 --alpha 1 --relative-regret 0.4 --verify --json")
    law = rfcube.laws.averaged_law(2000, 1e7, [0, found["N"] - 1, found["N"]], 1, 0.1)
    assert law[1] > 0.4 * law[0] >= law[2]
    assert_allclose(found["measured_regret"], law[2], rtol=0.02)
    law = rfcube.laws.context_law(rfcube.read_corpus(text_file).counts(40), [4, 8])
    assert_allclose(command(f"predict {text_file} --d 40 --N 4 8 --json")["regret"], law)
    assert f"{law[0]:.6g}" in command(f"predict {text_file} --d 40 --N 4")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.toml", "absent.toml: cannot read the study"),
        ("run study.toml --workers 0", "workers must be at least 1"),
        ("predict --d 100 --N 5", "give a corpus, or else d, n and alpha"),
        ("report study.zarr -o study.toml", "name it .html or .htm"),
        ("info absent.zarr", "there is no cube at"),
        ("info .", "is not an rfcube cube"),
        ("export study.zarr -o out.xlsx", "name it .csv or .parquet"),
    ],
)
def test_a_mistake_is_one_message(command, line, message):
    error = command(line, status=1)
    assert message in error
    assert error.count("\n") == 1


def test_the_core_needs_only_numpy_and_scipy():
    program = (
        "import sys\n"
        "for name in 'dask distributed zarr xarray pandas pyarrow threadpoolctl'.split():\n"
        "    sys.modules[name] = None\n"
        "import rfcube.cli\nassert 'numpy' not in sys.modules\n"
        "counts = rfcube.sample(600, 1e9, 1.0)\n"
        "print(rfcube.regret_curve(counts, 300) / rfcube.laws.context_law(counts, 300))"
    )
    assert_allclose(float(subprocess.check_output([sys.executable, "-c", program])), 1, rtol=0.01)
