"""A verdict is an equivalence test: does the interval lie inside the tolerance, or outside?"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rfcube.inference.seeds import ONE_SEED, seed_margin, seeds_for_margin
from rfcube.query.summary import means_over_seeds

CELL = ["dataset", "d", "n", "N", "alpha"]
VERDICTS = ["agrees", "disagrees", "undecided", "out of range"]
_COMPARED = ["detail", "measured", "predicted", "low", "high", "tolerance"]
_NOTES = ["failed", "doubt", "reason"]
# No key may take one of these names.
COLUMNS = {"prediction", "verdict", "seeds_needed", "gap", "diverged", *_COMPARED, *_NOTES}
_RATIOS = ["zero_regret", "fixed_point"]


def paired(cells: pd.DataFrame, measured: Any, predicted: Any, keys: Any = CELL) -> pd.DataFrame:
    """Means over seeds, with an interval for the first from each seed's own difference.

    An infinite value leaves no interval, and `reason` says so, unless every seed measured one.
    """
    both = ["measured", "predicted"]
    columns = cells[keys].assign(measured=measured, predicted=predicted).dropna(subset=both)
    gap = (columns["measured"] - columns["predicted"]).fillna(np.inf)
    columns = columns.assign(gap=gap, diverged=np.isinf(columns["measured"]))
    means = means_over_seeds(columns, keys, "gap", [*both, "diverged"], seed_margin)
    margin = ((means["high"] - means["low"]) / 2).mask(means["diverged"] == 1, 0)
    rows = means[[*keys, *both, "seeds"]].assign(
        low=means["measured"] - margin, high=means["measured"] + margin
    )
    if means["infinite"].any():
        some = means["diverged"] > 0
        count = (means["diverged"] * means["seeds"]).round().astype(int).astype(str)
        words = count + " of " + means["seeds"].astype(str) + " seeds are infinite"
        rows["reason"] = np.select(
            [some, means["infinite"] > 0], [words, "the law is infinite"], ""
        )
    return rows


def judge(
    claims: Iterable[pd.DataFrame], tolerance: float, keys: Sequence[str] = CELL
) -> pd.DataFrame:
    """Add the verdicts. The tolerance is relative, but absolute for what is already a ratio.

    A claim's `failed` names an assumption that does not hold, `doubt` says why no verdict can be
    trusted, and `reason` why there is no interval. `seeds` is given where more of the cube's seeds
    would narrow the interval.
    """
    filled = [frame for frame in claims if len(frame)] or [pd.DataFrame()]
    whole = {key for x in filled for key in keys if key in x and x[key].dtype.kind in "iu"}
    rows = pd.concat(filled, ignore_index=True)
    rows = rows.reindex(columns=["prediction", *keys, *_COMPARED, *_NOTES, "seeds"])
    for name in ("detail", *_NOTES):
        rows[name] = rows[name].astype("string").fillna("").astype(str)
    rows["tolerance"] = rows["tolerance"].fillna(tolerance)
    failed, doubt, reason = (rows.pop(name) for name in _NOTES)
    scale = rows["predicted"].abs().mask(rows["prediction"].isin(_RATIOS), 1).replace(np.inf, 0)
    room = rows["tolerance"] * scale + 1e-15 * (scale == 0)  # rounding, where a law gives 0
    least, most = rows["predicted"] - room, rows["predicted"] + room
    outside = (rows["low"] > most) | (rows["high"] < least)
    inside = (rows["low"] >= least) & (rows["high"] <= most)
    cases = [failed != "", doubt != "", inside, outside, reason != "", rows["low"].isna()]
    verdicts = ["out of range", "undecided", "agrees", "disagrees"]
    reasons = ["needs " + failed, doubt, "", "", reason, ONE_SEED]
    # The interval must shrink until it clears the nearer end of the tolerance.
    clearance = ((rows["measured"] - rows["predicted"]).abs() - room).abs()
    sizes = rows.pop("seeds"), rows["high"] - rows["measured"], clearance
    needed = seeds_for_margin(*(x.to_numpy(float) for x in sizes))
    return rows.assign(
        verdict=np.select(cases[:4], verdicts, "undecided"),
        reason=np.select(cases, reasons, "the interval crosses the tolerance"),
        seeds_needed=np.where(np.any(cases, axis=0), np.nan, needed),
    ).astype(dict.fromkeys({"d", "n", "N", "seeds_needed", *whole}, "Int64"))


def tally(rows: pd.DataFrame, by: Sequence[str] = ("prediction", "dataset")) -> pd.DataFrame:
    """How many rows of each prediction and dataset have each verdict."""
    counts = rows.groupby(list(by), sort=False)["verdict"].value_counts().unstack()
    return (
        counts.reindex(columns=VERDICTS)
        .fillna(0)
        .astype(int)
        .reset_index()
        .rename_axis(columns=None)
    )
