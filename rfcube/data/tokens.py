"""A stream of tokens, and how a batch of records is taken as texts or as ids."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rfcube.data.files.records import Records, TokenIds
from rfcube.errors import RfcubeError

NO_ID = -1  # stands for `<eos>` among token ids if no `eos_id` is given


class Tokens(NamedTuple):
    words: pa.Array  # distinct strings or token ids; some may not occur
    ids: np.ndarray  # the stream, as positions in `words`


def texts_of(batch: Records) -> list[str]:
    if isinstance(batch, TokenIds):
        raise RfcubeError("token ids cannot be tokenised, or be in one corpus with text")
    if isinstance(batch, str):
        return batch.split("\n")[:-1]
    texts = batch if isinstance(batch, list) else batch.to_pylist()
    return [text for text in texts if text is not None]


def numbered(values: np.ndarray) -> Tokens:
    """A stream of numbers as tokens. Only a signed type may hold `NO_ID`."""
    if len(values) and values.max() < 2**18:
        low = NO_ID if values.dtype.kind == "i" else 0
        words = pa.array(np.arange(low, int(values.max()) + 1))
        return Tokens(words, values - low if low else values)
    encoded = pa.array(values).dictionary_encode()
    return Tokens(encoded.dictionary.cast(pa.int64()), encoded.indices.to_numpy())


def ended(batch: Records, eos: int) -> np.ndarray:
    """A batch of ids, where each record that lacks an end gets one. One at its start is moved."""
    if not isinstance(batch, TokenIds):
        if any(texts := texts_of(batch)):
            raise RfcubeError("token ids cannot be in one corpus with text")
        batch = TokenIds(np.empty(0, np.uint32), np.zeros(len(texts) + 1, int))
    if batch.bounds is None:
        return batch.values
    values = batch.values.astype(np.int64) if eos == NO_ID else batch.values
    starts, stops = batch.bounds[:-1], batch.bounds[1:]
    lacking, leading, filled = np.ones(len(stops), bool), np.zeros(len(stops), bool), stops > starts
    lacking[filled] = values[stops[filled] - 1] != eos
    leading[filled] = lacking[filled] & (values[starts[filled]] == eos)
    if lacking.any():
        values = np.insert(values, stops[lacking], eos)
    added_before = lacking.cumsum() - lacking
    return np.delete(values, (starts + added_before)[leading]) if leading.any() else values
