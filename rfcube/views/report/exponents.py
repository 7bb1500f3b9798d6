"""How a dataset's regret falls with width, for one curve at each α."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rfcube.inference.estimates import ENDS, FITS, estimate_text
from rfcube.inference.residuals import HOLDS
from rfcube.schema import Point
from rfcube.views.report.results import Results
from rfcube.views.report.tables import Table
from rfcube.views.words import (
    BLANK,
    Axes,
    counted,
    joined,
    label,
    number,
    setting,
    span,
)

_MOST_LISTED = 6
_TOO_FEW = "There are too few widths with regret above 0 to test a power law."
_POINT = list(Point._fields)


def curves_of(results: Results) -> list[dict[str, Any]]:
    """Each fit, with the `widths` and `regrets` that it was fitted to."""
    if results.fits.empty:
        return []
    means = results.means["regret"].merge(results.fits[_POINT]).groupby(_POINT)
    curves = means.agg(widths=("N", list), regrets=("regret", list))
    return results.fits.join(curves, on=_POINT).to_dict("records")


def _at(curve: dict[str, Any]) -> str:
    return f"α\xa0=\xa0{label(curve['alpha'])}"


def _estimate(curve: dict[str, Any], name: str) -> str:
    return estimate_text(*(curve[name + end] for end in ENDS))


def _listed(curves: list[dict[str, Any]], name: str) -> str:
    items = [f"{_estimate(curve, name)} at {_at(curve)}" for curve in curves]
    more = len(items) - _MOST_LISTED
    return joined(items[:_MOST_LISTED] + [f"{more:,} more in the table of exponents"] * (more > 0))


def trend(axes: Axes, curves: list[dict[str, Any]]) -> Iterator[str]:
    """How far regret falls: for several α, the least and the most."""

    def fall(curve: dict[str, Any]) -> float:
        return 1 - curve["regrets"][-1] / (curve["regrets"][0] or 1)

    def words(curve: dict[str, Any]) -> str:
        first, last = (
            f"{number(curve['regrets'][x])} at width {label(curve['widths'][x])}" for x in (0, -1)
        )
        verb = "rises" if curve["regrets"][-1] > curve["regrets"][0] else "falls"
        return f"{verb} from {first} to {last}" if first != last else f"is {first}"

    if len(curves) == 1:
        yield f"At {setting(axes, curves[0])}, regret {words(curves[0])}."
    elif curves:
        least, *_, most = sorted(curves, key=fall)
        yield from (f"At {setting(axes, x)}, regret {words(x)}." for x in (least, most))
        if len(curves) > 2 and fall(least) < fall(most):
            yield "At the other values of α, the share by which it falls is between those."


def power_laws(curves: list[dict[str, Any]]) -> Iterator[str]:
    """Every form that holds, with its estimate."""
    plain = [curve for curve in curves if curve["slope_form"] == HOLDS]
    offset, law = ([x for x in curves if x["best"] == name] for name in ("offset", "law"))
    if plain:
        yield f"A power law in N fits, with the exponent {_listed(plain, 'slope')}."
    if offset:
        listed = _listed(offset, "offset")
        yield f"A power law above a floor fits, with the exponent {listed}."
    if curves and not plain and not offset:
        tried = any(np.count_nonzero(curve["regrets"]) > 2 for curve in curves)
        yield "No power law in N is shown to hold." if tried else _TOO_FEW
    if len(law) == 1:
        found, own = _estimate(law[0], "estimate"), _at(law[0])
        yield f"Fitting α through the law gives α\xa0=\xa0{found} for data with {own}."
    elif law:
        worst = number(max(abs(curve["estimate"] - curve["alpha"]) for curve in law), 2)
        yield (
            f"Fitting α through the law gives the data's own to within {worst}, at {len(law):,} of "
            f"its {len(curves):,} values."
        )


def _curve_count(results: Results) -> int:
    return len(results.means["regret"].drop_duplicates(_POINT))


def unfitted(results: Results, curves: list[dict[str, Any]]) -> Iterator[str]:
    """A power law may hold on a curve that was not tried."""
    if curves and (every := _curve_count(results)) > len(curves):
        yield f"Only {len(curves):,} of its {every:,} curves of regret against N went into this."


def exponent_table(results: Results, curves: list[dict[str, Any]]) -> Table:
    head = (
        "Curve",
        "Regret",
        "Form that holds",
        "Estimate",
        "Expected",
        "Plain slope",
        "Forms passed over",
    )
    rows = [
        (
            f"{setting(results.names.axes, x)}, N\xa0=\xa0{span(x['widths'])}, "
            + counted(x["seeds"], "seed"),
            " to ".join(dict.fromkeys(number(x["regrets"][end]) for end in (0, -1))),
            FITS.get(x["best"], "none"),
            _estimate(x, "estimate"),
            estimate_text(x["expected"]),
            f"{x['slope_form']}: {_estimate(x, 'slope')}" if x["slope_form"] else BLANK,
            x["note"] or BLANK,
        )
        for x in curves
    ]
    every = _curve_count(results) if curves else 0
    return Table(head, rows, every, "curve", "rfcube exponents")
