"""The cells that a study asks for, as blocks of seeds × widths at one point."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rfcube.cube.recipes import CorpusRecipe, CountedRecipe, ReadyRecipe
from rfcube.cube.samplers import CorpusSampler, Sampler, SampleSize
from rfcube.cube.schema import Point
from rfcube.cube.settings import located
from rfcube.cube.study import Study
from rfcube.cube.sweeps import ALL, Sweep
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_CELLS, MAX_SAMPLE_DRAWS, MAX_WIDTH
from rfcube.measures.base import REGRET, Measure

Labels = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Block:
    point: Point
    seeds: np.ndarray
    widths: np.ndarray
    measure: Measure = REGRET
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of the measure's axis

    @property
    def depth(self) -> int:
        """Values for each width."""
        return max(1, len(self.labels))

    @property
    def cells(self) -> int:
        return len(self.seeds) * len(self.widths) * self.depth


def by_measure(blocks: Iterable[Block]) -> dict[Measure, list[Block]]:
    groups = defaultdict(list)
    for block in blocks:
        groups[block.measure].append(block)
    return groups


def fibre_labels(blocks: Sequence[Block]) -> Labels:
    """The coordinates of every fibre of the blocks, in order."""
    repeats = [len(block.seeds) for block in blocks]
    columns = zip(*(block.point for block in blocks), strict=True)
    labels = {
        dim: np.repeat(np.array(column, dtype=object if dim == "dataset" else None), repeats)
        for dim, column in zip(Point._fields, columns, strict=True)
    }
    return {**labels, "seed": np.concatenate([block.seeds for block in blocks])}


def spread(fibres: Labels, blocks: Sequence[Block]) -> Labels:
    """Repeat a value for each fibre of the blocks over that fibre's cells."""
    widths = np.repeat([len(b.widths) * b.depth for b in blocks], [len(b.seeds) for b in blocks])
    return {dim: np.repeat(values, widths) for dim, values in fibres.items()}


def cell_labels(blocks: Sequence[Block]) -> Labels:
    """The width of every cell of the blocks, and its label on their measure's axis."""
    labels = {"N": [np.tile(b.widths.repeat(b.depth), len(b.seeds)) for b in blocks]}
    if axis := blocks[0].measure.axis:
        labels[axis.name] = [np.tile(b.labels, len(b.seeds) * len(b.widths)) for b in blocks]
    return {dim: np.concatenate(parts) for dim, parts in labels.items()}


def same_rows(rows: np.ndarray) -> Iterable[np.ndarray]:
    """The positions of each distinct row."""
    if (rows == rows[0]).all():
        return [np.arange(len(rows))]
    kinds = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(kinds, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)


class Request:
    """A study with its corpora counted and its sweeps written out. No two blocks share a cell."""

    def __init__(self, study: Study, workers: int | None) -> None:
        self.store = study.store
        self.recipes = {label: _ready(study, label, workers) for label in study.recipes}
        self.samplers: dict[tuple[str, int], Sampler] = {}
        self.sizes: dict[Point, SampleSize] = {}
        self._parts: dict[tuple[Point, Measure], list[Block]] = defaultdict(list)
        self._too_wide: dict[tuple[int, int], set[int]] = defaultdict(set)
        self._cells = 0
        for number, sweep in enumerate(study.sweeps, 1):
            for label in sweep.datasets:
                with located(f"sweep {number}, dataset '{label}'"):
                    self._add_sweep(sweep, label)
        self.blocks = [block for parts in self._parts.values() for block in _merged(parts)]
        if not self.blocks:
            raise RfcubeError("every width N is above its d, so there is nothing to fit")

    @property
    def notes(self) -> list[str]:
        return [
            f"At d = {d:,}, widths above the {rows:,} possible contexts are left empty: "
            f"{len(widths)}, from N = {min(widths):,}."
            for (d, rows), widths in sorted(self._too_wide.items())
        ]

    def _add_sweep(self, sweep: Sweep, label: str) -> None:
        recipe, seeds = self.recipes[label], np.array(sweep.seeds)
        alphas, words = sweep.alphas, ALL
        if isinstance(recipe, CountedRecipe):
            alphas, words = [recipe.alpha], recipe.corpus.types
        for d in sweep.d.at(0, words):
            if (label, d) not in self.samplers:
                self.samplers[label, d] = recipe.sampler(d)
            sampler, asked = self.samplers[label, d], np.array(sweep.N.at(d))
            sizes = sweep.n.at(d, sampler.pairs if isinstance(sampler, CorpusSampler) else ALL)
            rows = sampler.counts.shape[0] if isinstance(sampler, CorpusSampler) else d
            if asked[-1] > rows:
                self._too_wide[d, rows].update(asked[asked > rows].tolist())
            if len(widths := asked[asked <= rows]) == 0:
                continue
            if widths[-1] > MAX_WIDTH:
                raise RfcubeError(f"N = {widths[-1]:,} is above the limit of {MAX_WIDTH:,}")
            depth = sum(max(1, len(labels)) for labels in sweep.measures.values())
            self._cells += len(sizes) * len(alphas) * len(seeds) * len(widths) * depth
            if self._cells > MAX_CELLS:
                raise RfcubeError(f"the study asks for more than {MAX_CELLS:,} cells; split it")
            for point in (Point(label, d, n, alpha) for n in sizes for alpha in alphas):
                with located(f"d = {d:,}, n = {point.n:,}"):
                    self.sizes[point] = sampler.size(point)
                for measure, labels in sweep.measures.items():
                    if measure.needs and self.sizes[point].true_pairs > MAX_SAMPLE_DRAWS:
                        raise RfcubeError(
                            f"at d = {d:,} the true rows are too large for '{measure.name}'"
                        )
                    block = Block(point, seeds, widths, measure, np.array(labels, int))
                    self._parts[point, measure].append(block)


def _ready(study: Study, label: str, workers: int | None) -> ReadyRecipe:
    recipe = study.recipes[label]
    if not isinstance(recipe, CorpusRecipe):
        return recipe
    sweeps = [sweep for sweep in study.sweeps if label in sweep.datasets]
    sizes = [d for sweep in sweeps for d in sweep.d.fixed]
    test = any(measure.needs for sweep in sweeps for measure in sweep.measures)
    with located(f"datasets.{label}"):
        return recipe.count(None if ALL in sizes else max(sizes), workers, test)


def _merged(parts: list[Block]) -> list[Block]:
    """Blocks at one point, regrouped so that each seed has all its widths in one."""
    if len(parts) == 1:
        return parts
    seeds = np.unique(np.concatenate([part.seeds for part in parts]))
    holds = np.transpose([np.isin(seeds, part.seeds) for part in parts])
    merged = []
    for members in same_rows(holds):
        own = [part for part, held in zip(parts, holds[members[0]], strict=True) if held]
        widths = np.unique(np.concatenate([part.widths for part in own]))
        labels = np.unique(np.concatenate([part.labels for part in own]))
        merged.append(replace(own[0], seeds=seeds[members], widths=widths, labels=labels))
    return merged
