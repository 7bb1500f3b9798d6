"""Following `field` into a record, through nested records and lists, in JSON and in Arrow.

What a record holds there is its text, joined with blank lines, or else its token ids. It is null
if it holds nothing but nulls.
"""

import re
from array import array
from collections import deque
from collections.abc import Collection
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfcube.data.files.records import MASKED, Records, TokenIds
from rfcube.errors import RfcubeError

IDS, MASK = "input_ids", "attention_mask"  # as Hugging Face's tokenisers name them
_JOINT = "\n\n"
_UNLIKE_MASK = f"'{MASK}' must have a 0 or a 1 for each of '{IDS}'"
_SURROGATE = re.compile("[\ud800-\udfff]")
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_STRINGS = pa.string(), pa.large_string(), pa.string_view(), pa.null()


class MissingFieldError(RfcubeError):
    def __init__(self, path: str, keys: Collection[str]) -> None:
        super().__init__(
            f"there is no field '{path}', only {list(keys)!r:.400}; "
            "set `field` to the one with the text"
        )


def first_step(path: str, keys: Collection[str]) -> tuple[str, str | None]:
    """The key that a dotted path starts with, and the rest. A key may itself hold dots."""
    if path in keys:
        return path, None
    first, _, rest = path.partition(".")
    if first in keys:
        return first, rest
    for end in (len(path), *(at for at, letter in enumerate(path) if letter == ".")):
        alike = [key for key in keys if key.strip().casefold() == path[:end].casefold()]
        if len(alike) == 1:
            return alike[0], path[end + 1 :] or None
    raise MissingFieldError(path, keys)


def _not_text(field: str, held: object, keys: Collection[str] = ()) -> RfcubeError:
    within = ", ".join(f"'{field}.{key}'" for key in list(keys)[:10])
    cure = f"one of {within}" if within else "the one that does"
    return RfcubeError(f"'{field}' holds {held}, not text or token ids; set `field` to {cure}")


def _gather(value: Any, path: str | None, field: str, found: list[Any]) -> None:
    while path is not None and type(value) is dict:
        key, path = first_step(path, value)
        value = value[key]
    if value is None or (path is None and type(value) is str):
        found.append(value)
    elif type(value) is not list:
        if path is not None:
            raise RfcubeError(f"'{field}' goes on past {value!r:.40}, which has no '{path}'")
        raise _not_text(field, f"{value!r:.40}", value if type(value) is dict else ())
    elif path is None and value and type(value[0]) is int:
        try:
            found.append(array("q", value))
        except TypeError, OverflowError:
            raise _not_text(field, f"{value!r:.40}") from None
    else:
        missed = []
        for item in value:
            try:
                if (
                    path is None
                    or type(item) is not dict
                    or type(text := item.get(path)) is not str
                ):
                    _gather(item, path, field, found)
                else:
                    found.append(text)
            except MissingFieldError as error:  # as a call of a tool has no content
                missed.append(error)
        if missed and len(missed) == len(value):
            raise missed[0]


def _masked_json(ids: Any, mask: Any) -> Any:
    if type(ids) is not list or type(mask) is not list or 0 not in mask:
        return ids
    if len(ids) != len(mask):
        raise RfcubeError(_UNLIKE_MASK)
    return [token if kept else MASKED for token, kept in zip(ids, mask, strict=True)]


def masked_column(ids: pa.Array, mask: pa.Array) -> pa.Array:
    """Lists of token ids, with `MASKED` where the mask has 0."""
    if not all(isinstance(column.type, _LISTS) for column in (ids, mask)):
        return ids
    if not pa.types.is_integer(ids.type.value_type):
        return ids
    lengths, expected = (pc.list_value_length(column).fill_null(0) for column in (mask, ids))
    if not np.array_equal(lengths, expected):
        raise RfcubeError(_UNLIKE_MASK)
    values = pc.if_else(mask.flatten().cast(pa.bool_()), ids.flatten().cast(pa.int64()), MASKED)
    return pa.LargeListArray.from_arrays(
        np.append(0, np.cumsum(lengths)), values, mask=ids.is_null()
    )


def json_value(record: Any, field: str) -> str | array[int] | None:
    """The text or the ids of a parsed record."""
    if type(record) is dict and type(text := record.get(field)) is str:
        return text
    if type(record) in (int, float, bool):
        raise RfcubeError(f"a record must be a JSON object, list or string, not {record}")
    if field == IDS and type(record) is dict and IDS in record:
        record = {IDS: _masked_json(record[IDS], record.get(MASK))}
    found: list[Any] = []
    bare = type(record) is str or (type(record) is list and dict not in map(type, record))
    _gather(record, None if bare else field, field, found)
    if len(found) == 1:
        return found[0]
    if not (held := [part for part in found if part is not None]):
        return None if found else ""
    if len(types := set(map(type, held))) > 1:
        raise _not_text(field, "both numbers and text")
    return _JOINT.join(held) if types == {str} else array("q", b"".join(held))


def _encodable(texts: list[Any]) -> list[Any]:
    """JSON can spell half a surrogate pair, which becomes U+FFFD."""
    try:
        deque(map(str.encode, filterfalse(str.isascii, filter(None, texts))), maxlen=0)
    except UnicodeEncodeError:
        return [text and _SURROGATE.sub("\ufffd", text) for text in texts]
    return texts


def json_records(values: list[Any], name: str) -> Records:
    """A batch, from what `json_value` gave for each record."""
    if array not in set(map(type, values)):
        return _encodable(values)
    if any(type(value) is str and value for value in values):
        raise RfcubeError(f"{name}: token ids cannot be in one corpus with text")
    rows = [b"" if type(value) is str else value for value in values if value is not None]
    bounds = np.cumsum([0, *map(len, rows)])
    return TokenIds.checked(
        name, np.frombuffer(b"".join(rows), np.int64), bounds, len(values) - len(rows)
    )


def arrow_records(
    column: pa.Array, path: str | None, field: str, name: str, stream: bool
) -> Records:
    """A batch, from a column and the rest of `field`. With `stream`, a row may hold a single id."""
    bounds, nulled, nested = np.arange(len(column) + 1), np.zeros(len(column), bool), False
    while True:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.type in _STRINGS:
            column = column.cast(pa.large_string())
            if not nested and path is None and not nulled.any():
                return column
        if column.null_count:
            valid = column.is_valid().to_numpy(zero_copy_only=False)
            kept = np.append(0, valid.cumsum())[bounds]
            nulled |= np.diff(kept) < np.diff(bounds)
            column, bounds = column.drop_null(), kept
        if isinstance(column.type, _LISTS):
            bounds = np.append(0, pc.list_value_length(column).to_numpy().cumsum())[bounds]
            column, nested = pc.list_flatten(column), True
        elif path is not None and pa.types.is_struct(column.type):
            key, path = first_step(path, column.type.names)
            column = column.field(key)
        else:
            break
    nulled &= np.diff(bounds) == 0
    if path is not None and len(column):
        raise RfcubeError(f"'{field}' goes on past a {column.type}, which has no '{path}'")
    if pa.types.is_integer(column.type) and (nested or stream):
        kept_bounds = np.append(0, bounds[1:][~nulled]) if nested else None
        return TokenIds.checked(name, column.to_numpy(), kept_bounds, int(nulled.sum()))
    if column.type != pa.large_string():
        if not len(column):
            return [None if null else "" for null in nulled]
        keys = column.type.names if pa.types.is_struct(column.type) else ()
        raise _not_text(field, f"{column.type!s:.60}", keys)
    rows = pa.LargeListArray.from_arrays(bounds, column, mask=pa.array(nulled))
    return pc.binary_join(rows, pa.scalar(_JOINT, pa.large_string()))
