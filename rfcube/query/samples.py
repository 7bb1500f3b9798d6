"""`rf.counts`: from a selection to the one fibre that it names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from rfcube.errors import RfcubeError, nearest
from rfcube.query.places import leading_variables
from rfcube.query.provenance import stored_sample
from rfcube.query.selecting import select
from rfcube.schema import DIMS, FIBRE_DIMS, Point
from rfcube.store.dataset import lazy_dataset
from rfcube.store.reader import Store


def _check_source(fibre: xr.Dataset, labels: Mapping[str, Any]) -> None:
    """A Dataset joined from several cubes, or labelled anew, still names the first one's store."""
    if "source" not in fibre.encoding or "baseline" not in fibre:
        return
    store = fibre.encoding["origin"].store if "origin" in fibre.encoding else None
    stored = lazy_dataset(store or Store(fibre.encoding["source"]))["baseline"]
    own = fibre["baseline"].values
    known = all(at in stored.indexes[dim] for dim, at in labels.items())
    if not (known and np.allclose(own[~np.isnan(own)], stored.sel(labels), 1e-6, 0)):
        raise RfcubeError(
            f"this Dataset's fibre is not the one at those labels in {fibre.encoding['source']}; "
            "ask the cube that it came from"
        )


def fibre_counts(cube: xr.Dataset, coordinates: Mapping[str, Any]) -> sparse.csr_array:
    measures, dims = leading_variables(cube)
    further = [dim for dim in dims if dim not in DIMS]
    known = [*FIBRE_DIMS, *further]
    if unknown := coordinates.keys() - known:
        raise RfcubeError(f"a fibre has no '{min(unknown)}'; {nearest(min(unknown), known)}")
    if lost := [dim for dim in FIBRE_DIMS if dim not in cube.coords]:
        raise RfcubeError(f"this Dataset no longer has {lost[0]}, so it names no fibre")
    fibre = select(cube.drop_vars(set(cube) - {*measures, "baseline"}), coordinates)
    if any(fibre.sizes[dim] == 0 for dim in leading_variables(fibre)[1]):
        raise RfcubeError(f"no fibre has been filled at {dict(coordinates)}")
    held = {dim: np.unique(fibre[dim]).tolist() for dim in FIBRE_DIMS}
    if open_dims := [dim for dim in FIBRE_DIMS if len(held[dim]) > 1]:
        raise RfcubeError(f"choose one {' and one '.join(open_dims)}")
    labels = {dim: at[0] for dim, at in held.items()}
    _check_source(fibre, labels)
    *point, seed = labels.values()
    return stored_sample(cube, Point(*point), seed)
