"""`cube.rf.plot`: the figures of a cube, as HoloViews objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rfcube.errors import RfcubeError
from rfcube.query.described import (
    is_corpus,
    laws_of,
    short_title,
    variable_of,
    variables_of,
)
from rfcube.query.provenance import stored_corpus
from rfcube.schema import AXES
from rfcube.views import backends, comparisons, maps, style  # noqa: F401
from rfcube.views.figures import (
    USUAL_LAW,
    Laws,
    Names,
    labelled,
    listed,
    measure_figure,
    selected_cells,
)
from rfcube.views.regime_map import regime_map
from rfcube.views.zipf_figure import rank_frequency


class Plots:
    """`cube.rf.plot`. Markers are means over seeds, with 95% intervals.

    Each method takes labels to select, as `cube.rf.sel` does. Every axis left free but `seed`
    makes curves. The figures are HoloViews objects, and `rfcube.save` writes one for a paper.
    """

    def __init__(self, cube: xr.Dataset) -> None:
        self._cube = cube

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """`regret`, with the same parameters."""
        return self.regret(*args, **kwargs)

    def cells(self, names: Sequence[str], **labels: Any) -> pd.DataFrame:
        """The values behind a figure.

        Parameters
        ----------
        names : list of str
            Variables. There is a row for each value of the first, along its own axes too.
        **labels
            To select.
        """
        return selected_cells(self._cube, listed(names), "N", labels)[0]

    def regret(
        self,
        x: str = "N",
        laws: Laws | None = USUAL_LAW,
        limits: Names = (),
        logx: bool | None = None,
        logy: bool | None = None,
        **labels: Any,
    ) -> Any:
        """Regret, with laws and limits.

        Parameters
        ----------
        x : str
            An axis such as "N", "n" or "d", or "gamma" or "phi".
        laws : str or list of str or dict or None
            Variables to draw as lines, which a dict maps to their labels. None draws every law.
        limits : str or list of str
            "sublinear" or "proportional".
        logx, logy : bool, optional
            Override the scales.
        **labels
            To select.
        """
        laws = None if laws is USUAL_LAW and laws not in self._cube else laws
        return measure_figure(self._cube, "regret", x, labels, laws, listed(limits), logx, logy)

    def measure(
        self,
        name: str,
        x: str = "N",
        logx: bool | None = None,
        logy: bool | None = None,
        laws: Laws | None = None,
        **labels: Any,
    ) -> Any:
        """Any variable, with its laws and its counterpart, such as the unconstrained model's.

        Parameters
        ----------
        name : str
        x : str
            An axis, which may be one of the variable's own, or "gamma" or "phi".
        logx, logy : bool, optional
            Override the scales.
        laws : str or list of str or dict, optional
            As for `regret`. By default, every law that predicts this variable.
        **labels
            To select.
        """
        return measure_figure(self._cube, name, x, labels, laws, (), logx, logy)

    def ratio(
        self, x: str = "N", laws: Laws | None = None, name: str | None = None, **labels: Any
    ) -> Any:
        """Measured over predicted, for each law. For one with a floor, the ratio of the excesses.

        Parameters
        ----------
        x : str
            The axis.
        laws : str or list of str or dict, optional
            As for `regret`. By default, every law of the measure.
        name : str, optional
            The measure. By default what the laws predict, or with none named, "regret".
        **labels
            To select.
        """
        known = variables_of(self._cube)
        names = labelled(self._cube, name or "regret", laws)
        predicted = {known[law].predicts or name or "regret" for law in names} | {name} - {None}
        if not names:
            raise RfcubeError(f"there is no law of {name or 'regret'} to compare it with")
        if len(predicted) > 1:
            raise RfcubeError("a figure of ratios takes the laws of one measure")
        name, floors = str(predicted.pop()), [known[x].floor for x in names if known[x].floor]
        cells, axes = selected_cells(self._cube, [name, *names, *floors], x, labels)
        return comparisons.ratios(cells, x, name, names, known, axes)

    def split(self, x: str = "n", **labels: Any) -> Any:
        """Bias and variance: as measured, where the study asked for them, with the law's terms.

        Parameters
        ----------
        x : str
            The axis.
        **labels
            To select.
        """
        laws = {term: next(iter(laws_of(self._cube, term)), "") for term in ("bias", "variance")}
        if not all(laws.values()):
            raise RfcubeError("the cube has no laws of the bias and the variance")
        terms = [term for term in laws if term in self._cube]
        cells, axes = selected_cells(self._cube, ["regret", *laws.values(), *terms], x, labels)
        titles = {law: short_title(self._cube, law) for law in laws.values()}
        return comparisons.parts(cells, x, laws, titles, axes)

    def heatmap(self, x: str = "N", y: str = "n", variable: str = "regret", **labels: Any) -> Any:
        """The mean over seeds, by colour. Cells that it cannot show are blank, and counted.

        Parameters
        ----------
        x, y : str
            Two axes, which may be the variable's own.
        variable : str
        **labels
            To select. They must leave one label of every other axis.
        """
        cells, axes = selected_cells(self._cube, [variable], "N", labels)
        return maps.heatmap(cells, x, y, variable, variable_of(self._cube, variable), axes)

    def regime_map(self, **labels: Any) -> Any:
        """Fitted exponents over predicted ones, at (α, β = log N / log d), in one colour scale.

        The background is the limit's exponent: α − 1 above α = 1, and 0 below. Each marker is the
        local slope along N. A dataset has, for each α, those of its largest d and n that has
        four widths and two seeds, or else the most that any has.

        Parameters
        ----------
        **labels
            To select.
        """
        return regime_map(self.cells(["regret"], **labels))

    def zipf(self, dataset: str | None = None) -> Any:
        """A corpus's rank-frequency curve, with its Zipf fit. It needs the corpus's files.

        Parameters
        ----------
        dataset : str, optional
            Its label, if the cube has several corpora.
        """
        labels = np.unique(self._cube.coords.get("dataset", [])).tolist()
        corpora = [label for label in labels if is_corpus(self._cube, label)]
        if (label := dataset or (corpora[0] if len(corpora) == 1 else None)) not in corpora:
            raise RfcubeError(f"name one of the cube's corpora, which are {corpora}")
        title = style.legend_text(AXES["dataset"], label)
        return rank_frequency(stored_corpus(self._cube, str(label)), title)
