"""The Python that makes a view again: its figure, its exponents, its sliders' line and a file."""

import keyword
import math
from collections.abc import Mapping
from typing import Any

from rfcube.views import style
from rfcube.views.explorer.drawing import Drawing
from rfcube.views.explorer.slicing import LARGEST
from rfcube.views.explorer.view import View
from rfcube.views.explorer.what_if import Line

_IMPORTS = {"hv": "holoviews", "np": "numpy", "xr": "xarray"}


def _keywords(values: Mapping[str, Any]) -> str:
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in values):
        return ", ".join(f"{name}={value!r}" for name, value in values.items())
    return repr(dict(values))


def _part(view: View, drawing: Drawing) -> list[str]:
    names, labels, ratios = view.plot.selection
    # Other measures would say which cells are filled, and which n is the largest.
    alone = "N" not in drawing.cube[names[0]].coords or any(x.get("n") == LARGEST for x in labels)
    cube = f"cube[{names}]" if alone else "cube"
    parts = [f"{cube}.rf.sel({_keywords(at)})" for at in labels]
    lines = [f"part = {parts[0]}"]
    if len(parts) > 1:
        lines = ["parts = [", *(f"    {part}," for part in parts), "]"]
        lines += ["part = xr.concat(parts, 'dataset', coords='all', join='outer')"]
    return lines + [f"part = part.rf.along({_keywords(ratios)})"] * bool(ratios)


def _fit(view: View) -> list[str]:
    x, values = view.plot.x, f"part[{view.plot.name!r}]"
    # Within a curve γ is a multiple of N, so the two have one exponent.
    along, x = ("part['N'] / part['d']", "N") if x == "gamma" else (f"part[{x!r}]", x)
    for sign, end in zip((">=", "<="), view.fit, strict=True):
        values += f".where({along} {sign} {end!r})" * math.isfinite(end)
    return [
        f"values = {values}",
        f"fit = rfcube.fit_exponent(values, {x!r}, offset=False).compute()",
        "print(fit[['exponent', 'exponent_low', 'exponent_high', 'form']])",
    ]


def script(view: View, drawing: Drawing, line: Line | None, location: str | None) -> str:
    """With no location, it takes the Dataset to be called `cube`."""
    plot = view.plot
    arguments: dict[str, Any] = {"x": plot.x, "laws": list(plot.laws)}
    call = f"measure({plot.name!r}, {_keywords(arguments)})"
    if plot.name == "regret":
        arguments |= {"limits": list(plot.limits)} if plot.limits else {}
        call = f"regret({_keywords(arguments)})"
    lines = [*_part(view, drawing), f"figure = part.rf.plot.{call}"]
    used = {"xr"} if len(plot.selection.labels) > 1 else set()
    if not isinstance(drawing.fitted(view.fit), str):
        lines += _fit(view)
    if line:
        title = line.title(style.plot_options(drawing.figure)["title"])
        lines += [*line.python(), f"figure = (figure * line).opts(title={title!r})"]
        used |= {"hv", "np"}
    if view.zoom:
        lines += [f"figure.opts(xlim={view.zoom[:2]}, ylim={view.zoom[2:]})"]
    imports = [f"import {_IMPORTS[name]} as {name}" for name in sorted(used)]
    opening = f"cube = rfcube.open_cube({location!r})" if location else "# cube is your Dataset"
    saving = "rfcube.save(figure, 'view.pdf')"
    return "\n".join([*imports, "import rfcube", "", opening, *lines, saving])
