"""Blocks: some seeds at one point, with the cells that each measure is asked for there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rfcube.arrays import groups
from rfcube.measures.contract import Grid, Measure
from rfcube.schema import AXES, Axis, Point

type Labels = dict[str, np.ndarray]
# A row for each, in order: its width, then its label on each of a measure's axes.
type Cells = np.ndarray


@dataclass(frozen=True, eq=False)
class Block:
    point: Point
    seeds: np.ndarray
    cells: Mapping[Measure, Cells]  # the same for each seed

    @property
    def measured_cells(self) -> int:
        """Those of laws are not counted."""
        return len(self.seeds) * sum(len(at) for x, at in self.cells.items() if not x.is_law)


def _cell_axes(measure: Measure) -> tuple[Axis, ...]:
    """Those of the columns of its `Cells`."""
    return AXES["N"], *measure.family.axes


def product(*labels: Sequence[float] | np.ndarray) -> Cells:
    """Floats hold whole labels exactly, since those are below 2⁵³."""
    return np.stack(np.meshgrid(*labels, indexing="ij"), -1, dtype=float).reshape(-1, len(labels))


def fibre_labels(blocks: Sequence[Block]) -> Labels:
    """The coordinates of every fibre of the blocks, in order."""
    repeats = [len(block.seeds) for block in blocks]
    columns = zip(*(block.point for block in blocks), strict=True)
    labels = {
        dim: np.repeat(np.array(column, dtype=object if dim == "dataset" else None), repeats)
        for dim, column in zip(Point._fields, columns, strict=True)
    }
    return {**labels, "seed": np.concatenate([block.seeds for block in blocks])}


def spread(fibres: Labels, blocks: Sequence[Block], measure: Measure) -> Labels:
    """Repeat a value for each fibre of the blocks over that fibre's cells of a measure."""
    sizes = np.repeat([len(b.cells[measure]) for b in blocks], [len(b.seeds) for b in blocks])
    return {dim: np.repeat(values, sizes) for dim, values in fibres.items()}


def cell_labels(blocks: Sequence[Block], measure: Measure) -> Labels:
    """The width and the further labels of every cell of a measure, seed by seed."""
    cells = np.concatenate([np.tile(b.cells[measure], (len(b.seeds), 1)) for b in blocks])
    return {x.name: at.astype(x.type) for x, at in zip(_cell_axes(measure), cells.T, strict=True)}


def same_rows(rows: np.ndarray) -> list[np.ndarray]:
    """The positions of each distinct row."""
    if (rows == rows[0]).all():
        return [np.arange(len(rows))]
    return groups(np.unique(rows, axis=0, return_inverse=True)[1].ravel())


def rectangles(cells: Cells) -> Iterator[list[np.ndarray]]:
    """Lists of labels, whose products are these cells and no others."""
    labels = [np.unique(column) for column in cells.T]
    if np.prod([len(x) for x in labels], dtype=float) == len(cells):
        yield labels
        return
    alike: dict[bytes, tuple[list[float], Cells]] = {}
    for at in groups(cells[:, 0]):
        alike.setdefault(cells[at, 1:].tobytes(), ([], cells[at, 1:]))[0].append(cells[at[0], 0])
    for firsts, rest in alike.values():
        yield from ([np.array(firsts), *others] for others in rectangles(rest))


@dataclass(frozen=True, eq=False)
class Call:
    """One call of a method, and for each of its measures the cells that the call supplies."""

    grids: dict[Measure, Grid]
    cells: dict[Measure, np.ndarray]  # positions among the block's
    picks: dict[Measure, tuple[np.ndarray, ...]]  # the same cells, as positions in the grid


def calls_for(cells: Mapping[Measure, Cells]) -> list[Call]:
    """No model is fitted that was not asked for, and scores of the same models share a call."""
    calls: dict[object, Call] = {}
    for measure, own in cells.items():
        axes, shared = _cell_axes(measure), 1 + len(measure.method.axes)
        fitted = own if shared == len(axes) else np.unique(own[:, :shared], axis=0)
        for labels in (parts := list(rectangles(fitted))):
            at = np.arange(len(own))
            for column, known in enumerate(labels if len(parts) > 1 else ()):
                at = at[np.isin(own[at, column], known)]
            key = measure.method.name, measure.family.code, *(x.tobytes() for x in labels)
            call = calls.setdefault(key, Call({}, {}, {}))
            labels += [np.unique(column) for column in own[at, shared:].T]
            call.grids[measure] = {
                x.name: y.astype(x.type) for x, y in zip(axes, labels, strict=True)
            }
            call.cells[measure] = at
            call.picks[measure] = tuple(map(np.searchsorted, labels, own[at].T, strict=True))
    # A law may use what a fit has found.
    return sorted(calls.values(), key=lambda call: next(iter(call.grids)).is_law)
