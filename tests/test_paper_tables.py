"""`export --summary`, and the tables of a slice."""

import math

import pandas as pd
import pytest
import xarray as xr
from studies import study

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.query import export
from rfcube.sharing import tables

ODD = r"[a_b] & 5% #{x}|$~^\ <α>"


@pytest.fixture(scope="module")
def store(client, tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "cube.zarr"
    sweeps = {"measures": "accuracy", "k": [1, 3]}, {"dataset": ODD, "N": 4}
    rfcube.fill(study(*sweeps, seeds=3, datasets={ODD: {}}), path, client, progress=False)
    return path


def test_a_summary_as_csv(store, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 2)
    cube, file = rfcube.open_cube(store), tmp_path / "t.csv"
    assert rfcube.export(store, file, summary=True) == 3
    pd.testing.assert_frame_equal(pd.read_csv(file), cube.rf.summary(), check_dtype=False)
    names = ["regret", "accuracy", "law_regret"]
    rfcube.export(store, file, summary=True, variables=names, where={"N": 4}, confidence=0.5)
    found, own = pd.read_csv(file), cube.rf.sel(N=4).rf.summary("accuracy", 0.5)
    assert found.k.fillna(0).tolist() == [0, 1, 3]
    assert found.accuracy_low[1:].tolist() == pytest.approx(own.low.tolist())
    assert [x for x in found if x.startswith("law")] == ["law_regret"]
    assert rfcube.export(store, file, variables="nu", where={"seed": 1}) == 3
    assert list(pd.read_csv(file)) == ["dataset", "d", "n", "N", "alpha", "seed", "nu"]


def test_several_axes_make_rows_and_one_makes_columns(fill, tmp_path):
    grids = {"steps": [1, 4], "rate": [0.1, 0.2], "batch": 8}, {"steps": 2, "rate": 0.3, "batch": 2}
    cube = fill(*grids, measures=["sgd_regret", "accuracy"], k=[1, 3])
    command = ["export", cube.encoding["source"], "-o", str(file := tmp_path / "t.csv")]
    assert main(command) == 0
    rows = pd.read_csv(file)
    assert (len(rows), rows.collision.count()) == (4 * (1 + 2 + 5),) * 2
    for name in ("regret", "accuracy", "sgd_regret"):
        expected = cube[name].to_series().dropna().reset_index()
        found = rows.dropna(subset=name)[list(expected)].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert main([*command, "--variables", "sgd_regret"]) == 0
    assert list(pd.read_csv(file).dropna())[5:] == ["seed", "steps", "rate", "batch", "sgd_regret"]
    assert len(pd.read_csv(file)) == 20
    for words in (["--variables", "regret,accuracy"], ["--no-long"]):
        assert main([*command, *words]) == 0
        assert pd.read_csv(file).accuracy_k3.tolist() == pytest.approx(
            rows.query("k == 3").accuracy
        )


def test_the_command_takes_a_slice_and_variables(store, tmp_path):
    command = ["export", str(store), "-o", str(file := tmp_path / "t.csv"), "--summary"]
    where = [
        "--where",
        "N=4,1.6e1",
        "--where",
        "dataset=zipf",
        "--where",
        "k=3",
        "--where",
        "n=max",
    ]
    assert main([*command, *where, "--variables", "accuracy,nu"]) == 0
    assert pd.read_csv(file)[["N", "k", "nu_seeds"]].values.tolist() == [[4, 3, 3], [16, 3, 3]]
    for mistake in ("N", "N=x", "N=5", "M=4", "N=nan"):
        assert main([*command, "--where", mistake]) == 1


@pytest.mark.parametrize("name", ["cube.zip", "cube.nc"])
def test_a_file_answers_as_its_cube_does(store, tmp_path, capsys, name):
    rfcube.export(store, file := tmp_path / name)
    printed = []
    for source in (store, file):
        assert [main([x, str(source)]) for x in ("check", "study")] == [0, 0]
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert rfcube.open_cube(file).rf.counts(dataset="zipf", seed=1).sum() == 5000


def test_plain_netcdf_keeps_the_provenance(store, tmp_path):
    cube = rfcube.open_cube(store)
    cube.to_netcdf(tmp_path / "plain.nc")
    xr.testing.assert_identical(rfcube.open_cube(tmp_path / "plain.nc"), cube)
    (part := cube.rf.sel(dataset="zipf")).to_netcdf(tmp_path / "part.nc")
    with xr.open_dataset(tmp_path / "part.nc") as found:
        assert found.attrs == cube.attrs
        pd.testing.assert_frame_equal(found.rf.summary(), part.rf.summary())
    with pytest.raises(RfcubeError, match=r"xarray\.open_dataset"):
        rfcube.open_cube(tmp_path / "part.nc")


def test_labels_stay_text(store, tmp_path):
    for name in ("t.tex", "t.md", "t.tex"):
        rfcube.export(store, tmp_path / name, summary=True, variables=["regret", "law_counts"])
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert lines[1:3] + lines[-2:] == [
        r"\begin{tabular}{lrrrrrrr}",
        r"\toprule",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert lines[3] == r"dataset & alpha & d & n & N & seeds & regret & law\_counts \\"
    assert lines[5].startswith(
        r"{[}a\_b{]} \& 5\% \#\{x\}\textbar{}\$\textasciitilde{}\textasciicircum{}"
        r"\textbackslash{} \textless{}$\alpha$\textgreater{} & $1$ & $60$ & $5000$ & $4$ & $3$"
    )
    row = (tmp_path / "t.md").read_text("utf-8").splitlines()[4]
    assert row.startswith(r"| \[a_b\] \& 5% \#{x}\|\$\~^\\ \<α\> | 1 | 60 | 5000 | 4 | 3 | 0.")


def test_symbols_and_large_labels_are_set_as_maths():
    row = {"dataset": "Λ≥λ−1 ?`", "d": 1_234_567, "n": 25 * 10**8, "seeds": 1, "x": 1, "high": 1}
    means = tables.Means(pd.DataFrame([row]), ["dataset", "d", "n"], {"x": ""}, {})
    assert tables.latex(means, 0.95).splitlines()[5].split(" & ")[:3] == [
        r"$\Lambda$$\geq$$\lambda$$-$1 ?\textasciigrave{}",
        "$1234567$",
        r"$2.5 \times 10^{9}$",
    ]


@pytest.mark.parametrize(
    ("mean", "margin", "law", "cells"),
    [
        (0.123456, 0.00123, 0.12, "0.1235 ± 0.0012 | 0.1200"),
        (0.123456, 0.00996, 0.00044, "0.123 ± 0.010 | 0.00044"),
        (12345.6, 234, math.nan, "12350 ± 230 | –"),
        (-1.234e-5, 4.5e-7, 1e-5, "(-1.234 ± 0.045)e-5 | 1.000e-5"),
        (-0.0001, 0.5, 1.0, "0.00 ± 0.50 | 1.00"),
        (0.123456, math.nan, 2.0, "0.1235 | 2.0000"),
        (math.inf, math.nan, 0.5, "∞ | 0.5000"),
    ],
)
def test_a_mean_is_rounded_to_its_interval(mean, margin, law, cells):
    frame = pd.DataFrame([{"ridge": 1e-5, "seeds": 2, "x": mean, "high": mean + margin, "y": law}])
    means = tables.Means(frame, ["ridge"], {"x": ""}, {"y": "x"})
    assert tables.markdown(means, 0.95).splitlines()[-1] == f"| 1e-5 | 2 | {cells} |"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("paper.tex", {"summary": True}, "not a table that rfcube wrote"),
        ("t.tex", {}, "only a summary"),
        ("t.nc", {"summary": True}, "cannot tell the format"),
        ("t.zip", {"where": {"N": 4}}, "whole cube"),
        ("t.csv", {"variables": "regert"}, "did you mean 'regret'"),
        ("t.csv", {"where": {"dataset": ODD, "N": 16}}, "no cell"),
        ("t.md", {"summary": True, "where": {"dataset": ODD, "N": 16}}, "no cell"),
    ],
)
def test_a_mistake_writes_nothing(store, tmp_path, name, options, message):
    (tmp_path / "paper.tex").write_text("mine")
    with pytest.raises(RfcubeError, match=message):
        rfcube.export(store, tmp_path / name, **options)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["mine"]


def test_a_dataset_is_exported_with_its_selection_and_its_own_law(store, tmp_path):
    cube, file = rfcube.open_cube(store), tmp_path / "t.csv"
    mine = cube.rf.with_law("mine", lambda N: 1 / N)
    for summary, seeds in ((True, 1), (False, 3)):
        assert rfcube.export(mine.rf.sel(dataset="zipf"), file, summary=summary) == 2 * seeds
        assert pd.read_csv(file).law_mine.tolist() == [1 / 4] * seeds + [1 / 16] * seeds
    rfcube.export(cube, tmp_path / "whole.nc")
    xr.testing.assert_equal(rfcube.open_cube(tmp_path / "whole.nc"), cube)
    for changed in (mine, cube.rf.sel(N=4)):
        with pytest.raises(RfcubeError, match="law_of"):
            rfcube.export(changed, tmp_path / "part.zip")
    assert not (tmp_path / "part.zip").exists()


def test_columns_are_chosen_ordered_and_headed(store, tmp_path):
    command = ["export", str(store), "--summary", "--where", "dataset=zipf", "-o"]
    columns = ["N,law_context=Law, α", "regret=Mean", "accuracy=Mean", "regret_seeds"]
    words = ["--where", "k=3", *(f"--columns={x}" for x in columns)]
    assert main([*command, str(tmp_path / "t.tex"), *words]) == 0
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert lines[1] == r"\begin{tabular}{rrrrr}"
    assert lines[3] == r"N & Law, $\alpha$ & Mean & Mean & regret\_seeds \\"
    part = rfcube.open_cube(store).sel(dataset="zipf", N=16, k=3).mean("seed")
    shown = [float(x.split()[0].strip("$")) for x in lines[6].split("&")]
    expected = [16, *(part[x].values.item() for x in ("law_context", "regret", "accuracy")), 3]
    assert shown == pytest.approx(expected, rel=0.02)
    rfcube.export(store, tmp_path / "t.md", summary=True, columns=["regret", "N", "dataset"])
    lines = (tmp_path / "t.md").read_text("utf-8").splitlines()
    assert lines[2:4] == ["| regret | N | dataset |", "| ---: | ---: | --- |"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.tex", {"columns": ["N", "regret"]}, "rows differ in dataset"),
        ("t.tex", {"columns": ["dataset", "N", "regrt"]}, "did you mean 'regret'"),
        ("t.tex", {"columns": ["dataset", "N", "k", "regret"]}, "has no 'k'"),
        ("t.tex", {"columns": "N"}, "name no variable"),
        ("t.tex", {"columns": "regret", "variables": "nu"}, "take the place of variables"),
        ("t.csv", {"columns": "regret"}, r"lay out a \.tex"),
    ],
)
def test_columns_that_would_mislead_are_refused(store, tmp_path, name, options, message):
    with pytest.raises(RfcubeError, match=message):
        rfcube.export(store, tmp_path / name, summary=True, **options)
