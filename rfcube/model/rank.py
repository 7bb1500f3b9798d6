"""Which columns of Ω add a direction on the seen contexts.

Weights do not change the answer and would hide it: under a steep α a true direction can be smaller
than rounding. So it is found on Ω itself.
"""

import numpy as np

from rfcube.model.cholesky import trusted_steps
from rfcube.model.device import Device
from rfcube.model.embeddings import Embedding

DEPENDENT = 1e-10  # with less of it outside the span, a column's direction has under six digits
_BATCH = 64


def independent_columns(
    omega: Embedding, rows: np.ndarray, width: int, device: Device
) -> np.ndarray:
    """Those of the first `width` columns that lie outside the span of the earlier ones."""
    xp, first = device.xp, np.arange(min(width, len(rows)))
    with device.tasks(len(rows) * len(first)) as pool:
        if trusted_steps(omega.panels(rows, first, np.ones(len(rows)), device, pool), device, pool):
            return first
    basis = xp.empty((min(width, len(rows)), len(rows)))
    kept: list[int] = []
    pending = np.arange(width)
    while len(pending) and len(kept) < len(rows):
        batch, pending = np.split(pending, [min(_BATCH, len(rows) - len(kept))])
        known = basis[: len(kept)]
        block = omega.block(rows, batch, device)
        block /= xp.maximum(xp.abs(block).max(axis=0), 1e-300)
        block /= xp.maximum(xp.sqrt(device.column_squares(block)), 1.0)
        block -= known.T @ (known @ block)
        outside = np.flatnonzero(device.to_host(device.column_squares(block)) > DEPENDENT**2)
        if len(outside) == 0:
            continue
        directions, triangle = xp.linalg.qr(block[:, xp.asarray(outside)])
        # QR invents a direction for a dependent column, so those after it are tried again.
        good = int(np.cumprod(np.abs(device.to_host(triangle.diagonal())) > DEPENDENT).sum())
        pending = np.concatenate([batch[outside[good + 1 :]], pending])
        fresh = directions[:, :good]
        basis[len(kept) : len(kept) + good] = xp.linalg.qr(fresh - known.T @ (known @ fresh))[0].T
        kept.extend(batch[outside[:good]])
    return np.array(kept, dtype=np.int64)
