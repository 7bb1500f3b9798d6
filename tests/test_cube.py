import json
import pickle
import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from studies import TEXT

import rfcube
from rfcube import RfcubeError


@pytest.fixture
def cube(grown_store):
    return rfcube.open_cube(grown_store)


def test_opening_and_selecting_compute_nothing(grown_store):
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        cube = rfcube.open_cube(grown_store)
        selections = [
            cube.sel(d=100).mean("seed"),
            cube.rf.sel(dataset="flat"),
            cube.rf.along(gamma=[0.1, 0.2], beta=1.0, phi=0.1),
            cube.rf.with_law("mine", lambda N, collision: collision / N),
            xr.open_dataset(grown_store, engine="rfcube", chunks={}),
        ]
    assert all(dask.is_dask_collection(selection.regret) for selection in selections)


def test_the_engine_gives_the_same_cube(grown_store, cube):
    opened = xr.open_dataset(grown_store, engine="rfcube")
    pd.testing.assert_frame_equal(opened.rf.table(), cube.rf.table())
    xr.testing.assert_identical(opened, cube)


def test_a_cluster_does_not_answer_from_an_earlier_opening(fill, client):
    kept = client.persist(fill({"N": 4, "seed": 0}, {"N": 8, "seed": 1}).regret)
    assert client.compute(kept.count()).result() == 2
    assert client.compute(fill({"N": [4, 8]}).regret.count()).result() == 4


def test_a_selection_can_be_saved(cube, tmp_path):
    selection = cube.rf.sel(d=100).rename(N="width")
    selection.to_zarr(tmp_path / "part.zarr", consolidated=False)
    saved = xr.open_zarr(tmp_path / "part.zarr", consolidated=False)
    assert_allclose(saved.regret, selection.regret)


@pytest.mark.parametrize("loaded", [False, True])
def test_sel_drops_the_labels_left_empty(cube, loaded):
    cube = cube.load() if loaded else cube
    part = cube.rf.sel(dataset="zipf", d=400)
    labels = {dim: index.tolist() for dim, index in part.indexes.items()}
    assert labels == {"n": [4000], "N": [2, 10, 40, 200], "alpha": [1.0], "seed": [0, 1]}
    assert part.regret.notnull().all()
    assert cube.rf.sel(N=slice(3, 5)).d.values.tolist() == [60, 100]
    assert cube.rf.sel(dataset="flat", d=400).regret.size == 0
    with pytest.raises(KeyError, match=r"d: \[60, 100, 400\]"):
        cube.rf.sel(d=7)


@pytest.mark.parametrize("loaded", [False, True])
def test_sel_drops_the_empty_labels_of_a_measure_s_own_axes(fill, loaded):
    sweeps = {"ridge": [0.1, 1]}, {"d": 70, "ridge": 0.5}, {"d": 80, "measures": "regret"}
    cube = fill(*sweeps, measures="ridge_regret")
    cube = cube.load() if loaded else cube
    labels = [cube.rf.sel(d=d).ridge.values.tolist() for d in (60, 70, 80)]
    assert labels == [[0.1, 1], [0.5], [0.1, 0.5, 1]]
    assert cube.rf.sel(d=60).ridge_regret.notnull().all()


def test_a_nearly_empty_cube_costs_what_its_filled_cells_cost(fill):
    cube = fill(
        *({"d": 200 + k, "n": 9000 + k, "N": 1 + k, "alpha": k / 99, "seed": k} for k in range(150))
    )
    on_lines = [(d, g) for d in range(200, 350) for g in (0.2, 1 / 3) if round(d * g) == d - 199]
    tracemalloc.start()
    cells = cube.rf.sel(dataset="zipf")[["regret", "nu"]].rf.table()
    line = cube.rf.with_law("mine", lambda A, N: A / N).rf.along(gamma=[0.2, 1 / 3])
    means, one = line.rf.sel(dataset="zipf").rf.summary(), line.sel(d=298, n=9098).rf.table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (cells["d"] - 199).tolist() == cells["N"].tolist() == list(range(1, 151))
    assert means[["d", "N"]].values.tolist() == [[d, round(d * g)] for d, g in on_lines]
    assert_allclose(means.law_mine, 0.1 / means.N)
    assert one.regret.tolist() == cells.query("d == 298").regret.tolist()
    assert cube.regret.data.npartitions > 10**6
    assert peak < 3e7  # a key for each chunk would take over 10⁸ bytes


def test_changed_and_copied_variables_keep_their_own_values(cube, client):
    expected = cube.rf.sel(dataset="flat").rf.table()
    swapped = cube.assign(nu=cube.regret, baseline=2 * cube.baseline).copy(deep=True)
    with client.as_current(), dask.config.set(scheduler=client):
        found = pickle.loads(pickle.dumps(swapped)).rf.sel(dataset="flat").rf.table()
    assert found["nu"].equals(expected["regret"])
    assert found["baseline"].equals(2 * expected["baseline"])


def test_max_takes_the_largest_label_with_data(fill, text_file):
    datasets = {"text": {"files": text_file, "rare": "drop"}}
    cube = fill({"d": [20, 30]}, {**TEXT, "d": [20, 40, 50], "n": [99, "all"]}, datasets=datasets)
    corpus, cells = rfcube.read_corpus(text_file), cube.rf.table()
    whole = cube.rf.sel(dataset="text", n="max")
    assert whole.n.values.tolist() == [corpus.counts(d, "drop").sum() for d in (20, 40, 50)]
    assert whole.regret.notnull().all()
    assert "n varies with d" in str(whole.rf.plot.regret("d", N=4).opts.get().kwargs["title"])
    for largest in (["n"], ["d"], ["d", "n"]):
        expected = cells
        for dim in largest:
            groups = expected.groupby(["dataset", "d"][: 1 + (dim == "n")])
            expected = expected[expected[dim] == groups[dim].transform("max")]
        found = cube.rf.sel(dict.fromkeys(largest, "max")).rf.table()
        columns = ["dataset", "d", "n", "N", "seed", "regret"]
        assert sorted(found[columns].values.tolist()) == sorted(expected[columns].values.tolist())
    with pytest.raises(RfcubeError, match="give a number, or 'max'"):
        cube.rf.sel(n="all")


def test_along_follows_the_scaling(cube):
    line = cube.rf.along(gamma=[0.1, 0.33], beta=1.0, phi=0.1).sel(dataset="zipf", alpha=1, seed=1)
    assert line.N.sel(gamma=0.1).values.tolist() == [6, 10, 40]
    assert line.n.values.tolist() == [600, 1000, 4000]
    expected = [
        rfcube.regret_curve(rfcube.sample(d, 10 * d, 1, seed=1), d / 10, 1) for d in (100, 400)
    ]
    assert_allclose(line.regret.sel(gamma=0.1), [np.nan, *expected], rtol=1e-10)
    assert line.regret.sel(gamma=0.33).isnull().all()
    assert_allclose(line.rf.table().regret, expected, rtol=1e-10)
    one = cube.rf.sel(dataset="zipf", d=400).rf.along(gamma=0.5, beta=[0.5, 1])
    assert_allclose(one.regret.squeeze(), cube.rf.sel(d=400, N=[10, 200]).regret.squeeze())


@pytest.mark.parametrize(
    "derive",
    [
        lambda cube: cube,
        lambda cube: cube.sel(d=100, N=[50, 1]),
        lambda cube: cube.mean("seed"),
        lambda cube: cube.where(cube.N > 5),
        lambda cube: cube.assign_coords(d=cube.d * 2),
        lambda cube: cube.rf.with_law("mine", lambda N: N**-1),
    ],
)
def test_table_has_the_filled_cells(cube, derive):
    derived = derive(cube)
    table = derived.rf.table()
    plain = derived.to_dataframe(derived.regret.dims).dropna(subset="regret").reset_index()
    assert set(table) == {name for name in plain if not name.endswith("_status")}
    pd.testing.assert_frame_equal(table, plain[table.columns], check_dtype=False)


def test_table_of_one_cell_and_of_none(cube):
    cell = cube.sel(dataset="flat", d=60, n=5000, N=3, alpha=0.5, seed=5)
    assert cell.rf.table().regret.tolist() == [float(cell.regret)]
    assert cube.sel(dataset="flat", d=400).rf.table().empty


def test_with_law_takes_names_or_the_dataset(cube):
    named = cube.rf.with_law(
        "mine", lambda d, n, N, alpha, A: rfcube.laws.zipf_law(d, n, N, alpha, A)
    )
    whole = cube.rf.with_law("mine", lambda c: c.collision * c.N * c.nu)
    assert_allclose(named.law_mine, cube.law_zipf, rtol=1e-10)
    assert_allclose(whole.law_mine, cube.law_bias, rtol=1e-10)
    with pytest.raises(RfcubeError, match="did you mean 'alpha'"):
        cube.rf.with_law("mine", lambda N, alpah: N)


def test_counts_draws_the_sample_again(cube, fill, text_file):
    found = cube.rf.counts(dataset="flat", d=60, n=5000, alpha=0.5, seed=5)
    assert (found != rfcube.sample(60, 5000, 0.5, seed=5, rows="zipf")).nnz == 0
    with pytest.raises(RfcubeError, match="choose one seed"):
        cube.rf.counts(d=100)
    with pytest.raises(RfcubeError, match="no fibre has been filled"):
        cube.rf.counts(dataset="flat", d=100, n=1000, alpha=1.0, seed=0)
    text = fill({**TEXT, "n": 700}, datasets={"text": {"files": text_file, "rare": "drop"}})
    counts = text.rf.counts(seed=1)
    assert counts.sum() == 700
    assert_allclose(rfcube.regret_curve(counts, [4, 16], 1), text.regret.sel(seed=1).squeeze())
    assert str(text_file.parent) not in json.dumps(text.attrs)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_the_nearest_label_and_a_copy_saved_by_xarray(cube, tmp_path):
    near = cube.rf.sel(dataset="flat", alpha=0.6, method="nearest")
    assert near.alpha.item() == 0.5
    near.drop_vars("dataset").compute().to_zarr(tmp_path / "copy")
    with pytest.raises(RfcubeError, match="saved by xarray"):
        rfcube.open_cube(tmp_path / "copy")
