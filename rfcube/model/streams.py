"""Random numbers that are a function of their position. Part of the stored format.

NumPy's generators can only be read in order, on the CPU, and may change between versions. These
give any entry of Ω directly, the same on every device: SplitMix64 supplies 64 bits for each
entry, and a distribution turns the bits into a value of variance 1.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rfcube.model.device import Array, Device
from rfcube.splitmix import splitmix

_LAYERS = 1024
_TAIL_START = 4.038849846109505  # where 1,024 layers of equal area close at the mode
_TAIL_MASS = math.erfc(_TAIL_START / math.sqrt(2)) / 2


def _open_unit(bits: Array) -> Array:
    return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


@functools.cache
def ziggurat_edges() -> np.ndarray:
    """Half-widths of boxes of equal area stacked over exp(−x²/2), from the base up, then 0."""
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(2 * math.pi) * _TAIL_MASS
    edges = [area / height, _TAIL_START]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


def _stretch(xp: Any, widths: Array, signed: Array, inner: Array) -> Array:
    """Turn the widths of boxes into points in them. Gives which lie past the box above."""
    widths *= signed
    return xp.abs(widths) >= inner


def _gaussian(bits: Array, device: Device) -> Array:
    """Marsaglia and Tsang's ziggurat, which is exact. 99.6% of entries take the first branch."""
    xp, ndtri = device.xp, device.special.ndtri
    edges = xp.asarray(ziggurat_edges())
    signed = bits.ravel().view(np.int64)
    layers = signed & (_LAYERS - 1)
    values = (edges * 2.0**-63).take(layers)
    unsure = xp.flatnonzero(device.fused(_stretch, xp)(values, signed, edges[1:].take(layers)))
    if unsure.size:
        x, layer = values[unsure], layers[unsure]
        more = xp.arange(2, dtype=np.uint64)[:, None]
        first, second = _open_unit(splitmix(bits.ravel()[unsure], more))
        floor, ceiling = xp.exp(-(edges[layer] ** 2) / 2), xp.exp(-(edges[layer + 1] ** 2) / 2)
        under_curve = floor + first * (ceiling - floor) < xp.exp(-(x**2) / 2)
        # A rejected point calls for a fresh normal; inversion gives one without a loop.
        body = xp.where(under_curve, x, ndtri(second))
        values[unsure] = xp.where(layer == 0, xp.copysign(ndtri(first * _TAIL_MASS), x), body)
    return values.reshape(bits.shape)


def _rademacher(bits: Array, device: Device) -> Array:
    return ((bits.view(np.int64) >> 63) | 1).astype(np.float64)


def _uniform(bits: Array, device: Device) -> Array:
    return bits.view(np.int64) * (math.sqrt(3) * 2.0**-63)


DISTRIBUTIONS: dict[str, Callable[[Array, Device], Array]] = {
    "gaussian": _gaussian,
    "rademacher": _rademacher,
    "uniform": _uniform,
}
