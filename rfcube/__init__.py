"""Measure the scaling laws of a random-features bigram model, beside the exact laws.

Each part loads on first use, so the fit and the laws run with only NumPy and SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rfcube import laws
    from rfcube.cube.filling import fill, plan
    from rfcube.cube.opening import open_cube
    from rfcube.data.reading import read_corpus
    from rfcube.data.synthetic import sample
    from rfcube.errors import RfcubeError
    from rfcube.model.embeddings import embedding
    from rfcube.model.predictor import fit
    from rfcube.model.regret import regret_curve

__version__ = "0.1.0"
__all__ = [
    "RfcubeError",
    "embedding",
    "fill",
    "fit",
    "laws",
    "open_cube",
    "plan",
    "read_corpus",
    "regret_curve",
    "sample",
]

_HOMES = {
    "RfcubeError": "errors",
    "embedding": "model.embeddings",
    "fill": "cube.filling",
    "fit": "model.predictor",
    "open_cube": "cube.opening",
    "plan": "cube.filling",
    "read_corpus": "data.reading",
    "regret_curve": "model.regret",
    "sample": "data.synthetic",
}


def __getattr__(name: str) -> Any:
    if name == "laws":
        return import_module("rfcube.laws")
    if name in _HOMES:
        return getattr(import_module(f"rfcube.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rfcube' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
