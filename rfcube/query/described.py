"""What a Dataset's attributes say of its variables and axes."""

import json
from functools import lru_cache
from typing import Any

import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError, nearest
from rfcube.schema import AXES, DIMS, Axis, Variable

_parsed = lru_cache(8)(json.loads)

# The axes that `rf.along` adds. They are other names for N or n, and make no new cells.
RATIOS = {
    "gamma": Axis("gamma", "width factor γ = N / dᵝ", scale="linear", symbol="γ"),
    "beta": Axis("beta", "width exponent β", scale="linear", symbol="β"),
    "phi": Axis("phi", "φ = d / n", symbol="φ"),
}


def variables_of(cube: xr.Dataset) -> dict[str, Variable]:
    """Each variable but the statuses. One that does not give its role is a detail."""
    arrays = {str(name): cube.variables[name] for name in cube}
    return {
        name: Variable.from_attrs(name, x.dims, {"role": "detail", **x.attrs})
        for name, x in arrays.items()
        if "flag_values" not in x.attrs and x.dtype != "uint8"
    }


def variable_of(cube: xr.Dataset, name: str) -> Variable:
    if name not in (known := variables_of(cube)):
        raise RfcubeError(f"the cube has no '{name}'; {nearest(name, known)}")
    return known[name]


def short_title(cube: xr.Dataset, name: str) -> str:
    """What a legend or a sentence calls a variable, with no article: "per-context law"."""
    variable = variable_of(cube, name)
    return (variable.role == "law" and variable.legend) or variable.title


def measures_of(cube: xr.Dataset) -> list[str]:
    """The measured variables. Regret is first, and is one even if it has lost its attributes."""
    others = [k for k, x in variables_of(cube).items() if x.role == "measure" and k != "regret"]
    return ["regret"] * ("regret" in cube) + others


def laws_of(cube: xr.Dataset, measure: str | None = None) -> dict[str, Variable]:
    """The laws of one measure or of all, from the fewest assumptions to the most."""
    laws = [(k, x) for k, x in variables_of(cube).items() if x.role == "law" and x.predicts]
    laws = [(k, x) for k, x in laws if x.repeats not in cube]
    ranked = sorted(laws, key=lambda law: (len(law[1].assumes), law[0]))
    return {name: law for name, law in ranked if measure in (None, law.predicts)}


def axes_of(cube: xr.Dataset) -> dict[str, Axis]:
    """What places a value: the cube's six axes, every other dimension, and selected labels."""
    names = [dim for dim in DIMS if dim in cube.coords or dim in cube.dims]
    for dim in cube.dims:
        index = cube.indexes.get(dim)
        names += map(str, index.names if isinstance(index, pd.MultiIndex) else [dim])
    names += [str(name) for name in cube.coords if not cube.variables[name].dims]
    return {
        name: AXES.get(name) or Axis.from_attrs(name, cube[name].dtype, cube[name].attrs)
        for name in names
    }


def record_of(cube: xr.Dataset, dataset: str) -> dict[str, Any]:
    """What the cube keeps of a dataset's recipe."""
    recipes = cube.attrs.get("recipes", {})  # as JSON, unless `xarray.open_zarr` opened it
    return (_parsed(recipes) if isinstance(recipes, str) else recipes).get(dataset, {})


def is_corpus(cube: xr.Dataset, dataset: str) -> bool:
    return "content" in record_of(cube, dataset)
