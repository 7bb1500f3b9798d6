"""Dealing a study's fibres into shares of equal cost, for jobs that know nothing of one another.

So a share depends on the study alone: not on a store, a machine, or anything that is timed.
"""

import heapq
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.measures.contract import Grid, Measure
from rfcube.measures.shape import Shape
from rfcube.model.device import Device
from rfcube.run.cost import USUAL_RATE, Known, Pricing
from rfcube.run.guessing import usual_making
from rfcube.study.blocks import Block
from rfcube.study.request import Request
from rfcube.study.settings import located
from rfcube.usercode.faults import user_errors

_MOST_SHARES = 10**6


def parse_shard(shard: Any) -> tuple[int, int]:
    """I and K, from "I/K" or from a pair."""
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= _MOST_SHARES):
        raise RfcubeError(
            f"shard must be I/K, with I from 1 to K and K at most {_MOST_SHARES:,}, not {text!r}"
        )
    return int(found[1]), int(found[2])


def _as_if_fitted(shape: Shape) -> tuple[float, float]:
    return 2 * shape.seen * shape.width**2 * math.prod(map(len, shape.labels.values())), 0


class _Untimed(Pricing):
    """For a typical core. A measure that gives no cost counts as a fit for each of its labels."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, Device(1), 2**60)
        self._tried_making = usual_making

    def rate(self) -> float:
        return USUAL_RATE

    def _cost_function(self, block: Block, grids: Mapping[Measure, Grid]) -> Callable[..., Any]:
        return next(iter(grids)).method.cost or _as_if_fitted


def share_of(request: Request, index: int, count: int) -> list[Block]:
    """Share `index` of `count`, from 1. The dearest fibre left goes to the lightest share."""
    priced, pricing = [], _Untimed(request)
    for block in request.blocks:
        with located(str(block.point)), user_errors():
            seconds = pricing.price(block, Known()).seconds
        rounded = float(f"{seconds:.4g}")  # machines may differ in the last bits
        priced.append((-rounded, block.point, int(block.seeds[0]), block))
    loads, share = [(0.0, number) for number in range(1, count + 1)], []
    for minus, *_, block in sorted(priced, key=lambda x: x[:3]):
        owners = [
            heapq.heapreplace(loads, (loads[0][0] - minus, loads[0][1]))[1] for _ in block.seeds
        ]
        if len(seeds := block.seeds[np.equal(owners, index)]):
            share.append(Block(block.point, seeds, block.cells))
    return share
