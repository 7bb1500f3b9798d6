"""What a study can measure besides the regret. Each module here lists its own in `MEASURES`."""

import functools
import importlib
import pkgutil

from rfcube.measures.base import REGRET, Measure


@functools.cache
def all_measures() -> dict[str, Measure]:
    """By name, with the regret first."""
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    modules = map(importlib.import_module, names)
    found = [measure for module in modules for measure in getattr(module, "MEASURES", ())]
    return {measure.name: measure for measure in (REGRET, *found)}
