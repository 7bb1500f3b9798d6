"""What a cube shows, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.inference.slices import largest_points
from rfcube.inference.verdicts import CELL
from rfcube.query.described import laws_of
from rfcube.schema import AXES, FIBRE_DIMS
from rfcube.views.style import legend_text

_MOST_TRENDS, _MOST_LAWS = 8, 16


def _extent(cells: pd.DataFrame) -> str:
    fibres = len(cells[list(FIBRE_DIMS)].drop_duplicates())
    text = f"Cells measured: {len(cells):,}. Fits behind them: {fibres:,}."
    alone = " With one seed there are no intervals, so its laws cannot be confirmed or refuted."
    return text + alone * (cells["seed"].nunique() == 1)


def _unfinished(facts: dict[str, Any]) -> Iterator[str]:
    counts = {"regret": facts["cells"], **facts["measures"]}
    left = {name: x for name, x in counts.items() if x["pending"] or x["failed"]}
    if left:
        name, first = next(iter(left.items()))
        others = f" So have some of {', '.join(list(left)[1:])}." * (len(left) > 1)
        yield (
            f"It is not complete: {first['pending']:,} cells of {name} are pending and "
            f"{first['failed']:,} have failed.{others} Running its study again fills them."
        )


def _trend(means: pd.DataFrame) -> str:
    first, last = means.iloc[0], means.iloc[-1]
    where = ", ".join(legend_text(AXES[name], first[name]) for name in ("alpha", "d", "n"))
    start = (
        f"On {first['dataset']} ({where}), regret is {first['regret']:.3g} at width {first['N']:,}"
    )
    return start + (f" and {last['regret']:.3g} at width {last['N']:,}." if len(means) > 1 else ".")


def _merged(dataset: str, cells: pd.DataFrame) -> str:
    shares = cells.groupby("d")["merged_share"].mean()
    ends = shares.iloc[sorted({0, len(shares) - 1})]
    listed = " and ".join(f"{share:.1%} of the pairs at d = {d:,}" for d, share in ends.items())
    return f"On {dataset}, the class that the rare words share is the context of {listed}."


def _law(where: str, rows: pd.DataFrame) -> str:
    counts = rows["verdict"].value_counts()
    agree, differ = counts.get("agrees", 0), counts.get("disagrees", 0)
    sentence = (
        f"On {where}, {rows['prediction'].iloc[0]} agrees in {agree:,} of the {len(rows):,} cells "
        f"in its range, and disagrees in {differ:,}."
    )
    gaps = ((rows["predicted"] - rows["measured"]) / rows["measured"].abs())[np.isfinite]
    if len(gaps):
        worst = gaps.loc[gaps.abs().idxmax()]
        sentence += f" At worst it is {abs(worst):.1%} too {'high' if worst > 0 else 'low'}"
        sentence += f", in the {rows['detail'].iloc[0]}" * bool(rows["detail"].iloc[0]) + "."
    return sentence


def _verdicts(cube: xr.Dataset, verdicts: pd.DataFrame) -> Iterator[str]:
    tested = verdicts[verdicts["verdict"] != "out of range"]
    by_law = tested["prediction"].isin(laws_of(cube))
    laws, others = tested[by_law], tested[~by_law]
    if (apart := laws.groupby(["dataset", "prediction"])).ngroups <= _MOST_LAWS:
        yield from (_law(dataset, rows) for (dataset, _), rows in apart)
    else:
        refuted = laws["prediction"].isin(laws["prediction"][laws["verdict"] == "disagrees"])
        for _, rows in laws[refuted].groupby("prediction"):
            names = rows["dataset"].unique()
            yield _law(names[0] if len(names) == 1 else f"{len(names)} datasets", rows)
        if len(rest := laws[~refuted]):
            agree, listed = (rest["verdict"] == "agrees").sum(), rest["prediction"].unique()
            yield (
                f"These laws disagree nowhere, and agree in {agree:,} "
                f"of the {len(rest):,} cells in their range: {', '.join(listed)}."
            )
    if failing := others.loc[others["verdict"] == "disagrees", "prediction"].unique().tolist():
        yield f"Of the other predictions, these disagree somewhere: {', '.join(failing)}."
    elif len(others):
        yield f"None of the {len(others):,} other tests in range disagrees."


def findings(
    cube: xr.Dataset,
    measured: dict[str, pd.DataFrame],
    verdicts: pd.DataFrame,
    facts: dict[str, Any],
) -> list[str]:
    """`measured` has each measure's cells, and `facts` is the store's `facts_of`."""
    cells = measured["regret"]
    sentences = [_extent(cells) if len(cells) else "The cube has no measured cell yet."]
    sentences += _unfinished(facts)
    means = largest_points(cells).groupby(CELL)["regret"].mean().reset_index()
    sentences += [_trend(part) for _, part in means.groupby(["dataset", "alpha"])][:_MOST_TRENDS]
    if "merged_share" in cells:
        sentences += [_merged(*x) for x in cells[cells["merged_share"] > 0].groupby("dataset")]
    infinite = {name: np.isinf(own[name]).sum() for name, own in measured.items()}
    counts = [f"{x} in {k:,} of its {len(measured[x]):,} cells" for x, k in infinite.items() if k]
    sentences += [f"Some fits diverged, so their values are infinite: {'; '.join(counts)}."] * bool(
        counts
    )
    return [*sentences, *_verdicts(cube, verdicts)]
