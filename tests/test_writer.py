"""Who may write to a cube, and how it grows."""

import json
import math
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from rfcube import RfcubeError
from rfcube.schema import Axis, Family, Status, Variable
from rfcube.store import lease
from rfcube.store.damage import find_damage
from rfcube.store.reader import Store
from rfcube.store.writer import writing
from stores import REGRET, TESTED, Run, done_and_right, files_of, opened, plain, put_files, recipe


@pytest.mark.parametrize("accident", ["deleted", "made again", "backup"])
def test_a_writer_stops_once_the_cube_is_not_its_own(tmp_path, accident):
    Run()(path := tmp_path / "cube")
    backup, run = files_of(path), Run({"N": [5]})
    stopped = pytest.raises(RfcubeError, match=r"this run.* stopped")
    with stopped, writing(str(path), {}) as writer:
        writer = run.grow(writer)
        if accident == "backup":
            put_files(path, backup)
        else:
            shutil.rmtree(path)
        if accident == "made again":
            Run({"N": [4, 6]})(path)
        left = {key: data for key, data in files_of(path).items() if "writer" not in key}
        run.save(writer, REGRET, run.cells(REGRET))
    assert (files_of(path), path.exists()) == (left, accident != "deleted")


def test_of_first_writers_that_race_only_one_holds_the_place(tmp_path):
    def contend(path, start, end):
        start.wait()
        try:
            with writing(str(path), {}):
                end.wait(10)
            return "wrote"
        except RfcubeError as error:
            end.wait(10)
            return "refused" if "a cube has one writer" in str(error) else str(error)

    with ThreadPoolExecutor(3) as pool:
        for race in range(8):
            arguments = tmp_path / str(race), threading.Barrier(3), threading.Barrier(3)
            outcomes = [pool.submit(contend, *arguments) for _ in range(3)]
            assert sorted(x.result() for x in outcomes) == ["refused", "refused", "wrote"]


def test_a_writer_that_loses_the_race_with_its_lease_half_written_is_told_why(
    tmp_path, monkeypatch
):
    path, rename = str(tmp_path / "cube"), os.replace
    with ExitStack() as stack:

        def overtaken(*args):
            monkeypatch.undo()
            stack.enter_context(writing(path, {}))
            rename(*args)

        monkeypatch.setattr(os, "replace", overtaken)
        with pytest.raises(RfcubeError, match="a cube has one writer"), writing(path, {}):
            pass


def test_another_machine_s_lease_holds_while_it_is_renewed_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.02)
    Run()(path := tmp_path / "cube")
    with writing(str(path), {}):
        held = {
            k: json.loads(x)
            for k, x in files_of(path).items()
            if k.endswith("json") and "/writer" in k
        }
        put_files(tmp_path / "copy", {k: x for k, x in files_of(path).items() if "draft" not in k})
        assert Run({"N": [5]})(tmp_path / "copy") == 1  # a copy of the lease holds nothing
        hosts = {threading.current_thread(): "there"}
        with monkeypatch.context() as patch:
            patch.setattr(
                lease.socket, "gethostname", lambda: hosts.get(threading.current_thread(), "here")
            )
            with pytest.raises(RfcubeError, match=r"process \d+ on .* is writing"):
                Run({"N": [5]})(path)
    ((key, holder),) = held.items()
    silent = holder | {
        "host": "elsewhere",
        "time": (now := time.time()) - lease._EXPIRY_SECONDS + 0.3,
    }
    put_files(path, {key: json.dumps(silent).encode()})
    assert Run({"N": [5]})(path) == 1
    assert (time.time() - now > 0.3, (path / key).exists()) == (True, False)


def test_the_next_writer_clears_away_drafts(tmp_path):
    drafts = {f"{folder}.{'a' * 32}.draft": b"cut" for folder in ("", "nu/", "fibres/fingerprint/")}
    put_files(tmp_path, dict(list(drafts.items())[:1]))
    Run()(tmp_path)
    Run({"N": [5]})(put_files(tmp_path, drafts))
    assert not list(tmp_path.rglob("*.draft"))


def test_families_join_a_filled_cube_with_shared_and_real_axes(tmp_path):
    Run({"N": [4, 5]})(tmp_path)
    labels = {"N": [4, 5], "ridge": [1e-5, 0.0, -1.0], "steps": [3, 1]}
    Run(labels, (TESTED,), {"a": recipe(test="t")})(tmp_path)
    axes = (Axis("ridge"), Axis("rate"), Axis("batch", type=int))
    deep = Family("deep", {"deep": Variable("deep")}, axes)
    flat = Family("a_law", {"a_law": Variable("of a fibre", per_fibre=True)})
    more = {"ridge": [2.0], "rate": [k / 8 for k in range(9)], "batch": list(range(9))}
    assert Run(more, (deep, flat))(tmp_path) == 82
    store, cube = Store(tmp_path), opened(tmp_path)
    assert list(store.families) == ["regret", "a_law", "deep", "tested"]
    assert math.prod(store.arrays["deep"].chunks) <= 2**16
    assert cube.ridge.values.tolist() == [-1, 0, 1e-5, 2]
    assert done_and_right(cube) == {"regret": 2, "tested": 12}
    assert cube.a_law_status.values.ravel().tolist() == [Status.DONE, Status.NOT_ASKED]
    for other in (plain(tmp_path), plain(tmp_path, consolidated=False)):
        xr.testing.assert_equal(other.sortby(list(other.dims)), cube)
    with writing(str(tmp_path), {}) as writer:
        assert len(writer.grow({"ridge": [-0.0, 2]}, [], {}).labels["ridge"]) == 4


def test_regret_may_come_after_another_family(tmp_path):
    run = Run({"N": [4, 5]}, (TESTED,))
    with writing(str(tmp_path), dict.fromkeys(run.cells(TESTED), 100)) as writer:
        run.grow(writer)
    replace(run, families=(REGRET, TESTED))(tmp_path)
    assert done_and_right(opened(tmp_path)) == {"regret": 2, "tested": 2}


def test_a_long_axis_and_cells_in_many_chunks(tmp_path):
    Run({"seed": [5000]})(tmp_path)
    with writing(str(tmp_path), {}) as writer:
        writer.grow({"seed": list(range(5000))}, [], {})
    Run({"seed": [4999, 7]})(tmp_path)
    assert done_and_right(opened(tmp_path)) == done_and_right(plain(tmp_path)) == {"regret": 3}
    store = Store(tmp_path)
    cells = store.locate(Run({"seed": [7, 8, -3, 5000]}).cells(REGRET))
    assert store.done(REGRET, cells).tolist() == [True, False, False, True]
    assert np.isnan(store.read("regret", cells)[1:3]).all()


def test_descriptions_may_change_but_not_meanings(tmp_path):
    Run(families=(REGRET, TESTED), recipes={"a": recipe(1, "t")})(tmp_path)
    retitled = replace(
        TESTED,
        variables={**TESTED.variables, "tested": Variable("new title")},
        axes=(Axis("ridge", "λ"), TESTED.axes[1]),
    )
    record = {**recipe(1.0), "provenance": {"by": "me"}, "source": {"files": ["moved"]}}
    with writing(str(tmp_path), {}) as writer:
        writer = writer.grow({}, [retitled], {"a": record})
        files = {key: data for key, data in files_of(tmp_path).items() if "writer" not in key}
        for families, recipes, message in [
            ([replace(TESTED, code="mine@2")], {}, "code mine@1 and not mine@2"),
            ([replace(TESTED, axes=TESTED.axes[:1])], {}, "with the dimensions"),
            ([Family("Tested", {"Tested": Variable("")})], {}, "letter case"),
            ([], {"a": recipe(2)}, "other settings"),
            ([], {"a": recipe(1, "other")}, "other test_content"),
        ]:
            with pytest.raises(RfcubeError, match=message):
                writer.grow({"N": [7]}, families, recipes)
    assert (files_of(tmp_path), bool(find_damage(Store(tmp_path)))) == (files, False)
    cube = opened(tmp_path)
    assert (cube.tested.long_name, cube.ridge.long_name) == ("new title", "λ")
    assert json.loads(cube.recipes)["a"] == {**record, "test_content": "t"}
    assert done_and_right(cube) == {"regret": 1, "tested": 1}
