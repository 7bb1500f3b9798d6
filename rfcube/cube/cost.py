"""The time and the memory that a fibre will take, known before it is drawn."""

import bisect
import functools
import math
import time

import numpy as np

from rfcube.cube.blocks import Block
from rfcube.cube.samplers import SampleSize
from rfcube.measures.base import Shape
from rfcube.model.device import Device, serial_blas
from rfcube.model.regret import expects_stable_route

PROCESS_BYTES = 300 * 2**20  # an idle worker, with its libraries loaded


@functools.cache
def core_rate() -> float:
    """Float64 matrix-multiply flops a second on one core of this machine."""
    square, best = np.ones((384, 384)), math.inf
    with serial_blas:
        for _ in range(4):
            start = time.perf_counter()
            square @ square
            best = min(best, time.perf_counter() - start)
    return 2 * len(square) ** 3 / best


def most_contexts(size: SampleSize) -> float:
    """A bound on S: its variance is below both its mean and that of d − S."""
    variance = max(0.0, min(size.seen, size.rows - size.seen))
    return min(size.rows, size.seen + 6 * math.sqrt(variance))


def fibre_seconds(size: SampleSize, d: int, width: int) -> float:
    """On one core. The constants are seconds for an entry, measured on a 2.4 GHz core."""
    seen, pairs = size.seen, size.distinct_pairs
    flops = 2 * seen * width**2 + width**3 / 3
    if 0 < width < seen and size.steepness > 1:
        tail_share = width ** (1 - size.steepness) - seen ** (1 - size.steepness)
        flops *= 3 if expects_stable_route(tail_share, seen, width) else 1
    drawing = 2e-7 * size.draws + 1e-7 * (d + pairs)
    return 3e-3 + drawing + width * (1.5e-8 * seen + 5e-10 * pairs) + flops / (0.8 * core_rate())


def fibre_bytes(size: SampleSize, d: int, width: int, threads: int) -> int:
    """An upper bound, which holds on the stable route too."""
    seen, device = most_contexts(size), Device(threads)
    tile = min(width, device.tile(width))
    block = max(device.least_block * width, 2 * device.chunk)
    # Threads that reflect a panel, or solve a block of next words, each hold a few copies of it.
    panels = min(threads, width // max(tile, 1)) * 2 * seen * tile
    scratch = max(panels, min(threads, d / device.least_block + 3) * 5 * block)
    matrices = seen * width + width * (width + tile) + scratch
    return int(8 * matrices + 100 * d + 72 * max(size.distinct_pairs, size.draws))


def price(block: Block, size: SampleSize, width: int, threads: int) -> tuple[float, int]:
    """Seconds on one core, and bytes, for one fibre of a block if it is fitted up to `width`."""
    d, measure = block.point.d, block.measure
    if measure.cost is None:
        return fibre_seconds(size, d, width), fibre_bytes(size, d, width, threads)
    true_pairs = size.true_pairs if measure.needs else 0
    widths = np.append(block.widths[block.widths < width], width)
    rows, pairs = (
        size.rows if measure.needs else most_contexts(size),
        max(size.distinct_pairs, true_pairs),
    )
    flops, _ = measure.cost(Shape(size.seen, rows, d, pairs, widths, width))
    _, floats = measure.cost(Shape(most_contexts(size), rows, d, pairs, widths, width))
    seconds = fibre_seconds(size, d, 0) + 4e-7 * true_pairs + flops / (0.8 * core_rate())
    scratch = fibre_bytes(size, d, min(width, 128), threads) + threads * 2**25
    return seconds, int(8 * floats + 100 * true_pairs + scratch)


def largest_width(block: Block, size: SampleSize, width: int, threads: int, memory: float) -> int:
    """The greatest width up to `width` that stays within `memory`; below 1 if there is none."""
    widths = range(1, width + 1)
    return bisect.bisect(widths, memory, key=lambda N: price(block, size, N, threads)[1])
