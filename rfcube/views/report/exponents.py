"""The report's table of exponents."""

import pandas as pd
import xarray as xr

from rfcube.inference.estimates import leading_estimates
from rfcube.inference.law_fit import NEEDED, exponents_of
from rfcube.inference.slices import largest_points
from rfcube.query.cells import slice_keys, table


def exponent_table(cube: xr.Dataset, rows: int) -> pd.DataFrame:
    """The estimate that holds at the largest d and n of each slice. Rows past `rows` are blank."""
    cells = table(cube[NEEDED])
    keys = [key for key in slice_keys(cells) if key != "N"]
    cells = largest_points(cells, keys)
    slices = cells.groupby(keys, dropna=False).ngroup()
    fits = exponents_of(cube, cells[slices < rows])
    if fits.empty:
        return fits
    shown = leading_estimates(fits).convert_dtypes()  # whole numbers stay whole beside blanks
    shown["note"] = shown["note"].str.replace(". ", ".\n")
    return shown.reindex(range(slices.max() + 1))  # the page counts the rows that it leaves out
