import os
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from oracles import least_squares_regret
from studies import TEXT, snapshot, study

import rfcube
from rfcube import RfcubeError, laws
from rfcube.data import synthetic
from rfcube.data.earlier_numpy import EarlierBinomials
from rfcube.measures import least_squares
from rfcube.model import streams
from rfcube.run import dispatch
from rfcube.store.facts import facts_of
from rfcube.store.writer import writing
from rfcube.study.marginal_samplers import SyntheticSampler


@pytest.fixture
def fits(monkeypatch):
    """The widths of every factorisation."""
    calls, whole_curve = [], least_squares.whole_curve

    def counted(*args):
        calls.append(args[2].tolist())
        return whole_curve(*args)

    monkeypatch.setattr(least_squares, "whole_curve", counted)
    return calls


def test_every_variable_against_its_definition(fill):
    recipe = {"collision": 0.5, "embedding": "uniform"}
    cube = fill({"dataset": "peaked", "n": 300, "N": [4, 16, 60]}, datasets={"peaked": recipe})
    assert tuple(cube.regret.dims) == ("dataset", "d", "n", "N", "alpha", "seed")
    assert all(variable.attrs["long_name"] for variable in cube.variables.values())
    counts, N = rfcube.sample(60, 300, 1.0, collision=0.5, seed=1), np.array([4, 16, 60])
    baseline, *regret = least_squares_regret(
        counts, rfcube.embedding(60, 60, 1, "uniform"), [0, *N]
    )
    totals = counts.sum(axis=1)
    nu, seen = laws.fixed_point(totals / 300, N), np.count_nonzero(totals)
    expected = {
        "regret": regret,
        "relative_regret": np.divide(regret, baseline),
        "nu": nu,
        "law_bias": 0.5 * N * nu,
        "law_variance": 0.5 * np.maximum(seen - N, 0) / 300,
        "law_counts": laws.counts_law(counts, N, 0.5),
        "law_context": laws.context_law(counts, N),
        "law_zipf": laws.zipf_law(60, 300, N, 1.0, 0.5),
        "law_averaged": laws.averaged_law(60, 300, N, 1.0, 0.5),
        "contexts_seen": seen,
        "collision": 0.5,
        "baseline": baseline,
        "regret_status": 2,
        "on_gpu": 0,
        "law_regret": laws.context_law(counts, N),
        "law_refined": laws.refined_law(counts, N),
        "law_regret_status": 2,
        "merged_share": 0,
        "rarest_share": 1 / 60 / (1 / np.arange(1, 61)).sum(),
    }
    assert set(cube) == set(expected)
    for name, value in expected.items():
        assert_allclose(cube[name].sel(seed=1).squeeze(), value, rtol=1e-10, atol=1e-20)


def test_running_again_computes_and_writes_nothing(fill, fits, tmp_path):
    fill()
    before = snapshot(tmp_path)
    fill()
    assert fits == [[4, 16]] * 2
    assert snapshot(tmp_path) == before


def test_labels_added_in_the_middle_of_every_axis(fill, fits, text_file):
    first = {"d": [40, 80], "n": [1e3, 1e5], "N": [2, 30], "alpha": [0.5, 1.5], "seed": [0, 9]}
    more = {"d": 60, "n": 1e4, "N": 10, "alpha": 1.0, "seed": 4}
    sweeps = [{key: [*first[key], more[key]] for key in first}, TEXT]
    datasets = {"text": {"files": [text_file]}}
    before = fill(first).load()
    fits.clear()
    grown = fill(*sweeps, datasets=datasets).load()
    assert sorted(map(tuple, fits)) == [(2, 10, 30)] * (81 - 16) + [(4, 16)] * 2 + [(10,)] * 16
    xr.testing.assert_equal(grown.sel(before.coords), before)
    assert all(index.is_monotonic_increasing for index in grown.indexes.values())
    at_once = fill(*sweeps[::-1], datasets=datasets, store="at-once.zarr")
    xr.testing.assert_allclose(grown, at_once, rtol=1e-10, atol=0)


def test_overlapping_sweeps_share_one_fit(fill, fits):
    cube = fill({"N": [4], "seed": [0, 1]}, {"N": [4, 8], "seed": [1, 2]}, {"N": 9, "seed": 2})
    assert sorted(fits) == [[4], [4, 8], [4, 8, 9]]
    assert cube.regret_status.squeeze().values.tolist() == [[2, 2, 2], [0, 2, 2], [0, 0, 2]]


def test_a_long_fit_keeps_its_whole_curve(fill, fits):
    large = {"d": 1500, "n": 1e8}
    fill({**large, "N": 600})
    cube = fill({**large, "N": [7, 333, 1500]})
    assert fits == [[600]] * 2
    expected = rfcube.regret_curve(rfcube.sample(1500, 1e8, 1.0, seed=1), cube.N, seed=1)
    assert_allclose(cube.regret.sel(seed=1).squeeze(), expected, rtol=1e-11)
    fill({**large, "N": [5, 700]})
    assert fill({**large, "N": 650}).regret.notnull().all()
    assert fits == [[600]] * 2 + [[5, 700]] * 2


@pytest.mark.parametrize("stream", ["sample", "embedding"])
def test_a_fibre_is_not_extended_from_another_stream(stream, fill, monkeypatch, tmp_path):
    before = fill().regret.load()
    if stream == "sample":
        monkeypatch.setattr(synthetic, "sample_stream", lambda *key, seed: np.random.default_rng(1))
    else:
        monkeypatch.setitem(streams.DISTRIBUTIONS, "gaussian", streams.DISTRIBUTIONS["uniform"])
    with pytest.raises(RfcubeError, match="does not come back as it was stored"):
        fill({"N": 8})
    after = rfcube.open_cube(tmp_path / "cube.zarr").regret
    xr.testing.assert_equal(after.dropna("N"), before)


def test_a_fibre_from_before_numpy_2_5_grows_on_its_own_sample(fill, monkeypatch):
    sweep = {"d": 2000, "n": 10**8, "seeds": 1}
    with monkeypatch.context() as patch:
        patch.setattr(np.random, "Generator", EarlierBinomials)
        fill(sweep)
        counts = rfcube.sample(2000, 10**8, 1.0)
        truth = synthetic.true_pairs(
            synthetic.Rows(0.1), synthetic.zipf_probabilities(2000, 1.0), 10**8, 1.0, 0
        )
    assert (counts != rfcube.sample(2000, 10**8, 1.0)).nnz
    cube = fill(sweep | {"N": 30, "measures": "test_loss"})
    assert not (cube.rf.counts(d=2000, n=10**8, alpha=1.0, seed=0) != counts).nnz
    fit = rfcube.fit(counts, 30)
    assert cube.regret.sel(N=30).values.item() == pytest.approx(rfcube.regret_curve(counts, 30))
    assert cube.test_loss.sel(N=30).values.item() == pytest.approx(fit.loss(truth), rel=1e-9)


def test_a_failure_is_recorded_and_tried_again(fill, monkeypatch, tmp_path):
    draw = SyntheticSampler.draw
    with monkeypatch.context() as patch:
        patch.setattr(SyntheticSampler, "draw", lambda s, p, i: draw(s, p, i % (i - 3)))
        with pytest.raises(RfcubeError, match=r"1 of the fibres failed.*seed = 3: ZeroDivision"):
            fill(seeds=40)
    info = facts_of(tmp_path / "cube.zarr")
    assert info["cells"] == {"pending": 0, "done": 78, "failed": 2}
    assert [failure["seed"] for failure in info["failures"]] == [3]
    assert fill(seeds=40).regret.notnull().all()
    assert facts_of(tmp_path / "cube.zarr")["failures"] == []


def test_a_large_fit_has_the_machine_and_small_ones_share_it(fill, monkeypatch):
    submitted, submit = [], dispatch.Dispatcher._submit

    def watched(self, jobs, host, addresses):
        submitted.append((jobs[0].block.point.d, host and host.threads, len(self._running)))
        submit(self, jobs, host, addresses)

    monkeypatch.setattr(dispatch.Dispatcher, "_submit", watched)
    fill({"seeds": 30}, {"d": 6000, "n": 1e8, "N": 2000})
    assert submitted[:4] == [(6000, 2, 0), (6000, 2, 0), (60, None, 0), (60, None, 1)]


def test_worker_processes_give_the_same_cube(fill, text_file, tmp_path):
    sweeps = {"d": 300, "alpha": [0.5, 1.5], "N": [3, 200]}, {**TEXT, "n": [500, "all"]}
    datasets = {"text": {"files": [text_file]}}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=3, threads_per_worker=2, **loopback) as cluster:
        with Client(cluster, set_as_default=False) as client:
            cube = rfcube.fill(study(*sweeps, datasets=datasets), tmp_path / "other", client)
        assert len(cluster.workers) == 3
    xr.testing.assert_allclose(cube, fill(*sweeps, datasets=datasets), rtol=1e-9, atol=0)


def test_a_script_needs_no_main_guard(tmp_path):
    heavy = study({"d": 4000, "n": 1e8, "N": 1500}, seeds=6, store="cube.zarr")
    (tmp_path / "script.py").write_text(
        "import os, rfcube\nbefore = dict(os.environ)\n"
        f"study = {heavy}\ntype(rfcube.plan(study).schedule).needs_processes = True\n"
        "print(int(rfcube.fill(study).regret.count()), dict(os.environ) == before)"
    )
    clean = {key: value for key, value in os.environ.items() if "_NUM_THREADS" not in key}
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=clean)
    assert output.split() == [b"6", b"True"]


def test_a_second_writer_is_refused(fill, tmp_path):
    fill()
    with (
        writing(str(tmp_path / "cube.zarr"), {}),
        pytest.raises(RfcubeError, match=f"process {os.getpid()} on .* is writing to"),
    ):
        fill(seeds=3)


def test_a_study_and_its_cube_can_sit_in_the_corpus_s_folder(client, text_file):
    path = text_file.with_name("study.toml")
    for N in (4, 8):
        path.write_text(f'datasets.t.files = "."\nsweep = {{dataset="t", d=20, n="all", N={N}}}')
        cube = rfcube.fill(path, client=client)
    assert cube.n.values.tolist() == [rfcube.read_corpus(text_file).tokens]
