"""The cells of a study that its cube lacks, with what the cube already knows of their fibres."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rfcube.measures.contract import Measure
from rfcube.run.cost import Known
from rfcube.run.results import by_measure, fibres_of
from rfcube.store.reader import Store
from rfcube.study.blocks import Block, same_rows


class Lacking(NamedTuple):
    block: Block
    fingerprints: np.ndarray  # 0 for a new fibre
    known: Known


def _missing_cells(store: Store, blocks: list[Block]) -> list[dict[Measure, np.ndarray]]:
    """For each block and each measure that it lacks, a mask with a row for each seed."""
    missing: list[dict[Measure, np.ndarray]] = [{} for _ in blocks]
    for measure, members, _, cells in by_measure(store, blocks):
        sizes = [len(blocks[at].seeds) * len(blocks[at].cells[measure]) for at in members]
        parts = np.split(~store.done(measure.family, cells), np.cumsum(sizes)[:-1])
        for at, part in zip(members, parts, strict=True):
            if part.any():
                missing[at][measure] = part.reshape(len(blocks[at].seeds), -1)
    return missing


def lacking(store: Store | None, blocks: list[Block]) -> Iterator[Lacking]:
    """These blocks, cut so that the seeds of each part lack the same cells."""
    if store is None:
        yield from (Lacking(x, np.zeros(len(x.seeds), np.uint64), Known()) for x in blocks)
        return
    if not (todo := [x for x in zip(blocks, _missing_cells(store, blocks), strict=True) if x[1]]):
        return
    where, first = fibres_of(store, [block for block, _ in todo]), 0
    marks, kept = store.fingerprints(where), store.curve_widths(where)
    has_seen = "regret" in store.families
    seen = store.read("contexts_seen", where) if has_seen else np.full(len(marks), np.nan)
    for block, missing in todo:
        own, first = first + np.arange(len(block.seeds)), first + len(block.seeds)
        for alike in same_rows(np.column_stack([*missing.values(), kept[own]])):
            masks = {x: missing[x][alike[0]] for x in block.cells if x in missing}
            if asked := {x: block.cells[x][at] for x, at in masks.items() if at.any()}:
                known = Known(seen[at := own[alike]].max(), int(kept[at[0]]))
                yield Lacking(Block(block.point, block.seeds[alike], asked), marks[at], known)
