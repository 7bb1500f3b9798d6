"""A square sparse matrix from blocks of rows, each sorted while the next is drawn."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

# Each row's length, and all columns and values.
type Block = tuple[np.ndarray, np.ndarray, np.ndarray]


def _sorted(block: Block, d: int) -> sparse.csr_array:
    lengths, columns, values = block
    ends = np.zeros(len(lengths) + 1, np.int32)
    lengths.cumsum(out=ends[1:])
    part = sparse.csr_array((values, columns.astype(np.int32), ends), (len(lengths), d))
    if part.nnz > max(64 * len(lengths), d):  # long rows: two counting sorts
        return part.tocsc().tocsr()
    part.sort_indices()
    return part


def stacked(blocks: Iterator[Block], d: int, most: int) -> sparse.csr_array:
    """The d × d matrix, which has at most `most` entries."""
    first = next(blocks)
    if len(first[0]) == d:
        return _sorted(first, d)
    columns, values = np.empty(most, np.int32), np.empty(most, first[2].dtype)

    def store(block: Block, start: int) -> int:
        stop = start + (part := _sorted(block, d)).nnz
        columns[start:stop], values[start:stop] = part.indices, part.data
        return stop

    with ThreadPoolExecutor(1) as pool:
        stored, lengths = pool.submit(store, first, 0), [first[0]]
        for block in blocks:
            stored = pool.submit(store, block, stored.result())
            lengths.append(block[0])
    for array in (columns, values):
        array.resize(stored.result(), refcheck=False)
    ends = np.append(0, np.concatenate(lengths)).cumsum(dtype=np.int32)
    return sparse.csr_array((values, columns, ends), (d, d))
