"""Where an axis has its ticks, and how they read."""

import math

import numpy as np

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LEADING = (1, 1.5, 2, 3, 4, 5, 6, 8), (1, 2, 5), (1, 3), (1,)  # digits of a log scale's ticks


def with_power(value: float) -> str:
    """To 12 digits at most, with a power of ten.

    >>> [with_power(x) for x in (2.5e-7, 1e8, 0)]
    ['2.5×10⁻⁷', '10⁸', '0']
    """
    digits, power = f"{value:.11e}".split("e")
    text = f"{float(digits):.12g}×10{str(int(power)).translate(_RAISED)}"
    return text.removeprefix("1×") if value else "0"


def tick_texts(ticks: list[float]) -> list[str]:
    """All in plain digits, or all with powers of ten if that would take long rows of zeros."""
    largest = max(map(abs, ticks), default=1)
    text = "{:,.12g}".format if 1e-3 <= largest < 1e6 else with_power
    # A locator's 0 may be off by a rounding error.
    return [text(x if abs(x) > 1e-12 * largest else 0).replace("-", "−") for x in ticks]


def round_ticks(low: float, high: float, log: bool, most: int) -> list[float]:
    """The finest round numbers between two ends, of which there are at most so many."""
    if log and high >= 2 * low:
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.floor(np.log10(high)) + 1)
        # The finest are crowded where they span most of a decade.
        leading = _LEADING[1:] if high > 6 * low else _LEADING
        choices = [np.outer(powers, digits).ravel() for digits in leading]
    else:
        steps = 10.0 ** np.floor(np.log10(high - low) - 1) * np.array([1, 2, 5, 10, 20, 50])
        choices = [step * np.arange(low // step, high // step + 2) for step in steps]
    inside = [ticks[(ticks >= low) & (ticks <= high)] for ticks in choices]
    ticks = next((ticks for ticks in inside if len(ticks) <= most), inside[-1])
    return ticks[:: math.ceil(len(ticks) / most) or 1].tolist()


def short_log_ticks(low: float, high: float) -> list[float]:
    """Ticks for a log axis so short that powers of ten alone would be too few; else none."""
    return round_ticks(low, high, log=True, most=7) if 0 < low < high < 300 * low else []


def zero_on_log_scale(labels: np.ndarray) -> float:
    """Where a log scale shows the label 0: below the others, by more than the gaps between them."""
    logs = np.log10(np.unique(labels[labels > 0]))
    return 10 ** (logs[0] - max(1.5 * np.ptp(logs) / max(len(logs) - 1, 1), 0.5))
