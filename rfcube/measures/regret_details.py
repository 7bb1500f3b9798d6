"""What is stored with the regret: the sample's own figures, and the paper's laws."""

from typing import Any

import numpy as np

from rfcube.laws import intercept_laws
from rfcube.laws.sampled import SampleLaws
from rfcube.measures.contract import Extra, Grid
from rfcube.measures.fibre import Fibre
from rfcube.measures.formulas import Law
from rfcube.measures.shape import Cost, Shape
from rfcube.schema import Variable

_ASSUMED = "iid_embedding", "below_S", "wide"
_CONSTANT_A = "no_intercept", "constant_collision"
_POPULATION = "no_intercept", "population"


def _sample_laws(fibre: Fibre, widths: np.ndarray) -> SampleLaws:
    key = "sample laws", widths.tobytes()
    return fibre.shared(key, lambda: SampleLaws(fibre.contexts, 1.0 * widths))


def _by_context(fibre: Fibre, widths: np.ndarray) -> np.ndarray:
    def law() -> np.ndarray:
        if fibre.intercept:
            return intercept_laws(fibre.contexts, widths).regret[:, 0]
        return _sample_laws(fibre, widths).by_context()

    return fibre.shared(("law by context", widths.tobytes()), law)


def _details(fibre: Fibre, regret: np.ndarray, grid: Grid) -> dict[str, Any]:
    widths, baseline = grid["N"], fibre.contexts.baseline
    laws, A = _sample_laws(fibre, widths), fibre.origin.collision(fibre)
    bias, variance = laws.bias(A), laws.variance(A)
    population = fibre.origin.population_laws(fibre, widths)
    return {
        "relative_regret": regret / baseline,
        "nu": laws.nu,
        "law_context": _by_context(fibre, widths),
        "law_counts": bias + variance,
        "law_bias": bias,
        "law_variance": variance,
        "law_averaged": population.averaged,
        "law_zipf": population.zipf,
        "contexts_seen": len(fibre.contexts),
        "collision": A,
        "baseline": baseline,
        "on_gpu": (fibre.device.crew or fibre.device).name == "gpu",
    }


def _law(title: str, legend: str, predicts: str, *assumes: str) -> Variable:
    return Variable(title, "law", legend=legend, predicts=predicts, assumes=(*_ASSUMED, *assumes))


def _of_fibre(title: str) -> Variable:
    return Variable(title, "detail", per_fibre=True)


REGRET_DETAILS = Extra(
    {
        "relative_regret": Variable("regret over baseline", "detail"),
        "nu": Variable("fixed point of the sample", "detail"),
        "law_context": _law("law from each context's own row", "per-context law", "regret"),
        "law_counts": _law(
            "law from the context counts and a constant A", "counts law", "regret", *_CONSTANT_A
        ),
        "law_bias": _law("bias term of the counts law", "bias law", "bias", *_CONSTANT_A),
        "law_variance": _law(
            "variance term of the counts law", "variance law", "variance", *_CONSTANT_A
        ),
        "law_averaged": _law(
            "law averaged over Poisson counts", "averaged law", "regret", *_POPULATION
        ),
        "law_zipf": _law(
            "law from Zipf probabilities",
            "Zipf law",
            "regret",
            *_POPULATION,
            "many_samples",
            "below_d",
        ),
        "contexts_seen": _of_fibre("contexts seen (S)"),
        "collision": _of_fibre("collision probability (A)"),
        "baseline": _of_fibre("regret of the zero model"),
        "on_gpu": _of_fibre("whether the fibre was last fitted on a GPU"),
    },
    _details,
)


def _more(fibre: Fibre, law: np.ndarray, grid: Grid) -> dict[str, Any]:
    return {
        "law_refined": _sample_laws(fibre, grid["N"]).refined(),
        "merged_share": fibre.origin.merged_share(fibre),
        "rarest_share": fibre.origin.rarest_share(fibre),
    }


def _cost(shape: Shape) -> Cost:
    return Cost(0, 0)  # the plan's time for drawing a sample covers it


_REFINED = "iid_embedding", "gaussian_embedding", "no_intercept", "below_S", "next_order"
REGRET_LAW = Law(
    _by_context,
    "law of regret",
    _ASSUMED,
    _cost,
    repeats="law_context",
    extra=Extra(
        {
            "law_refined": Variable(
                "law with the next order in 1/N",
                "law",
                legend="refined law",
                predicts="regret",
                assumes=_REFINED,
            ),
            "merged_share": _of_fibre("share of the pairs whose context is the rare words' class"),
            "rarest_share": _of_fibre("probability of the rarest context"),
        },
        _more,
    ),
)
