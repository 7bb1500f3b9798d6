import re

import numpy as np
import pytest
from studies import TEXT, snapshot, study

import rfcube
from rfcube import RfcubeError
from rfcube.run import hosts

TOML = """\
seeds = [0, 5]

[datasets.text]
files = ["${CORPORA}/text.txt"]
rare = "drop"

[[sweep]]
dataset = "zipf"
alpha = [0.5, 1]
d = [100, 1e3]
n = { phi = [0.01] }
N = { min = 1, max = 100, count = 3 }

[[sweep]]
dataset = "text"
d = 25
n = 1e3
N = { gamma = [0.01, 0.4], beta = [0.5, 1.0] }
"""


@pytest.mark.parametrize(
    "saved",
    [
        TOML,
        "\ufeff" + TOML.replace("\n", "\r\n"),
        TOML.replace('"drop"', '"Drop"').replace("1e3", "1_000").rstrip(),
        TOML.replace("${CORPORA}", "..").replace('["../text.txt"]', '"../text.txt"'),
        TOML.replace("${CORPORA}", "~"),
    ],
)
def test_a_file_as_people_save_it(saved, text_file, tmp_path, monkeypatch):
    monkeypatch.setenv("CORPORA", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "my [studies]" / "widths.toml").parent.mkdir()
    path.write_bytes(saved.encode())
    plan = rfcube.plan(path)
    found = {
        (*b.point[:3], *next(iter(b.cells.values()))[:, 0], *b.seeds) for b in plan.request.blocks
    }
    assert found == {
        ("zipf", 100, 10**4, 1, 10, 100, 0, 5),
        ("zipf", 1000, 10**5, 1, 10, 100, 0, 5),
        ("text", 25, 1000, 1, 2, 10, 0, 5),
    }
    assert plan.summary()["store"] == str(path.with_suffix(".zarr"))
    assert (plan.summary()["fibres"], plan.summary()["cells"]) == (10, 30)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("sweep", "settings", "message"),
    [
        ({"alhpa": 1}, {}, "sweep 1: unknown key 'alhpa'; did you mean 'alpha'?"),
        ({"D": 1}, {}, "did you mean 'd'?"),
        ({}, {"seed": 1}, "did you mean 'seeds'?"),
        ({}, {"datasets": {"a": {"colision": 1}}}, "datasets.a: unknown key 'colision'; did you"),
        ({"N": {"gama": 1}}, {}, "N: unknown key 'gama'; did you mean 'gamma'?"),
        ({"N": {"min": 1, "max": 8}}, {}, "'count' is missing"),
        ({"N": {"min": 9, "max": 8, "count": 2}}, {}, "max must be at least 9"),
        ({"N": None}, {}, "'N' is missing"),
        ({"N": []}, {}, "N needs from 1"),
        ({"N": 61}, {}, "every width N is above its d"),
        ({"alpha": [1, -0.5]}, {}, "alpha must be at least 0, not -0.5"),
        ({"alpha": float("nan")}, {}, "alpha must be a number"),
        ({"alpha": None}, {}, "'alpha' is missing"),
        ({"d": 100.5}, {}, "d must be a whole number, not 100.5"),
        ({"d": True}, {}, "d must be a number"),
        ({"d": 5, "N": 2}, {}, "collision must be at least 1/d"),
        ({"n": "all"}, {}, "only for a corpus"),
        ({"n": 1e16}, {}, "n must be at most"),
        ({"dataset": "zifp"}, {}, "did you mean 'zipf'?"),
        ({**TEXT, "n": 1e6}, {}, "n = 1,000,000: n is above the corpus's"),
        ({**TEXT, "d": 1000}, {}, "d = 1,000 is above the corpus's"),
        ({**TEXT, "alpha": [1, 2]}, {}, "alpha cannot be swept for the corpus 'text'"),
        (TEXT, {"datasets": {"text": {"files": "absent.txt"}}}, "absent.txt"),
        (TEXT, {"datasets": {"text": {"files": "${UNSET_HERE}/a"}}}, "UNSET_HERE is not set"),
        (TEXT, {"datasets": {"text": {"files": "a", "collision": 1}}}, "is for synthetic data"),
        (TEXT, {"datasets": {"text": {"files": "/a/$USER/b"}}}, "write $USER as ${NAME}"),
        (TEXT, {"datasets": {"text": {"files": "%HOME%/b"}}}, "write %HOME% as ${NAME}"),
        (TEXT, {"datasets": {"text": {"files": "${HOME/b"}}}, "write ${HOME as ${NAME}"),
        (TEXT, {"datasets": {"text": {"files": "${UNSET_HERE:-}"}}}, "gives none"),
        (TEXT, {"datasets": {"text": {"files": "~no-one-here/a"}}}, "cannot find the home folder"),
        (TEXT, {"datasets": {"text": {"files": "x" * 5000}}}, "x…x"),
        (TEXT, {"datasets": {"text": {"files": "a", "dtype": {"a": "b"}}}}, "dtype must be"),
        (TEXT, {"datasets": {"text": {"files": "a", "large_download": "yes"}}}, "true or false"),
        ({}, {"datasets": {"Zipf": {"collision": 1}}}, "did you mean [datasets.zipf]?"),
        ({"dataset": "a\nb"}, {"datasets": {"a\nb": {}}}, "must be printable text"),
        ({}, {"ridge": "small"}, "ridge must be a number"),
        (TEXT, {"datasets": {"text": {"files": "a", "encoding": "\0"}}}, "not a text encoding"),
        ({"measures": "x" * 5000 + ".py:f"}, {}, "x…x"),
        ({"measures": False}, {}, "measures: False is unknown"),
        ({"measures": ".:x"}, {}, "measures: '.:x' is unknown"),
        ({"measures": "ridge_regret", "ridge": {"min": 1, "max": 1e31, "count": 2}}, {}, "at most"),
        ({"N": list(range(1, 60))}, {"seeds": 10**6}, "more than 20,000,000 cells"),
        ({"d": 1e6, "n": 1e12, "N": 5e5}, {}, "the largest N that fits is"),
    ],
)
def test_a_wrong_study_is_refused_before_any_work(sweep, settings, message, text_file, tmp_path):
    wrong = study(sweep, **{"datasets": {"text": {"files": [text_file]}}, **settings})
    with pytest.raises(RfcubeError, match=re.escape(message)):
        rfcube.fill(wrong, tmp_path / "cube.zarr")
    assert list(tmp_path.iterdir()) == [text_file]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("9" * 5000, "a number is far too long"),
        ("0x" + "f" * 5000, "a number is far too long"),
        ("[" * 5000, "nested too deep"),
        ("\N{NO-BREAK SPACE}4", r"in 'seeds = \xa04'"),
    ],
    ids=range(4),
)
def test_a_value_that_cannot_be_read_is_refused(value, message, tmp_path):
    (path := tmp_path / "study.toml").write_text(TOML.replace("[0, 5]", value), "utf-8")
    with pytest.raises(RfcubeError, match=re.escape(message)):
        rfcube.plan(path)


def test_the_plan_says_what_the_study_does_not_use(tmp_path):
    given = study({"measures": "accuracy"}, {"measures": []}, k=1, ridge=1, datasets={"spare": {}})
    assert rfcube.plan(given, tmp_path / "cube").summary()["notes"][:2] == [
        "'ridge' is set, but no measure has that axis.",
        "No sweep uses these recipes: spare.",
    ]


def test_a_new_store_is_not_named_as_one_file(fill, tmp_path):
    with pytest.raises(RfcubeError, match=r"`rfcube export` then makes cube\.zip"):
        fill(store="cube.zip")
    assert not list(tmp_path.iterdir())


def test_the_largest_width_that_fits_does(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts.machine, "memory", lambda: 4 * 2**30)

    def plan(N):
        return rfcube.plan(study({"d": 50_000, "n": 1e10, "N": N}), tmp_path / "cube", workers=2)

    with pytest.raises(RfcubeError) as refusal:
        plan(40_000)
    largest = int(str(refusal.value).split()[-1].replace(",", ""))
    assert 3 * 2**30 < plan(largest).summary()["peak_bytes"] <= 4 * 2**30
    with pytest.raises(RfcubeError, match="memory"):
        plan(largest + 1)
    assert plan([10, 50_000]).summary()["seconds"] < 10  # N = S needs no fit


def test_widths_above_d_are_left_empty_and_the_plan_says_so(tmp_path):
    plan = rfcube.plan(study({"d": [10, 60]}), tmp_path / "cube")
    assert plan.summary()["cells"] == 6
    assert "At d = 10, widths above the 10 possible contexts are left empty" in str(plan)


def test_a_mapping_may_hold_arrays_and_ranges(tmp_path):
    sweep = {"alpha": [*np.arange(1, 4) * 0.1, 0.3], "N": range(1, 4), "seed": np.int64(7)}
    labels = rfcube.plan(study(sweep), tmp_path / "cube").labels
    assert (labels["alpha"], labels["N"], labels["seed"]) == ([0.1, 0.2, 0.3], [1, 2, 3], [7])


@pytest.mark.parametrize("content", ["notes.txt", "zarr.json", "other cube", "a file"])
def test_what_is_not_a_cube_is_never_written_to(content, fill, tmp_path):
    target = tmp_path / "cube.zarr"
    if content == "other cube":
        import zarr

        zarr.create_group(target).create_array("regret", shape=(2,), dtype=float)
    elif content == "a file":
        target.write_text("mine")
    else:
        target.mkdir()
        (target / content).write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(RfcubeError, match="is not an rfcube cube"):
        fill()
    assert snapshot(tmp_path) == before


def test_a_changed_recipe_or_corpus_is_refused(fill, text_file, tmp_path):
    datasets = {"text": {"files": [text_file]}, "zipf": {"collision": 0.1}}
    fill({}, TEXT, datasets=datasets)
    before = snapshot(tmp_path / "cube.zarr")
    with pytest.raises(RfcubeError, match=r"'zipf'.*collision was 0\.1 and is 0\.5"):
        fill(datasets={"zipf": {"collision": 0.5}})
    with pytest.raises(RfcubeError, match="rare was merge and is drop"):
        fill(TEXT, datasets={"text": {"files": [text_file], "rare": "drop"}})
    # Reversed lines have the same words as before, in other pairs.
    lines = text_file.read_text().splitlines()
    text_file.write_text("".join(" ".join(line.split()[::-1]) + "\n" for line in lines))
    with pytest.raises(RfcubeError, match=r"'text'.*its corpus"):
        fill(TEXT, datasets=datasets)
    assert snapshot(tmp_path / "cube.zarr") == before
    (moved := tmp_path / "moved.txt").write_bytes("\r\n".join([*lines, ""]).encode())
    cube = fill({}, {**TEXT, "N": 8}, datasets={"text": {"files": [moved]}})
    assert len(cube.rf.table()) == 10
