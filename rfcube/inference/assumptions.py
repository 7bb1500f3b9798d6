"""Whether a prediction's assumptions hold: by a dataset's record, and by a cell's own sizes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.inference.law_fit import small_width_error
from rfcube.laws.ranks import zipf_terms
from rfcube.query.described import record_of
from rfcube.schema import ASSUMPTIONS

# Of a fibre. A cube that was filled before they were stored lacks the last two.
FACTS = ("contexts_seen", "merged_share", "rarest_share")
type Condition = tuple[Any, Any]  # an assumption in words, and for each row whether it holds


def assuming(rows: pd.DataFrame, conditions: Iterable[Condition]) -> pd.DataFrame:
    """Note against each row the first assumption that it fails, unless one is noted already."""
    failed = np.full(len(rows), "", object)
    if "failed" in rows:
        failed[:] = rows["failed"].fillna("")
    for assumption, holds in conditions:
        failed = np.where((failed == "") & ~np.asarray(holds, bool), assumption, failed)
    return rows.assign(failed=failed)


def _breaking(cube: xr.Dataset, rows: pd.DataFrame, key: str) -> np.ndarray:
    labels = [x for x in rows["dataset"].unique() if key in record_of(cube, x).get("breaks", [])]
    return rows["dataset"].isin(labels).to_numpy()


def unbroken(cube: xr.Dataset, rows: pd.DataFrame, keys: Iterable[str]) -> list[Condition]:
    """For each of these assumptions, the rows whose dataset's record does not break it."""
    return [(ASSUMPTIONS.get(key, key), ~_breaking(cube, rows, key)) for key in keys]


def facts_by(cells: pd.DataFrame, key: str) -> pd.DataFrame:
    """For each value of a column, the extremes over seeds of the fibres' facts."""
    groups = cells.reindex(columns=[key, *FACTS]).groupby(key)
    least, most = groups.min(), groups.max()
    return least.assign(most_seen=most["contexts_seen"], merged_share=most["merged_share"])


def many_samples(cube: xr.Dataset, rows: pd.DataFrame) -> np.ndarray:
    """Whether even the rarest context is expected ten times."""
    rarest = rows.reindex(columns=["rarest_share"]).to_numpy(float, copy=True).ravel()
    if (by_zipf := np.isnan(rarest) & ~_breaking(cube, rows, "zipf_marginal")).any():
        groups = rows[by_zipf].groupby(["d", "alpha"])
        least = np.array([zipf_terms(*key)[0].min() for key in groups.size().index])
        rarest[by_zipf] = least[groups.ngroup().to_numpy()]
    return rows["n"].to_numpy() * rarest >= 10


def conditions(
    cube: xr.Dataset, rows: pd.DataFrame, keys: Sequence[str], tolerance: float
) -> Iterator[Condition]:
    """A law's assumptions, for rows that have their coordinates and `facts_by`.

    What is expected to move a law by more than half the tolerance puts it out of range.
    """
    yield from unbroken(cube, rows, keys)
    N, least, most = rows["N"], rows["contexts_seen"], rows["most_seen"]
    rounded = rows.get("ridge", 0) * least**3.0 >= 400  # such a ridge rounds off the peak
    tests = {
        "below_S": lambda: least > N,
        "away_from_S": lambda: (0.85 * least >= N) | (1.15 * most <= N) | rounded,
        "wide": lambda: small_width_error(N, rows["alpha"]) <= tolerance / 2,
        "next_order": lambda: 2 * rows["alpha"] <= N,
        "many_samples": lambda: many_samples(cube, rows),
        "below_d": lambda: 0.9 * rows["d"] >= N,
    }
    yield from ((ASSUMPTIONS[key], test()) for key, test in tests.items() if key in keys)
    if "wide" in keys:  # the laws count an intercept's column only to first order
        apart = (least - N >= 2 / tolerance) | (N - most >= 2 / tolerance)
        yield "|S − N| ≫ 1, with an intercept", apart | ~_breaking(cube, rows, "no_intercept")
    # The merged class is one context, fitted at almost any width, so the bias loses its share.
    if "population" in keys and (heavy := rows["merged_share"] > tolerance / 2).any():
        shares = rows["merged_share"].map("{:.1%}".format)
        words = f"{ASSUMPTIONS['population']}, but the merged rare words hold "
        yield (words + shares + " of the pairs").to_numpy(object), ~heavy


def doubts(cube: xr.Dataset, rows: pd.DataFrame, keys: Sequence[str]) -> np.ndarray:
    """For each row, why it is not known whether the assumptions hold, or else ""."""
    merging = [
        label
        for label in rows["dataset"].unique()
        if record_of(cube, label).get("settings", {}).get("rare") == "merge"
    ]
    unknown = rows["dataset"].isin(merging) & rows["merged_share"].isna() & ("population" in keys)
    reason = "the share of the merged rare words is not stored: run the study again"
    return np.where(unknown, reason, "")
