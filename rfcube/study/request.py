"""A study written out as blocks, once its corpora have been counted."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.limits import MAX_WIDTH, check_span
from rfcube.measures.contract import Measure
from rfcube.schema import DIMS, Point
from rfcube.study.blocks import Block, Cells, product, same_rows
from rfcube.study.loading import Study
from rfcube.study.recipes import ReadyRecipe
from rfcube.study.samplers import FibreMaker, needs_truth
from rfcube.study.settings import located
from rfcube.study.sweeps import ALL, Sweep
from rfcube.usercode.faults import user_errors


class Request:
    """A study with its corpora counted and its sweeps written out. No two blocks share a fibre."""

    def __init__(self, study: Study, workers: int | None) -> None:
        self.store, self._unused = study.store, study.notes
        self.recipes = {label: _ready(study, label, workers) for label in study.recipes}
        self.makers: dict[tuple[str, int], FibreMaker] = {}
        self._parts: dict[Point, list[Block]] = defaultdict(list)
        self._too_wide: dict[str, set[int]] = defaultdict(set)
        self._skipped: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._labels: dict[str, set[Any]] = defaultdict(set)
        for number, sweep in enumerate(study.sweeps, 1):
            for label in sweep.datasets:
                with located(f"sweep {number}, dataset '{label}'"), user_errors():
                    self._add_sweep(sweep, label)
        self.blocks = [block for parts in self._parts.values() for block in _merged(parts)]
        if not self.blocks:
            raise RfcubeError(
                "every width N is above its d, or its matrix's columns, so there is nothing to fit"
            )
        self.measures = list(dict.fromkeys(x for block in self.blocks for x in block.cells))
        self.labels = {dim: sorted(self._labels[dim]) for dim in (*DIMS, *self._labels)}

    @property
    def notes(self) -> list[str]:
        return [
            *self._unused,
            *(
                f"{why} are left empty: {len(N)}, from N = {min(N):,}."
                for why, N in self._too_wide.items()
            ),
            *(
                f"The measures of {name} are left empty at {next(reversed(where))}"
                + f" and {len(where) - 1:,} more" * (len(where) > 1)
                + f": {reason}."
                for (name, reason), where in self._skipped.items()
            ),
        ]

    def _unskipped(self, measure: Measure, labels: dict[str, list[Any]]) -> Cells:
        """The product of a measure's own labels, less those that its method leaves empty."""
        method, kept = measure.method, []
        # The largest labels go first, so that one that is refused is refused at once.
        own = {axis.name: labels[axis.name][::-1] for axis in method.axes}
        for cell in itertools.product(*own.values()) if method.skip else ():
            at = dict(zip(own, cell, strict=True))
            if reason := method.skip and method.skip(**at):
                where = ", ".join(f"{name} = {label:g}" for name, label in at.items())
                self._skipped[method.name, reason][where] = None
            kept.append(not reason)
        cells = product([0], *labels.values())[:, 1:]
        return cells[np.repeat(kept[::-1], len(cells) // len(kept))] if kept else cells

    def _fitting(self, asked: np.ndarray, label: str, d: int) -> np.ndarray:
        """Those of the widths that this dataset's embedding can have."""
        maker = self.makers[label, d]
        rows, widest = maker.sampler.rows(d), maker.embedder.widest
        if asked[-1] > (most := widest if widest < min(rows, MAX_WIDTH) else rows):
            why = f"At d = {d:,}, widths above the {rows:,} possible contexts"
            why = why if most == rows else f"Widths above the {most:,} columns of '{label}'"
            self._too_wide[why].update(asked[asked > most].tolist())
        if len(widths := asked[asked <= most]) and widths[-1] > MAX_WIDTH:
            raise RfcubeError(f"N = {widths[-1]:,} is above the limit of {MAX_WIDTH:,}")
        return widths

    def _add_sweep(self, sweep: Sweep, label: str) -> None:
        recipe, seeds = self.recipes[label], np.array(sweep.seeds)
        alphas = sweep.alphas if recipe.data.alpha is None else [recipe.data.alpha]
        own = {x: at for x in sweep.measures if len(at := self._unskipped(x, sweep.measures[x]))}
        shared: list[Any] = [("dataset", [label]), ("alpha", alphas), ("seed", sweep.seeds)]
        shared += [axis for measure in own for axis in sweep.measures[measure].items()]
        with_truth = bool(needs_truth(own))
        for d in sweep.d.at(0, recipe.data.words):
            if (label, d) not in self.makers:
                self.makers[label, d] = recipe.maker(d)
            sampler = self.makers[label, d].sampler
            sizes = sweep.n.at(d, sampler.pairs)
            if len(widths := self._fitting(np.array(sweep.N.at(d)), label, d)) == 0:
                continue
            for dim, labels in [("d", [d]), ("n", sizes), ("N", widths.tolist()), *shared]:
                self._labels[dim].update(labels)
            shared = []  # they are the same at every d
            check_span(len(self._labels[dim]) for dim in DIMS)
            cells: dict[Measure, Cells] = {}
            for measure, at in own.items():
                grid = np.column_stack([widths.repeat(len(at)), np.tile(at, (len(widths), 1))])
                cells |= dict.fromkeys((measure, *measure.laws), grid)
            for point in (Point(label, d, n, alpha) for n in sizes for alpha in alphas):
                with located(f"d = {d:,}, alpha = {point.alpha:g}, n = {point.n:,}"), user_errors():
                    sampler.check(point, with_truth)
                self._parts[point].append(Block(point, seeds, cells))


def _ready(study: Study, label: str, workers: int | None) -> ReadyRecipe:
    recipe = study.recipes[label]
    sweeps = [sweep for sweep in study.sweeps if label in sweep.datasets]
    sizes = [d for sweep in sweeps for d in sweep.d.fixed]
    test = any(needs_truth(sweep.measures) for sweep in sweeps)
    with located(f"datasets.{label}"):
        data = recipe.data.ready(None if ALL in sizes else max(sizes), workers, test)
    asked = {measure.name for sweep in sweeps for measure in sweep.measures}
    references = {name: x for name, x in study.references.items() if name in asked}
    return ReadyRecipe(data, recipe.embedding, recipe.intercept, references)


def _merged(parts: list[Block]) -> list[Block]:
    """Blocks at one point, regrouped so that each seed has all its cells in one."""
    if len(parts) == 1:
        return parts
    seeds = np.unique(np.concatenate([part.seeds for part in parts]))
    holds = np.transpose([np.isin(seeds, part.seeds) for part in parts])
    merged = []
    for members in same_rows(holds):
        asked = defaultdict(list)
        for part in (part for part, held in zip(parts, holds[members[0]], strict=True) if held):
            for measure, cells in part.cells.items():
                asked[measure].append(cells)
        union = {measure: np.unique(np.concatenate(x), axis=0) for measure, x in asked.items()}
        merged.append(Block(parts[0].point, seeds[members], union))
    return merged
