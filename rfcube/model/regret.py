"""Regret at many widths from one factorisation, by the cheapest route that keeps its digits."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError, real_number
from rfcube.limits import MAX_WIDTH, gibibytes
from rfcube.model.buckets import bucket_curve
from rfcube.model.cholesky import EPSILON, TOLERANCE
from rfcube.model.device import Device
from rfcube.model.embeddings import Embedding, as_embedding, kind_named
from rfcube.model.fast import fast_curve
from rfcube.model.gpu import select_device
from rfcube.model.householder import (
    complete_curve,
    deflated_curve,
    is_nearly_square,
    is_tiny,
    tiny_curve,
)
from rfcube.model.memory import least_pass_bytes, resident_floats
from rfcube.model.passes import passes_curve
from rfcube.model.precision import Precision, choose_precision
from rfcube.model.rank import independent_columns
from rfcube.model.targets import root_weights, targets_of

_LEAST_LEAD = 16
_MARGIN = 0.02  # a failed attempt wastes a whole fit, and a few more reflections cost little
_PASS_LOSS = 2e-8  # the most that passes may be expected to lose; they measure what they do lose


def reflection_counts(tail: Callable[[int], float], seen: float, width: int) -> list[int]:
    """The numbers of columns worth reflecting before the Cholesky factor gets the rest, in turn.

    `tail(k)` is the weight of the contexts after the k most frequent, which is close to a multiple
    of the regret at width k.
    """
    if width >= seen:
        return []
    most, last = (width // 8, []) if is_nearly_square(seen, width) else (width // 2, [width])
    limit, lead = _MARGIN * TOLERANCE / EPSILON * tail(width) * (seen - width) / seen, 0
    while lead <= most and tail(lead) > limit:
        lead = max(_LEAST_LEAD, 2 * lead)
    return [lead, *last] if lead <= most else last


def allows_passes(tail: Callable[[int], float], seen: float, width: int, slack: float = 1) -> bool:
    """Whether the fast route is expected to keep the promised digits, if only just."""
    most = slack * _PASS_LOSS * tail(width) * (seen - width) / seen
    return width < seen and EPSILON * tail(0) < most


def resident_bound(
    tail: Callable[[int], float], seen: float, bound: float, words: int, width: int, device: Device
) -> float:
    """The float64 values that a fit in memory holds, with `seen` contexts or up to `bound`."""
    floats = resident_floats(bound, words, width, device)
    if is_nearly_square(2 * seen - bound, width):
        square = bound * (width + bound + 3 * device.threads * min(width, device.tile(width)))
        return max(floats, square + resident_floats(0, words, width, device) - 0.6 * width**2)
    return floats + 4 * bound * reflection_counts(tail, seen, width)[0]  # NumPy's QR copies them


def fitted_width(seen: int, omega: Embedding, widths: np.ndarray) -> int:
    """The largest of `widths` at which the regret is not known to be 0."""
    return int((widths[widths < seen] if omega.full_rank(seen) else widths).max(initial=0))


def _fast_attempt(
    contexts: Contexts,
    omega: Embedding,
    columns: np.ndarray,
    precision: Precision | None,
    device: Device,
) -> np.ndarray | None:
    weights, heavy = root_weights(contexts), precision.heavy if precision else None
    with suppress(np.linalg.LinAlgError), device.tasks(len(contexts) * len(columns)) as pool:
        targets = pool.submit(targets_of, contexts, device)
        x = omega.design(contexts.rows, columns, weights, device, pool, heavy=heavy)
        return fast_curve(x, targets.result(), contexts, precision, device, pool)
    return None


def _attempt(
    contexts: Contexts, omega: Embedding, columns: np.ndarray, lead: int, device: Device
) -> np.ndarray | None:
    """Regret at each number of these columns, unless it has lost its digits."""
    if lead == 0:
        precision = choose_precision(contexts, omega, len(columns), device)
        curve = precision and _fast_attempt(contexts, omega, columns, precision, device)
        return _fast_attempt(contexts, omega, columns, None, device) if curve is None else curve
    weights = root_weights(contexts)
    with suppress(np.linalg.LinAlgError), device.tasks(len(contexts) * len(columns)) as pool:
        targets = pool.submit(targets_of, contexts, device)
        panels = omega.panels(contexts.rows, columns[lead:], weights, device, pool)
        (first,) = omega.panels(contexts.rows, columns[:lead], weights, device, pool, lead)
        return deflated_curve(first, panels, targets.result(), contexts.energy, device, pool)
    return None


def _sound_curve(
    contexts: Contexts, omega: Embedding, columns: np.ndarray, tries: list[int], device: Device
) -> np.ndarray:
    """Regret at each number of these independent columns, by the first route that is sound."""
    if is_tiny(contexts, device):
        return tiny_curve(contexts, omega.block(contexts.rows, columns, device), device)
    for lead in tries:
        if (curve := _attempt(contexts, omega, columns, lead, device)) is not None:
            return curve
    with device.tasks(len(contexts) * len(columns)) as pool:
        weights, size = root_weights(contexts), device.tile(len(columns))
        panels = omega.panels(contexts.rows, columns, weights, device, pool, size)
        return complete_curve(panels, contexts, device, pool)


def _curve_in_room(
    contexts: Contexts, omega: Embedding, width: int, device: Device
) -> np.ndarray | None:
    """The curve of a fit that is shared, or too large to hold in float64; otherwise None."""
    (seen, words), room = (len(contexts), contexts.counts.shape[1]), device.room

    def tail(k: int) -> float:
        return contexts.totals[k:].sum()

    if not device.crew and 8 * resident_bound(tail, seen, seen, words, width, device) <= room:
        return None
    least = least_pass_bytes(width, device, bool(device.crew))
    # The plan goes by expected counts, and what it accepts must at least be tried.
    sound, precision = allows_passes(tail, seen, width, slack=10), None
    if sound and (precision := choose_precision(contexts, omega, width, device)):
        held = 8 * resident_floats(seen, words, width, device, precision.heavy)
        if not device.crew and held <= room:
            curve = _fast_attempt(contexts, omega, np.arange(width), precision, device)
            if curve is not None:
                return curve
            precision = None
    for tried in dict.fromkeys([precision, None]) if sound and least <= room else ():
        with suppress(np.linalg.LinAlgError):
            return passes_curve(contexts, omega, width, tried, device)
    whole = 8 * width * (seen + width / 2)
    if not device.crew and whole <= room:  # the bound is generous
        return None
    needs = f"{gibibytes(least)} of memory even in passes"
    if least <= room:
        needs = (
            f"{gibibytes(whole)} of memory, since in passes it would lose its digits to steep "
            "weights, a width near S or dependent columns"
        )
    raise RfcubeError(
        f"a fit of {seen:,} contexts at N = {width:,} needs at least {needs}, "
        f"but this machine has {gibibytes(room)} for it"
    )


def whole_curve(
    contexts: Contexts, omega: Embedding, widths: np.ndarray, device: Device
) -> np.ndarray:
    """Regret at widths 0, 1, …, up to `fitted_width`."""
    seen = len(contexts)
    columns = np.arange(width := fitted_width(seen, omega, widths))
    if width and (curve := bucket_curve(contexts, omega, width)) is not None:
        return curve
    if width and not is_tiny(contexts, device):
        curve = _curve_in_room(contexts, omega, width, device)
        if curve is not None:
            return np.append(contexts.baseline, curve[1:])
    counts_at = partial(reflection_counts, lambda k: contexts.totals[k:].sum(), seen)
    tries = counts_at(width)
    if width and not omega.full_rank(seen):
        # The fast route fails on a dependent column, but a reflection would invent a direction.
        if 0 in tries and (curve := _attempt(contexts, omega, columns, 0, device)) is not None:
            return np.append(contexts.baseline, curve[1:])
        columns = independent_columns(omega, contexts.rows, width, device)
        tries = list(filter(None, tries)) if len(columns) == width else counts_at(len(columns))
    by_rank = np.zeros(len(columns) + 1)  # 0 at rank S
    if len(factored := columns[: seen - 1]):
        by_rank[: len(factored) + 1] = _sound_curve(contexts, omega, factored, tries, device)
    by_rank[0] = contexts.baseline
    return by_rank[np.searchsorted(columns, np.arange(width + 1))]


def read_curve(curve: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Regret at `widths`, from the result of `whole_curve` for them."""
    return np.append(curve, 0.0)[np.minimum(widths, len(curve))]


def regret_curve(
    counts: Any,
    widths: Any,
    seed: int = 0,
    embedding: Any = "gaussian",
    device: str | Device = "auto",
    memory: float | None = None,
) -> np.ndarray:
    """Regret of the least-squares model at each width, all from one factorisation.

    Parameters
    ----------
    counts : sparse or dense matrix
        Pairs, with a row for each context and a column for each next word.
    widths : int or array of int
        In any order. Width N uses the first N columns of Ω.
    seed : int
        Chooses a random Ω.
    embedding : {"gaussian", "rademacher", "uniform", "hashing", "identity"} or matrix
        The kind of Ω, or Ω itself, dense or sparse, with a row for each context. Hashing has
        another Ω at each width.
    device : {"auto", "cpu", "gpu"}
    memory : float, optional
        The bytes that the fit may hold besides the counts and their copies; by default 80% of the
        device's. A larger fit runs in passes.

    Returns
    -------
    numpy.ndarray
        Of the shape of `widths`, and right to 1e-6 relative or better.

    Examples
    --------
    >>> regret_curve([[3, 1], [0, 4]], [0, 1, 2], embedding=[[1, 0], [0, 1]]).round(6)
    array([0.8125, 0.5   , 0.    ])
    """
    chosen = select_device(device)
    if memory is not None:
        chosen = chosen.within(real_number("memory", memory, 2**20, math.inf))
    contexts, asked = Contexts.of(counts), np.asarray(widths)
    if asked.dtype.kind not in "iuf" or not np.all(
        (asked >= 0) & (asked <= MAX_WIDTH) & (asked == np.floor(asked))
    ):
        raise RfcubeError(f"widths must be whole numbers from 0 to {MAX_WIDTH:,}, not {widths!r}")
    asked = asked.astype(np.int64)

    def at(own: np.ndarray) -> np.ndarray:
        omega = as_embedding(embedding, contexts.counts.shape[0], int(own.max(initial=0)), seed)
        return read_curve(whole_curve(contexts, omega, own, chosen), own)

    if not isinstance(embedding, str) or kind_named(embedding).nested:
        return at(asked)
    distinct, back = np.unique(asked, return_inverse=True)
    return np.array([at(N) for N in distinct], np.float64)[back.reshape(asked.shape)]
