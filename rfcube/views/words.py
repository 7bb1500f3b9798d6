"""Numbers, lists and settings, as a sentence gives them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rfcube.schema import Axis
from rfcube.views.ticks import with_power

type Axes = Mapping[str, Axis]
BLANK = "–"
_MOST_LISTED = 6


def number(value: float, digits: int = 3) -> str:
    """To some significant digits, or all those of a whole number below 10¹⁶.

    >>> [number(x) for x in (0.012345, -1.2e-5, 217_646, 2_088_628, 1e8, math.inf)]
    ['0.0123', '−1.2×10⁻⁵', '217,646', '2,088,628', '10⁸', '∞']
    """
    if not math.isfinite(value := float(value)):
        return {math.inf: "∞", -math.inf: "−∞"}.get(value, BLANK)
    rounded, whole = float(f"{value:.{digits}g}"), value.is_integer() and abs(value) < 1e16
    factor, _, power = np.format_float_scientific(abs(rounded), trim="-").partition("e")
    if whole and (abs(value) < 1e6 or rounded != value or len(factor) > 3):
        text = f"{abs(value):,.0f}"
    elif -5 < int(power) < 6:
        text = f"{abs(rounded):,.15g}"
    else:
        text = with_power(abs(rounded))
    return "−" * (value < 0) + text


def label(value: float) -> str:
    return number(value, 12)


def percent(share: float) -> str:
    return BLANK if math.isnan(share) else f"{number(100 * share, 2)}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def capital(text: str) -> str:
    """Only a plain word gets one: α and n are not Α and N."""
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.isascii() and len(first) > 1 else text


def span(values: Any) -> str:
    low, high = label(min(values)), label(max(values))
    return low if low == high else f"{low} to {high}"


def extent(axis: Axis, values: Any) -> str:
    """The labels that an axis takes."""
    if len(labels := np.unique(values)) > _MOST_LISTED:
        return f"{axis.title}: {len(labels):,} values from {span(labels)}"
    return f"{axis.title}: {'; '.join(map(label, labels))}"


def setting(axes: Axes, row: Mapping[str, Any]) -> str:
    """Those of a row's labels that lie on these axes, as in "α = 1, d = 2,000"."""
    known = {name: row[name] for name in axes if name in row and row[name] == row[name]}
    return ", ".join(
        f"{axes[name].symbol or name}\xa0=\xa0{label(at)}" for name, at in known.items()
    )


def interval(value: float, low: float, high: float, digits: int = 3) -> str:
    ends = f" [{number(low, digits)},\xa0{number(high, digits)}]"
    return number(value, digits) + ends * bool(low < high)
