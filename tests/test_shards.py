"""A study split over jobs that share nothing."""

import pytest
import xarray as xr
from studies import study

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.run import cost


def fibres(plan):
    return {(*x.point, seed) for x in plan.request.blocks for seed in x.seeds.tolist()}


def test_merged_shards_are_one_run(client, fill, tmp_path):
    sweeps = {"measures": "accuracy", "k": [1, 3]}, {"d": 30, "N": 5, "seed": 7}
    stores = [tmp_path / f"{at}.zarr" for at in range(1, 5)]  # one of them gets no fibre
    for at, store in enumerate(stores, 1):
        rfcube.fill(study(*sweeps), store, client, shard=(at, 4), progress=False)
    rfcube.merge(stores, merged := tmp_path / "merged.zarr")
    xr.testing.assert_allclose(rfcube.open_cube(merged), whole := fill(*sweeps), rtol=1e-12)
    assert rfcube.open_cube(merged).attrs == whole.attrs
    assert not rfcube.plan(study(*sweeps), merged, client).jobs
    first = rfcube.plan(study(*sweeps), merged, client, shard="1/4")
    assert fibres(first) == fibres(
        rfcube.plan(study(*sweeps), tmp_path / "new", client, shard="1/4")
    )


def test_shares_are_even_in_cost_and_the_same_on_any_machine(client, tmp_path, monkeypatch):
    sweeps = [{"d": d, "n": 10**7, "N": d // 4} for d in (1000, 4000, 8000)]
    sweeps += [{"d": 2000, "n": 10**6, "N": 300, "measures": "learned_regret"}]
    asked, store = study(*sweeps, seeds=7), tmp_path / "cube"
    monkeypatch.setattr(cost, "core_rate", lambda: 6e10)
    plans = [rfcube.plan(asked, store, client, shard=(at, 3)) for at in (1, 2, 3)]
    assert sorted(x for plan in plans for x in fibres(plan)) == sorted(
        fibres(rfcube.plan(asked, store, client))
    )
    dearest = max(job.price.seconds for job in plans[0].jobs)
    seconds = [plan.schedule.core_seconds for plan in plans]
    assert max(seconds) - min(seconds) < 0.5 * dearest
    monkeypatch.setattr(cost, "core_rate", lambda: 1e6)
    reordered = study(*sweeps[::-1], seeds=7)
    assert fibres(rfcube.plan(reordered, store, workers=1, shard="2/3")) == fibres(plans[1])


def test_the_command(tmp_path, capsys):
    (file := tmp_path / "s.toml").write_text('[[sweep]]\ndataset="zipf"\nalpha=1\nd=20\nn=99\nN=2')
    assert main(["run", str(file), "--shard", "2/2", "--workers", "1"]) == 0
    assert "0 to do, of 0" in capsys.readouterr().out
    for shard in ("0/2", "3/2", "2", "a/b", (1.5, 2)):
        with pytest.raises(RfcubeError, match="I from 1 to K"):
            rfcube.plan(file, shard=shard)
