"""A sweep: the labels that one [[sweep]] table asks for on each axis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError, real_number, whole_number
from rfcube.limits import (
    MAX_ALPHA,
    MAX_AXIS_LABELS,
    MAX_PAIRS,
    MAX_SEED,
    MAX_VOCABULARY,
    MAX_WIDTH,
)
from rfcube.measures.contract import Measure
from rfcube.measures.parameters import KNOWN_AXES
from rfcube.schema import Axis, real_label
from rfcube.study.measure_finder import MeasureFinder
from rfcube.study.settings import check_count, keyed, listed, located

ALL = 0  # stands for "all" until the corpus has been counted
RATIO_RANGES = {"phi": (1e-15, 1e8), "gamma": (1e-15, 1e8), "beta": (0, 1)}
_LOG_SPACED = ("min", "max", "count")
_RULES = {"d": (), "n": ("phi",), "N": ("gamma", "beta")}
_LARGEST = {"d": MAX_VOCABULARY, "n": MAX_PAIRS, "N": MAX_WIDTH}


def scaled_width(d: Any, gamma: Any, beta: Any) -> Any:
    """N = γ d^β, rounded and at least 1."""
    return np.maximum(np.rint(gamma * (1.0 * d) ** beta), 1).astype(np.int64)


def scaled_pairs(d: Any, phi: Any) -> Any:
    """n = d/φ, rounded and at least 1."""
    return np.maximum(np.rint(d / phi), 1)


def alpha_label(value: Any) -> float:
    """To 12 decimals, which is part of the stored format: samples are seeded by it."""
    alpha = real_number("alpha", value, 0, MAX_ALPHA)
    return round(real_label(alpha) if float(np.float32(alpha)) == alpha else alpha, 12)


def ratios(name: str, values: Any) -> list[float]:
    """Checked values of phi, gamma or beta."""
    low, high = RATIO_RANGES[name]
    return [real_label(real_number(name, value, low, high)) for value in listed(name, values)]


def seed_labels(settings: Mapping[str, Any], default: list[int]) -> list[int]:
    """`seeds` is a count or a list; `seed` is one label or a list."""
    given = [key for key in ("seed", "seeds") if key in settings]
    if len(given) != 1:
        if given:
            raise RfcubeError("give seed or seeds, not both")
        return default
    key, value = given[0], settings[given[0]]
    if key == "seeds" and np.isscalar(value):
        return list(range(whole_number(key, value, 1, MAX_AXIS_LABELS)))
    return sorted({whole_number(key, seed, 0, MAX_SEED) for seed in listed(key, value)})


def axis_labels(axis: Axis, setting: Any) -> list[Any]:
    labels: set[Any] = set()
    least, most = max(axis.least, -1e300), min(axis.most, 1e300)
    if axis.type is int:
        least, most = math.ceil(max(least, -(2**53))), min(most, 2**53)

    def checked(value: Any) -> Any:
        if axis.type is int:
            return whole_number(axis.name, value, int(least), most)
        return real_label(real_number(axis.name, value, least, most))

    for item in listed(axis.name, setting):
        if isinstance(item, Mapping):
            with located(axis.name):
                item, *others = _log_spaced(item, most, axis.type)
            labels.update(others if axis.type is int else map(real_label, others))
        labels.add(checked(item))
        check_count(axis.name, len(labels))
    return sorted(labels)


def asked_measures(settings: Mapping[str, Any], finder: MeasureFinder) -> list[Measure]:
    """Every sweep measures the regret."""
    given = settings.get("measures")
    is_none = given is None or (isinstance(given, list | tuple) and not given)
    named = [] if is_none else listed("measures", given)
    return finder.find_all(["regret", *named])


def axis_keys(measures: Iterable[Measure]) -> list[str]:
    """The keys that may give labels, where these measures are asked for."""
    return list(dict.fromkeys([*KNOWN_AXES, *(x.name for m in measures for x in m.family.axes)]))


def _labels_of(measure: Measure, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    given = {**measure.method.defaults, **settings}
    for axis in measure.family.axes:
        if axis.name not in given:
            raise RfcubeError(f"the measure '{measure.name}' needs the key '{axis.name}'")
    return {axis.name: axis_labels(axis, given[axis.name]) for axis in measure.family.axes}


def _log_spaced(rule: Any, largest: float, kind: type = int) -> list[Any]:
    keyed(rule, _LOG_SPACED, required=_LOG_SPACED)
    number: Any = whole_number if kind is int else real_number
    low = number("min", rule["min"], 1 if kind is int else 1e-300, largest)
    high = number("max", rule["max"], low, largest)
    count = whole_number("count", rule["count"], 1 + (high > low), MAX_AXIS_LABELS)
    # Twelve digits, so that a power of ten is the label one would type.
    between = [float(f"{x:.12g}") for x in np.geomspace(low, high, count)[1:-1]]
    return [low, *(map(round, between) if kind is int else between), high]


@dataclass(frozen=True)
class Sizes:
    """The labels of d, n or N: some fixed, and some that follow d."""

    fixed: list[int]
    phi: list[float]
    gamma_beta: list[tuple[float, float]]

    @classmethod
    def parse(cls, name: str, setting: Any) -> Sizes:
        sizes = cls([], [], [])
        for item in listed(name, setting):
            if isinstance(item, Mapping):
                with located(name):
                    sizes._add_rule(name, keyed(item, _LOG_SPACED + _RULES[name]))
            elif name != "N" and isinstance(item, str) and item.lower() == "all":
                sizes.fixed.append(ALL)
            else:
                sizes.fixed.append(whole_number(name, item, 1, _LARGEST[name]))
            check_count(name, len(sizes.fixed) + len(sizes.phi) + len(sizes.gamma_beta))
        return sizes

    def _add_rule(self, name: str, rule: Mapping[str, Any]) -> None:
        if "phi" in rule:
            self.phi.extend(ratios("phi", keyed(rule, ["phi"])["phi"]))
        elif "gamma" in rule or "beta" in rule:
            keyed(rule, _RULES["N"])
            gammas, betas = (ratios(key, rule.get(key, 1)) for key in _RULES["N"])
            check_count("gamma by beta", len(gammas) * len(betas))
            self.gamma_beta.extend((gamma, beta) for gamma in gammas for beta in betas)
        else:
            self.fixed.extend(_log_spaced(rule, _LARGEST[name]))

    def at(self, d: int, everything: int = ALL) -> list[int]:
        """The labels for vocabulary size d, with `everything` in place of "all"."""
        labels = {size or everything for size in self.fixed}
        for phi in self.phi:
            labels.add(whole_number("n = d/phi", scaled_pairs(d, phi), 1, MAX_PAIRS))
        if self.gamma_beta:
            labels.update(scaled_width(d, *np.transpose(self.gamma_beta)).tolist())
        return sorted(labels)


@dataclass(frozen=True)
class Sweep:
    datasets: list[str]
    d: Sizes
    n: Sizes
    N: Sizes
    alphas: list[float]  # empty for corpora, which bring their own
    seeds: list[int]
    measures: dict[Measure, dict[str, list[Any]]]  # each with the labels of its own axes

    @classmethod
    def parse(cls, settings: Any, study: Mapping[str, Any], finder: MeasureFinder) -> Sweep:
        """Seeds and measures that the sweep does not set are the study's."""
        required = ("dataset", "d", "n", "N")
        inherited = {**study, **settings} if isinstance(settings, Mapping) else study
        measures = asked_measures(inherited, finder)
        keys = (*required, "alpha", "seed", "seeds", "measures", *axis_keys(measures))
        settings = keyed(settings, keys, required)
        used = {axis.name for measure in measures for axis in measure.family.axes}
        for name in (KNOWN_AXES.keys() & settings.keys()) - used:
            raise RfcubeError(f"'{name}' is set, but none of this sweep's measures has that axis")
        datasets = listed("dataset", settings["dataset"])
        if not all(isinstance(label, str) for label in datasets):
            raise RfcubeError(f"dataset must be a name or a list of names, not {datasets!r}")
        alphas = listed("alpha", settings["alpha"]) if "alpha" in settings else []
        d, n, N = (Sizes.parse(name, settings[name]) for name in _RULES)
        labels = sorted(set(map(alpha_label, alphas)))
        seeds = seed_labels(settings, seed_labels(study, [0]))
        return cls(
            datasets, d, n, N, labels, seeds, {x: _labels_of(x, inherited) for x in measures}
        )

    def cells(self, bigram: bool) -> int:
        """How many it asks of one dataset, at most. A bigram's widths above d are left empty."""
        d, N = np.unique(self.d.fixed), np.unique(self.N.fixed)
        fixed = np.where((d != ALL) & bigram, N.searchsorted(d, "right"), len(N))
        widths = int(fixed.sum()) + len(d) * len(self.N.gamma_beta)
        fibres = (len(set(self.n.fixed)) + len(self.n.phi)) * len(self.alphas or [0])
        depth = sum(math.prod(map(len, own.values())) for own in self.measures.values())
        return max(len(d) * len(N), widths * fibres * len(self.seeds) * depth)
