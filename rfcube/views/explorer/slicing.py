"""Choosing a label along each axis that is neither x nor the curves', from those with data."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

import pandas as pd

from rfcube.query.described import RATIOS
from rfcube.schema import Axis
from rfcube.study.sweeps import RATIO_RANGES
from rfcube.views.explorer.choices import Chooser, Kind
from rfcube.views.explorer.rules import RULES

LARGEST = "max"  # as `rf.sel` takes it


def readable(labels: Iterable[Any]) -> dict[Any, str]:
    """Labels in order, each with as few digits as tell them all apart."""
    labels = sorted(labels)
    full = {x: f"{x:,}" if isinstance(x, int | float) else str(x) for x in labels}
    short = {x: f"{x:.4g}" if isinstance(x, float) else full[x] for x in labels}
    return short if len(set(short.values())) == len(labels) else full


def _fullest(labels: pd.Series) -> Any:
    """The label with most data; of those, the largest."""
    counts = labels.value_counts()
    return max(zip(counts.tolist(), counts.index.tolist(), strict=True))[1]


class Slicer:
    """Narrows a variable's filled labels an axis at a time, so that every choice has data.

    `parts` holds them under one key, or under each dataset's label where datasets are compared.
    One that lacks the label that the others share then has its own.
    """

    def __init__(self, chooser: Chooser, name: str, parts: dict[str, pd.DataFrame]) -> None:
        self._chooser, self._name, self.parts = chooser, name, dict(parts)
        self.labels: dict[str, dict[str, Any]] = {key: {} for key in parts}
        self.ratios: dict[str, float] = {}

    def narrow(self, axis: Axis) -> None:
        dim, title = axis.name, axis.symbol or axis.name
        held = {key: rows[dim].unique().tolist() for key, rows in self.parts.items()}
        shared = self._shared(dim, title, held)
        if dim in RULES and shared == RULES[dim].label:
            return self._follow(dim)
        for key, rows in self.parts.items():
            options = readable(held[key]) | ({LARGEST: ""} if shared == LARGEST else {})
            own = f"at.{dim}@{key}"
            if (label := shared) not in options or self._chooser.wished(own, options) not in (
                [],
                [shared],
            ):
                kind: Kind = "menu" if len(options) > 1 else "hidden"
                lack = f"'{key}' has no {self._name} here at {title} ="
                default = partial(_fullest, rows[dim])
                label = self._chooser.one(own, f"{title} of {key}", options, default, kind, lack)
            self.labels[key][dim] = label
            largest = dim == "n" and label == LARGEST
            at = rows.groupby("d")[dim].transform("max") if largest else label
            self.parts[key] = rows[rows[dim] == at]

    def _shared(self, dim: str, title: str, held: Mapping[str, list[Any]]) -> Any:
        """The label for all that have it. There is none if each has just one, and they differ."""
        rules = {}
        if dim in RULES and any(rows["d"].nunique() > 1 for rows in self.parts.values()):
            rules = {RULES[dim].label: RULES[dim].title}
            rules |= {LARGEST: "largest at each d"} if dim == "n" else {}
        keys = [key for key, labels in held.items() if len(labels) > 1]
        if not keys and (rules or len({x for labels in held.values() for x in labels}) == 1):
            keys = list(held)
        if not (options := readable({x for key in keys for x in held[key]}) | rules):
            return None

        def default() -> Any:
            if own := [x for key in keys for x in self._chooser.wished(f"at.{dim}@{key}", options)]:
                return own[0]
            rows = pd.concat([self.parts[key] for key in keys])
            label = _fullest(rows[dim])
            if not rules or rows["d"][rows[dim] == label].nunique() > 1:
                return label
            if _obeying(rows, dim, RULES[dim].guess(rows, dim))["d"].nunique() > 1:
                return RULES[dim].label
            return LARGEST if LARGEST in rules else label

        lack = f"No cell here has {self._name} at {title} ="
        return self._chooser.one(f"at.{dim}", title, options, default, lack=lack)

    def _follow(self, dim: str) -> None:
        guess = cache(lambda: RULES[dim].guess(pd.concat(self.parts.values()), dim))
        for name in RULES[dim].ratios:
            default = partial(lambda name: guess()[name], name)
            title, ends = RATIOS[name].symbol, RATIO_RANGES[name]
            self.ratios[name] = self._chooser.number(f"at.{name}", title, ends, default)
        found = {key: _obeying(rows, dim, self.ratios) for key, rows in self.parts.items()}
        # Ratios that meet no cell leave the other axes their choices.
        self.parts |= {key: rows for key, rows in found.items() if len(rows)}


def _obeying(rows: pd.DataFrame, dim: str, ratios: Mapping[str, float]) -> pd.DataFrame:
    rule = RULES[dim]
    return rows[rows[dim] == rule.size(rows["d"].to_numpy(), *map(ratios.get, rule.ratios))]
