"""Queries mean what they say, whatever xarray has done to the Dataset before."""

import pickle

import holoviews as hv
import jedi
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from studies import study

import rfcube
from rfcube import RfcubeError
from rfcube.query import altered
from rfcube.query.cells import slice_keys
from rfcube.views.explorer.page import Explorer
from rfcube.views.explorer.source import Source

ONE = {"dataset": "zipf", "d": 60, "n": 5000, "alpha": 0.3}
OPERATIONS = {
    "sel": lambda c: c.sel(seed=1),
    "sel a list": lambda c: c.sel(N=[16, 4]),
    "sel a slice": lambda c: c.sel(N=slice(5, 20), seed=[1], k=1),
    "sel and relabel": lambda c: c.sel(N=[16, 4]).assign_coords(N=[4, 16]),
    "along": lambda c: c.rf.along(gamma=[4 / 60, 0.05, 0.07], phi=[0.012, 80 / 900]),
    "along at one d": lambda c: c.sel(d=60).rf.along(gamma=[0.3, 4 / 60]),
    "max": lambda c: c.rf.sel(n="max"),
    "law": lambda c: c.rf.with_law("one", lambda nu, N: nu * N).rf.with_law(
        "two", lambda law_one: -law_one
    ),
    "drop": lambda c: c.isel(dataset=0, drop=True),
    "repeat": lambda c: c.isel(N=[0, 0, 1]),
    "rf.sel": lambda c: c.rf.sel(d=60),
    "rf.sel a list": lambda c: c.rf.sel(seed=[1, 0], k=5),
    "fillna": lambda c: c.assign(regret=c.regret.fillna(0.5)),
    "where": lambda c: c.assign(regret=c.regret.where(c.N > 4)),
    "swap": lambda c: c.assign(regret=c.accuracy_unconstrained.isel(k=0, drop=True), nu=c.regret),
    "alias": lambda c: c.assign(regret=c.baseline),
    "scale": lambda c: c * 2,
    "mean": lambda c: c.mean("seed"),
    "shift": lambda c: c.shift(N=1),
    "roll": lambda c: c.roll(d=1),
    "relabel": lambda c: c.assign_coords(d=c.d.values[::-1]),
    "reindex": lambda c: c.reindex(N=[4, 5, 16]),
    "transpose": lambda c: c.transpose(),
    "rename": lambda c: c.rename(d="n", n="d"),
    "subset": lambda c: c.drop_vars("regret"),
    "concat": lambda c: xr.concat([c, c.roll(N=1)], "variant"),
    "stack": lambda c: c.stack(size=["d", "n"]),
    "rechunk": lambda c: c.chunk(N=2) if c.chunks else c,
    "pickle": lambda c: pickle.loads(pickle.dumps(c)).copy(deep=True),
}
METHODS = {
    "table": lambda c: c.rf.table(),
    "sel": lambda c: c.rf.sel(d=60),
    "max": lambda c: c.rf.sel(n="max"),
    "along": lambda c: c.rf.along(gamma=[0.05, 4 / 60]),
    "summary": lambda c: c.rf.summary("accuracy"),
    "with_law": lambda c: c.rf.with_law("mine", lambda A, N: A / N).rf.summary(),
    "counts": lambda c: c.rf.counts(**ONE, seed=1).toarray(),
    "plot": lambda c: pd.concat(c.rf.plot(d=60).traverse(lambda x: x.dframe(), [hv.Scatter])),
    "explore": lambda c: Explorer(Source(c, follow=False)).table,
}


@pytest.fixture(scope="module")
def store(client, tmp_path_factory):
    sweeps = {"alpha": 0.3, "measures": "accuracy"}, {"d": 80, "n": 900, "N": [4, 9], "seed": 1}
    path = tmp_path_factory.mktemp("queries") / "cube.zarr"
    rfcube.fill(study(*sweeps, k=[1, 5]), path, client, progress=False)
    return path


@pytest.fixture
def cube(store):
    kept = ["regret", "nu", "law_context", "collision", "contexts_seen", "baseline", "accuracy"]
    return rfcube.open_cube(store)[[*kept, "accuracy_unconstrained", "regret_status"]]


def outcome(method, cube):
    try:
        return method(cube)
    except RfcubeError as error:
        return str(error)


@pytest.mark.parametrize("first", OPERATIONS)
def test_a_lazy_dataset_and_its_computed_copy_answer_alike(cube, first, monkeypatch):
    rng = np.random.default_rng(list(first.encode()))
    monkeypatch.setattr(altered, "_READ_WHOLE", rng.choice([0, 2**16]))
    lazy = OPERATIONS[first](cube)
    if rng.random() < 0.5:
        second = rng.choice(["rf.sel", "scale", "transpose", "pickle"])
        lazy = OPERATIONS[second](lazy) if "d" in lazy.dims else lazy
    computed = lazy.compute()
    for name in ["table", *rng.choice(list(METHODS)[1:], 2, replace=False)]:
        found, expected = (outcome(METHODS[name], x) for x in (lazy, computed))
        assert type(found) is type(expected), (name, found, expected)
        same = {
            pd.DataFrame: pd.testing.assert_frame_equal,
            xr.Dataset: xr.testing.assert_identical,
        }
        same.get(type(found), np.testing.assert_array_equal)(found, expected)


@pytest.mark.parametrize(
    "law",
    [
        lambda A, N, alpha: xr.where(alpha > 0.5, A / N, np.log(N)),
        lambda c: c.baseline * (c.dataset == "zipf"),
        lambda: 2,
        lambda A: A.mean("seed"),
        lambda N: N / N.max(),
        lambda N: N / N[1],
        lambda N: N.cumsum(),
        lambda N: N / float(N.values[0]),
    ],
)
def test_a_law_is_what_xarray_makes_of_its_formula(cube, law):
    lazy, computed = (x.rf.with_law("mine", law) for x in (cube, cube.compute()))
    for query in (lambda x: x, lambda x: x.rf.along(gamma=[0.05, 4 / 60]).rf.sel(seed=1)):
        xr.testing.assert_identical(query(lazy).law_mine, query(computed).law_mine)
    assert lazy.rf.table().law_mine.notna().sum() == 6


def test_laws_made_in_a_loop_keep_their_own_constants(cube):
    for power in (1, 2):
        cube = cube.rf.with_law(f"p{power}", lambda N: N**power)  # noqa: B023
    cells = cube.rf.table()
    assert cells.law_p1.tolist() == cells.N.tolist()
    assert cells.law_p2.tolist() == (cells.N**2).tolist()


def test_cells_filled_in_from_another_cube_are_in_the_table(cube):
    joined = cube.assign(regret=cube.regret.fillna(7.0))
    assert len(joined.rf.table()) == cube.regret.size
    assert (joined.rf.table().regret == 7).sum() == cube.regret.size - 6


@pytest.mark.parametrize("dim", [pd.Index(["x", "y"], name="variant"), "variant"])
def test_only_seeds_are_averaged(cube, dim):
    one = cube.rf.sel(d=60).compute()
    both = xr.concat([one, one.assign(regret=one.regret * 5)], dim)
    means = np.outer([1, 5], one.regret.mean("seed"))
    marks = both.rf.plot.regret().traverse(specs=[hv.Scatter])
    assert_allclose([x["regret"] for x in marks], means)
    summary = both.rf.summary().sort_values("variant", kind="stable")
    assert_allclose(summary.regret, means.ravel())
    assert set(summary.seeds) == {2}
    assert slice_keys(both.rf.table()) == ["dataset", "d", "n", "N", "alpha", "variant"]
    rows = rfcube.check_regimes(both).query("prediction == 'law_context'")
    assert_allclose(rows.sort_values("variant", kind="stable").measured, means.ravel())
    explorer = Explorer(Source(both, follow=False))
    assert_allclose(
        [x["regret"] for x in explorer.canvas.figure.traverse(specs=[hv.Scatter])], means
    )
    for draw in (both.rf.plot.heatmap, both.rf.plot.regime_map):
        with pytest.raises(RfcubeError, match="select one variant"):
            draw()


@pytest.mark.parametrize("dim", ["dataset", "seed"])
def test_a_repeated_label_is_not_taken_for_more_seeds(cube, dim):
    twice = xr.concat([cube, cube * 5], dim, data_vars="all")
    for query in (twice.rf.summary, twice.rf.plot, lambda: rfcube.check_regimes(twice)):
        with pytest.raises(RfcubeError, match=f"{dim} has the label .* twice"):
            query()


def test_two_ratios_that_round_to_one_width_are_one_cell(cube):
    line = cube.rf.sel(d=60).rf.along(gamma=[0.066, 0.067])
    (marks,) = line.rf.plot.regret("N").traverse(specs=[hv.Scatter])
    assert marks["seeds"].tolist() == [2]
    rows = [rfcube.check_regimes(x).query("prediction == 'law_context'") for x in (line, cube)]
    assert rows[0].high.tolist() == rows[1].high.tolist()[:1]


@pytest.mark.parametrize(
    "ask",
    [
        lambda c: c.sel(seed=0).rf.counts(**ONE, seed=1),
        lambda c: c.sel(alpha=1).rf.plot.regret(alpha=0.3),
        lambda c: c.sel(alpha=1).rf.sel(alpha=[1, 0.3]),
        lambda c: c.sel(N=4).rf.sel(N=slice(5, 9)),
        lambda c: c.sel(k=1).rf.plot.measure("accuracy", k=5),
        lambda c: c.rf.plot.regret(k=3),
        lambda c: c.rf.along(gamma=0.05).rf.plot.regret("d", N=4),
        lambda c: c.rf.sel(alpha=0.3001),
    ],
)
def test_a_label_that_is_not_there_is_refused(cube, ask):
    with pytest.raises(RfcubeError, match="his Dataset has") as refusal:
        ask(cube)
    assert isinstance(refusal.value, KeyError)


@pytest.mark.parametrize("alpha", [0.1 + 0.2, np.float32(0.3)])
def test_a_real_label_means_what_it_reads(cube, alpha):
    for given in (alpha, [alpha], np.array([alpha]), slice(alpha, alpha), xr.DataArray(alpha)):
        assert cube.rf.sel(alpha=given).alpha.item() == 0.3
    assert len(cube.sel(alpha=0.3).rf.plot.cells(["regret"], alpha=alpha)) == 4
    counts = cube.rf.counts(alpha=alpha, seed=1)
    assert (counts != rfcube.sample(60, 5000, 0.3, seed=1)).nnz == 0
    assert cube.rf.along(gamma=[0.3, 4 / 60]).rf.sel(gamma=alpha).gamma.item() == 0.3


def test_a_fibre_from_another_cube_is_not_drawn_from_this_one(cube):
    relabelled = cube.assign_coords(seed=[1, 0])
    with pytest.raises(RfcubeError, match="not the one at those labels"):
        relabelled.rf.counts(**ONE, seed=0)


def test_the_plots_complete_in_a_notebook(cube):
    offered = jedi.Interpreter("cube.rf.plot.", [{"cube": cube}]).complete()
    assert {"regret", "measure", "heatmap"} <= {x.name for x in offered}
