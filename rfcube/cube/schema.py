"""What a cube holds. docs/cube.md describes the format."""

from enum import IntEnum
from typing import NamedTuple

FORMAT_VERSION = 1
FORMAT_KEY = "rfcube_format"

DIMS = ("dataset", "d", "n", "N", "alpha", "seed")
FIBRE_DIMS = tuple(dim for dim in DIMS if dim != "N")
# Arrays named n and N would be one folder on macOS and Windows.
STORED_NAMES = {dim: "width" if dim == "N" else dim for dim in DIMS}

AXES = {
    "dataset": (str, "dataset"),
    "d": ("int64", "vocabulary size"),
    "n": ("int64", "number of pairs"),
    "N": ("int64", "embedding width"),
    "alpha": ("float64", "Zipf exponent"),
    "seed": ("int64", "random seed"),
}
CELL_VARIABLES = {
    "regret": "regret",
    "relative_regret": "regret over baseline",
    "nu": "fixed point of the sample",
    "law_bias": "bias term of the counts law",
    "law_variance": "variance term of the counts law",
    "law_counts": "law from the context counts and a constant A",
    "law_zipf": "law from Zipf probabilities",
    "law_context": "law from each context's own row",
    "law_averaged": "law averaged over Poisson counts",
}
FIBRE_VARIABLES = {
    "contexts_seen": "contexts seen (S)",
    "collision": "collision probability (A)",
    "baseline": "regret of the zero model",
}
LAWS = ("law_context", "law_counts", "law_averaged", "law_zipf")
STATUS = "regret_status"

# The group `fibres` holds what only a later run needs.
FINGERPRINT = "fibres/fingerprint"
CURVE = "fibres/curve"
CURVE_WIDTH = "fibres/curve_width"


class Status(IntEnum):
    NOT_ASKED = 0
    PENDING = 1
    DONE = 2
    FAILED = 3


class Point(NamedTuple):
    """A fibre's coordinates, less its seed."""

    dataset: str
    d: int
    n: int
    alpha: float

    def __str__(self) -> str:
        return f"dataset '{self.dataset}', d = {self.d:,}, n = {self.n:,}, alpha = {self.alpha:g}"
