"""What a user's function reaches: each part counts towards its hash, and travels with it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rfcube
from rfcube import RfcubeError
from rfcube.usercode.function import code_of, portable
from rfcube.usercode.loading import Loader

HEAD = """
import collections, contextlib, dataclasses, enum, functools, logging, pathlib, re, typing
import numpy as np
from scipy import sparse
"""
G, CALL = "def g(): return VALUE", "\ndef f(): return "
WRAP = "def wrap(h):\n  return functools.wraps(h)(lambda *a: h(*a))\n"
# In each, f() is VALUE. A mapping has the files beside lab.py too.
LABS = {
    "cache": f"@functools.cache\ndef g(x): return g(x - 1) if x else VALUE{CALL}g(2)",
    "cached property": "class A:\n  @functools.cached_property\n  def x(s): return VALUE"
    f"{CALL}A().x",
    "partial": "def g(x): return x\nf = functools.partial(g, VALUE)",
    "partial of NumPy's": "f = functools.partial(np.full, (), VALUE)",
    "annotated for a checker": "def f(x: Absent = 0) -> Absent: return VALUE",
    "class annotated for a checker": "@dataclasses.dataclass\nclass A:\n  x: Absent = VALUE\n"
    f"  def m(s) -> Absent: return s.x{CALL}A().m()",
    "attribute": f"def g(): return g.x\ng.x = VALUE{CALL}g()",
    "errstate": "@np.errstate(all='ignore')\ndef f(): return VALUE",
    "context manager": "@contextlib.contextmanager\ndef g(): yield VALUE\n"
    "def f():\n  with g() as x: return x",
    "class as decorator": "class D:\n  def __init__(s, h): functools.update_wrapper(s, h)\n"
    "  def __call__(s): return VALUE\n@D\ndef f(): pass",
    "bound method": f"{WRAP}class A:\n  @wrap\n  def m(s): return s.x\n"
    "a = A()\na.x, f = VALUE, a.m",
    "private": f"class A:\n  __x = VALUE\n  def m(s): return s.__x{CALL}A().m()",
    "dataclass": f"@dataclasses.dataclass\nclass A:\n  x: int = VALUE{CALL}A().x",
    "enum": f"class E(enum.IntEnum):\n  A = 1\n  def g(s): return VALUE\ne = E.A{CALL}e.g()",
    "named tuple": f"class P(typing.NamedTuple):\n  def g(s): return VALUE\np = P(){CALL}p.g()",
    "defaultdict": f"D = collections.defaultdict(lambda: VALUE){CALL}D[0]",
    "set": f"{G}\nS = {{'a', 'b', 'c', g}}{CALL}sum(x() for x in S if callable(x))",
    "sparse": f"A = sparse.csr_array([[VALUE]]){CALL}A.sum()",
    "memory map": f"np.save(file := __file__ + '.npy', [VALUE])\nA = np.load(file, 'r'){CALL}A[0]",
    "everyday objects": "R, L = re.compile('a'), logging.getLogger('a')\n"
    f"HERE = pathlib.Path(__file__).parent{CALL}R and L and HERE and __file__ and VALUE",
    "getattr": {"lab.py": f"import h{CALL}getattr(h, chr(103))()", "h.py": G},
    "module passed on": {"lab.py": f"import h\ndef u(m): return m.g(){CALL}u(h)", "h.py": G},
    "module with more": {"lab.py": f"import h{CALL}h.g()", "h.py": f"{G}\nI = (x for x in '')"},
    "no __init__.py": {"lab.py": f"import p.h{CALL}p.h.g()", "p/h.py": G},
    "circle": {
        "lab.py": f"import a{CALL}a.g()",
        "a.py": "import b\nX = VALUE\ndef g(): return b.g()",
        "b.py": "import a\ndef g(): return a.X",
    },
}
ELSEWHERE = """
import pickle, sys
from pathlib import Path
from rfcube.usercode.function import portable
from rfcube.usercode.loading import Loader
sent = pickle.load(sys.stdin.buffer)
found = {x: (int(f()), portable(Loader(Path(x)).find("lab.py:f")).digest) for x, f in sent.items()}
pickle.dump(found, sys.stdout.buffer)
"""


def written(folder, files, value):
    for name, text in (files if isinstance(files, dict) else {"lab.py": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(HEAD + text.replace("VALUE", str(value)))
    return Loader(folder).find("lab.py:f")


@pytest.mark.parametrize("name", LABS)
def test_an_edit_at_any_depth_is_a_change(tmp_path, name):
    before, after = (portable(written(tmp_path, LABS[name], value)) for value in (1, 2))
    assert (before(), after()) == (1, 2)
    assert before.digest != after.digest


def test_another_process_and_folder_give_the_same_value_and_hash(tmp_path):
    sent = {x: portable(written(tmp_path / "a" / x, files, 7)) for x, files in LABS.items()}
    printed = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE],
        input=pickle.dumps(sent),
        cwd=(tmp_path / "a").rename(tmp_path / "moved"),
        env=os.environ | {"PYTHONHASHSEED": "5"},
    )
    assert pickle.loads(printed) == {name: (7, f.digest) for name, f in sent.items()}


def test_a_file_may_be_the_first_to_import_a_module_that_has_no_file(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "faulthandler")
    assert written(tmp_path, f"import faulthandler{CALL}VALUE", 1)() == 1


def test_a_module_that_is_imported_late_counts_at_any_depth(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    lab = {"lab.py": "def f():\n  import late_a", "late_a.py": "import late_b", "late_b.py": G}
    assert len({portable(written(tmp_path, lab, x)).digest for x in ("1", "1  # one", "2")}) == 2


def test_lines_added_above_a_loaded_function_are_no_change(tmp_path):
    before = portable(function := written(tmp_path, f"{CALL}VALUE", 1))
    written(tmp_path, f"{G}\n{CALL}VALUE", 1)
    assert portable(function).digest == before.digest


def test_a_decorated_measure_is_still_the_user_s_code():
    assert "@" in code_of(portable(rfcube.measure(lambda fibre, widths: widths)))


def test_arrays_that_are_too_large_to_send_are_refused():
    huge = np.broadcast_to(0.0, 2**30)
    with pytest.raises(RfcubeError, match="more than 2 GiB"):
        portable(lambda: huge)


def test_a_new_store_sees_the_file_that_a_marginal_reads_as_it_is_now(fill, tmp_path):
    def from_file(d, alpha):
        return np.load(tmp_path / "weights.npy")

    for seen in (3, 5):
        np.save(tmp_path / "weights.npy", np.arange(60) < seen)
        cube = fill(datasets={"zipf": {"marginal": from_file}}, store=f"{seen}")
        assert (cube.contexts_seen == seen).all()
