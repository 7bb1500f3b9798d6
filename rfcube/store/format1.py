"""What a cube of format 1 does not say about itself. It could hold only these variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rfcube.schema import AXES, Axis, Family, Variable
from rfcube.store.names import NOTES, stored_name

LOCK = f"{NOTES}/writer.lock"  # in a folder, its writer held this

_K = Axis("k", "number of guesses k", int)
_STEPS = Axis("steps", "training steps", int)
_SAMPLED = "iid_embedding", "below_S", "wide"


def _law(title: str, legend: str, predicts: str = "regret", *assumes: str) -> Variable:
    return Variable(title, "law", legend=legend, predicts=predicts, assumes=(*_SAMPLED, *assumes))


def _with_unconstrained(name: str, measured: Variable, title: str, axis: Axis) -> Family:
    other = f"{name}_unconstrained"
    line = Variable(title, "detail", measured.scale, legend="unconstrained")
    return Family(name, {name: replace(measured, beside=other), other: line}, (axis,))


def _accuracy(name: str, pairs: str) -> Family:
    measured = Variable(f"top-k accuracy on {pairs} pairs", scale="linear")
    return _with_unconstrained(name, measured, f"unconstrained {measured.title}", _K)


def _of_fibre(title: str) -> Variable:
    return Variable(title, "detail", per_fibre=True)


FAMILIES = [
    Family(
        "regret",
        {
            "regret": Variable("regret", legend="random embedding"),
            "relative_regret": Variable("regret over baseline", "detail"),
            "nu": Variable("fixed point of the sample", "detail"),
            "law_context": _law("law from each context's own row", "per-context law"),
            "law_counts": _law("law from the context counts and a constant A", "counts law"),
            "law_bias": _law("bias term of the counts law", "bias law", "bias"),
            "law_variance": _law("variance term of the counts law", "variance law", "variance"),
            "law_averaged": _law(
                "law averaged over Poisson counts", "averaged law", "regret", "population"
            ),
            "law_zipf": _law(
                "law from Zipf probabilities",
                "Zipf law",
                "regret",
                "population",
                "many_samples",
                "below_d",
            ),
            "contexts_seen": _of_fibre("contexts seen (S)"),
            "collision": _of_fibre("collision probability (A)"),
            "baseline": _of_fibre("regret of the zero model"),
            "on_gpu": _of_fibre("whether the fibre was last fitted on a GPU"),
        },
    ),
    Family(
        "bias",
        {
            "bias": Variable("measured bias"),
            "variance": Variable("measured variance: regret less bias"),
        },
    ),
    _accuracy("accuracy", "training"),
    _accuracy("test_accuracy", "test"),
    Family("test_loss", {"test_loss": Variable("loss on pairs not fitted")}),
    Family(
        "learned_regret",
        {"learned_regret": Variable("regret of the best embedding of this width", beside="regret")},
    ),
    _with_unconstrained(
        "descent_regret",
        Variable("regret after gradient descent"),
        "unconstrained regret after gradient descent",
        _STEPS,
    ),
]


def complete(attrs: dict[str, Any], nodes: dict[str, Any]) -> None:
    """Add the descriptions to a root's arrays, and drop the labels that were never committed."""
    axes = *AXES.values(), _K, _STEPS
    known = {stored_name(axis.name): axis.attrs for axis in axes}
    known |= {name: family.attrs_of(name) for family in FAMILIES for name in family.variables}
    for name in known.keys() & nodes.keys():
        if "scale" not in nodes[name]["attributes"]:
            nodes[name]["attributes"] = known[name]
    attrs["labels"] = {
        dim: labels[: nodes[stored_name(dim)]["shape"][0]]
        for dim, labels in attrs["labels"].items()
        if stored_name(dim) in nodes
    }
    attrs["recipes"] = {label: attrs["recipes"][label] for label in attrs["labels"]["dataset"]}


def is_always_nan(name: str, recipe: Mapping[str, Any]) -> bool:
    """Whether NaN is this variable's value for a dataset. Anywhere else it marks an empty cell."""
    longer_contexts = recipe.get("source", {}).get("context", 1) != 1
    return longer_contexts and name in ("law_zipf", "law_averaged")
