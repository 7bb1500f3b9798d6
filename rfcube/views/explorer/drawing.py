"""What follows from a view: its cells, its figure, its exponents and its notes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rfcube.inference import TOLERANCE
from rfcube.inference.assumptions import assuming, conditions, facts_by
from rfcube.inference.exponents import fit_exponent
from rfcube.inference.residuals import FAILS, UNDECIDED
from rfcube.inference.slices import stacked
from rfcube.query.described import RATIOS, short_title, variables_of
from rfcube.views import style
from rfcube.views.curves import curves
from rfcube.views.explorer import what_if
from rfcube.views.explorer.source import Source
from rfcube.views.explorer.view import Plot
from rfcube.views.figures import lines_of, with_axis, with_limits

_MOST_NAMED = 8
_DOUBTS = {FAILS: "No power law holds", UNDECIDED: "A power law may not hold"}


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_NAMED
    return "; ".join(texts[:_MOST_NAMED]) + f"; and {more:,} more" * (more > 0)


class Drawing:
    """One reading of a plot's cells. The fit range, the sliders and the zoom need no other."""

    def __init__(self, source: Source, plot: Plot) -> None:
        self.plot, self.cube, self.state = plot, source.cube, source.state
        self._filled, self._variables = source.filled(plot.name), variables_of(source.cube)
        cells, axes = source.cells(plot.selection)
        cells, self._axes = with_axis(cells, plot.x, axes)
        self.cells, limits = with_limits(cells, plot.limits)
        lines = lines_of(self.cube, plot.name, plot.laws) | limits
        variable = self._variables[plot.name]
        self.figure = curves(self.cells, plot.x, plot.name, variable, self._axes, lines)

    def _named(self, labels: dict[str, Any]) -> str:
        return ", ".join(style.legend_text(self._axes[dim], at) for dim, at in labels.items())

    def fitted(self, ends: tuple[float, float]) -> pd.DataFrame | str:
        """The cells that the exponents are fitted to, or why there are no exponents."""
        along = self.cells[self.plot.x]
        cells = self.cells[along.between(*ends) & (along > 0)]
        if cells[self.plot.x].nunique() < 2:
            return "An exponent needs two points above 0."
        if np.isinf(cells[self.plot.name]).any():
            return "An exponent needs a range with no infinite value."
        return cells

    def exponents(self, cells: pd.DataFrame) -> str:
        name, x = self.plot.name, self.plot.x
        by = [self.plot.by if self.plot.by in cells else "dataset"]
        fits = fit_exponent(stacked(cells, name, x, by), x, offset=False)
        first, last = map(style.label_text, (cells[x].min(), cells[x].max()))
        lines = [f"Exponent b of {name} ∝ {x}^−b, with no offset, from {x} = {first} to {last}:"]
        results = "exponent", "exponent_low", "exponent_high", "form", "note"
        for *key, b, low, high, form, note in zip(
            *(fits[column].values for column in (*by, *results)), strict=True
        ):
            interval = (
                f"95%: {low:.4f} to {high:.4f}" if low == low else "no interval from one seed"
            )
            lines.append(
                f"  {self._named(dict(zip(by, key, strict=True)))}: "
                + (f"{b:.4f} ({interval})" if b == b else "too few points")
                + (f". {_DOUBTS[form]}: {note}" if form in _DOUBTS else "")
            )
        return "\n".join(lines)

    def table(self, line: what_if.Line | None) -> pd.DataFrame:
        """A row for each value drawn, and then for each point of the sliders' line."""
        if line is None:
            return self.cells
        words = [name for name in self.cells if pd.api.types.is_string_dtype(self.cells[name])]
        points = line.points.rename(columns={"A": "collision"})
        return pd.concat([self.cells, points.assign(**dict.fromkeys(words, what_if.LABEL))])

    def notes(self) -> Iterator[str]:
        """What the figure cannot say: labels that differ, and what is missing or does not apply."""
        name, (_, labels, ratios) = self.plot.name, self.plot.selection
        if own := [dim for dim in labels[0] if len({at[dim] for at in labels}) > 1][1:]:
            each = [
                f"{at['dataset']} is at {self._named({x: at[x] for x in own})}" for at in labels
            ]
            yield "; ".join(each) + "."
        others = set(np.ravel(self.cube["dataset"]).tolist()) - set(
            self._filled["dataset"].unique()
        )
        if others:
            yield f"These datasets have no {name}: {_listed(sorted(others))}."
        drawn = [at["dataset"] for at in labels]
        filled = self._filled[self._filled["dataset"].isin(drawn)]
        for dim in dict.fromkeys([self.plot.by, *["d"] * (self.plot.x == "d" or bool(ratios))]):
            if dim in filled and (
                lost := set(filled[dim].unique()) - set(self.cells[dim].unique())
            ):
                named = _listed([self._named({dim: at}) for at in sorted(lost)])
                yield f"Not drawn, for want of a cell at these choices: {named}."
        yield from self._out_of_range()

    def _out_of_range(self) -> Iterator[str]:
        """Where each law's assumptions fail, by the verdicts' own tests."""
        if not (laws := [law for law in self.plot.laws if self._variables[law].assumes]):
            return
        keys = [dim for dim in self._filled if dim in self.cells]
        cells = self.cells.assign(_point=self.cells.groupby(keys).ngroup())
        points = cells.drop_duplicates("_point").set_index("_point")[keys]
        # A Dataset may have been stripped of S, which is then no reason to doubt a law.
        points = points.join(facts_by(cells, "_point")).fillna({"contexts_seen": np.inf})
        for law in laws:
            needs = conditions(self.cube, points, self._variables[law].assumes, TOLERANCE)
            tested = assuming(points, needs)
            if len(out := tested[tested["failed"] != ""]):
                datasets = out["dataset"].unique().tolist()
                total = points["dataset"].isin(datasets).sum()
                some = f" at {len(out):,} of {total:,} points" * bool(len(out) < total)
                # Each assumption once, without the figures by which each point misses it.
                failed = dict.fromkeys(x.partition(", but ")[0] for x in out["failed"].unique())
                yield (
                    f"The {short_title(self.cube, law)} does not apply to {_listed(datasets)}"
                    f"{some}: it assumes {_listed(list(failed))}."
                )

    def meanings(self) -> str:
        """The title of each name on the page."""
        axes = {dim: self._axes[dim] for dim in (*self._filled, *RATIOS) if dim in self._axes}
        titles = {name: self._variables[name].title for name in self.plot.selection.names}
        titles |= {axis.symbol or dim: axis.title for dim, axis in axes.items()}
        return "\n".join(
            f"• {title}" if name in title.split() else f"• {name}: {title}"
            for name, title in titles.items()
            if title != name
        )
