"""Commands and queries on a nearly empty cube, beside a full one with as many filled cells."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

from timing import options, race, whole_process

import rfcube
from rfcube.cli import main
from rfcube.store.facts import facts_of

COMMAND = sys.executable, "-m", "rfcube"
SHAPES = [(72, 2, False), (72, 2, True), (72, 20, True), (200, 2, True)]


def study(folder, points, seeds, ragged):
    """If it is ragged, each α has labels of its own on every axis."""
    path, text = Path(folder) / f"{points}-{seeds}-{ragged}.toml", ""
    for index in range(points):
        k = index * ragged
        text += (
            f'[[sweep]]\ndataset = "zipf"\nalpha = {0.5 + index / 50}\nd = {60 + k}\n'
            f"n = {5000 + k}\nN = {[1 + k % 13, 14 + k % 13, 27 + k % 13]}\n"
            f"seeds = {list(range(k, k + seeds))}\n"
        )
    path.write_text(text)
    rfcube.fill(path, progress=False)
    return path


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()):
        if main(list(map(str, words))):
            raise SystemExit(f"{words} failed")


def queries(path):
    store, at = path.with_suffix(".zarr"), {"alpha": 0.5, "d": 60, "n": 5000}
    cube = rfcube.open_cube(store)
    return {
        "open_cube": lambda: rfcube.open_cube(store),
        "rf.table": cube.rf.table,
        "rf.summary": cube.rf.summary,
        "rf.sel": lambda: cube.rf.sel(alpha=0.5).compute(),
        "sel, rf.table": lambda: cube.sel(at).rf.table(),
        "rf.along": lambda: cube.rf.along(gamma=14 / 60).rf.table(),
        "rf.counts": lambda: cube.rf.counts(**at, seed=0),
        "rf.with_law": lambda: cube.rf.with_law("mine", lambda A, N: A / N).rf.table(),
        "rf.plot, save": lambda: rfcube.save(cube.rf.plot(**at), path.with_suffix(".pdf")),
    }


def commands(path):
    store = path.with_suffix(".zarr")
    return {
        "plan": lambda: command("plan", path),
        "info": lambda: command("info", store),
        "export": lambda: command("export", store, "-o", path.with_suffix(".csv")),
        "exponents": lambda: command("exponents", store),
        "check": lambda: command("check", store),
        "report": lambda: command("report", store, "-o", path.with_suffix(".html")),
    }


def show(calls, rounds):
    for name in calls[0]:
        seconds = race(dict(enumerate(own[name] for own in calls)), rounds)[0]
        figures = (f"{taken:7.2f} s {taken / seconds[0]:5.1f} ×" for taken in seconds.values())
        print(f"  {name:<14}", *figures, flush=True)


if __name__ == "__main__":
    quick = options(__doc__).quick
    with tempfile.TemporaryDirectory() as folder:
        shapes = [(2, 2, True)] if quick else SHAPES
        paths = [study(folder, *shape) for shape in shapes]
        for cube in (rfcube.open_cube(path.with_suffix(".zarr")) for path in paths):
            filled = len(cube.rf.table())
            assert filled == facts_of(cube.encoding["source"])["cells"]["done"] > 0
            print(f"{filled:,} cells filled of {cube.regret.size:.1e}")
        show([queries(path) for path in paths], 1 if quick else 3)
        if not quick:
            show([commands(path) for path in paths[:3]], 1)
        for words in [["--help"]] if quick else [["--help"], ["run", paths[1]]]:
            print(f"Whole process, {words[0]}: {whole_process(*COMMAND, *words)[0]:.2f} s")
