"""Ways to make Ω, the built-in ones and a user's alike."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rfcube.data.drawing import stream
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_WIDTH
from rfcube.model.embeddings import KINDS, Embedding, GivenEmbedding
from rfcube.usercode.function import name_of, signature_of


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """What `rfcube.embedder` makes. Calling it calls its function."""

    function: Callable[..., Any]
    randomness: str | None  # the name of its third parameter
    nested: bool
    iid: bool
    widest: int = MAX_WIDTH
    nbytes: int = 0  # of a fixed matrix
    is_free: bool = False  # `at` takes no time or memory, since Ω is drawn or read as it is used

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Embedder {name_of(self.function)}>"

    def at(self, d: int, N: int, seed: int) -> Embedding:
        """Ω for d contexts at width N."""
        if self.randomness is None:
            made = self.function(d, N)
        else:
            given = seed if self.randomness == "seed" else stream("embedding", d, seed)
            made = self.function(d, N, given)
        if isinstance(made, Embedding):
            return made
        if (shape := getattr(made, "shape", None)) != (d, N):
            found = type(made).__name__ if shape is None else f"shape {tuple(shape)}"
            raise RfcubeError(
                f"the embedding '{name_of(self.function)}' must return a matrix of shape "
                f"(d, N) = ({d}, {N}), not {found}"
            )
        return GivenEmbedding(made, d, N)


def embedder(function: Any = None, *, nested: bool = False, iid: bool = False) -> Any:
    """Say more of an embedding than a plain function `f(d, N, rng)` does. Use it as a decorator.

    The function returns Ω, a d × N matrix, dense or sparse. `rng` is a NumPy generator that depends
    only on d and the seed; a third parameter named `seed` gets the seed itself.

    Parameters
    ----------
    nested : bool
        A narrower Ω is the first columns of a wider one. One fit then serves every width.
    iid : bool
        Its entries are independent, symmetric and of variance 1/d, so the laws apply.
    """
    if function is None:
        return functools.partial(embedder, nested=nested, iid=iid)
    signature = signature_of(function)
    names = [x.name for x in signature.parameters.values() if x.kind < x.VAR_POSITIONAL]
    third = names[2] if len(names) > 2 else None
    try:
        signature.bind(*range(2 if third is None else 3))
    except TypeError:
        raise RfcubeError(f"the embedding '{name_of(function)}' must take (d, N, rng)") from None
    return Embedder(function, third, nested, iid)


BUILT_IN_EMBEDDERS: dict[str, Embedder] = {
    name: Embedder(kind.make, "seed", kind.nested, kind.iid, is_free=True)
    for name, kind in KINDS.items()
}
