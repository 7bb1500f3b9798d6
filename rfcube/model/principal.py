"""The principal directions of Y, whose tail is the regret of the best low-rank model."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.model.cholesky import EPSILON
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.targets import Targets, root_weights, target_matrix

_ROUNDS = 200
_TIE = 1e-9
_NULL = 1e-13  # of the largest singular value: below it a direction is rounding


class Principal(NamedTuple):
    regrets: np.ndarray  # by rank, from 0. Past its end they stay at the last
    directions: np.ndarray | None  # left singular vectors, with a row for each seen context
    squares: np.ndarray | None = None  # their squared singular values


def subspace_size(width: int) -> int:
    return int(1.3 * width) + 32


def is_small(size: float, width: int) -> bool:
    """Whether the whole spectrum costs less than its top."""
    return size <= max(2000, 6 * subspace_size(width))


def _tails(squares: np.ndarray) -> np.ndarray:
    return np.append(np.cumsum(squares[::-1])[::-1], 0.0)


def _whole_spectrum(
    matrix: sparse.csr_array, centre: np.ndarray, width: int, directions: bool, device: Device
) -> Principal:
    """Of `matrix` less its part along `centre`, a unit vector or zeros."""
    xp, mean = device.xp, matrix.T @ centre
    with device.threaded_blas():
        if not directions:
            wide = matrix.shape[0] <= matrix.shape[1]
            gram = (matrix @ matrix.T if wide else matrix.T @ matrix).toarray()
            if centre.any() and wide:
                pulled = matrix @ mean - (mean @ mean / 2) * centre
                gram -= np.outer(pulled, centre) + np.outer(centre, pulled)
            elif centre.any():
                gram -= np.outer(mean, mean)
            squares = device.to_host(xp.linalg.eigvalsh(xp.asarray(gram)))[::-1]
            if squares[width:].sum() > 1e-7 * (squares[0] + mean @ mean):  # else squaring lost them
                return Principal(_tails(squares), None)
        dense = xp.asarray(matrix.toarray() - np.outer(centre, mean))
        if not directions:
            return Principal(
                _tails(device.to_host(xp.linalg.svd(dense, compute_uv=False)) ** 2), None
            )
        left, values, _ = map(device.to_host, xp.linalg.svd(dense, full_matrices=False))
    return Principal(
        _tails(values**2), left * (values > _NULL * np.linalg.norm(matrix.data)), values**2
    )


def _top_of_spectrum(
    squared: Callable[[Array], Array],
    size: int,
    total: float,
    widths: np.ndarray,
    directions: bool,
    device: Device,
) -> Principal:
    """Subspace iteration with a Chebyshev filter. Unlike Lanczos, it finds repeated values."""
    xp, width, before = device.xp, int(widths[-1]), np.inf
    start = RandomEmbedding(size, 0, "uniform")
    vectors = squared(start.matrix(np.arange(size), subspace_size(width), device))
    for _ in range(_ROUNDS):
        with device.threaded_blas():
            vectors = xp.linalg.qr(vectors / (xp.sqrt(device.column_squares(vectors)) + 1e-300))[0]
        image = squared(vectors)
        with device.threaded_blas():
            values, rotation = xp.linalg.eigh(-vectors.T @ image)
            vectors, image = vectors @ rotation, image @ rotation
        errors = device.to_host(device.column_squares(image + vectors * values)) ** 0.5
        values = -device.to_host(values)
        curve = np.maximum(total - np.append(0, values[:width].cumsum()), 0)
        # Directions settle only as the square root of the values.
        aligned = (errors[:width] <= 1e-8 * values[:width] + 1000 * EPSILON * values[0]).all()
        if before - curve[-1] <= 1e-8 * curve[-1] + 100 * EPSILON * total and aligned >= directions:
            found = device.to_host(vectors[:, :width]) if directions else None
            return Principal(curve, found, values[:width])
        # The filter damps [0, floor]. Its degree keeps the first value from swamping the last.
        before, floor = curve[-1], max(values[-1], EPSILON * values[0])
        degree = int(np.clip(np.log(1e20) / np.log(4 * values[0] / floor), 1, 24))
        earlier, vectors = vectors, 2 / floor * image - vectors
        for _ in range(degree - 1):
            earlier, vectors = vectors, 4 / floor * squared(vectors) - 2 * vectors - earlier
    raise RfcubeError(f"the top {width:,} singular values did not settle in {_ROUNDS} rounds")


def _principal(
    contexts: Contexts, widths: np.ndarray, intercept: bool, directions: bool, device: Device
) -> Principal:
    xp, matrix = device.xp, target_matrix(contexts)
    matrix = matrix[:, np.unique(matrix.indices)]
    centre, rank = root_weights(contexts) * intercept, min(matrix.shape)
    needed = widths if directions else widths[widths < rank]
    if len(needed) == 0:
        return Principal(np.zeros(1), None)
    if is_small(rank, int(needed[-1])):
        return _whole_spectrum(matrix, centre, int(needed[-1]), directions, device)
    by_word, by_context = (Targets.of_matrix(x, device) for x in (matrix, matrix.T.tocsr()))
    unit, mean = xp.asarray(centre)[:, None], matrix.T @ centre

    def centred(vectors: Array) -> Array:
        return vectors - unit * (unit.T @ vectors) if intercept else vectors

    def of_contexts(vectors: Array) -> Array:
        return centred(by_context.times(by_word.times(centred(vectors))))

    def of_words(vectors: Array) -> Array:
        return by_word.times(centred(by_context.times(vectors)))

    on_contexts = directions or len(contexts) == rank
    squared, size = (of_contexts, len(contexts)) if on_contexts else (of_words, rank)
    total = matrix.data @ matrix.data - mean @ mean
    found = _top_of_spectrum(squared, size, total, needed, directions, device)
    # A width of the whole rank leaves nothing.
    return found._replace(regrets=np.append(found.regrets, [0.0] * bool(widths[-1] >= rank)))


def principal(
    contexts: Contexts, widths: np.ndarray, intercept: bool, directions: bool, device: Device
) -> Principal:
    """As far as these ascending widths need. With an intercept, Y is centred first.

    Among equal singular values, directions on more frequent contexts come first. Rounding would
    otherwise choose, and the best model of a width would not be one model.
    """
    if not directions:
        return _principal(contexts, widths, intercept, False, device)
    width = int(widths[-1])
    for more in itertools.count():  # until the ties at the last width are all in hand
        found = _principal(contexts, np.array([width + 8**more]), intercept, True, device)
        basis, squares = np.asarray(found.directions), np.asarray(found.squares)
        ends = np.flatnonzero(squares[1:] < (1 - _TIE) * squares[:-1]) + 1
        if len(squares) != width + 8**more or (ends >= width).any():
            break
    ranks = np.arange(len(contexts))[:, None]
    for tied in np.split(np.arange(len(squares)), ends):
        if len(tied) > 1 and tied[0] < width:
            own = basis[:, tied]
            basis[:, tied] = own @ np.linalg.eigh(own.T @ (ranks * own))[1]
    return found._replace(directions=basis[:, :width].copy(), squares=squares[:width])
