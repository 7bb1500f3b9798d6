"""One model from counts, by any fitter."""

from typing import Any

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError, whole_number
from rfcube.limits import MAX_SEED, MAX_WIDTH
from rfcube.model import predictor
from rfcube.model.device import Device
from rfcube.model.embeddings import Embedding, WithIntercept, as_embedding
from rfcube.model.gpu import select_device
from rfcube.model.predictor import Fit


def _omega(embedding: Any, rows: int, N: int, seed: int) -> Embedding:
    if callable(embedding):
        from rfcube.measures.embedders import Embedder, embedder

        described = embedding if isinstance(embedding, Embedder) else embedder(embedding)
        return described.at(rows, N, seed)
    return as_embedding(embedding, rows, N, seed)


def fit(
    counts: Any,
    N: int,
    seed: int = 0,
    embedding: Any = "gaussian",
    device: str | Device = "auto",
    ridge: float | None = None,
    *,
    fitter: Any = "least_squares",
    intercept: bool = False,
    **labels: float,
) -> Fit:
    """Fit one model of width N. By default it is the least-squares solution of least norm.

    Parameters
    ----------
    counts, seed, device
        As for `regret_curve`.
    N : int
        The width.
    embedding : str, matrix or callable
        "gaussian", "rademacher", "uniform", "hashing" or "identity"; Ω itself, dense or sparse;
        or a function `f(d, N, rng)`.
    ridge : float, optional
        λ. Θ then minimises the mean loss plus λ‖Θ‖².
    fitter : str or Fitter
        A built-in fitter's name, such as "descent" or "adam", or what `rfcube.fitter` made.
    intercept : bool
        Whether Ω gains a first column of ones, which N does not count.
    **labels
        One for each of the fitter's axes, such as `steps=100, rate=0.01`.

    Returns
    -------
    Fit
        Its `omega` is the embedding, or the fitter's own if it makes one, as "learned" does.

    Examples
    --------
    >>> counts = [[1, 5, 0], [0, 1, 4], [7, 0, 2]]
    >>> fit(counts, N=3).predict([0, 1, 2], k=2).tolist()
    [[1, 0], [2, 1], [0, 2]]
    >>> fit(counts, N=3, embedding="identity", fitter="descent", steps=1).theta[2].round(2)
    array([0.78, 0.  , 0.22])
    """
    chosen, contexts = select_device(device), Contexts.of(counts)
    N, seed = whole_number("N", N, 1, MAX_WIDTH), whole_number("seed", seed, 0, MAX_SEED)
    if intercept not in (True, False):
        raise RfcubeError(f"intercept must be True or False, not {intercept!r}")
    omega = _omega(embedding, contexts.counts.shape[0], N, seed)
    if isinstance(fitter, str) and fitter.lower() == "least_squares":
        if labels:
            raise RfcubeError(f"least squares takes no '{min(labels)}'; name a fitter that does")
        whole, ridge = WithIntercept(omega) if intercept else omega, 0.0 if ridge is None else ridge
        if not (intercept and ridge) and whole.buckets(contexts.rows, N) is None:
            return predictor.fit(contexts, N + intercept, seed, whole, chosen, ridge)
        fitter = "ridge"  # which spares an intercept, and factorises nothing for a one-hot Ω
    from rfcube.measures.single import fit_with

    return fit_with(fitter, contexts, N, seed, omega, bool(intercept), chosen, ridge, labels)
