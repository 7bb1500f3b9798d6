"""SplitMix64, on NumPy or CuPy arrays: the source of Ω's bits and of a corpus's hash."""

from typing import Any

import numpy as np

_STEP = 0x9E3779B97F4A7C15


def mix(state: Any) -> Any:
    """SplitMix64's output function, in place."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


def splitmix(seeds: Any, positions: Any) -> Any:
    """Output number `positions`, from 0, of SplitMix64 started at `seeds`. Both are uint64."""
    return mix(seeds + (positions + np.uint64(1)) * np.uint64(_STEP))
