"""Of the three fits along N, the one to quote; and each beside the value that it estimates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rfcube.inference.residuals import HOLDS

ENDS = ("", "_low", "_high")
# By preference: finite d does not bias the law, and a plain slope needs no third parameter.
FITS = {"law": "α, through the law", "slope": "plain slope", "offset": "exponent with an offset"}
_FIGURES = [*(f"estimate{end}" for end in ENDS), "expected"]


def _one_fit(fits: pd.DataFrame, name: str) -> pd.DataFrame:
    """A fit's columns under the names that all three share. The law estimates α itself."""
    rows = pd.DataFrame({f"estimate{end}": fits[name + end] + (name == "law") for end in ENDS})
    form, note = fits[f"{name}_form"], fits[f"{name}_note"]
    return rows.assign(
        expected=fits["alpha" if name == "law" else f"{name}_expected"],
        form=form,
        note=note.mask((form == "") & (note == ""), "too few widths"),
    )


def with_best(fits: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Put first the first fit that holds, and why those before it do not."""
    best = pd.DataFrame({"best": "none", **dict.fromkeys(_FIGURES, np.nan), "note": ""}, fits.index)
    for name in FITS:
        rows, waiting = _one_fit(fits, name), best["best"] == "none"
        noted = waiting & (rows["note"] != "")
        best.loc[noted, "note"] += f"{name.title()}: " + rows["note"] + ". "
        chosen = waiting & (rows["form"] == HOLDS)
        best.loc[chosen, "best"], best.loc[chosen, _FIGURES] = name, rows.loc[chosen, _FIGURES]
    best["note"] = best["note"].str.strip()
    return pd.concat([fits[list(keys)], best, fits.drop(columns=list(keys))], axis=1)


def estimate_text(value: float, low: float = np.nan, high: float = np.nan) -> str:
    """An exponent, with its interval if it has one."""
    ends = f" [{low:z.3f}, {high:z.3f}]" * bool(low == low)
    return f"{value:z.3f}{ends}" if value == value else "–"


def _shown(slices: pd.DataFrame, names: pd.Series | str, rows: pd.DataFrame) -> pd.DataFrame:
    estimates = [estimate_text(*row) for row in rows[_FIGURES[:3]].to_numpy(float).tolist()]
    expected = rows["expected"].map(estimate_text)
    return slices.assign(quantity=names, estimate=estimates, expected=expected)


def _slices(fits: pd.DataFrame) -> pd.DataFrame:
    return fits.iloc[:, : list(fits).index("best")]


def leading_estimates(fits: pd.DataFrame) -> pd.DataFrame:
    """From `compare_exponents`, a row to read for each slice: the estimate that holds, if any."""
    names = fits["best"].map({**FITS, "none": "none holds"})
    return _shown(_slices(fits).assign(seeds=fits["seeds"]), names, fits).assign(note=fits["note"])


def every_estimate(fits: pd.DataFrame) -> pd.DataFrame:
    """From `compare_exponents`, a row to read for each slice and fit."""
    each = {title: _one_fit(fits, name) for name, title in FITS.items()}
    frames = [
        _shown(_slices(fits), title, rows).join(rows[["form", "note"]])
        for title, rows in each.items()
    ]
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
