"""`open_cube`, and `cube.rf`, which forwards to the queries and the views."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr
from scipy import sparse

from rfcube.inference import summary
from rfcube.query import cells, samples, selecting, user_laws
from rfcube.query.opening import cube_of
from rfcube.store.reader import Store

if TYPE_CHECKING:  # the plotting libraries take seconds to load
    from rfcube.views.plots import Plots


def open_cube(store: str | os.PathLike[str]) -> xr.Dataset:
    """Open a cube. No value is read yet, and no code that the cube names is run.

    Parameters
    ----------
    store : path or URL
        A cube's folder, or a .zip or .nc file of one.

    Returns
    -------
    xarray.Dataset
        With dimensions (dataset, d, n, N, alpha, seed), and any that its measures add. Cells that
        were never computed are NaN. `cube.rf` has the selections that know about them.
    """
    return cube_of(Store(store))


@xr.register_dataset_accessor("rf")
class CubeAccessor:
    """`cube.rf`: selections, tables and figures that know about a cube's empty cells."""

    def __init__(self, cube: xr.Dataset) -> None:
        self._cube = cube

    def sel(self, indexers: Mapping[str, Any] | None = None, **labels: Any) -> xr.Dataset:
        """`Dataset.sel`, without the labels whose cells are then all empty.

        Parameters
        ----------
        indexers : dict, optional
            Labels by axis, in place of keywords.
        **labels
            A label, a list or a slice for each axis, and xarray's `method`, `tolerance` and `drop`.
            `d="max"` and `n="max"` take the largest label that has data: for each dataset, and n
            for each d too. `0.1 + 0.2` and a float32's 0.3 both mean 0.3.

        Raises
        ------
        KeyError
            Which is an `RfcubeError` too, if the Dataset does not have a label.
        """
        return selecting.select(self._cube, {**(indexers or {}), **labels})

    def along(self, gamma: Any = None, beta: Any = None, phi: Any = None) -> xr.Dataset:
        """Follow N = γ d^β, or n = d/φ, or both, rounded as a study rounds them.

        Parameters
        ----------
        gamma, beta, phi : float or list of float, optional
            A list becomes a dimension. Of γ and β, one left out is 1. Cells not filled are NaN.
        """
        return selecting.along(self._cube, gamma, beta, phi)

    @property
    def plot(self) -> "Plots":  # noqa: UP037, as a notebook's completion would evaluate the name
        """The figures: `regret`, `measure`, `ratio`, `split`, `heatmap`, `regime_map`, `zipf`."""
        from rfcube.views.plots import Plots

        return Plots(self._cube)

    def explore(self) -> Any:
        """The explorer, as a Panel layout to show in a notebook."""
        from rfcube.views.explorer.serving import in_notebook

        return in_notebook(self._cube)

    def table(self, long: bool = False) -> pd.DataFrame:
        """The filled cells, a row each, with a column for each coordinate and variable.

        Parameters
        ----------
        long : bool
            A variable with axes of its own has a column for each of their labels, as `accuracy_k5`.
            In a long table it has a row for each instead, and those axes are columns.
        """
        return cells.table(self._cube, long)

    def summary(self, name: str = "regret", confidence: float = 0.95) -> pd.DataFrame:
        """A measure's mean over seeds, with its interval and its laws.

        Parameters
        ----------
        name : str
            A measure, or any other variable.
        confidence : float
            Of the t-interval.

        Returns
        -------
        pandas.DataFrame
            A row for each filled place along all other axes, the measure's own too. After the
            labels come `seeds`, the mean under the measure's name, `stderr`, `low`, `high`,
            `infinite` and the mean of each law. `infinite` counts the seeds whose value is
            infinite, as when training diverged; with any, so is the mean.
        """
        return summary.summary(self._cube, name, confidence)

    def counts(self, **coordinates: Any) -> sparse.csr_array:
        """The sample of one fibre, drawn again.

        Parameters
        ----------
        **coordinates
            Its `dataset`, `d`, `n`, `alpha` and `seed`. One can be left out where the others leave
            it only one filled label.
        """
        return samples.fibre_counts(self._cube, coordinates)

    def with_law(
        self,
        name: str,
        law: Callable[..., Any],
        predicts: str | None = None,
        assumes: str | Sequence[str] | None = None,
        floor: str | None = None,
    ) -> xr.Dataset:
        """Add a law of your own, to be drawn and judged with the measure that it predicts.

        Parameters
        ----------
        name : str
            The new variable is `law_<name>`. With a measure's name, it takes the place of that
            measure's own law.
        law : callable
            It is given the coordinates and variables that its parameters name (`A` and `S` stand
            for `collision` and `contexts_seen`). If it has one parameter, of another name, it is
            given the Dataset.
        predicts : str, optional
            By default `name` if that is a measure of the cube, and otherwise "regret".
        assumes : str or list of str, optional
            Keys of `rfcube.schema.ASSUMPTIONS`. By default "below_S", if the measure's other laws
            all assume it.
        floor : str, optional
            A variable over which only the excess is judged, or "" for none. By default that of
            the measure's other laws.
        """
        return user_laws.with_law(self._cube, name, law, predicts, assumes, floor)
