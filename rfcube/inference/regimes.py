"""`check_regimes`, and the predictions that are tested on the cube's own cells."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, real_number
from rfcube.inference import TOLERANCE, convergence, refits
from rfcube.inference.assumptions import (
    FACTS,
    assuming,
    conditions,
    doubts,
    facts_by,
    many_samples,
    unbroken,
)
from rfcube.inference.exponents import fit_exponent
from rfcube.inference.law_fit import PAPER_S_MODEL, described_as, fit_law, small_width_error
from rfcube.inference.residuals import FAILS
from rfcube.inference.slices import largest_points, slices_by_width, stacked
from rfcube.inference.verdicts import CELL, COLUMNS, judge, paired
from rfcube.laws import averaged_law, bias_limit, zipf_fixed_point
from rfcube.query.cells import cells_of, slice_keys
from rfcube.query.described import RATIOS, axes_of, is_corpus, laws_of
from rfcube.schema import ASSUMPTIONS, Point, Variable

_MANY_SAMPLES = ASSUMPTIONS["many_samples"]
_PLACE = "number of the place"  # for all its keys at once, which are slow to group by
Claims = Iterator[pd.DataFrame]


def _cells(cube: xr.Dataset, names: list[str]) -> pd.DataFrame:
    """Where the first variable has a value, with the fibres' facts. Each cell comes once."""
    cells = cells_of(cube, [*names, *(name for name in FACTS if name in cube)])
    if RATIOS.keys() & set(cells):  # two values of γ may round to one width
        cells = cells.drop_duplicates([*slice_keys(cells), "seed"])
    return cells


def _laws(
    cube: xr.Dataset, cells: pd.DataFrame, laws: dict[str, Variable], tolerance: float
) -> Claims:
    """Each law of one measure against what was measured, a cell at a time."""
    keys = slice_keys(cells)
    cells = cells.assign(**{_PLACE: cells.groupby(keys, dropna=False).ngroup()})
    places = cells[[_PLACE, *keys]].drop_duplicates(_PLACE).set_index(_PLACE)
    places = places.join(facts_by(cells, _PLACE))
    for name, law in laws.items():
        floor = cells[law.floor].where(np.isfinite) if law.floor else pd.Series(0, cells.index)
        measured, predicted = (cells[x] - floor.fillna(0) for x in (law.predicts, name))
        if (rows := paired(cells, measured, predicted, [_PLACE])).empty:
            continue
        at = places.loc[rows[_PLACE]].reset_index(drop=True)
        rows = rows.assign(**at[keys], doubt=doubts(cube, at, law.assumes))
        if law.floor:
            lacking = rows[_PLACE].isin(cells[_PLACE][floor.isna()])
            rows["doubt"] = rows["doubt"].mask(lacking, f"{law.floor} has no finite value")
            rows["detail"] = f"excess over {law.floor}"
        yield assuming(rows, conditions(cube, at, law.assumes, tolerance)).assign(prediction=name)


def _exponent_rows(values: xr.DataArray, over: str, predicted: float | np.ndarray) -> pd.DataFrame:
    fits = fit_exponent(values, over, offset=False).drop_dims(over).to_dataframe()
    names = {"exponent": "measured", "exponent_low": "low", "exponent_high": "high"}
    return fits.rename(columns=names).assign(predicted=predicted)


def _split(cube: xr.Dataset, cells: pd.DataFrame) -> Claims:
    """As n grows the measured variance falls as 1/n, and the measured bias stays."""
    keys, cells = ["dataset", "d", "N", "alpha"], cells[cells["bias"] > 0]
    if cells.empty:
        return
    enough = many_samples(cube, cells)
    variance = stacked(cells.assign(x=cells["variance"].where(enough)), "x", "n", keys)
    sizes = variance.notnull().any("seed")
    needs = [(f"{_MANY_SAMPLES} at two values of n", (sizes.sum("n") >= 2).values)]
    rows = _exponent_rows(variance, "n", 1.0).assign(detail="exponent along n")
    rows["reason"] = np.where(rows["measured"].isna(), "the variance is lost in noise", "")
    yield assuming(rows, needs).assign(prediction="variance_falls")
    bias = stacked(cells, "bias", "n", keys)
    first, last = sizes.argmax("n"), -1 - sizes[:, ::-1].argmax("n")
    ends = [bias.isel(n=end).drop_vars("n") for end in (last, first)]
    seeds = ends[0].to_dataframe("last").assign(first=ends[1].values.ravel())
    rows = paired(seeds, seeds["last"], seeds["first"], keys).merge(assuming(rows[keys], needs))
    yield rows.assign(prediction="bias_floor", detail="at the largest n, against the smallest")


def _steep(cube: xr.Dataset, cells: pd.DataFrame, tolerance: float) -> Claims:
    """For α > 1 the regret is C_α N^−(α−1)."""
    cells = cells[(cells["alpha"] > 1) & (cells["regret"] > 0)]
    if cells.empty:
        return
    groups = cells.groupby(CELL)
    at, index = groups["collision"].mean().reset_index(), groups.ngroup().to_numpy()
    limit = bias_limit(at["d"], at["N"], at["alpha"], at["collision"], "sublinear")
    finite = averaged_law(at["d"], at["n"], at["N"], at["alpha"], at["collision"])
    # Where finite d, finite n and small N are together expected to move it by half the tolerance.
    near = np.abs(finite / limit - 1) + small_width_error(at["N"], at["alpha"]) <= tolerance / 2
    scale, window = cells["N"] ** (cells["alpha"] - 1), "1 ≪ N ≪ d and variance ≪ bias"
    rows = paired(cells, cells["regret"] * scale, limit[index] * scale)
    yield assuming(rows, [(window, near)]).assign(prediction="C_alpha")
    inside = cells.assign(regret=cells["regret"].where(near.to_numpy()[index]))
    for regret in slices_by_width(inside):
        rows = _exponent_rows(regret, "N", regret["alpha"].values - 1)
        widths = regret["N"].where(regret.notnull().any("seed"))
        wide = (widths.max("N") >= 4 * widths.min("N")).values
        rows = assuming(rows, [(f"{window} over a fourfold range of N", wide)])
        yield rows.assign(prediction="exponent", detail="plain slope")
    for regret in slices_by_width(largest_points(cells)):
        fits = fit_law(described_as(regret, cube)).to_dataframe()
        ends = {"measured": "fitted_alpha", "low": "fitted_alpha_low", "high": "fitted_alpha_high"}
        rows = fits[list(Point._fields)].assign(**{k: fits[v] - 1 for k, v in ends.items()})
        holds = (
            ("a law whose form holds, but " + fits["note"]).to_numpy(object),
            fits["form"] != FAILS,
        )
        rows = assuming(rows, [("three widths", rows["measured"].notna()), holds])
        yield rows.assign(
            prediction="exponent", predicted=rows["alpha"] - 1, detail="through the law"
        )


def _fixed_point(cube: xr.Dataset, cells: pd.DataFrame) -> Claims:
    """The sample's ν tends to the population's, in relative mean."""
    cells = cells[cells["N"] < cells["d"]]
    population = zipf_fixed_point(cells["d"], cells["N"], cells["alpha"])
    rows = paired(cells, np.abs(cells["nu"] / population - 1), 0.0)
    needs = [*unbroken(cube, rows, ["zipf_marginal"]), (_MANY_SAMPLES, many_samples(cube, rows))]
    rows = assuming(rows.assign(low=rows["low"].clip(lower=0)), needs)
    yield rows.assign(prediction="fixed_point", detail="mean |ν̂/ν − 1|")


def _on_zipf_data(cube: xr.Dataset, cells: pd.DataFrame, tolerance: float) -> Claims:
    cells = cells[
        ~cells["dataset"].isin([x for x in cells["dataset"].unique() if is_corpus(cube, x)])
    ]
    if cells.empty:
        return
    for rows in (*convergence.claims(cells), *_steep(cube, cells, tolerance)):
        # What the recipe breaks is named first: no other size would mend it.
        broken = assuming(rows[["dataset"]], unbroken(cube, rows, PAPER_S_MODEL))
        yield rows.assign(failed=assuming(broken, [(rows["failed"], False)])["failed"])
    yield from _fixed_point(cube, cells)


def _for_each_further_label(
    cells: pd.DataFrame, claims: Callable[[pd.DataFrame], Claims]
) -> Claims:
    """Claims about a cube's own axes, made apart along any other dimension."""
    further = [key for key in slice_keys(cells) if key not in CELL]
    for labels, part in cells.groupby(further, dropna=False) if further else [((), cells)]:
        for rows in claims(part):
            yield rows.assign(**dict(zip(further, labels, strict=True)))


def check_regimes(cube: xr.Dataset, tolerance: float = TOLERANCE) -> pd.DataFrame:
    """Test every prediction against a cube, or a selection from one.

    Parameters
    ----------
    cube : xarray.Dataset
    tolerance : float
        How far a measurement may lie from a prediction, relative to it, and still agree.

    Returns
    -------
    pandas.DataFrame
        A row for each `prediction` and slice, with `measured`, `predicted`, the 95% interval
        `low` to `high`, `tolerance`, `verdict` and `reason`. The verdict is "agrees" if the
        interval lies within the tolerance of the prediction, "disagrees" if it lies outside,
        "out of range" if the coordinates fail an assumption, and otherwise "undecided".
        Where an interval crosses the tolerance, `seeds_needed` is how many seeds in all would
        decide it, if the mean and the spread stayed as they are.
        A measure's own axes, and any other dimension but `seed`, have columns too.
    """
    tolerance = real_number("tolerance", tolerance, 1e-12, 1)
    needed = ["regret", "contexts_seen", "collision", "nu", *CELL, "seed"]
    if not isinstance(cube, xr.Dataset) or not set(needed) <= set(cube.variables):
        raise RfcubeError(f"check_regimes needs a cube that still has {', '.join(needed)}")
    cube = cube.rename({name: f"{name}_axis" for name in axes_of(cube) if name in COLUMNS})
    laws = {name: law for name, law in laws_of(cube).items() if law.predicts in cube}
    claims: list[pd.DataFrame] = []
    keys, regrets = list(CELL), pd.DataFrame()
    for measure in dict.fromkeys(["regret", *(law.predicts for law in laws.values())]):
        own = {name: law for name, law in laws.items() if law.predicts == measure}
        names = [measure, *own, *(law.floor for law in own.values() if law.floor)]
        cells = _cells(cube, names + ["collision", "nu"] * (measure == "regret"))
        claims += _laws(cube, cells, own, tolerance)
        keys += [key for key in slice_keys(cells) if key not in keys]
        regrets = cells if measure == "regret" else regrets
    if len(regrets):
        claims += refits.claims(cube, regrets)
        if {"bias", "variance"} <= set(cube):
            cells = _cells(cube, ["bias", "variance"])
            claims += _for_each_further_label(cells, lambda part: _split(cube, part))
        claims += _for_each_further_label(regrets, lambda x: _on_zipf_data(cube, x, tolerance))
    return judge(claims, tolerance, keys)
