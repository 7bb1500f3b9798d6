"""The regret of the best embedding of each width: the tail of Y's squared singular values."""

import weakref

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.errors import RfcubeError
from rfcube.measures.base import Fibre, Measure, Shape
from rfcube.model.cholesky import EPSILON
from rfcube.model.device import Array, Device
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.targets import Targets, target_matrix
from rfcube.model.tiles import column_squares

_ROUNDS = 200
_known: weakref.WeakKeyDictionary[Contexts, np.ndarray] = weakref.WeakKeyDictionary()


def _subspace(width: int) -> int:
    return int(1.3 * width) + 32


def _is_small(size: float, width: int) -> bool:
    """Whether the whole spectrum costs less than its top."""
    return size <= max(2000, 6 * _subspace(width))


def _whole_spectrum(matrix: sparse.csr_array, width: int, device: Device) -> np.ndarray:
    xp = device.xp
    with device.threaded_blas():
        values = device.to_host(xp.linalg.eigvalsh(xp.asarray((matrix @ matrix.T).toarray())))[::-1]
        if width >= len(values) or values[width:].sum() < 1e-7 * values[0]:
            # Squaring has lost the small ones.
            values = (
                device.to_host(xp.linalg.svd(xp.asarray(matrix.toarray()), compute_uv=False)) ** 2
            )
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


def _top_of_spectrum(matrix: sparse.csr_array, width: int, device: Device) -> np.ndarray:
    """Subspace iteration with a Chebyshev filter. Unlike Lanczos, it finds repeated values."""
    xp, baseline = device.xp, matrix.data @ matrix.data
    forward, back = Targets.of_matrix(matrix.T.tocsr(), device), Targets.of_matrix(matrix, device)

    def squared(vectors: Array) -> Array:
        return forward.times(back.times(vectors))

    start = RandomEmbedding(matrix.shape[0], 0, "uniform")
    vectors = squared(start.matrix(np.arange(matrix.shape[0]), _subspace(width), device))
    before = np.inf
    for _ in range(_ROUNDS):
        with device.threaded_blas():
            vectors = xp.linalg.qr(vectors / (xp.sqrt(column_squares(vectors, xp)) + 1e-300))[0]
        image = squared(vectors)
        with device.threaded_blas():
            values, rotation = xp.linalg.eigh(-vectors.T @ image)
            vectors, image = vectors @ rotation, image @ rotation
        values = -device.to_host(values)
        curve = np.maximum(baseline - np.append(0, values[:width].cumsum()), 0)
        if before - curve[-1] <= 1e-8 * curve[-1] + 100 * EPSILON * baseline:
            return curve
        # The filter damps [0, floor]. Its degree keeps the first value from swamping the last.
        before, floor = curve[-1], max(values[-1], EPSILON * values[0])
        degree = int(np.clip(np.log(1e20) / np.log(4 * values[0] / floor), 1, 24))
        earlier, vectors = vectors, 2 / floor * image - vectors
        for _ in range(degree - 1):
            earlier, vectors = vectors, 4 / floor * squared(vectors) - 2 * vectors - earlier
    raise RfcubeError(f"the top {width:,} singular values did not settle in {_ROUNDS} rounds")


def _compute(fibre: Fibre, widths: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    matrix = target_matrix(fibre.contexts).T.tocsr()
    matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
    matrix = matrix if matrix.shape[0] < matrix.shape[1] else matrix.T.tocsr()
    fitted = widths < matrix.shape[0]
    width = int(widths[fitted].max(initial=0))
    # It does not depend on Ω, so seeds that share a sample share it.
    if len(curve := _known.get(fibre.contexts, np.zeros(1))) <= width:
        spectrum = _whole_spectrum if _is_small(matrix.shape[0], width) else _top_of_spectrum
        curve = _known[fibre.contexts] = spectrum(matrix, width, fibre.device)
    return [np.where(fitted, curve[np.minimum(widths, width)], 0.0)]


def _cost(shape: Shape) -> tuple[float, float]:
    size, other = sorted((shape.seen, shape.words))
    if _is_small(size, shape.width):
        return 6 * size**3, 3 * size**2 + 2 * size * min(other, shape.pairs)
    block = _subspace(shape.width)
    return 6 * block * (20 * size * block + 200 * shape.pairs), (7 * size + 2 * other) * block


MEASURES = [
    Measure({"learned_regret": "regret of the best embedding of this width"}, _compute, _cost)
]
