"""Sizes that follow d, as N = γ d^β does, in place of a fixed label."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rfcube.study.sweeps import scaled_pairs, scaled_width

_BETAS = [1, 0.5, *np.arange(19, 0, -1) / 20, 1 / 3, 2 / 3]
_MOST_SIZES = 20  # labels of d that a guess goes by


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array(sorted({float(f"{x:.{digits}g}") for x in values}))


def _width_guesses(d: np.ndarray, N: np.ndarray) -> list[tuple[float, ...]]:
    guesses: list[tuple[float, ...]] = [(1, beta) for beta in _BETAS]
    for digits in (1, 2):
        guesses += [(x, beta) for beta in _BETAS for x in _rounded(N / d**beta, digits)]
    return guesses


def _pair_guesses(d: np.ndarray, n: np.ndarray) -> list[tuple[float, ...]]:
    return [(phi,) for digits in (1, 3, 13) for phi in _rounded(d / n, digits)]


class Rule(NamedTuple):
    label: str  # in the address
    title: str
    ratios: tuple[str, ...]  # as `rf.along` names them
    size: Callable[..., Any]  # of d and the ratios
    python: str
    guesses: Callable[[np.ndarray, np.ndarray], list[tuple[float, ...]]]  # the roundest first

    def guess(self, rows: pd.DataFrame, dim: str) -> dict[str, float]:
        """The roundest ratios among those that meet a filled label at the most d."""
        pairs = rows[["d", dim]].drop_duplicates()
        pairs = pairs[pairs["d"].isin(np.unique(pairs["d"])[-_MOST_SIZES:])]
        guesses = np.array(self.guesses(*pairs.to_numpy(float).T))
        met = sum(np.isin(self.size(d, *guesses.T), at) for d, at in pairs.groupby("d")[dim])
        return dict(zip(self.ratios, guesses[np.argmax(met)].tolist(), strict=True))


RULES = {
    "N": Rule(
        "gamma",
        "γ d^β",
        ("gamma", "beta"),
        scaled_width,
        "np.rint({gamma} * d**{beta}).clip(1)",
        _width_guesses,
    ),
    "n": Rule("phi", "d / φ", ("phi",), scaled_pairs, "np.rint(d / {phi}).clip(1)", _pair_guesses),
}
