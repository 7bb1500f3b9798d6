"""The manual's examples run, its links lead somewhere, and imports go the way it says."""

import ast
import graphlib
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import nbformat
import numpy as np
import pytest
import xarray as xr
from nbclient import NotebookClient
from numpy.testing import assert_allclose
from pypdf import PdfReader

import rfcube
from rfcube.accessor import CubeAccessor
from rfcube.cli import main
from rfcube.study.loading import load_study
from rfcube.views.plots import Plots

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    *("usercode", "laws", "data", "model", "measures", "study", "store", "query", "inference"),
    *("sharing", "views", "accessor", "engine", "run", "fitting", "prediction", "commands", "cli"),
    "__main__",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def project(tmp_path_factory, client):
    """The folder that the examples assume: some text, and the study page's cube."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(ROOT / "LICENSE", folder / "text.txt")
    (folder / "study.toml").write_text(blocks(ROOT / "docs" / "study.md", "toml")[0], "utf-8")
    rfcube.fill(folder / "study.toml", client=client, progress=False)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, project, monkeypatch):
    monkeypatch.chdir(project)
    saved = defaultdict(str)  # a block that starts with a file's name is part of that file
    for block in blocks(page, "python") + blocks(page, "toml"):
        if name := re.match(r"# (\w+\.(py|toml))\n", block):
            saved[name[1]] += block
    for name, text in saved.items():
        Path(name).write_text(text, "utf-8")
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("rfcube "):
            assert main(shlex.split(line, comments=True)[1:]) == 0
    exec("".join(blocks(page, "python")), {})
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_tutorial(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("application/vnd.holoviews_exec.v0+json" in x.get("data", {}) for x in shown)
    train, test = ((tmp_path / x).read_text().split("\n") for x in ("train.txt", "test.txt"))
    assert not set(train) & set(test)

    (page,) = PdfReader(tmp_path / "figure.pdf").pages
    assert page.mediabox.width == pytest.approx(5.5 * 72)
    assert {"Ridge", "Softmax", "Gaussian", "ternary", "law", "guess"} <= {
        *page.extract_text().split()
    }

    # The supplement stands alone.
    stored = rfcube.open_cube(tmp_path / "paper.zarr").compute()
    shutil.rmtree(tmp_path / "paper.zarr")
    (tmp_path / "train.txt").unlink()
    cube = rfcube.open_cube(tmp_path / "supplement.nc")
    xr.testing.assert_equal(cube, stored)
    assert main(["check", str(tmp_path / "supplement.nc")]) == 0

    means = stored.mean("seed").squeeze().transpose("dataset", "N")
    head, _, *rows = (tmp_path / "table.tex").read_text().splitlines()[3:-2]
    assert head == r"Width & Ridge test loss & Law & Softmax regret & Guess \\"
    table = [[float(x.split()[0].strip("$")) for x in row.split("&")] for row in rows]
    names = ["N", "ridge_test_loss", "law_ridge_test_loss", "softmax_regret", "law_guess"]
    assert_allclose(
        table, np.transpose([means.sel(dataset="ternary")[x] for x in names]), atol=1e-3
    )

    # What the prose claims.
    floor = means.ridge_test_loss_floor
    assert_allclose(means.ridge_test_loss - floor, means.law_ridge_test_loss - floor, rtol=0.1)
    ratio = means.softmax_regret / means.law_guess
    assert (ratio < 1).all()
    assert (ratio.diff("N") < 0).all()
    assert_allclose(*means.softmax_regret, rtol=0.05)
    verdicts = rfcube.check_regimes(cube)
    ridge = {*verdicts.query("prediction == 'law_ridge_test_loss'").verdict}
    assert ridge - {"undecided"} == {"agrees"}
    assert {*verdicts.query("prediction == 'law_guess' and N >= 16").verdict} == {"disagrees"}


@pytest.mark.parametrize("path", sorted((ROOT / "stores").glob("*.toml")), ids=lambda x: x.stem)
def test_each_study_of_the_results_is_valid(path):
    assert load_study(path).store == str(path.with_suffix(".zarr"))


def imports_of(path, module):
    """The modules of rfcube that a file imports, at any depth and by any spelling."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                is_public = node.module == "rfcube" and alias.name in rfcube._HOMES
                yield f"{node.module}.{rfcube._HOMES[alias.name] if is_public else alias.name}"
        elif isinstance(node, ast.Attribute):  # these two reach upwards with no import
            if getattr(node.value, "id", "") == "rfcube" and node.attr in rfcube._HOMES:
                yield f"rfcube.{rfcube._HOMES[node.attr]}"
            elif node.attr == "rf":
                yield "rfcube.accessor"


def test_imports_point_one_way():
    package = ROOT / "rfcube"
    files = {".".join(x.relative_to(ROOT).with_suffix("").parts): x for x in package.rglob("*.py")}
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}
    del files["rfcube"]  # it names everything, and loads each part on first use
    graph = {}
    for module, path in files.items():
        named = imports_of(path, module)
        graph[module] = {x if x in files else x.rpartition(".")[0] for x in named} & files.keys()

    def layer(module):
        return LAYERS.index(top) if (top := module.split(".")[1]) in LAYERS else -1

    assert {module.split(".")[1] for module in graph if module.count(".") > 1} <= set(LAYERS)
    upward = [(a, b) for a in graph for b in graph[a] if layer(b) > layer(a)]
    assert upward == [("rfcube.inference.fitted_law", "rfcube.views.law_figure")]  # its `plot`
    graphlib.TopologicalSorter(graph).prepare()  # raises if there is a circle


def test_the_api_reference_builds_and_explains_every_parameter(tmp_path):
    command = sys.executable, ROOT / "docs" / "api.py"
    assert subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT) == b""
    pages = "".join(page.read_text("utf-8") for page in tmp_path.rglob("*.html"))
    public = {name: getattr(rfcube, name) for name in rfcube.__all__ if name != "laws"}
    public |= {name: getattr(rfcube.laws, name) for name in rfcube.laws.__all__}
    for owner in (CubeAccessor, Plots):
        public |= {f"{owner.__name__}.{k}": x for k, x in vars(owner).items() if k[0] != "_"}
    unexplained = []
    for name, member in public.items():
        text = inspect.getdoc(member)
        assert f'id="{name}"' in pages
        assert max(re.split(r"[^\w ,]", text.splitlines()[0]), key=len) in pages
        if inspect.isfunction(member) and not re.search(
            r"(arguments|parameters) are those of", text
        ):
            parameters = inspect.signature(member).parameters.keys() - {"self"}
            unexplained += [(name, x) for x in parameters if not re.search(rf"\b{x}\b", text)]
    assert unexplained == []
