"""Counts for contexts of several words, from the same runs as the pairs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from rfcube.data.counting.pairs import token_blocks, word_hashes
from rfcube.data.counting.sorting import added_up
from rfcube.data.ngrams import Ngrams, check_fits
from rfcube.splitmix import mix

_BLOCK = 2**22


def _stream(runs: list[Path], top: pa.Array, rotate: bool) -> Iterator[np.ndarray]:
    """The rank and the hash of each token. With `rotate`, the first token goes last."""
    blocks = (
        np.array([r.astype(np.uint64), hashes]) for r, hashes in token_blocks(runs, top, _BLOCK)
    )
    first = next(blocks)
    yield first[:, rotate:]
    yield from blocks
    yield first[:, :rotate]


def count_ngrams(
    runs: list[Path], top: pa.Array, size: int, length: int, eos: str | int, rotate: bool
) -> tuple[Ngrams, str]:
    """Each token with the `length` before it in its record, padded with `eos`; and their hash."""
    check_fits(size, length)
    end_word = pa.array([eos], top.type)
    end_rank = top.index(end_word[0]).as_py() % (len(top) + 1)  # −1 is the shared last class
    end = np.array([[end_rank], word_hashes(end_word)], np.uint64)
    digest = 0

    def counted() -> Iterator[Ngrams]:
        nonlocal digest
        carried = np.tile(end, length)
        for block in _stream(runs, top, rotate):
            tokens = np.concatenate([carried, block], axis=1)
            carried, ended = tokens[:, -length:], np.zeros(block.shape[1], bool)
            keys, hashes = block[0].copy(), block[1].copy()
            for back in range(1, length + 1):
                earlier = tokens[:, length - back : -back]
                ended |= earlier[1] == end[1]
                earlier = np.where(ended, end, earlier)
                keys += earlier[0] * np.uint64(size**back)
                hashes = mix(hashes) + earlier[1]
            digest += int(mix(hashes).sum())
            distinct, counts = np.unique(keys.view(np.int64), return_counts=True)
            yield Ngrams(distinct, counts, size, length)

    return added_up(counted()), f"{digest % 2**64:016x}"
