"""The exception that reports a user's mistake, and checks that every layer shares."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


class RfcubeError(ValueError):
    """Bad input, or a request that cannot be met. The message names the cause."""


def nearest(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known one, or else all."""
    names = list(known)
    folded = {name.lower(): name for name in names}
    close = difflib.get_close_matches(str(word).lower(), folded, n=1)
    return f"did you mean '{folded[close[0]]}'?" if close else f"choose from {', '.join(names)}"


def one_of(name: str, value: object, choices: Iterable[str]) -> str:
    """The choice that `value` names, in any letter case."""
    known = list(choices)
    if isinstance(value, str) and value.lower() in known:
        return value.lower()
    raise RfcubeError(f"{name}: {value!r} is unknown; {nearest(value, known)}")


def real_number(name: str, value: Any, low: float, high: float) -> float:
    """`value` as a float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
        raise RfcubeError(f"{name} must be a number, not {value!r}")
    if value < low:
        raise RfcubeError(f"{name} must be at least {low:g}, not {value}")
    if not value <= high or math.isinf(value):
        raise RfcubeError(f"{name} must be at most {high:,.16g}, not {value}")
    return float(value) + 0.0  # -0.0 and 0.0 are one label


def whole_number(name: str, value: Any, low: int, high: float) -> int:
    """`value` as an int in [low, high]. 1e6 is whole."""
    if not real_number(name, value, low, high).is_integer():
        raise RfcubeError(f"{name} must be a whole number, not {value}")
    return int(value)
