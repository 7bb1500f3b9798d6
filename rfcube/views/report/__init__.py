"""One HTML file that opens with no network."""

import math
import os
from pathlib import Path
from typing import Any

import holoviews as hv
import jinja2
import pandas as pd
from bokeh.embed import components
from bokeh.resources import Resources

from rfcube import __version__
from rfcube.atomic import output_path, replacing
from rfcube.inference.regimes import check_regimes
from rfcube.inference.verdicts import tally
from rfcube.query.cells import cells_of
from rfcube.query.described import measures_of, variable_of
from rfcube.query.opening import open_sound
from rfcube.store.facts import facts_of
from rfcube.views.report.exponents import exponent_table
from rfcube.views.report.findings import findings
from rfcube.views.report.gallery import gallery

_ROWS = 40


def _tabulated(frame: pd.DataFrame, rows: int | None = _ROWS) -> dict[str, Any]:
    def text(value: Any) -> str:
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else "–"
        if value in (math.inf, -math.inf):
            return "−∞" if value < 0 else "∞"
        return f"{value:.4g}" if isinstance(value, float) else f"{value:,}"

    shown = frame[:rows].astype(object)
    body = [[(text(x), not isinstance(x, str)) for x in row] for row in shown.to_numpy()]
    head = [(name, not pd.api.types.is_string_dtype(frame[name])) for name in frame]
    return {"head": head, "body": body, "more": len(frame) - len(shown)}


def _reasons(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Why rows are out of range, from the commonest cause."""
    groups = verdicts[verdicts["verdict"] == "out of range"].groupby("reason")["prediction"]
    reasons = groups.agg(rows="size", predictions=lambda names: ", ".join(names.unique()))
    return reasons.sort_values("rows", ascending=False).reset_index()


def write_report(store: str | os.PathLike[str], file: str | os.PathLike[str]) -> Path:
    path, cube = output_path(file, ".html", ".htm"), open_sound(store)
    info, verdicts = facts_of(store), check_regimes(cube)
    beside = {"regret": ["merged_share"] * ("merged_share" in cube)}
    measured = {name: cells_of(cube, [name, *beside.get(name, [])]) for name in measures_of(cube)}
    sections = gallery(cube, measured)
    drawn = {
        f"{name} {index}": hv.render(figure, backend="bokeh")
        for name, figures in sections.items()
        for index, (_, figure) in enumerate(figures)
        if figure is not None
    }
    script, places = components(drawn) if drawn else ("", {})
    disagreeing = verdicts[verdicts["verdict"] == "disagrees"].dropna(axis=1, how="all")
    disagreeing = disagreeing.drop(columns=["verdict", "reason", "tolerance"], errors="ignore")
    by_dataset = tally(verdicts)
    pooled = len(by_dataset) > _ROWS and verdicts["dataset"].nunique() > 1
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__name__, ""), autoescape=True)
    page = templates.get_template("page.html").render(
        name=info["store"].replace("\\", "/").rsplit("/", 1)[-1],
        version=__version__,
        info=info,
        findings=findings(cube, measured, verdicts, info),
        tally=_tabulated(tally(verdicts, ["prediction"]) if pooled else by_dataset, None),
        by_dataset=pooled and _tabulated(by_dataset, None),
        out_of_range=_tabulated(_reasons(verdicts)),
        disagreeing=_tabulated(disagreeing),
        exponents=_tabulated(exponent_table(cube, _ROWS)),
        failures=_tabulated(pd.DataFrame(info["failures"])),
        sections=sections,
        titles={name: variable_of(cube, name).title for name in sections},
        places=places,
        # Not `render_js`, which also links to scripts that Panel has registered.
        library=Resources("inline", components=["bokeh"]).js_raw,
        script=script,
    )
    with replacing(path) as output:
        output.write(page.encode())
    return path.absolute()
