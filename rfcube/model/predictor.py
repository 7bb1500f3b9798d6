"""The fitted model itself, at one width."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rfcube.arrays import spans
from rfcube.counts import Contexts, as_counts
from rfcube.errors import RfcubeError, real_number, whole_number
from rfcube.limits import MAX_WIDTH, check_memory
from rfcube.model.cholesky import trusted_steps
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import Embedding, GivenEmbedding, as_embedding
from rfcube.model.factored import factored_fits, least_norm_dual
from rfcube.model.gpu import select_device
from rfcube.model.targets import TargetBlock, root_weights, targets_of
from rfcube.model.tiles import columns_of, solve, solve_transposed


@dataclass(frozen=True, eq=False)
class Fit:
    """The model W = `omega` @ `theta`, whose row k scores the words that may follow context k.

    A dataclass that extends it may have more fields, and its own `word_scores` and `loss`.
    """

    omega: np.ndarray
    theta: np.ndarray

    def __repr__(self) -> str:
        (rows, width), words = self.omega.shape, self.theta.shape[1]
        kind = type(self).__name__
        return f"<{kind} of width {width:,}, from {rows:,} contexts to {words:,} next words>"

    def word_scores(self, contexts: np.ndarray) -> np.ndarray:
        """The score of every next word, with a row for each of these contexts."""
        return self.omega[contexts] @ self.theta

    def predict(self, contexts: Any, k: int = 1) -> np.ndarray:
        """The k next words of highest score for each context, best first, along a new last axis."""
        known, words = len(self.omega), self.theta.shape[1]
        k, asked = whole_number("k", k, 1, words), np.asarray(contexts)
        if asked.size and (asked.dtype.kind not in "iu" or asked.min() < 0 or asked.max() >= known):
            raise RfcubeError(f"contexts must be row numbers from 0 to {known - 1}")
        rows, best = asked.ravel(), np.empty((asked.size, k), np.int64)
        for part in spans(len(rows), 2**23 // words + 1):
            scores = self.word_scores(rows[part])
            top = scores.argmax(1, keepdims=True) if k == 1 else (-scores).argpartition(k - 1)
            top = top[:, :k]
            order = np.lexsort((top, -np.take_along_axis(scores, top, 1)))
            best[part] = np.take_along_axis(top, order, 1)
        return best.reshape(*asked.shape, k)

    def shares(self, pairs: Any) -> sparse.csr_array:
        """Counts or probabilities of pairs, checked against the model's shape, as shares of 1."""
        joint, shape = as_counts(pairs), (len(self.omega), self.theta.shape[1])
        if joint.shape != shape:
            raise RfcubeError(f"pairs must have the model's shape {shape}, not {joint.shape}")
        return joint / joint.data.sum()

    def loss(self, pairs: Any) -> float:
        """The mean of ‖W[x] − e_y‖² over some pairs. The zero model's is 1.

        Parameters
        ----------
        pairs : matrix
            Counts or probabilities, of the shape of the counts that were fitted.
        """
        joint = self.shares(pairs)
        weighted = np.sqrt(joint.sum(axis=1))[:, None] * self.omega
        loss = 1.0
        for part in spans(len(self.theta), 1024):  # OpenBLAS cannot square a very wide matrix
            loss += np.vdot(weighted[:, part].T @ weighted, self.theta[part] @ self.theta.T)
            loss -= 2 * np.einsum("ij,ji", joint.T @ self.omega[:, part], self.theta[part])
        return float(loss)


def _ridge_dual(seen_rows: Array, weights: Array, ridge: float, device: Device) -> Array:
    """X (XᵀX + λI)⁻¹, by the QR of X with the rows of √λ I put among its own in order of size."""
    xp, span = device.xp, None
    if seen_rows.shape[0] < seen_rows.shape[1]:  # Θ lies in the span of these rows
        span, triangle = xp.linalg.qr(seen_rows.T)
        seen_rows = triangle.T
    X, width = weights[:, None] * seen_rows, seen_rows.shape[1]
    heavy = int(((X * X).sum(axis=1) > ridge).sum())
    basis, triangle = xp.linalg.qr(
        xp.concatenate([X[:heavy], ridge**0.5 * xp.eye(width), X[heavy:]])
    )
    dual = xp.concatenate([basis[:heavy], basis[heavy + width :]]) @ device.invert_upper(triangle).T
    return dual if span is None else dual @ span.T


def _penalised(panels: list[Array], ridge: float, device: Device) -> list[Array]:
    """X above √λ I."""
    xp, columns = device.xp, columns_of(panels)
    penalty = ridge**0.5 * xp.eye(columns[-1].stop)
    return [xp.concatenate([x, penalty[:, at]]) for x, at in zip(panels, columns, strict=True)]


def _coefficients(
    contexts: Contexts, omega: np.ndarray, full_rank: bool, ridge: float, device: Device
) -> Array:
    width, rows, weights = omega.shape[1], contexts.rows, root_weights(contexts)
    targets, steps = targets_of(contexts, device), []
    if width < len(rows) * (4 if ridge else 1):  # beyond that, the QR is faster
        given = GivenEmbedding(omega, *omega.shape)
        with device.tasks(len(rows) * width) as pool:
            panels = given.panels(rows, np.arange(width), weights, device, pool)
            factored = _penalised(panels, ridge, device) if ridge else panels
            steps = trusted_steps(factored, device, pool)
    if not steps:
        with device.threaded_blas():
            seen_rows, scale = device.xp.asarray(omega[rows]), device.xp.asarray(weights)
            if ridge:
                dual = _ridge_dual(seen_rows, scale, ridge, device)
            else:
                dual = least_norm_dual(seen_rows, scale, full_rank, device)
        return device.to_host(targets.times(dual)).T
    theta = np.zeros((targets.words, width))

    def solve_block(block: TargetBlock) -> None:
        product = block.times(panels)
        solve(product, steps)
        solve_transposed(product, steps)
        theta[block.words] = device.to_host(product)

    with device.tasks(len(rows) * width) as pool:
        list(targets.map(solve_block, width, pool))
    return theta.T


def _drawn(contexts: Contexts, N: int, seed: int, embedding: Any) -> tuple[np.ndarray, bool]:
    """Ω on the host, and whether it is known to have full rank on the seen contexts."""
    rows, is_made = contexts.counts.shape[0], isinstance(embedding, Embedding)
    source = embedding if is_made else as_embedding(embedding, rows, N, seed)
    check_memory(f"a model of width {N:,}", 8 * N * (rows + 2 * len(contexts)))
    return source.matrix(np.arange(rows), N, Device()), source.full_rank(len(contexts))


def fit(
    counts: Any,
    N: int,
    seed: int = 0,
    embedding: Any = "gaussian",
    device: str | Device = "auto",
    ridge: float = 0.0,
) -> Fit:
    """Least squares on N columns of Ω: the solution of least norm, or that with a ridge."""
    chosen, contexts = select_device(device), Contexts.of(counts)
    ridge = real_number("ridge", ridge, 0, 1e30)
    omega, full_rank = _drawn(contexts, N, seed, embedding)
    return Fit(omega, _coefficients(contexts, omega, full_rank, ridge, chosen))


def _seen_leverages(contexts: Contexts, omega: Embedding, N: int, device: Device) -> np.ndarray:
    """The squared rows of X R⁻¹, a block at a time; or where R is not to be trusted, by any fit."""
    xp, seen, weights = device.xp, len(contexts), root_weights(contexts)

    def squares(part: slice) -> np.ndarray:
        solve(block := xp.concatenate([panel[part] for panel in panels], axis=1), steps)
        return device.to_host(device.column_squares(block.T))

    if seen > N:
        with device.tasks(seen * N) as pool:
            panels = omega.panels(contexts.rows, np.arange(N), weights, device, pool)
            if steps := trusted_steps(panels, device, pool):
                return np.concatenate(list(pool.map(squares, spans(seen, device.least_block))))
        panels.clear()
    (model,) = factored_fits(contexts, omega, np.array([N]), device)
    products = xp.einsum("ij,ij->i", model.features, model.duals(contexts, device))
    return weights * device.to_host(products)


def leverages(
    counts: Any, N: int, seed: int = 0, embedding: Any = "gaussian", device: str | Device = "auto"
) -> np.ndarray:
    """The measured leverage h_k of each row of `counts` at width N, and 0 for a row with no pairs.

    The arguments are those of `regret_curve`. The law for them is c_k / (c_k + nν).

    Examples
    --------
    >>> leverages([[3, 0], [0, 1]], N=1, embedding=[[1], [1]]).round(12)
    array([0.75, 0.25])
    """
    chosen, contexts = select_device(device), Contexts.of(counts)
    N, rows = whole_number("N", N, 1, MAX_WIDTH), contexts.counts.shape[0]
    omega, found = as_embedding(embedding, rows, N, seed), np.zeros(rows)
    found[contexts.rows] = _seen_leverages(contexts, omega, N, chosen)
    return found
