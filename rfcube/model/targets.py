"""The targets Y = diag(√p̂) π̂, a block of next words at a time, and their product with X."""

import numpy as np
from scipy import sparse

from rfcube.counts import Contexts
from rfcube.model.device import Array, Device
from rfcube.model.tiles import columns_of


def root_weights(contexts: Contexts) -> np.ndarray:
    """√p̂."""
    return np.sqrt(contexts.totals / contexts.pairs)


def transposed_targets(contexts: Contexts) -> sparse.csr_array:
    """Yᵀ: a row for each next word, and a column for each seen context, heaviest first."""
    targets = contexts.counts[contexts.rows]
    targets.data /= np.repeat(np.sqrt(contexts.totals * contexts.pairs), np.diff(targets.indptr))
    return targets.T.tocsr()


def word_blocks(targets: sparse.csr_array, width: int, device: Device) -> list[np.ndarray]:
    """The next words that occur, in blocks of like density."""
    lengths = np.diff(targets.indptr)
    words = np.argsort(-lengths)[: np.count_nonzero(lengths)]
    largest = max(device.least_block, 2 * device.chunk // width)
    # Density falls fastest among the first words, so blocks start small.
    size = device.least_block // 16 if width >= 128 else largest
    blocks, start = [], 0
    while start < len(words):
        blocks.append(words[start : start + size])
        start, size = start + size, min(3 * size, largest)
    return sorted(blocks, key=len, reverse=True)  # threads then finish together


def _dense_contexts(block: sparse.csr_array, device: Device) -> int:
    """How many of the heaviest contexts it saves most time to multiply as a dense matrix."""
    ends = np.sort(block.indices).astype(np.int64) + 1
    saving = device.sparse_cost * np.arange(1, block.nnz + 1) - block.shape[0] * ends
    return int(ends[saving.argmax()]) if block.nnz and saving.max() > 0 else 0


def times_panels(block: sparse.csr_array, panels: list[Array], device: Device) -> Array:
    """The product of some rows of Yᵀ with the matrix that `panels` holds."""
    xp, tiles = device.xp, columns_of(panels)
    product = xp.zeros((block.shape[0], tiles[-1].stop))
    # On a narrow matrix, splitting the block costs more than it saves.
    split = _dense_contexts(block, device) if tiles[-1].stop >= 128 else 0
    head = xp.asarray(block[:, :split].toarray()) if split else None
    rest = block[:, split:] if split else block
    tail = device.sparse(rest) if rest.nnz else None
    for tile, panel in zip(tiles, panels, strict=True):
        part = head @ panel[:split] if split else 0.0
        if tail is not None:
            xp.add(tail @ panel[split:], part, out=product[:, tile])
        else:
            product[:, tile] = part
    return product
