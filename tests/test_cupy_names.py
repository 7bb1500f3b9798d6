"""The stand-in for CuPy, and rfcube's calls, against the real CuPy, which imports with no GPU."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import strict_cupy

# Prints those of the names, each with some keywords, that CuPy lacks.
CHECK = """
import inspect, json, operator, re, sys
from unittest.mock import MagicMock
import cupy, cupy_backends.cuda.libs as libraries
libraries.cusparse = libraries.cublas = MagicMock()  # which need CUDA's own
import cupyx.cusparse, cupyx.scipy.linalg, cupyx.scipy.sparse, cupyx.scipy.special

def takes(function, keyword):
    if isinstance(function, cupy.ufunc):
        return keyword in ("out", "dtype", "casting")
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled: its docstring starts with its signature
        return bool(re.search(rf"\\b{keyword}\\b", function.__doc__))
    return keyword in parameters or "kwargs" in parameters and keyword in function.__doc__

lacking = []
for name, keywords in json.load(sys.stdin):
    top, _, rest = name.partition(".")
    try:
        function = operator.attrgetter(rest)(sys.modules[top])
        lacking += [f"{name}({keyword}=)" for keyword in keywords if not takes(function, keyword)]
    except AttributeError:
        lacking.append(name)
print(json.dumps(lacking))
"""


def lacking(uses):
    if not (folder := os.environ.get("RFCUBE_TEST_CUPY")):
        pytest.skip("RFCUBE_TEST_CUPY does not name a folder with CuPy in it")
    options = {"env": os.environ | {"PYTHONPATH": folder}, "input": json.dumps(uses), "text": True}
    return json.loads(subprocess.check_output([sys.executable, "-c", CHECK], **options))


def calls_in_the_source():
    """Those of `xp`'s functions; and of methods that arrays have, on whatever object."""
    for path in (Path(__file__).parents[1] / "rfcube").rglob("*.py"):
        text = path.read_text("utf-8")
        for call in ast.walk(ast.parse(text)) if "xp" in text.replace("exp", "") else ():
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                parts = ast.unparse(call.func).split(".")
                keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
                if len(parts) > 1 and parts[-2].strip("_") == "xp":
                    yield f"cupy.{parts[-1]}", keywords
                elif len(parts) > 2 and parts[-3].strip("_") == "xp" and parts[-2] == "linalg":
                    yield f"cupy.linalg.{parts[-1]}", keywords
                elif parts[-1] in strict_cupy.METHODS and parts[0] != "np":
                    yield f"cupy.ndarray.{parts[-1]}", [*{*keywords} - strict_cupy.NUMPY_ONLY]


def test_every_name_and_keyword_is_cupy_s():
    offered = [f"cupy.ndarray.{name}" for name in strict_cupy.METHODS]
    for module, made in strict_cupy.modules().items():
        for name, value in vars(made).items():
            inner = vars(value) if name in ("linalg", "cuda") else {}
            offered += [f"{module}.{name}", *(f"{module}.{name}.{x}" for x in inner)] * (
                name[0] != "_"
            )
    uses = [*([name, []] for name in offered), *calls_in_the_source()]
    wrong = [["cupy.linalg.qr", ["pivoting"]], ["cupy.add", ["where"]], ["cupy.insert_nothing", []]]
    assert len(uses) > 150
    assert lacking(uses + wrong) == [
        "cupy.linalg.qr(pivoting=)",
        "cupy.add(where=)",
        "cupy.insert_nothing",
    ]
