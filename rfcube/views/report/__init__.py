"""One HTML file for a reader who has never used rfcube. It has no script, and needs no network."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from rfcube import __version__
from rfcube.atomic import output_path, replacing
from rfcube.errors import RfcubeError
from rfcube.inference import TOLERANCE
from rfcube.model.blas import serial_blas
from rfcube.query.described import record_of
from rfcube.query.opening import open_sound
from rfcube.schema import ASSUMPTIONS, DIMS
from rfcube.sharing.study_file import study_of
from rfcube.store.facts import facts_of
from rfcube.views import words
from rfcube.views.report import exponents, findings, progress, tables
from rfcube.views.report.gallery import gallery
from rfcube.views.report.results import Results, results_of

_FIGURES = 120  # in all, shared among the datasets
_ROWS, _LEAST_ROWS = 400, 5  # of each kind of list, likewise


def _section(cube: xr.Dataset, label: str, results: Results, figures: int, rows: int) -> Any:
    curves, titles = exponents.curves_of(results), results.names.variables
    laws = {name: list(findings.closest_law(results, name)) for name in results.means}
    power_laws, caveats = list(exponents.power_laws(curves)), list(findings.single_seeds(results))
    others = [titles[name].title for name in results.means if name != "regret"]
    answer = [
        [*exponents.trend(results.names.axes, curves), *laws.get("regret", []), *caveats],
        [*power_laws, *exponents.unfitted(results, curves)],
        [f"Also measured: {'; '.join(others)}."] * bool(others),
        list(findings.disagreements(results)),
    ]
    drawn, notes = gallery(cube, label, results, figures)
    return {
        "label": label,
        "answer": [" ".join(sentences) for sentences in answer if sentences],
        "description": [*findings.description(record_of(cube, label), results), *caveats],
        "extents": list(findings.extents(results)),
        "closest": {words.capital(titles[name].title): text for name, text in laws.items()},
        "laws": tables.law_table(results),
        "power_laws": power_laws,
        "exponents": exponents.exponent_table(results, curves),
        "figures": drawn,
        "notes": notes,
        "predictions": tables.prediction_table(results),
        "reasons": tables.reason_table(results, rows),
        "disagreements": tables.disagreement_table(results, rows),
    }


def _sections(cube: xr.Dataset, results: Results) -> Iterator[Any]:
    labels = cube["dataset"].values.tolist()
    for index, (label, own) in enumerate(zip(labels, results.by_dataset(labels), strict=True)):
        figures = len(range(index, _FIGURES, len(labels)))
        yield _section(cube, label, own, figures, max(_LEAST_ROWS, _ROWS // len(labels)))


def _study(store: str | os.PathLike[str], folder: Path) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # its own comments say the same
            return study_of(store, folder)
    except RfcubeError as error:
        return f"# {error}"


def write_report(store: str | os.PathLike[str], file: str | os.PathLike[str]) -> Path:
    path, cube = output_path(file, ".html", ".htm"), open_sound(store)
    with serial_blas:  # its products are too small to gain from threads, which then only spin
        facts, results = facts_of(store), results_of(cube)
    counts = list(progress.counts_of(cube, results, facts))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"counted": words.counted, "label": words.label}
    page = templates.get_template("page.html").render(
        name=facts["store"].replace("\\", "/").rsplit("/", 1)[-1],
        version=__version__,
        tolerance=words.percent(TOLERANCE),
        facts=facts,
        own_axes=[axis for name, axis in results.names.axes.items() if name not in DIMS],
        names=results.names,
        assumptions=ASSUMPTIONS,
        sections=list(_sections(cube, results)),
        unfinished=list(progress.unfinished(counts)),
        progress=progress.count_table(counts),
        failures=progress.failure_table(results, facts["failures"], _ROWS // 10),
        study=_study(store, path.parent),
    )
    with replacing(path) as output:
        output.write(page.encode())
    return path.absolute()
