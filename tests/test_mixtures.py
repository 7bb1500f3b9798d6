"""A value is served only if it belongs to its labels, whatever has happened to the files."""

import json
import re
import shutil
import threading
import warnings
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rfcube
from rfcube import RfcubeError
from rfcube.cli import main
from rfcube.query.opening import cube_of
from rfcube.query.places import candidates
from rfcube.store import codec
from rfcube.store.damage import find_damage
from rfcube.store.dataset import check_sound
from rfcube.store.files import Files
from rfcube.store.reader import DamageWarning, Store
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

POOLS = {
    "d": [10, 20, 30],
    "N": [1, 2, 3],
    "alpha": [0.0, 0.5, 1.0],
    "seed": [0, 1, 2],
    "ridge": [-1.0, 0.0, 1e-5],
    "steps": [1, 5, 9],
}


@contextmanager
def moments_of(path):
    """The files of a cube after each write, which is what a kill or a copy can find."""
    moments, write, lock = [], Files.write, threading.Lock()

    def recording(self, key, *args, **kwargs):
        with lock:
            write(self, key, *args, **kwargs)
            with suppress(FileNotFoundError):  # another thread is deleting
                moments.append(files_of(path))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Files, "write", recording)
        yield moments


@contextmanager
def despite_damage():
    with warnings.catch_warnings(action="ignore", category=DamageWarning):
        yield


def random_run(rng, path):
    """A run that the cube would accept. What the cube has not settled is left to chance."""
    store = None if Files(path).is_vacant() else Store(path)
    labels = {x: rng.choice(pool, rng.integers(1, 3), False).tolist() for x, pool in POOLS.items()}
    label, families = str(rng.choice(["a", "b"])), [REGRET]
    record = (store.recipes if store else {}).get(label, recipe(int(rng.integers(2))))
    if rng.random() < 0.6:
        record = {"test_content": f"test {rng.integers(2)}", **record}
        stored = store and store.families.get("tested")
        families.append(replace(TESTED, code=stored.code if stored else f"mine@{rng.integers(2)}"))
    return Run({**labels, "dataset": [label]}, families, {label: record})


def some_moment(rng, path, runs):
    """Run, and give the files of a moment of the last run, or of its end."""
    for _ in range(runs - 1):
        random_run(rng, path)(path)
    with moments_of(path) as moments:
        random_run(rng, path)(path)
    choices = [files for files in moments if "zarr.json" in files]
    return choices[rng.integers(len(choices))] if choices and rng.random() < 0.4 else files_of(path)


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_two_moments_is_right_or_missing_and_a_rerun_completes_it(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "cube"
    backup = some_moment(rng, path, 1)
    first = some_moment(rng, path, 2)
    early = opened(path)
    if seed % 3 == 1:  # a backup is copied over, and the cube grows in another way
        put_files(path, backup)
    elif seed % 3 == 2:  # it is deleted and made again
        shutil.rmtree(path)
    second = some_moment(rng, path, 2)
    share, mixture = rng.choice([0.1, 0.5, 0.9]), {}
    for key in sorted({*first, *second}):
        if (data := (first if rng.random() < share else second).get(key)) is not None:
            mixture[key] = data
    with despite_damage():
        done_and_right_or_newer(early, path)
        shutil.rmtree(path)
        before = done_and_right(opened(put_files(path, mixture)))
        store = Store(path)
        for name in store.families:
            assert len(candidates(cube_of(store), name)) == before[name]
    run = random_run(rng, path)
    computed = run(path)
    assert (run(path), bool(find_damage(Store(path)))) == (0, False)
    after = done_and_right(opened(path))
    assert sum(after.values()) >= sum(before.values()) + computed  # a fibre serves many cells
    cube = plain(path)  # it also shows the right values of a cell that has only some of them
    for family in Store(path).families.values():
        for name in family.variables.keys() - {"seen", "floor"}:
            cube[name] = cube[name].where(cube[family.status] == 2)
    assert done_and_right(cube) == after


def done_and_right_or_newer(cube, path):
    """A reader follows its cube as a dataset gains test files."""
    recipes = json.loads(cube.recipes)
    for label, now in Store(path).recipes.items():
        if (own := recipes.get(label)) and own["settings"] == now["settings"]:
            recipes[label] = now | own
    done_and_right(cube.assign_attrs(recipes=json.dumps(recipes)))


def test_a_kill_at_any_write_loses_nothing_and_is_not_damage(tmp_path):
    first = Run({"N": [1, 2]})
    second = Run({"N": [3, 1], "d": [10, 20, 30]}, (REGRET, TESTED), {"a": recipe(test="t")})
    with moments_of(tmp_path / "cube") as moments:
        first(tmp_path / "cube")
        second(tmp_path / "cube")
    done = 0
    for index, files in enumerate(moments):
        if index % 2 and "zarr.json" in files:
            continue
        if not Files(path := put_files(tmp_path / str(index), files)).is_vacant():
            check_sound(Store(path))
            assert done <= (done := sum(done_and_right(opened(path)).values()))
        if index % 6 == 0:
            first(path), second(path)
            assert done_and_right(opened(path)) == {"regret": 7, "tested": 6}


def test_an_open_reader_keeps_its_cells_as_the_cube_grows_and_gains_test_files(tmp_path):
    Run()(tmp_path)
    early = opened(tmp_path)
    Run({"N": [4, 5]}, (REGRET, TESTED), {"a": recipe(test="t")})(tmp_path)
    assert done_and_right(early) == {"regret": 1}


@pytest.mark.parametrize(
    ("pattern", "named", "left", "recomputed"),
    [
        ("nu/c.0.1.*", "nu/c.0.1.0.0.0.0 is lost", 2, 1),
        ("seen/c.0.1.*", "seen/c.0.1.0.0.0 is lost", 2, 1),
        ("fibres/fingerprint/c.0.1.*", "fingerprint/c.0.1.0.0.0 is lost", 2, 1),
        ("regret_status/c.0.1.*", "regret_status/c.0.1.0.0.0.0 is lost", 3, 0),
        ("*/c.0.1.*", "/c.0.1.0.0.0.0 is lost", 2, 1),
        ("*/c.0.*", "/c.0.0.0.0.0.0 is lost", 0, 3),
        ("width/c.0", "width/c.0 is lost", 3, 0),
        ("zarr.json", "zarr.json is lost", 3, 0),
    ],
)
def test_a_lost_file_is_named_and_what_remains_is_kept(tmp_path, pattern, named, left, recomputed):
    (run := Run({"d": [10, 20, 30]}))(tmp_path)
    for file in list(tmp_path.glob(pattern)):
        file.unlink()
    message = f"{re.escape(named)}.*study again"
    for name in ("regret", "seen", "regret_status"):
        with pytest.warns(DamageWarning, match=message):
            opened(tmp_path)[name].load()
    with pytest.raises(RfcubeError, match=message):
        check_sound(Store(tmp_path))
    with despite_damage():
        assert done_and_right(opened(tmp_path)) == {"regret": left}
    assert run(tmp_path) == recomputed
    assert done_and_right(opened(tmp_path)) == done_and_right(plain(tmp_path)) == {"regret": 3}


def test_every_chunk_of_an_older_moment_under_a_newer_root_is_reported(tmp_path):
    Run()(tmp_path)
    older = {key: data for key, data in files_of(tmp_path).items() if "/c.0." in key}
    (run := Run({"N": [4, 5]}))(tmp_path)
    with pytest.raises(RfcubeError, match="is older than the rest"):
        check_sound(Store(put_files(tmp_path, older)))
    assert run(tmp_path) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda root: root[: len(root) // 2],
        lambda root: b"",
        lambda root: root.replace(b'"d": [10]', b'"d": [11]'),
        lambda root: b'{"attributes": {}, "zarr_format": 3, "node_type": "group"}',
    ],
)
def test_a_damaged_root_is_recovered_from_its_copy(tmp_path, change):
    Run()(tmp_path)
    sound = (root := tmp_path / "zarr.json").read_bytes()
    root.write_bytes(change(sound))
    with pytest.warns(DamageWarning, match=r"zarr\.json is damaged"):
        assert done_and_right(opened(tmp_path)) == {"regret": 1}
    assert (Run()(tmp_path), root.read_bytes()) == (0, sound)
    root.write_bytes(change(sound))
    (tmp_path / "regret_status" / "root.json").unlink()
    with pytest.raises(RfcubeError, match=r"zarr\.json is damaged.*restore it"):
        Store(tmp_path)


def test_a_curve_is_kept_only_if_all_of_it_is_there(tmp_path):
    Run()(tmp_path)
    fibre, short = dict.fromkeys(Store(tmp_path).dims("seen"), np.array([0])), {}
    for length in (100, 20_000):
        with writing(str(tmp_path), {}) as writer:
            writer.save_fibres(fibre, np.ones(1, np.uint64), [np.arange(float(length))])
        assert Store(tmp_path).curves(fibre)[0].tolist() == list(range(length))
        short = short or files_of(tmp_path / "fibres" / "curve")
    put_files(tmp_path / "fibres" / "curve", short)
    assert (Store(tmp_path).curve_widths(fibre)[0], Store(tmp_path).curves(fibre)[0].size) == (0, 0)


def test_a_dataset_does_not_inherit_the_chunks_of_one_that_a_backup_lost(fill, tmp_path, capsys):
    datasets = {"peaked": {"collision": 1}, "flat": {"collision": 0.05}}
    fill()
    backup = files_of(store := tmp_path / "cube.zarr")
    fill({"dataset": "peaked"}, datasets=datasets)
    put_files(store, backup)
    fill({"dataset": "flat", "N": 4}, datasets=datasets)
    found = fill({"dataset": "flat"}, datasets=datasets).sel(dataset=["flat"])
    xr.testing.assert_allclose(found, fill({"dataset": "flat"}, datasets=datasets, store="right"))
    (store / "regret" / "c.0.0.0.0.0.0").unlink()
    with pytest.warns(DamageWarning, match="regret/c.0.0.0.0.0.0 is lost"):
        assert set(rfcube.open_cube(store).rf.table()["dataset"]) == {"flat"}
    assert main(["info", str(store)]) == 0
    assert "regret/c.0.0.0.0.0.0 is lost" in capsys.readouterr().out


@pytest.fixture
def old_cube(tmp_path):
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path)
    return tmp_path / "cube.zarr"


def migrate(path):
    with writing(str(path), {}):
        pass


def test_format_1_is_read_untouched_and_migrates_through_any_kill(old_cube, tmp_path):
    files, stored = files_of(old_cube), plain(old_cube).load()
    expected = opened(old_cube).load()
    xr.testing.assert_equal(expected, stored.sortby(list(stored.dims)))
    assert (bool(find_damage(Store(old_cube))), files_of(old_cube)) == (False, files)
    with moments_of(old_cube) as moments:
        migrate(old_cube)
    versions = []
    for index in np.linspace(3, len(moments) - 1, 5, dtype=int):
        check_sound(store := Store(path := put_files(tmp_path / str(index), moments[index])))
        versions.append(store.attrs["rfcube_format"])
        xr.testing.assert_equal(opened(path), expected)
        migrate(path)
        xr.testing.assert_equal(opened(path), expected)
    assert (versions[0], versions[-1], bool(find_damage(Store(old_cube)))) == (1, 2, False)
    xr.testing.assert_equal(plain(old_cube), stored)


def test_migration_drops_the_leftovers_and_false_claims_of_format_1(old_cube):
    expected = opened(old_cube).load()
    for name in ("regret", "regret_status"):  # as if a backup had lost a dataset and a seed
        array, folder = Store(old_cube).arrays[name], old_cube / name
        values = codec.decode((folder / "c.0.0.0.0.0.0").read_bytes(), array.dtype)
        values = values.reshape(array.chunks).copy()
        values[..., 2] = values[..., 1]
        put_files(folder, dict.fromkeys(["c.0.0.0.0.0.0", "c.2.0.0.0.0.0"], codec.encode(values)))
    (old_cube / "law_zipf" / "c.1.0.0.0.0.0").write_bytes(codec.encode(np.full(2**16, np.nan)))
    with pytest.raises(RfcubeError, match=r"law_zipf/c\.1.* is older"):
        check_sound(Store(old_cube))
    with writing(str(old_cube), {}) as writer:
        writer.grow({"dataset": ["zz"], "seed": [7]}, [], {"zz": recipe()})
    for cube in (opened(old_cube), plain(old_cube)):
        assert cube.regret.sel(seed=7).count() == cube.regret.sel(dataset="zz").count() == 0
        assert cube.regret_status.sel(dataset="zipf").max() == 1
        assert cube.regret.sel(dataset="signs").sum() == expected.regret.sel(dataset="signs").sum()
