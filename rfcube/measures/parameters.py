"""Reading a measure's axes from the parameters of its function."""

import functools
import inspect
import numbers
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rfcube.errors import RfcubeError
from rfcube.limits import (
    MAX_BATCH,
    MAX_DESCENT_STEPS,
    MAX_MEASURE_AXES,
    MAX_RATE,
    MAX_RIDGE,
    MIN_RATE,
)
from rfcube.measures.scores import K
from rfcube.schema import DIMS, Axis
from rfcube.usercode.function import name_of, signature_of

STEPS = Axis("steps", "training steps", int, least=0, most=MAX_DESCENT_STEPS)
RIDGE = Axis("ridge", "ridge λ", float, least=0, most=MAX_RIDGE, symbol="λ")
RATE = Axis("rate", "learning rate", float, least=MIN_RATE, most=MAX_RATE)
BATCH = Axis("batch", "pairs in a batch", int, least=1, most=MAX_BATCH)
KNOWN_AXES = {axis.name: axis for axis in (K, STEPS, RIDGE, RATE, BATCH)}
_RESERVED = {*DIMS, "width", "gamma", "beta", "phi", "seeds", "measures"}
_RESERVED |= {"store", "datasets", "sweep"}


def axes_of(
    function: Callable[..., Any], described: Iterable[Axis]
) -> tuple[tuple[Axis, ...], dict[str, float]]:
    """An axis for each parameter after the first two, and the labels that they default to.

    A parameter whose default is not a number, or that a partial fixes, is no axis.
    """
    name, given = name_of(function), {axis.name: axis for axis in described}
    parameters: Iterable[inspect.Parameter] = ()
    with suppress(ValueError):  # a compiled function has no signature
        parameters = signature_of(function).parameters.values()
    named = [x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    if len(named) < 2:
        raise RfcubeError(f"'{name}' must take the fibre and the widths, and then its own axes")
    axes, defaults = [], {}
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    for parameter in (x for x in named[2:] if x.name not in fixed):
        key, default = parameter.name, parameter.default
        if default is not parameter.empty:
            if isinstance(default, bool) or not isinstance(default, numbers.Real):
                continue
            defaults[key] = float(default)
        if key in _RESERVED:
            hint = f", and read fibre.{key}" if key in ("d", "n", "alpha", "seed") else ""
            raise RfcubeError(
                f"'{name}' cannot have an axis '{key}', which a study uses itself: "
                f"rename or remove that parameter{hint}"
            )
        kind = int if parameter.annotation in (int, "int") else float
        axes.append(given.pop(key, KNOWN_AXES.get(key, Axis(key, key, kind, "linear"))))
    if given:
        raise RfcubeError(f"'{name}' has no parameter for the axis '{min(given)}'")
    if len(axes) > MAX_MEASURE_AXES:
        raise RfcubeError(
            f"'{name}' has {len(axes)} axes, above the limit of {MAX_MEASURE_AXES}. Each parameter "
            "with a number as its default is one: fix some with functools.partial"
        )
    return tuple(axes), defaults
