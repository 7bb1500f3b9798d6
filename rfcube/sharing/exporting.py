"""`export`: a whole cube in one file, or a table of its cells or its means."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.atomic import output_path, replacing
from rfcube.errors import RfcubeError
from rfcube.query.cells import by_own_axes, only, table
from rfcube.query.described import axes_of
from rfcube.query.export import csv_parts
from rfcube.query.opening import is_as_opened, open_sound
from rfcube.query.selecting import select
from rfcube.sharing import tables
from rfcube.store.joining import Joined
from rfcube.store.layout import DONE
from rfcube.store.one_file import is_cube_file, write_zip
from rfcube.store.reader import Store

PathLike = str | os.PathLike[str]
_SET = {".tex": tables.latex, ".md": tables.markdown}


def _done_cells(cube: Store) -> dict[str, int]:
    return {name: cube.status_counts(x)["done"] for name, x in cube.families.items()}


def _holds_all_of(cube: Store, file: Path) -> bool:
    with suppress(RfcubeError):
        columns = Joined([cube, Store(file)], file.parent).columns()
        both = sum(
            np.count_nonzero(x.values == DONE) for x in columns if x.values.dtype == np.uint8
        )
        return bool(both == sum(_done_cells(cube).values()))
    return False


def _refusal(path: Path, reason: str) -> RfcubeError:
    return RfcubeError(f"{path} exists and {reason}; choose another name, or ask to --overwrite it")


def _location(store: PathLike | xr.Dataset, path: Path) -> PathLike:
    if not isinstance(store, xr.Dataset):
        return store
    if not is_as_opened(store):
        raise RfcubeError(
            f"{path} holds a cube as it is stored, and this Dataset has been selected from or "
            "changed. Export the cube itself, with any law of yours stored by rfcube.law_of; or "
            "use to_netcdf"
        )
    return store.encoding["source"]


def _write_cube(store: PathLike, path: Path, overwrite: bool) -> int:
    cube = Store(store)
    if path.resolve() == cube.files.path:
        raise RfcubeError(f"{path} is the cube that is being exported")
    joined = Joined([cube])
    if path.exists() and not (overwrite or _holds_all_of(cube, path)):
        raise _refusal(path, "holds what this cube does not")
    with replacing(path, durable=True) as file:
        if path.suffix.lower() == ".zip":
            write_zip(file, joined.files())
        else:
            from rfcube.store.netcdf_writing import write_netcdf  # HDF5 is slow to load

            write_netcdf(file.name, joined)
    return _done_cells(cube).get("regret", 0)


def _cells(cube: xr.Dataset, variables: Sequence[str] | None, long: bool | None) -> pd.DataFrame:
    cube = only(cube, variables) if variables else cube
    if long is None:  # several axes would multiply the columns
        long = any(len(own) > 1 for own in by_own_axes(cube))
    frame = table(cube, long).astype({"dataset": str})
    if variables:  # the measure that placed the cells
        frame = frame.drop(columns={*cube} - {*variables, *axes_of(cube)}, errors="ignore")
    if "contexts_seen" in frame and frame["contexts_seen"].notna().all():
        frame = frame.astype({"contexts_seen": "int64"})
    return frame


def export(
    store: PathLike | xr.Dataset,
    file: PathLike,
    *,
    summary: bool = False,
    variables: str | Sequence[str] | None = None,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    long: bool | None = None,
    confidence: float = 0.95,
    overwrite: bool = False,
) -> int:
    """Write a whole cube as one file, or a table of it.

    Parameters
    ----------
    store : path, URL or xarray.Dataset
        For a table, the Dataset may be a selection, or have a law from `rf.with_law`.
    file : path
        A .zip or .nc has the whole cube with its provenance, and `open_cube` opens it. A .csv or
        .parquet has a row for each filled cell.
    summary : bool
        Write the means over seeds, as in `rf.summary`. The file can then be a .tex or .md too.
    variables : str or list of str, optional
        Those of a table. By default all; or for a summary, the regret and its laws.
    columns : list of str, or dict, optional
        For a .tex or .md, in place of `variables`: the axes, variables and "seeds" to show, in
        order. A dict gives their headings. An axis with one label may be left out.
    where : dict, optional
        The slice for a table, as `rf.sel` takes it.
    long : bool, optional
        Whether the labels of a measure's own axes make rows and not columns, as in `rf.table`. By
        default they do if any variable has several such axes.
    confidence : float
        Of a summary's intervals.
    overwrite : bool
        Whether to replace a .zip or .nc that holds anything which the cube does not, or a .tex or
        .md that rfcube did not write.

    Returns
    -------
    int
        The number of filled cells, or of a table's rows.
    """
    kinds = ".csv", ".parquet", *(_SET if summary else (".zip", ".nc"))
    if (kind := Path(file).suffix.lower()) not in kinds and not summary:
        raise RfcubeError(
            f"cannot write {file}: name it .csv or .parquet for a table, or .zip or .nc for the "
            "whole cube. A .tex or .md holds only a summary, so add --summary"
        )
    path = output_path(file, *kinds)
    if columns and (kind not in _SET or variables):
        raise RfcubeError("columns lay out a .tex or .md, and take the place of variables")
    if is_cube_file(path):
        if variables or where:
            raise RfcubeError(f"{path} holds a whole cube: only a table takes a slice or variables")
        return _write_cube(_location(store, path), path, overwrite)
    if kind in _SET and path.exists() and not overwrite:
        with path.open("rb") as old:
            if (first := old.readline(200)) and tables.MARK.encode() not in first:
                raise _refusal(path, "is not a table that rfcube wrote")
    cube = store if isinstance(store, xr.Dataset) else open_sound(store)
    cube = select(cube, where) if where else cube
    names = [variables] if isinstance(variables, str) else variables
    if columns:
        means: tables.Means | None = tables.laid_out(cube, columns, confidence)
    else:
        means = tables.means_of(cube, names, confidence) if summary else None
    frame = means.frame.astype({"dataset": str}) if means else _cells(cube, names, long)
    if where and frame.empty:
        raise RfcubeError(f"no cell has been filled at {dict(where)}")
    with replacing(path) as output:
        if means and kind in _SET:
            output.write(_SET[kind](means, confidence).encode())
        elif kind == ".csv":
            output.writelines(csv_parts(frame))
        else:  # a dictionary of measured values would only take time
            labels = [name for name in frame if frame[name].dtype.kind != "f"]
            frame.to_parquet(output, index=False, use_dictionary=labels)
    return len(frame)
