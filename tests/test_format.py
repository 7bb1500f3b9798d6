import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import rfcube
from rfcube import RfcubeError


@pytest.fixture
def cube(grown_store):
    return rfcube.open_cube(grown_store)


def test_any_selection_of_a_grown_cube_is_plain_xarray_s(fill, tmp_path):
    fill({"N": [9, 3]}, seeds=[40, 2])
    fill({"N": list(range(1, 60)), "alpha": [1.0, 0.5]}, seeds=70)
    plain = xr.open_zarr(tmp_path / "cube.zarr").regret.rename(width="N").load()
    plain, rng = plain.sortby(["N", "alpha", "seed"]), np.random.default_rng(0)
    lazy = xr.open_dataset(tmp_path / "cube.zarr", engine="rfcube", cache=False).regret
    for _ in range(100):
        picks = {}
        for dim, size in plain.sizes.items():
            kinds = rng.integers(size), rng.integers(size, size=2), slice(None, None, -3), slice(0)
            picks[dim] = kinds[rng.choice(4, p=[0.3, 0.45, 0.22, 0.03])]
        np.testing.assert_array_equal(lazy.isel(picks).values, plain.isel(picks).values)


def test_plain_xarray_reads_the_store(grown_store, cube):
    program = (
        "import sys, xarray\nsys.modules['rfcube'] = None\n"
        f"cube = xarray.open_zarr({str(grown_store)!r})\n"
        "print(cube.regret.sel(dataset='flat', width=7).sum().compute().item())"
    )
    output = subprocess.check_output([sys.executable, "-W", "error::RuntimeWarning", "-c", program])
    assert float(output) == cube.regret.sel(dataset="flat", N=7).sum() > 0


def test_the_store_survives_a_file_system_that_folds_case(grown_store, cube, tmp_path):
    for file in filter(lambda path: path.is_file(), grown_store.rglob("*")):
        folded = tmp_path / str(file.relative_to(grown_store)).lower()
        assert not folded.exists()
        folded.parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(file, folded)
    xr.testing.assert_identical(rfcube.open_cube(tmp_path), cube)


def test_a_newer_format_is_refused(grown_store, tmp_path):
    root = shutil.copytree(grown_store, tmp_path / "cube") / "zarr.json"
    metadata = json.loads(root.read_text())
    metadata["attributes"]["rfcube_format"] = 3
    root.write_text(json.dumps(metadata))
    with pytest.raises(RfcubeError, match="has format 3"):
        rfcube.open_cube(root.parent)
