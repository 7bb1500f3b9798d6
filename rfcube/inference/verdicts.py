"""A verdict is an equivalence test: does the interval lie inside the tolerance, or outside?"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from rfcube.inference.seeds import ONE_SEED, t_multiple
from rfcube.laws.ranks import zipf_terms

CELL = ["dataset", "d", "n", "N", "alpha"]
CLAIM = ["prediction", *CELL, "detail", "measured", "predicted", "low", "high"]
VERDICTS = ["agrees", "disagrees", "undecided", "out of range"]
MANY_SAMPLES = "n ≫ d^α H"
CONFIDENCE = 0.95
_RATIOS = ["zero_regret", "fixed_point"]


def paired(cells: pd.DataFrame, measured: Any, predicted: Any, keys: Any = CELL) -> pd.DataFrame:
    """Means over seeds, with an interval for the first from each seed's own difference."""
    columns = cells[keys].assign(measured=measured, predicted=predicted)
    columns = columns.assign(gap=columns["measured"] - columns["predicted"]).dropna(subset="gap")
    groups = columns.groupby(keys)
    rows = groups[["measured", "predicted"]].mean()
    margin = groups["gap"].sem() * t_multiple(groups.size().to_numpy(), CONFIDENCE)
    return rows.assign(low=rows["measured"] - margin, high=rows["measured"] + margin).reset_index()


def assuming(rows: pd.DataFrame, conditions: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    """Note against each row the first assumption that its coordinates fail."""
    failed = np.full(len(rows), "", object)
    for assumption, holds in conditions:
        failed[(failed == "") & ~np.asarray(holds, bool)] = assumption
    return rows.assign(failed=failed)


def many_samples(rows: pd.DataFrame) -> np.ndarray:
    """Whether even the rarest context is expected ten times."""
    groups = rows.groupby(["d", "alpha"])
    rarest = np.array([zipf_terms(*key)[0].min() for key in groups.size().index])
    return rows["n"].to_numpy() * rarest[groups.ngroup().to_numpy()] >= 10 if len(rows) else rarest


def judge(claims: Iterable[pd.DataFrame], tolerance: float) -> pd.DataFrame:
    """Add the verdicts. The tolerance is relative, but absolute for what is already a ratio."""
    extras = ["tolerance", "failed", "reason"]
    filled = [frame for frame in claims if len(frame)] or [pd.DataFrame()]
    rows = pd.concat(filled, ignore_index=True).reindex(columns=[*CLAIM, *extras])
    rows = rows.astype(dict.fromkeys(("detail", "failed", "reason"), object))
    rows = rows.fillna({"detail": "", "failed": "", "reason": "", "tolerance": tolerance})
    scale = rows["predicted"].abs().mask(rows["prediction"].isin(_RATIOS), 1)
    room = rows["tolerance"] * scale + 1e-15 * (scale == 0)  # rounding, where a law gives 0
    least, most = rows["predicted"] - room, rows["predicted"] + room
    failed = rows.pop("failed").astype(str)
    outside = (rows["low"] > most) | (rows["high"] < least)
    inside = (rows["low"] >= least) & (rows["high"] <= most)
    cases = [failed != "", inside, outside, rows["reason"] != "", rows["low"].isna()]
    verdict = np.select(cases[:3], ["out of range", "agrees", "disagrees"], "undecided")
    reasons = ["needs " + failed, "", "", rows.pop("reason"), ONE_SEED]
    reason = np.select(cases, reasons, "the interval crosses the tolerance")
    return rows.assign(verdict=verdict, reason=reason).astype(
        dict.fromkeys(("d", "n", "N"), "Int64")
    )


def tally(rows: pd.DataFrame) -> pd.DataFrame:
    """How many rows of each prediction and dataset have each verdict."""
    groups = rows.groupby(["prediction", "dataset"], sort=False)
    counts = groups["verdict"].value_counts().unstack()
    return (
        counts.reindex(columns=VERDICTS)
        .fillna(0)
        .astype(int)
        .reset_index()
        .rename_axis(columns=None)
    )
