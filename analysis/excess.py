"""The excess test loss, which the experiments on held-out pairs share."""

import pandas as pd
import xarray as xr


def as_excess(cube: xr.Dataset, name: str) -> xr.Dataset:
    """The cube with a test loss and its law counted from their floor."""
    floor, title = cube[f"{name}_floor"], {"long_name": "excess test loss", "legend": "law"}
    both = {x: (cube[x] - floor).assign_attrs(cube[x].attrs | title) for x in (name, f"law_{name}")}
    return cube.assign(both)


def beside_law(cube: xr.Dataset, name: str, by: list[str]) -> pd.DataFrame:
    """Seed means of a measure and its law, and the standard error of their difference."""
    cube = as_excess(cube, name) if name.endswith("test_loss") else cube
    cells = cube.rf.plot.cells([name, f"law_{name}", "contexts_seen"])
    cells = cells.rename(columns={name: "measured", f"law_{name}": "law", "contexts_seen": "S"})
    groups = cells.assign(error=cells["measured"] - cells["law"]).groupby(by)
    return groups[["measured", "law", "S"]].mean().assign(error=groups["error"].sem())


def best_labels(means: pd.DataFrame) -> pd.DataFrame:
    """Along the last level of `beside_law`: the best label by the fits and by the law."""

    def best(rows: pd.DataFrame) -> pd.Series:
        labels, fitted, advised = (
            rows.index.get_level_values(-1),
            *rows[["measured", "law"]].values.argmin(0),
        )
        return pd.Series(
            {
                "best": labels[fitted],
                "by law": labels[advised],
                "places apart": abs(fitted - advised),
                "least": rows["measured"].iloc[fitted],
                "at the law's": rows["measured"].iloc[advised],
            }
        )

    return means.groupby(means.index.names[:-1]).apply(best)
