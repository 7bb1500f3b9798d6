"""Real fits, to set beside a prediction."""

from typing import Any

import numpy as np

from rfcube.counts import Contexts
from rfcube.errors import whole_number
from rfcube.limits import MAX_WIDTH
from rfcube.measures.single import losses_with
from rfcube.prediction.sources import Source


def _one_seed(
    source: Source, n: float, widths: Any, seed: int, fitter: str, labels: dict[str, Any]
) -> dict[str, Any]:
    """All widths share a factorisation. Width 0 is the zero model."""
    fitted = np.setdiff1d(widths, [0])
    grid, found = {"N": fitted} | {axis: np.array([x]) for axis, x in labels.items()}, {}
    for index, (counts, test) in enumerate(source.trials(n, seed)):
        train = Contexts.of(counts)
        zero = {"regret": train.baseline} if index == 0 else {}
        zero |= {} if test is None else {"test_loss": 1.0}
        losses = losses_with(fitter, train, test, seed, grid, zero) if len(fitted) else {}
        for score, first in zero.items():
            found[score] = np.append(first, losses.get(score, []))[
                fitted.searchsorted(widths, "right")
            ]
        if index == 0:
            found["relative_regret"] = found["regret"] / train.baseline
    return found


def measured(
    source: Source, n: float, widths: Any, seeds: int, ridge: float, steps: int | None
) -> dict[str, Any]:
    """The mean over seeds of each figure that this source has the pairs to measure."""
    whole_number("N", np.max(widths), 0, MAX_WIDTH)
    fitter = ("ridge", {"ridge": ridge}) if ridge else ("least_squares", {})
    fitter = fitter if steps is None else ("descent", {"steps": steps})
    fits = [_one_seed(source, n, widths, seed, *fitter) for seed in range(seeds)]
    return {f"measured_{key}": np.mean([each[key] for each in fits], axis=0) for key in fits[0]}
