"""Merging, dropping, renaming and exporting, on cubes whose every value can be worked out again."""

import io
import json
import pickle
import shutil
import subprocess
import sys
import threading
import warnings
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.schema import FIBRE_DIMS, Status, Variable
from rfcube.store.damage import find_damage
from rfcube.store.dataset import check_sound
from rfcube.store.facts import facts_of
from rfcube.store.files import Files
from rfcube.store.reader import Store
from rfcube.store.writer import writing
from stores import (
    REGRET,
    TESTED,
    Run,
    done_and_right,
    files_of,
    opened,
    plain,
    put_files,
    recipe,
)

RECIPES = {"a": recipe(), "b": recipe(1), "c": recipe(2)}
B = Run({"dataset": ["b"], "d": [30, 10], "seed": [9, 0]}, recipes=RECIPES)
A = Run({"N": [7, 4], "ridge": [1.0, 0.5]}, (REGRET, TESTED), RECIPES)
C = Run({"dataset": ["c", "b"], "alpha": [1.0, 0.5]}, recipes=RECIPES)
same = xr.testing.assert_identical


def made(path, *runs):
    for run in runs:
        run(path)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return made(tmp_path_factory.mktemp("sharing") / "cube", B, A, C)


@pytest.fixture
def cube(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cube")


@pytest.fixture
def old_cube(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path)
    return tmp_path / "cube.zarr"


@contextmanager
def moments_of(path):
    """The files under a folder after each write or deletion, which is what a kill can leave."""
    moments, lock = [], threading.Lock()

    def recording(change):
        def changed(*args, **kwargs):
            with lock:
                change(*args, **kwargs)
                if (files := files_of(path)) not in moments[-1:]:
                    moments.append(files)

        return changed

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write", "delete"):
            patch.setattr(Files, name, recording(getattr(Files, name)))
        yield moments


def set_cell(path, name, value):
    """At the first cell of A."""
    with writing(str(path), {}) as writer:
        at = writer.locate({dim: x[:1] for dim, x in A.cells(REGRET).items()})
        values = {x: writer.read(x, at) for x in REGRET.variables} | {name: value}
        writer.save(REGRET, at, at, values)


def test_a_merge_is_one_run_in_any_order_and_grows(original, tmp_path):
    parts = [made(tmp_path / str(at), run) for at, run in enumerate((A, B, C))]
    results = []
    for at, order in enumerate([parts, parts[::-1], parts[1:] + parts[:1]]):
        out = tmp_path / f"out{at}"
        assert main(["merge", *map(str, order), "-o", str(out)]) == 0
        results.append(files_of(out))
    rfcube.merge(parts[1:], tmp_path / "bc")
    rfcube.merge([tmp_path / "bc", parts[0], original], tmp_path / "nested")
    assert all(x == files_of(tmp_path / "nested") for x in results)
    same(opened(out), opened(original))
    xr.testing.assert_equal(plain(out, consolidated=False), opened(original))
    assert not find_damage(Store(out))
    assert [run(out) for run in (A, B, C, replace(A, labels={"N": [1]}))] == [0, 0, 0, 2]
    assert done_and_right(opened(out)) == {"regret": 10, "tested": 5}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Run(recipes={"a": recipe(5)}), "dataset 'a' is not the same.*number is 0 against 5"),
        (Run(recipes={"a": recipe() | {"content": "x"}}), "corpus is none against x"),
        (Run(families=(REGRET, replace(TESTED, code="mine@2"))), "mine@1 against mine@2"),
    ],
)
def test_a_merge_refuses_two_meanings(original, tmp_path, other, message):
    with pytest.raises(RfcubeError, match=message):
        rfcube.merge([original, made(tmp_path / "other", other)], tmp_path / "out")
    assert [x.name for x in tmp_path.iterdir()] == ["other"]


def test_shared_cells_must_agree(tmp_path):
    one, two = (made(tmp_path / name, A) for name in ("one", "two"))
    set_cell(one, "nu", 1.0)
    for value in (1.00001, np.nan, np.inf):
        set_cell(two, "nu", value)
        for order in ([one, two], [two, one]):
            with pytest.raises(RfcubeError, match=rf"nu in 1 .*N = 7.* {value} in .*two"):
                rfcube.merge(order, tmp_path / "out")
    assert sorted(x.name for x in tmp_path.iterdir()) == ["one", "two"]
    set_cell(two, "nu", 1.00001)
    rfcube.merge([one, two], tmp_path / "loose", tolerance=1e-4)
    set_cell(two, "nu", 1 + 1e-9)
    rfcube.merge([one, two], tmp_path / "x")
    rfcube.merge([two, one], tmp_path / "y")
    assert files_of(tmp_path / "x") == files_of(tmp_path / "y")
    with writing(str(two), {}) as writer:
        writer.save_fibres(dict.fromkeys(FIBRE_DIMS, np.array([0])), np.uint64([8]), [])
    with pytest.raises(RfcubeError, match="different samples"):
        rfcube.merge([one, two], tmp_path / "out")


def test_softmax_fits_that_took_different_paths_agree(fill, tmp_path):
    sweep, names = {"measures": "softmax_regret", "N": 10, "ridge": 1e-4, "seed": 0}, ["a", "b"]
    one, two = (
        fill(sweep, store="a"),
        fill(sweep | {"N": [4, 10], "ridge": [1e-4, 1e-2]}, store="b"),
    )
    assert abs(one.softmax_regret / two.softmax_regret - 1).max() > 1e-6
    rfcube.merge([tmp_path / name for name in names], tmp_path / "out")
    assert opened(tmp_path / "out").softmax_regret.count() == 4


def test_a_merge_keeps_curves_and_the_failures_that_remain(tmp_path):
    wide = replace(A, labels={"seed": [0, 1, 2]}, families=(REGRET,))
    with writing(str(failed := tmp_path / "failed"), {}) as writer:
        at = wide.grow(writer).locate(wide.cells(REGRET))
        writer.mark(REGRET, at, Status.PENDING)
        writer.mark(REGRET, {dim: x[:2] for dim, x in at.items()}, Status.FAILED)
        writer.save_fibres(at, np.ones(3, np.uint64), [None, curve := np.arange(2e4), None])
        fibre = {"dataset": "a", "d": 10, "n": 99, "alpha": 1.0, "measure": "regret", "cause": "x"}
        writer.record_failures([fibre | {"seed": 0}, fibre | {"seed": 1}])
    rfcube.merge([failed, made(tmp_path / "done", Run())], out := tmp_path / "out")
    assert opened(out).regret_status.values.ravel().tolist() == [2, 3, 1]
    np.testing.assert_array_equal(Store(out).curves(at)[1], curve)
    for name in ("x.zip", "x.nc"):
        rfcube.export(out, tmp_path / name)
        assert facts_of(tmp_path / name)["failures"] == [fibre | {"seed": 1}]
    rfcube.rename(out, "a", "z")
    assert [x["dataset"] for x in Store(out).failures] == ["z"]
    rfcube.drop(out, "z")
    assert Store(out).failures == []


def test_a_merge_touches_nothing_that_exists(cube, tmp_path):
    put_files(tmp_path, {"notes/mine.txt": b"mine", "file": b"mine"})
    before = files_of(tmp_path)
    for out in ("cube", "cube/inside", "notes", "file", "file/below", "new.zip"):
        with pytest.raises(RfcubeError, match=r"exists|inside|folder|cannot write"):
            rfcube.merge(cube, tmp_path / out)
    assert files_of(tmp_path) == before
    (cube / "nu" / "c.0.0.0.0.0.0").unlink()
    with pytest.raises(RfcubeError, match="damaged"):
        rfcube.merge(cube, tmp_path / "out")


def test_a_killed_merge_leaves_nothing_that_the_next_inherits(original, tmp_path):
    (folder := tmp_path / "first").mkdir()
    with moments_of(folder) as moments:
        rfcube.merge(original, folder / "out")
    rfcube.merge(small := made(tmp_path / "small", Run()), tmp_path / "expected")
    assert not any(key.startswith("out/") for files in moments[:-2] for key in files)
    for at in (2, len(moments) // 2, -3):
        left = put_files(tmp_path / str(at), moments[at])
        rfcube.merge(small, left / "out")
        assert [x.name for x in left.iterdir()] == ["out"]
        assert files_of(left / "out") == files_of(tmp_path / "expected")


EDITS = {
    "dataset": lambda path: rfcube.drop(path, dataset="a"),
    "measure": lambda path: rfcube.drop(path, measure="floor"),
    "rename": lambda path: rfcube.rename(path, "a", "z"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_kill_leaves_the_old_cube_or_the_new(cube, tmp_path, edit):
    old = opened(cube).load()
    with moments_of(cube) as moments:
        EDITS[edit](cube)
    new, kinds = opened(cube).load(), set()
    assert not find_damage(Store(cube))
    for at, files in enumerate(moments):
        check_sound(Store(path := put_files(tmp_path / str(at), files)))
        kinds.add(is_new := (found := opened(path).load()).identical(new))
        assert is_new or found.identical(old)
        if is_new and at % 3 == 1:  # any run finishes the work
            assert B(path) == 0
            assert {x for x in files_of(path) if "writer" not in x} == files_of(cube).keys()
    assert kinds == {False, True}


def test_a_drop_leaves_the_cube_that_never_had_it(cube, tmp_path):
    assert rfcube.drop(cube, dataset="a") == {"regret": 2, "tested": 4}
    same(opened(cube), opened(made(tmp_path / "without", B, C)))
    assert facts_of(cube)["labels"] == facts_of(tmp_path / "without")["labels"]
    assert plain(cube, consolidated=False).dataset.values.tolist() == ["b", "(dropped 1)", "c"]
    assert not [x for x in cube.rglob("*") if x.name.startswith(("c.1.", "tested", "ridge"))]
    changed = Run({"N": [7]}, (REGRET, replace(TESTED, code="mine@2")), {"a": recipe(7)})
    assert changed(cube) == 2
    assert done_and_right(opened(cube)) == {"regret": 8, "tested": 1}
    with pytest.raises(RfcubeError, match="marks a dropped"):
        Run({"dataset": ["(dropped 1)"]})(cube)
    for label in "abc":
        rfcube.drop(cube, label)
    assert rfcube.open_cube(cube).regret.size == 0
    A(cube)
    same(opened(cube), opened(made(tmp_path / "a", A)))


def test_a_measure_goes_with_its_laws(tmp_path):
    law = replace(TESTED, name="law", variables={"law": Variable("law", "law", predicts="tested")})
    path = made(tmp_path / "cube", replace(A, families=(REGRET, TESTED, law)))
    assert rfcube.drop(path, measure="tested") == {"tested": 4, "law": 4}
    same(opened(path), opened(made(tmp_path / "bare", replace(A, families=(REGRET,)))))


def test_an_open_reader_never_gets_other_values(cube):
    before, readers = opened(cube).load(), [opened(cube), plain(cube)]
    rfcube.rename(cube, "c", "x")
    same(readers[0].compute(), before)
    rfcube.drop(cube, "b")
    rfcube.rename(cube, "x", "b")
    Run({"dataset": ["c"], "d": [30]}, recipes={"c": recipe(9)})(cube)
    with pytest.raises(RfcubeError, match="'b' has been dropped"):
        readers[0].regret.sel(dataset="b").load()
    assert readers[1].regret.sel(dataset="b").isnull().all()
    for reader in readers:
        kept = reader.sel(dataset=["a", "c"]).sortby(list(before.dims))
        xr.testing.assert_equal(kept, before.drop_sel(dataset="b"))
    rfcube.drop(cube, measure="tested")
    Run(A.labels, (REGRET, replace(TESTED, code="mine@2")))(cube)
    with pytest.raises(RfcubeError, match="'tested' has been dropped"):
        readers[0].tested.load()


def test_a_renamed_dataset_keeps_its_values_and_grows(cube):
    before = opened(cube).load()
    assert main(["rename", str(cube), "a", "ünï/z"]) == 0
    xr.testing.assert_equal(
        opened(cube), before.assign_coords(dataset=["ünï/z", "b", "c"]).sortby("dataset")
    )
    assert plain(cube).dataset.values.tolist() == ["b", "ünï/z", "c"]
    assert Run({"dataset": ["ünï/z"], "N": [4, 5]}, recipes={"ünï/z": recipe()})(cube) == 1
    assert Run(recipes={"a": recipe(3)})(cube) == 1


def test_drop_asks_and_mistakes_change_nothing(cube, monkeypatch, capsys):
    before, store = files_of(cube), str(cube)
    for answer in ("", "\n", "no\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert main(["drop", store, "--dataset", "b"]) == 1
        assert "5 filled cells of regret" in capsys.readouterr().out
    for verb, *words in (
        ("drop", "-y", "--dataset", "d"),
        ("drop", "-y", "--measure", "nu"),
        ("drop", "-y", "--measure", "none"),
        ("rename", "a", "b"),
        ("rename", "a", " "),
        ("rename", "d", "e"),
    ):
        assert main([verb, store, *words]) == 1
    assert main(["rename", str(cube / "none"), "a", "b"]) == 1
    with writing(store, {}), pytest.raises(RfcubeError, match="one writer"):
        rfcube.drop(cube, "a")
    assert files_of(cube) == before
    with pytest.raises(RfcubeError, match="changed meanwhile"):
        rfcube.drop(cube, "a", confirm=lambda cells: Run({"N": [1]}, recipes=RECIPES)(cube))
    monkeypatch.setattr("sys.stdin", io.StringIO("Y\n"))
    assert main(["drop", store, "--dataset", "b"]) == 0
    assert list(Store(cube).recipes) == ["a", "c"]


@pytest.mark.parametrize("kind", ["zip", "nc"])
def test_one_file_is_the_whole_cube(cube, tmp_path, kind):
    rfcube.drop(cube, "c")
    rfcube.export(cube, file := tmp_path / f"cube.{kind}")
    stored, found = rfcube.open_cube(cube), rfcube.open_cube(file)
    same(found, stored)
    same(pickle.loads(pickle.dumps(opened(file))), stored)
    assert found.rf.table().equals(stored.rf.table())
    assert facts_of(file) == facts_of(cube) | {"store": str(file)}
    rfcube.merge(file, tmp_path / "from file")
    rfcube.merge(cube, tmp_path / "from folder")
    assert files_of(tmp_path / "from file") == files_of(tmp_path / "from folder")
    for change in (EDITS["dataset"], EDITS["rename"], C):
        with pytest.raises(RfcubeError, match="can only be read"):
            change(file)
    if kind == "nc":
        with xr.open_dataset(file) as by_xarray:
            xr.testing.assert_equal(by_xarray, stored)
            assert json.loads(by_xarray.recipes) == Store(cube).recipes
            assert by_xarray.rf.table().regret.equals(stored.rf.table().regret)
    else:
        zipfile.ZipFile(file).extractall(tmp_path / "unpacked")
        assert files_of(tmp_path / "unpacked") == files_of(tmp_path / "from folder")


@pytest.mark.parametrize("kind", ["zip", "nc"])
def test_an_export_replaces_only_what_it_contains(cube, tmp_path, kind):
    (file := tmp_path / f"cube.{kind}").write_bytes(b"mine")
    with pytest.raises(RfcubeError, match="exists"):
        rfcube.export(cube, file)
    rfcube.export(cube, file, overwrite=True)
    Run({"N": [1]}, recipes=RECIPES)(cube)
    assert rfcube.export(cube, file) == 10
    rfcube.drop(cube, "c")
    for source in (cube, file):
        with pytest.raises(RfcubeError, match=r"exists|being exported"):
            rfcube.export(source, file)
    assert done_and_right(opened(file))["regret"] == 10


KILLED_EXPORTS = """
import os, resource, signal, sys, h5netcdf
from rfcube import export
for file in sys.argv[2:]:
    if os.fork() == 0:  # the kernel kills it, with no chance to tidy up, at its 100th byte
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        export(sys.argv[1], file)
        os._exit(0)
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGXFSZ
"""


def test_a_killed_export_leaves_the_old_file(cube, tmp_path):
    files = [tmp_path / f"old.{kind}" for kind in ("zip", "nc", "csv", "parquet")]
    for file in files:
        rfcube.export(cube, file)
    before = [file.read_bytes() for file in files]
    Run({"N": [1]}, recipes=RECIPES)(cube)
    command = [sys.executable, "-B", "-c", KILLED_EXPORTS, cube, *files, tmp_path / "new.zip"]
    subprocess.run(command, check=True)
    assert [file.read_bytes() for file in files] == before
    assert [x.stat().st_size for x in tmp_path.glob(".*.draft")].count(100) >= 4
    assert not (tmp_path / "new.zip").exists()
    assert [rfcube.export(cube, file) for file in files[:2]] == [10, 10]


@pytest.mark.parametrize("kind", ["zip", "nc"])
def test_a_damaged_file_is_an_error(tmp_path, kind):
    full = Run({"N": list(range(1, 17)), "seed": list(range(8))})
    rfcube.export(made(tmp_path / "cube", full), file := tmp_path / f"cube.{kind}")
    data = file.read_bytes()
    if kind == "nc":
        with h5py.File(file) as raw:
            at = raw["nu"].id.get_chunk_info(0).byte_offset + 50
    else:
        at = zipfile.ZipFile(file).getinfo("nu/c.0.0.0.0.0.0").header_offset + 90
    for bad in (b"", data[: len(data) // 2], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
        (file := file.with_stem(str(len(bad)))).write_bytes(bad)
        with pytest.raises(RfcubeError, match=file.name):
            opened(file).load()


def test_a_strange_file_reaches_no_other(original, tmp_path):
    rfcube.export(original, zipped := tmp_path / "cube.zip")
    with zipfile.ZipFile(zipped, "a") as archive:
        archive.writestr("../escaped", b"x")
    rfcube.merge(zipped, tmp_path / "out")
    rfcube.export(original, file := tmp_path / "cube.nc")
    assert sorted(x.name for x in tmp_path.iterdir()) == ["cube.nc", "cube.zip", "out"]
    with h5py.File(file, "a") as raw:
        raw["more"] = h5py.ExternalLink(tmp_path / "other.nc", "x")
    xr.Dataset({"x": ("y", [1])}).to_netcdf(tmp_path / "other.nc")
    for name, message in (("cube.nc", "is a link"), ("other.nc", "not a whole cube")):
        with pytest.raises(RfcubeError, match=message):
            rfcube.open_cube(tmp_path / name)


def test_a_ragged_file_costs_what_its_cells_cost(tmp_path):
    along = np.arange(1, 41)
    cells = {"dataset": np.full(40, "a", object), "alpha": along / 8, "seed": along}
    cells |= dict.fromkeys(("d", "n", "N"), along)
    with writing(str(path := tmp_path / "cube"), {}) as writer:
        Run(cells).save(Run(cells).grow(writer), REGRET, cells)
    for file in (tmp_path / "cube.zip", tmp_path / "cube.nc"):
        rfcube.export(path, file)
        assert opened(file).regret.size > 1e8 > 400 * file.stat().st_size
        assert rfcube.open_cube(file).rf.table().equals(rfcube.open_cube(path).rf.table())


def test_every_operation_on_format_1(old_cube, tmp_path):
    before, files = opened(old_cube).load(), files_of(old_cube)
    rfcube.merge(old_cube, tmp_path / "merged")
    for name in ("x.zip", "x.nc"):
        rfcube.export(old_cube, tmp_path / name)
    for name in ("merged", "x.zip", "x.nc", Path(__file__).with_name("format-1.zip")):
        xr.testing.assert_equal(opened(tmp_path / name), before)
    with pytest.raises(RfcubeError, match="nothing was dropped"):
        rfcube.drop(old_cube, "zipf", confirm=lambda cells: False)
    assert files_of(old_cube) == files
    rfcube.rename(renamed := put_files(tmp_path / "renamed", files), "zipf", "z")
    xr.testing.assert_equal(opened(renamed), before.assign_coords(dataset=["signs", "z"]))
    reader = opened(old_cube)
    rfcube.drop(old_cube, "signs")
    rfcube.drop(old_cube, measure="descent_regret")
    left = before.drop_dims("steps").drop_sel(dataset="signs", d=20, n=500, N=20, alpha=1)
    xr.testing.assert_equal(opened(old_cube), left)
    with warnings.catch_warnings(action="ignore"):
        xr.testing.assert_equal(reader.regret, before.regret.where(before.dataset == "zipf"))


def test_every_operation_on_s3(bucket, tmp_path, monkeypatch):
    local, url, write = (
        made(tmp_path / "cube", Run({"dataset": ["a", "b"]}, recipes=RECIPES)),
        "s3://cubes/x",
        Files.write,
    )

    def stopping(self, key, *args, **kwargs):
        if key == "zarr.json" and not self.path:
            raise KeyboardInterrupt
        write(self, key, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Files, "write", stopping)
        rfcube.merge(made(tmp_path / "other", A), url)
    with pytest.raises(RfcubeError, match="has not finished"):
        rfcube.open_cube(url)
    rfcube.merge(local, url)
    assert not bucket.exists("cubes/x/tested")
    with pytest.raises(RfcubeError, match="exists already"):
        rfcube.merge(local, url)
    for store in (local, url):
        rfcube.drop(store, "a")
        rfcube.rename(store, "b", "a")
    rfcube.export(url, tmp_path / "cube.zip")
    same(opened(tmp_path / "cube.zip"), opened(local))
