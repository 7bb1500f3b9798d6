"""Measure the scaling laws of a random-features bigram model, beside the exact laws.

Each part loads on first use, so the fit and the laws run with only NumPy and SciPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rfcube import laws
    from rfcube.accessor import open_cube
    from rfcube.data.corpus import Corpus
    from rfcube.data.reading import read_corpus
    from rfcube.data.synthetic import sample
    from rfcube.errors import RfcubeError
    from rfcube.fitting import fit
    from rfcube.inference.exponents import fit_exponent
    from rfcube.inference.fitted_law import ScalingLaw
    from rfcube.inference.law_fit import compare_exponents, fit_law
    from rfcube.inference.regimes import check_regimes
    from rfcube.inference.scaling_law import fit_scaling_law
    from rfcube.measures.added_laws import law_of
    from rfcube.measures.embedders import embedder
    from rfcube.measures.fibre import Fibre
    from rfcube.measures.fitters import DivergedError, FitFailedError, fitter
    from rfcube.measures.formulas import Law, measure
    from rfcube.measures.models import Linear, Model
    from rfcube.measures.shape import Shape
    from rfcube.model.embeddings import embedding
    from rfcube.model.predictor import Fit, leverages
    from rfcube.model.regret import regret_curve
    from rfcube.prediction import predict
    from rfcube.run.filling import fill, plan
    from rfcube.run.planning import Plan
    from rfcube.schema import Axis, Variable
    from rfcube.sharing.exporting import export
    from rfcube.sharing.study_file import study_of
    from rfcube.store.correcting import drop, rename
    from rfcube.store.merging import merge
    from rfcube.store.reader import DamageWarning
    from rfcube.views.saving import save

__version__ = "0.2.0"
__all__ = [
    "Axis",
    "Corpus",
    "DamageWarning",
    "DivergedError",
    "Fibre",
    "Fit",
    "FitFailedError",
    "Law",
    "Linear",
    "Model",
    "Plan",
    "RfcubeError",
    "ScalingLaw",
    "Shape",
    "Variable",
    "check_regimes",
    "compare_exponents",
    "drop",
    "embedder",
    "embedding",
    "export",
    "fill",
    "fit",
    "fit_exponent",
    "fit_law",
    "fit_scaling_law",
    "fitter",
    "law_of",
    "laws",
    "leverages",
    "measure",
    "merge",
    "open_cube",
    "plan",
    "predict",
    "read_corpus",
    "regret_curve",
    "rename",
    "sample",
    "save",
    "study_of",
]

_HOMES = {
    "Axis": "schema",
    "Corpus": "data.corpus",
    "DamageWarning": "store.reader",
    "DivergedError": "measures.fitters",
    "Fibre": "measures.fibre",
    "Fit": "model.predictor",
    "FitFailedError": "measures.fitters",
    "Law": "measures.formulas",
    "Linear": "measures.models",
    "Model": "measures.models",
    "Plan": "run.planning",
    "RfcubeError": "errors",
    "ScalingLaw": "inference.fitted_law",
    "Shape": "measures.shape",
    "Variable": "schema",
    "check_regimes": "inference.regimes",
    "compare_exponents": "inference.law_fit",
    "drop": "store.correcting",
    "embedder": "measures.embedders",
    "embedding": "model.embeddings",
    "export": "sharing.exporting",
    "fill": "run.filling",
    "fit": "fitting",
    "fit_exponent": "inference.exponents",
    "fit_law": "inference.law_fit",
    "fit_scaling_law": "inference.scaling_law",
    "fitter": "measures.fitters",
    "law_of": "measures.added_laws",
    "leverages": "model.predictor",
    "measure": "measures.formulas",
    "merge": "store.merging",
    "open_cube": "accessor",
    "plan": "run.filling",
    "predict": "prediction",
    "read_corpus": "data.reading",
    "regret_curve": "model.regret",
    "rename": "store.correcting",
    "sample": "data.synthetic",
    "save": "views.saving",
    "study_of": "sharing.study_file",
}


def __getattr__(name: str) -> Any:
    if name == "laws":
        return import_module("rfcube.laws")
    if name in _HOMES:
        return getattr(import_module(f"rfcube.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'rfcube' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
