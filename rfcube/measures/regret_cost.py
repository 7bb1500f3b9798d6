"""What least squares' curve of regret costs, by the route that it is expected to take."""

import math

from rfcube.measures.shape import Cost, InBlocks, Shape
from rfcube.model.memory import block_bytes, least_pass_bytes, resident_floats
from rfcube.model.precision import heavy_rows
from rfcube.model.regret import allows_passes, reflection_counts, resident_bound

_DRAW = 300  # flops that take as long as drawing an entry of Ω
_SINGLE = 0.55  # of float64's time
_MOVE = 400  # flops of one core that take as long as sending a float64, at about 1 GB/s


def _fast_flops(shape: Shape, width: int, lead: int, is_single: bool) -> float:
    """With `lead` columns reflected."""
    seen, words = shape.expected_seen, min(shape.words, shape.pairs)
    products = (seen + words) * (width + 10 * lead + 100) + _product_flops(shape, width)
    return width * (products * (_SINGLE if is_single else 1) + width**2 / 3 + _DRAW * shape.seen)


def _product_flops(shape: Shape, width: int) -> float:
    """For a column of YᵀX."""
    seen, words = shape.expected_seen, min(shape.words, shape.pairs)
    sparse = shape.pairs * (80 if seen * width > 2**22 else 25)  # out of cache, or in it
    return min(sparse, 2 * seen * words)


def factor_floats(shape: Shape, width: int) -> float:
    """An upper bound on what a factorisation at this width holds in float64."""
    sizes = shape.expected_seen, shape.seen, shape.words, width
    return resident_bound(shape.tail, *sizes, shape.device)


def _resident_cost(shape: Shape, width: int, heavy: int) -> Cost:
    seen = shape.expected_seen
    if not (tries := reflection_counts(shape.tail, seen, width)):
        flops = (3.2 * seen**2 + _product_flops(shape, width)) * seen + _DRAW * shape.seen * width
        return Cost(flops, factor_floats(shape, width))
    if heavy and tries[0] == 0:
        floats = resident_floats(shape.seen, shape.words, width, shape.device, heavy)
        return Cost(_fast_flops(shape, width, 0, True), floats)
    return Cost(_fast_flops(shape, width, tries[0], False), factor_floats(shape, width))


def pass_counts(shape: Shape, width: int, is_single: bool) -> tuple[int, float]:
    """The blocks of next words of a fit in passes, and how often it draws each entry of Ω."""
    block = block_bytes(width, 8 * shape.room, shape.device, bool(shape.hands))
    held = min(shape.words, shape.pairs) * width * (4 if is_single else 8) + 200 * shape.pairs
    parts = max(1, shape.hands) * math.ceil(held / block / max(1, shape.hands))
    return parts, 2 + parts * (1 - (1 - 1 / parts) ** (shape.pairs / shape.expected_seen))


def _passes_cost(shape: Shape, width: int, is_single: bool) -> InBlocks:
    least = least_pass_bytes(width, shape.device, bool(shape.hands)) / 8
    flops = _fast_flops(shape, width, 0, is_single)
    if least > shape.room:
        return InBlocks(flops, least)
    flops += _DRAW * shape.seen * width * (pass_counts(shape, width, is_single)[1] - 1)
    if shape.hands:  # all wait while XᵀX is summed in a tree, and its factor is made and sent out
        moved = (2 * math.log2(shape.hands) + 1) * width**2 / 2
        flops += (shape.hands - 1) * width**3 / 3 + shape.hands * shape.threads * _MOVE * moved
    return InBlocks(flops, shape.room)


def curve_cost(shape: Shape) -> Cost:
    if shape.one_hot:
        return Cost(2000 * shape.pairs, 8 * shape.pairs)
    fitted = shape.widths[shape.widths < round(shape.seen)] if shape.full_rank else shape.widths
    if (width := int(fitted.max(initial=0))) <= shape.known_width:
        return Cost(0, 0)
    seen = shape.expected_seen
    heavy = heavy_rows(shape.tail, seen, width, shape.device) if shape.is_noise else 0
    cost = _resident_cost(shape, width, heavy)
    if not shape.full_rank:  # such an Ω is held whole, and so may be a basis for its columns
        return cost.plus((0, (shape.contexts + shape.seen) * width))
    if (shape.hands or cost.floats > shape.room) and allows_passes(shape.tail, seen, width):
        passes = _passes_cost(shape, width, bool(heavy))
        return passes if shape.hands or passes.floats < cost.floats else cost
    return cost
