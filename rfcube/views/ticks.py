"""Where an axis has its ticks, and how they read."""

import numpy as np

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def tick_texts(ticks: list[float]) -> list[str]:
    """All in plain digits, or all with powers of ten if that would take long rows of zeros."""

    def with_power(tick: float) -> str:
        digits, power = f"{tick:.11e}".split("e")
        text = f"{float(digits):.12g}×10{str(int(power)).translate(_RAISED)}"
        return text.removeprefix("1×") if tick else "0"

    largest = max(map(abs, ticks), default=1)
    text = "{:,.12g}".format if 1e-3 <= largest < 1e6 else with_power
    # A locator's 0 may be off by a rounding error.
    return [text(x if abs(x) > 1e-12 * largest else 0).replace("-", "−") for x in ticks]


def short_log_ticks(low: float, high: float) -> list[float]:
    """Ticks for a log axis so short that powers of ten alone would be too few; else none."""
    if not 0 < low < high < 300 * low:
        return []
    if high < 2 * low:
        least = (high - low) / 7
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        step = steps[steps >= least][0]
        ticks = step * np.arange(np.floor(low / step), high / step + 1)
    else:
        leading = (1, 2, 5) if high > 6 * low else (1, 1.5, 2, 3, 4, 5, 6, 8)
        ticks = np.outer(10 ** (np.floor(np.log10(low)) + np.arange(4)), leading).ravel()
    return [tick for tick in ticks.tolist() if low <= tick <= high]


def zero_on_log_scale(labels: np.ndarray) -> float:
    """Where a log scale shows the label 0: below the others, by more than the gaps between them."""
    logs = np.log10(np.unique(labels[labels > 0]))
    return 10 ** (logs[0] - max(1.5 * np.ptp(logs) / max(len(logs) - 1, 1), 0.5))
