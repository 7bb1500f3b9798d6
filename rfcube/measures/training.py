"""Sign descent, Adam and SGD, at a constant rate from Θ = 0. One run gives every listed step."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.limits import MAX_PAIRS_DRAWN, MAX_STEPS
from rfcube.measures.fibre import Fibre
from rfcube.measures.fitters import DivergedError, Fitter, fitter
from rfcube.measures.models import Fits
from rfcube.measures.trainees import Trainee, trainees
from rfcube.measures.training_cost import training_cost
from rfcube.model import full_batch, sgd
from rfcube.model.device import Array

DIVERGED_REGRET = 1e12  # the zero model's is at most 1


def _check_length(steps: int, rate: float, batch: int = 1) -> None:
    """Skips no cell, but refuses a run that would never end."""
    if steps > MAX_STEPS or steps * batch > MAX_PAIRS_DRAWN:
        what, most = (
            ("steps", MAX_STEPS) if steps > MAX_STEPS else ("steps × batch", MAX_PAIRS_DRAWN)
        )
        raise RfcubeError(
            f"{what} is above the limit of {most:.0e} for a fitter that takes every step; "
            "only 'descent' has a closed form"
        )


def _runs(
    fibre: Fibre,
    widths: np.ndarray,
    steps: np.ndarray,
    run: Callable[..., Iterator[Array]],
    **axes: np.ndarray,
) -> Fits:
    """The models of one `run(trainee, **labels)` for each width and each label of the axes."""
    for N, trainee in trainees(fibre, widths):
        for cell in itertools.product(*(at.tolist() for at in axes.values())):
            labels = dict(zip(axes, cell, strict=True))
            for step, theta in itertools.zip_longest(steps.tolist(), run(trainee, **labels)):
                model: Any = None if theta is None else trainee.model(theta)
                if model is None or not model.regret()[0] <= DIVERGED_REGRET:
                    model = DivergedError(f"training had diverged by step {step:,}; lower the rate")
                yield {"N": N, "steps": step, **labels}, model


def _full_batch(
    rule: type[full_batch.Rule],
    fibre: Fibre,
    widths: np.ndarray,
    steps: np.ndarray,
    rate: np.ndarray,
) -> Fits:
    def run(trainee: Trainee, rate: float) -> Iterator[Array]:
        return full_batch.train(rule, trainee.loss, rate, steps)

    yield from _runs(fibre, widths, steps, run, rate=rate)


def _stochastic(
    fibre: Fibre, widths: np.ndarray, steps: np.ndarray, rate: np.ndarray, batch: np.ndarray
) -> Fits:
    pairs = sgd.PairStream(fibre.contexts.counts[fibre.contexts.rows], fibre.seed)

    def run(trainee: Trainee, rate: float, batch: int) -> Iterator[Array]:
        return sgd.train(trainee.new_stretch, pairs, rate, batch, steps, fibre.device)

    yield from _runs(fibre, widths, steps, run, rate=rate, batch=batch)


def _stepwise(function: Callable[..., Fits], name: str, title: str) -> Fitter:
    cost = functools.partial(training_cost, name)
    return fitter(function, name=name, title=f"after {title}", cost=cost, skip=_check_length)


FITTERS = (
    _stepwise(functools.partial(_full_batch, full_batch.SignDescent), "sign", "sign descent"),
    _stepwise(functools.partial(_full_batch, full_batch.Adam), "adam", "Adam"),
    _stepwise(_stochastic, "sgd", "SGD"),
)
