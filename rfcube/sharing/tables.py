"""Means over seeds of some variables, as a frame, or rounded and set for a paper."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, nearest
from rfcube.inference.summary import summary
from rfcube.query.described import axes_of, variable_of, variables_of
from rfcube.schema import SUMMARY_COLUMNS

MARK = "Written by rfcube"  # in the first line, so that only such a table is replaced unasked
_DIGITS = 4  # where there is no interval


class Means(NamedTuple):
    frame: pd.DataFrame
    keys: list[str]
    prefixes: dict[str, str]  # for each variable with an interval, what its columns begin with
    predicts: dict[str, str]  # for each law
    headings: dict[str, str] | None = None  # of the columns to set, if not all by their names


def means_of(cube: xr.Dataset, names: Sequence[str] | None, confidence: float) -> Means:
    """By default the regret and all its laws. A law is averaged over its measure's seeds."""
    chosen = list(dict.fromkeys(names or ["regret"]))
    led = [x for x in chosen if variable_of(cube, x).predicts not in chosen]
    prefixes, frame = {x: f"{x}_" * (len(led) > 1) for x in led}, None
    keys, laws = dict[str, None](), dict[str, str]()
    for name in led:
        own = summary(cube, name, confidence)
        columns = list(own)
        axes, beside = columns[: columns.index("seeds")], columns[columns.index("infinite") + 1 :]
        own = own.drop(columns=[x for x in beside if names and x not in chosen])
        laws |= {x: name for x in beside if x in own}
        own = own.rename(columns={x: prefixes[name] + x for x in SUMMARY_COLUMNS})
        shared = [x for x in axes if x in keys]
        frame = (
            own
            if frame is None
            else frame.merge(own, "outer" if shared else "cross", shared or None)
        )
        keys |= dict.fromkeys(axes)
    assert frame is not None
    for name in (x for x in chosen if x not in frame):  # a law that repeats another
        laws[name] = variable_of(cube, name).predicts
        frame = frame.merge(summary(cube, name, confidence).filter([*keys, name]), "left")
    counts = [x + column for x in prefixes.values() for column in ("seeds", "infinite")]
    frame = frame.astype(dict.fromkeys(counts, "Int64"))
    return Means(frame[[*keys, *(x for x in frame if x not in keys)]], list(keys), prefixes, laws)


def laid_out(
    cube: xr.Dataset, columns: Sequence[str] | Mapping[str, str], confidence: float
) -> Means:
    """The means that these columns need. No row may lose a label that tells it from another."""
    chosen = [columns] if isinstance(columns, str) else list(columns)
    headings = dict(columns) if isinstance(columns, Mapping) else {x: x for x in chosen}
    variables = variables_of(cube)
    known = [*axes_of(cube), *variables, "seeds", *(f"{x}_seeds" for x in variables)]
    if unknown := [x for x in chosen if x not in known]:
        raise RfcubeError(f"there is no column '{unknown[0]}'; {nearest(unknown[0], known)}")
    if not (names := [x for x in chosen if x in variables]):
        raise RfcubeError("the columns name no variable, such as regret")
    means = means_of(cube, names, confidence)
    for key in means.keys:
        if key not in headings and means.frame[key].nunique() > 1:
            raise RfcubeError(f"the rows differ in {key}: give it a column, or select one label")
    offered = [*means.keys, *names, *(f"{x}seeds" for x in means.prefixes.values())]
    if absent := [x for x in chosen if x not in offered]:
        raise RfcubeError(f"this table has no '{absent[0]}'; choose from {', '.join(offered)}")
    return means._replace(headings=headings)


class _Markup(NamedTuple):
    text: Callable[[str], str]
    number: Callable[[str], str]
    plus_minus: str
    power: str
    infinity: str
    missing: str


_LATEX_WORDS = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
_LATEX_WORDS |= {"<": "textless", ">": "textgreater", "|": "textbar", "`": "textasciigrave"}
# pdfLaTeX reads accented letters, but not these.
_LATEX_MATHS = {x: unicodedata.name(x).split()[-1].lower() for x in "αβγδεζηθικμνξπρστυφχψω"}
_LATEX_MATHS |= {"λ": "lambda"}  # Unicode spells it without the b
_LATEX_MATHS |= {x: _LATEX_MATHS[x.lower()].title() for x in "ΓΔΘΛΞΠΣΦΨΩ"}
_LATEX_MATHS |= {"ϕ": "phi", "ϵ": "epsilon", "∞": "infty", "√": "surd", "≈": "approx", "≠": "neq"}
_LATEX_MATHS |= {"≤": "leq", "≥": "geq", "≪": "ll", "≫": "gg", "∝": "propto"}


def _latex_character(x: str) -> str:
    if x in _LATEX_WORDS:
        return rf"\{_LATEX_WORDS[x]}{{}}"
    if x in _LATEX_MATHS:
        return rf"$\{_LATEX_MATHS[x]}$"
    if x in "[]*":  # after a row's end, they would be its options
        return f"{{{x}}}"
    return "\\" * (x in "&%$#_{}") + x


_LATEX = _Markup(
    lambda text: "".join(map(_latex_character, text)).replace("--", "-{}-").replace("−", "$-$"),
    "${}$".format,
    r" \pm ",
    r" \times 10^{{{}}}",
    r"\infty",
    "--",
)
_MARKDOWN = _Markup(
    lambda text: re.sub(r"[\\`*\[\]<>|&~$!#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text),
    str,
    " ± ",
    "e{}",
    "∞",
    "–",
)


def _last_place(value: float, margin: float) -> int:
    """The power of ten of the last digit to show: the second of the margin, if there is one."""
    if 1e-12 * abs(value) < margin < math.inf:
        return int(f"{margin:.1e}".partition("e")[2]) - 1
    if not math.isfinite(value):
        return 0
    return int(f"{value:.{_DIGITS - 1}e}".partition("e")[2]) - _DIGITS + 1


def _law_place(law: float, mean: float, margin: float) -> int:
    """The last place of its measure's mean, but never with less than two digits of its own."""
    own = _last_place(law, math.nan)
    return min(_last_place(mean, margin), own + _DIGITS - 2) if math.isfinite(mean) else own


def _rounded(value: float, margin: float, place: int, markup: _Markup) -> str:
    if not math.isfinite(value):
        infinite = markup.number("-" * (value < 0) + markup.infinity)
        return markup.missing if math.isnan(value) else infinite
    numbers = [round(x, -place) + 0.0 for x in (value, margin) if math.isfinite(x)]
    power = int(f"{max(map(abs, numbers)):e}".partition("e")[2])
    power = 0 if -5 < power < 6 else power
    text = markup.plus_minus.join(f"{x / 10.0**power:.{max(power - place, 0)}f}" for x in numbers)
    if power:
        text = (f"({text})" if len(numbers) > 1 else text) + markup.power.format(power)
    return markup.number(text)


def _label(value: Any, markup: _Markup) -> str:
    if isinstance(value, str):
        return markup.text(" ".join(value.split()))
    if pd.isna(value):
        return markup.missing
    is_round = abs(value) >= 1e6 and float(f"{value:.3g}") == value
    text = f"{value:.3g}" if is_round else f"{value:.{16 if value == int(value) else 13}g}"
    digits, _, power = text.partition("e")
    return markup.number(digits + (markup.power.format(int(power)) if power else ""))


def _columns(means: Means, markup: _Markup) -> dict[str, list[str]]:
    """Each with its heading first."""
    frame = means.frame
    columns = {key: [_label(x, markup) for x in frame[key]] for key in means.keys}
    for name, prefix in means.prefixes.items():
        columns[f"{prefix}seeds"] = [_label(x, markup) for x in frame[f"{prefix}seeds"]]
        pairs = list(zip(frame[name], frame[f"{prefix}high"] - frame[name], strict=True))
        columns[name] = [_rounded(*x, _last_place(*x), markup) for x in pairs]
        for law in (x for x, measure in means.predicts.items() if measure == name):
            places = [_law_place(x, *own) for x, own in zip(frame[law], pairs, strict=True)]
            columns[law] = [
                _rounded(x, math.nan, at, markup) for x, at in zip(frame[law], places, strict=True)
            ]
    headings = means.headings or {name: name for name in columns}
    return {name: [_label(text, markup), *columns[name]] for name, text in headings.items()}


def _note(confidence: float) -> str:
    return f"{MARK}: means over seeds, with half their {100 * confidence:g}% t-interval"


def latex(means: Means, confidence: float) -> str:
    columns = _columns(means, _LATEX)
    head, *rows = (" & ".join(x) + r" \\" for x in zip(*columns.values(), strict=True))
    sides = "".join("l" if name == "dataset" else "r" for name in columns)
    lines = [
        rf"% {_note(confidence)}. Needs \usepackage{{booktabs}}.",
        rf"\begin{{tabular}}{{{sides}}}",
    ]
    return "\n".join(
        [*lines, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    )


def markdown(means: Means, confidence: float) -> str:
    columns = _columns(means, _MARKDOWN)
    sides = ["---" if name == "dataset" else "---:" for name in columns]
    head, *body = zip(*columns.values(), strict=True)
    rows = (f"| {' | '.join(x)} |" for x in (head, sides, *body))
    return "\n".join([f"<!-- {_note(confidence)} -->", "", *rows, ""])
