"""All that the report reads of a cube, worked out once and then parted by dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.inference import TOLERANCE
from rfcube.inference.exponents import local_slopes
from rfcube.inference.law_fit import exponents_of
from rfcube.inference.regimes import check_regimes
from rfcube.inference.seeds import seed_margin
from rfcube.inference.slices import largest_points
from rfcube.inference.verdicts import COLUMNS, VERDICTS
from rfcube.query.cells import cells_of, slice_keys
from rfcube.query.described import axes_of, laws_of, measures_of, short_title, variables_of
from rfcube.query.summary import means_over_seeds
from rfcube.schema import Axis, Variable

TERMS = "bias", "variance"  # whose laws add up to one of the regret


@dataclass(frozen=True)
class Names:
    """What a cube calls things."""

    variables: dict[str, Variable]
    laws: dict[str, Variable]
    titles: dict[str, str]  # short ones, of the laws
    axes: dict[str, Axis]  # that tell a dataset's settings apart

    def laws_of(self, *measures: str) -> list[str]:
        return [name for name, law in self.laws.items() if law.predicts in measures]


@dataclass(frozen=True)
class Results:
    """Of a cube, or of one of its datasets.

    Parameters
    ----------
    means : dict of DataFrame
        For each measure that has values, a row for each setting, with the lines to draw beside it.
    verdicts : DataFrame
        From `check_regimes`, with each row's `gap`: measured over predicted, less 1.
    fits, slopes : DataFrame
        For one curve of regret for each α: `compare_exponents`, and the local slope at each width.
    """

    names: Names
    means: dict[str, pd.DataFrame]
    verdicts: pd.DataFrame
    fits: pd.DataFrame
    slopes: pd.DataFrame

    def by_dataset(self, labels: list[str]) -> Iterator[Results]:
        frames = [self.verdicts, self.fits, self.slopes, *self.means.values()]
        places = [frame.groupby("dataset").indices for frame in frames]
        for label in labels:
            verdicts, fits, slopes, *means = (
                frame.take(at.get(label, [])) for frame, at in zip(frames, places, strict=True)
            )
            filled = {name: own for name, own in zip(self.means, means, strict=True) if len(own)}
            yield Results(self.names, filled, verdicts, fits, slopes)

    @cached_property
    def tested(self) -> dict[str, pd.DataFrame]:
        """Each prediction's verdicts."""
        return dict(iter(self.verdicts.groupby("prediction", sort=False)))

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {name: Score.of(rows) for name, rows in self.tested.items()}

    def closest_law(self, measure: str) -> str | None:
        """The one within the tolerance at most settings, and then with the least largest gap."""
        scores = {x: self.scores[x] for x in self.names.laws_of(measure) if x in self.scores}
        return max(scores, key=lambda name: scores[name].rank, default=None)


@dataclass(frozen=True)
class Score:
    """How one prediction fares on one dataset."""

    counts: dict[str, int]  # of each verdict
    gaps: np.ndarray  # their sizes, where it is in range
    seeds: np.ndarray  # that would decide each row which more seeds would, up to two digits

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Score:
        verdicts, seeds = rows["verdict"].to_numpy(), rows["seeds_needed"].to_numpy(float)
        counts = {verdict: int((verdicts == verdict).sum()) for verdict in VERDICTS}
        gaps = np.abs(rows["gap"].to_numpy()[verdicts != "out of range"])
        seeds = np.sort(seeds[~np.isnan(seeds)])
        unit = 10 ** np.floor(np.log10(seeds) - 1).clip(0)
        return cls(counts, np.sort(gaps), np.ceil(seeds / unit) * unit)

    @property
    def rank(self) -> tuple[int, bool, float]:
        return int((self.gaps <= TOLERANCE).sum()), len(self.gaps) > 0, -self.gaps.max(initial=0)


def median(ordered: np.ndarray) -> float:
    """The least value that half of some sorted ones do not exceed."""
    return ordered[(len(ordered) - 1) // 2]


def _verdicts(cube: xr.Dataset) -> pd.DataFrame:
    rows = check_regimes(cube, TOLERANCE)
    measured, predicted = (rows[name].to_numpy(float) for name in ("measured", "predicted"))
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(measured / predicted - 1, nan=np.inf, posinf=np.inf, neginf=-np.inf)
    same = np.isclose(measured, predicted, 0, 1e-15)  # both 0, or both infinite
    labels = {name: float for name in rows if isinstance(rows[name].dtype, pd.Int64Dtype)}
    return rows.assign(gap=np.where(same, 0, gaps)).astype(labels)


def results_of(cube: xr.Dataset) -> Results:
    axes = axes_of(cube)
    renamed = {name: f"{name}_axis" for name in axes if name in COLUMNS}  # as in the verdicts
    cube, laws = cube.rename(renamed), laws_of(cube)
    axes = {
        renamed.get(name, name): replace(axes[name], symbol=axes[name].symbol or name)
        for name in dict.fromkeys(["alpha", *axes])
        if name not in ("dataset", "seed")
    }
    names = Names(variables_of(cube), laws, {name: short_title(cube, name) for name in laws}, axes)
    means = {}
    for measure in measures_of(cube):
        further = [*names.laws_of(*TERMS), "merged_share"] * (measure == "regret")
        beside = [*names.laws_of(measure), names.variables[measure].beside, *further]
        beside = [name for name in dict.fromkeys(beside) if name in cube and name != measure]
        cells = cells_of(cube, [measure, *beside])
        means[measure] = means_over_seeds(cells, slice_keys(cells), measure, beside, seed_margin)
        if measure == "regret":
            curves = largest_points(cells)
    return Results(names, means, _verdicts(cube), exponents_of(cube, curves), local_slopes(curves))
