"""Plain text, JSON Lines and JSON arrays, and telling them apart."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rfcube.data.files.decoding import Stretch, check_length, decoded, whole_lines
from rfcube.data.files.fields import json_records, json_value
from rfcube.data.files.records import Batch, OpenFile, Records
from rfcube.errors import RfcubeError

TEXT_KINDS = {".txt", ".tokens", ".raw", ".md"}
JSON_KINDS = {".jsonl", ".json"}
_HEAD_CHARACTERS = 2**16
_SPACE: Any = re.compile(r"[ \t\n]*")
_ITEM_START: Any = re.compile(r'\{\s*"\w*|.?')
_COMMA: Any = re.compile(r"[ \t\n]*(,?)[ \t\n]*")


class _Decoder(json.JSONDecoder):
    """Metadata is never used, so it may have integers of more digits than `int` takes."""

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            return json.JSONDecoder.raw_decode(self, s, idx)
        except json.JSONDecodeError:
            raise
        except ValueError:
            return json.JSONDecoder(strict=False, parse_int=float).raw_decode(s, idx)


_JSON = _Decoder(strict=False)


def _parsed_type(line: str) -> type | None:
    try:
        return type(_JSON.decode(line))
    except json.JSONDecodeError, RecursionError:
        return None


def _layout_of(head: str, kind: str) -> str:
    if not head.startswith(("{", "[", '"')):
        return "JSON Lines" if kind in JSON_KINDS else "text"
    types = [_parsed_type(line) for line in head.split("\n", 5)[:-1] if line.strip()]
    if re.match(r'\[\s*\{\s*"', head) or (head[0] == "[" and kind in JSON_KINDS):
        return "JSON Lines" if len(types) > 1 and types[0] is list else "JSON"
    if kind in TEXT_KINDS:  # prose may start with a quotation, or with one line of JSON
        is_json = 2 * types.count(dict) > len(types)
    elif re.match(r'\{\s*\n\s*"', head):
        return "JSON"
    else:
        is_json = kind in JSON_KINDS or bool(re.match(r'\{\s*"', head))
        is_json |= bool(types) and set(types) <= {str, dict}
    return "JSON Lines" if is_json else "text"


def sniffed(file: OpenFile, kind: str) -> tuple[str, Iterator[Stretch]]:
    """Whether a file is "text", "JSON Lines" or "JSON"; and all of its text."""
    stretches, held, head = decoded(file), [], ""
    if file.settings.separator is not None and kind in TEXT_KINDS:
        return "text", stretches
    for line, text in stretches:
        held.append((line, text))
        head += text if head else text.lstrip().lstrip("\ufeff")
        check_length(file, line, len(head))
        if len(head) >= _HEAD_CHARACTERS and (head[0] not in '{"' or "\n" in text):
            break
    else:
        head += "\n"
    return _layout_of(head, kind), chain(held, stretches)


def text_batches(file: OpenFile, kind: str, layout: str | None) -> Iterator[Batch]:
    """`layout` is given for the rest of a file whose start has been seen."""
    layout, stretches = (layout, decoded(file)) if layout else sniffed(file, kind)
    if layout != "text" and kind not in JSON_KINDS:
        file = replace(file, name=f"{file.name} (which is {layout})")
    if layout == "JSON":
        return _json_array(file, stretches)
    lines = whole_lines(file, stretches)
    if layout == "JSON Lines":
        return (Batch(len(text), partial(_json_lines, file, line, text)) for line, text in lines)
    if file.settings.separator is not None:
        return _separated(file, lines, file.settings.separator)
    return (Batch(len(text), partial(str, text)) for _, text in lines)


def _after_newline(pieces: list[str]) -> Records:
    raw = pa.array(list(filter(None, pieces)), pa.large_binary())
    return pc.binary_replace_slice(raw, 0, 1, b"").view(pa.large_string())


def _separated(file: OpenFile, lines: Iterator[Stretch], separator: str) -> Iterator[Batch]:
    """Records of many lines. Blank lines after the last separator make none."""
    between = re.compile(rf"\n[ \t]*{re.escape(separator)}[ \t]*(?![^\n])")
    held: list[str] = []  # here a newline starts each line, so that a record with no line is ""
    for line, text in lines:
        first, *rest = between.split(f"\n{text[:-1]}")
        held.append(first)
        check_length(file, line, sum(map(len, held)))
        if rest:
            file.log.separators += len(rest)
            whole = ["".join(held), *rest[:-1]]
            yield Batch(len(whole[0]) + len(text), partial(_after_newline, whole))
            held = rest[-1:]
    if (last := "".join(held)).strip():
        yield Batch(len(last), partial(_after_newline, [last]))


def _json_lines(file: OpenFile, first: int, text: str) -> Records:
    field, values = file.settings.field, []
    for number, line in enumerate(text.split("\n"), first):
        if not (line := line.lstrip("\ufeff")) or line.isspace():
            continue
        try:
            record, end = _JSON.raw_decode(line) if line[0] == "{" else (None, 0)
            values.append(json_value(record if end == len(line) else _JSON.decode(line), field))
        except (json.JSONDecodeError, RecursionError) as error:
            problem = str(error).replace("line 1 ", "")
            cure = "each line must hold one JSON value"
            raise file.error(number, f"broken JSON ({problem}); {cure}") from None
        except RfcubeError as error:
            raise file.error(number, error) from None
    return json_records(values, file.name)


def _many_items(text: str, at: int, between: str, field: str, values: list[Any]) -> int:
    """Parse in one call as far as the last place that looks like `between` two items.

    That succeeds only if the place is one. Otherwise nothing is taken.
    """
    if (end := text.rfind(between, at)) > at:
        with suppress(json.JSONDecodeError, RecursionError, RfcubeError):
            values += [json_value(record, field) for record in _JSON.decode(f"[{text[at:end]}]")]
            return _COMMA.match(text, end).end()
    return at


def _json_array(file: OpenFile, stretches: Iterator[Stretch]) -> Iterator[Batch]:
    """The items of one array; or objects that each span lines, one after another."""
    field, line, text, at = file.settings.field, 1, "", 0
    in_array, closed, due, ended = None, False, False, False  # `due`: an item, after a comma
    while not ended:
        # What is left over is parsed again, so a large item waits until the text has doubled.
        line, held = line + text.count("\n", 0, at), [text[at:]]
        check_length(file, line, size := len(held[0]))
        while size <= 2 * len(held[0]) and not ended:
            held.append(next(stretches, (0, ""))[1])
            size, ended = size + len(held[-1]), not held[-1]
        text, values = "".join(held), []
        at = _SPACE.match(text).end()
        if in_array is None and at < size:
            in_array = text[at] == "["
            at = _SPACE.match(text, at + in_array).end()
        try:
            while at < size and not closed:
                if in_array and text[at] == "]":
                    at, closed = at + 1, True
                    break
                record, end = _JSON.raw_decode(text, at)
                after = _COMMA.match(text, end)
                if (
                    not (due := bool(after[1]))
                    and in_array
                    and not text.startswith("]", after.end())
                ):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, after.end())
                values.append(json_value(record, field))
                at = after.end()
                if due and len(values) == 1:
                    at = _many_items(
                        text, at, text[end : _ITEM_START.match(text, at).end()], field, values
                    )
            if closed and text[at:].strip():
                raise RfcubeError("more follows the end of the JSON array")
            if ended and (not closed if in_array else due):
                raise RfcubeError("the JSON is cut off; download or write it again")
        except json.JSONDecodeError as error:
            unfinished = error.msg.startswith("Unterminated") or error.pos > size - 16
            if ended or not unfinished:
                problem = f"{'cut off or ' * unfinished}broken JSON ({error.msg})"
                raise file.error(line + text.count("\n", 0, error.pos), problem) from None
        except (RfcubeError, RecursionError) as error:
            raise file.error(line + text.count("\n", 0, at), error) from None
        if values:
            yield Batch(at, partial(json_records, values, file.name))
