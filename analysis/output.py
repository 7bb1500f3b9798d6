"""Tables go to standard output as Markdown, and figures to docs/figures."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import rfcube
from rfcube.views.saving import save

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ROOT / "docs" / "figures"


def means(cube: xr.Dataset, by: list[str], names: list[str]) -> pd.DataFrame:
    """Seed means of some variables, over the filled cells."""
    return cube.rf.table().groupby(by)[names].mean()


def show(title: str, table: pd.DataFrame) -> None:
    def text(value: Any) -> str:
        if pd.isna(value):
            return "–"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    table = table.reset_index(drop=table.index.names == [None]).astype(object)
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(text, row))} |" for row in rows), sep="\n")


def draw(name: str, figure: Any) -> None:
    save(figure, FIGURES / f"{name}.png", dpi=130)


def verdicts(cube: xr.Dataset, predictions: str = "") -> None:
    """The tally of the predictions whose names match a pattern."""
    rows = rfcube.check_regimes(cube)
    rows = rows[rows["prediction"].str.match(predictions)]
    show("Verdicts", pd.crosstab([rows["prediction"], rows["dataset"]], rows["verdict"]))
