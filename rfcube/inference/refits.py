"""Predictions that need new, small fits: zero regret at N = S, and the leverages."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.inference.verdicts import CELL, paired
from rfcube.laws import fixed_point
from rfcube.model.predictor import fit, leverages
from rfcube.model.streams import DISTRIBUTIONS
from rfcube.query.provenance import stored_data, stored_record
from rfcube.schema import ASSUMPTIONS, Point
from rfcube.study.samplers import Sampler

_SMALL_D, _SEEDS, _BANDS = 100, 8, 4
_LEVERAGE_ENTRIES = 2**21  # of X, which keeps each fit under a tenth of a second


def _regret_at_full_width(counts: sparse.csr_array, seed: int, embedding: str) -> float:
    """Relative regret from the residuals of a fitted model, so that no short cut can give 0."""
    contexts = Contexts.of(counts)
    model = fit(contexts, len(contexts), seed, embedding, "cpu")
    rows = contexts.counts[contexts.rows].toarray() / contexts.totals[:, None]
    errors = ((model.omega[contexts.rows] @ model.theta - rows) ** 2).sum(axis=1)
    return float(errors @ contexts.totals / contexts.pairs / contexts.baseline)


def _zero_regret(sampler: Sampler, point: Point, embedding: str) -> pd.DataFrame:
    found = [_regret_at_full_width(sampler.draw(point, s), s, embedding) for s in range(3)]
    summary = {"measured": np.mean(found), "low": min(found), "high": max(found)}
    row = {**point._asdict(), **summary, "detail": "relative regret at N = S, range of 3 fits"}
    return pd.DataFrame([row]).assign(prediction="zero_regret", predicted=0.0, tolerance=1e-12)


def _leverage(sampler: Sampler, point: Point, seen: float, embedding: str) -> pd.DataFrame:
    """Leverages always sum to N, so they are compared within bands of rank that each hold N/4."""
    N, rows = int(max(1, min(seen / 3, 128, max(32, _LEVERAGE_ENTRIES / seen)))), []
    for seed in range(_SEEDS):
        contexts = Contexts.of(sampler.draw(point, seed))
        p = contexts.totals / contexts.pairs
        predicted = p / (p + fixed_point(p, N))
        measured = leverages(contexts, N, seed, embedding, "cpu")[contexts.rows]
        bands = ((predicted.cumsum() - predicted / 2) / N * _BANDS).astype(int)
        for band in np.unique(bands):
            sums = {"h": measured[bands == band].sum(), "law": predicted[bands == band].sum()}
            detail = f"sum over band {band + 1} of {_BANDS} by falling count"
            rows.append({**point._asdict(), "N": N, "detail": detail, **sums})
    seeds = pd.DataFrame(rows)
    means = paired(seeds, seeds["h"], seeds["law"], [*CELL, "detail"])
    return means.drop(columns="seeds").assign(prediction="leverage")  # they are not the cube's


def _untested(point: Point, **why: str) -> pd.DataFrame:
    names = "zero_regret", "leverage"
    return pd.DataFrame([{**point._asdict(), **why, "prediction": name} for name in names])


def claims(cube: xr.Dataset, cells: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """For each dataset and α, at its smallest d and there its largest n."""
    ordered = cells.drop_duplicates(list(Point._fields)).sort_values(
        ["d", "n"], ascending=[True, False]
    )
    for _, cell in ordered.groupby(["dataset", "alpha"]).head(1).iterrows():
        point = Point(cell["dataset"], int(cell["d"]), int(cell["n"]), float(cell["alpha"]))
        try:
            record = stored_record(cube, point.dataset)
            embedding, broken = record["settings"]["embedding"], record.get("breaks", ())
            if failed := [key for key in ("iid_embedding", "no_intercept") if key in broken]:
                yield _untested(point, failed=ASSUMPTIONS[failed[0]])
                continue
            if embedding not in DISTRIBUTIONS:
                raise RfcubeError("only a run calls a user's embedding")
            data = stored_data(cube, point.dataset, point.d)
            yield _zero_regret(*data.smaller(point, _SMALL_D), embedding)
            yield _leverage(data.sampler(point.d), point, cell["contexts_seen"], embedding)
        except RfcubeError as error:
            yield _untested(point, reason=f"its samples cannot be drawn again: {error}")
