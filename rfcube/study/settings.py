"""Checks on the tables and lists of a study, whose errors say where they are."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.limits import MAX_AXIS_LABELS


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of any mistake found inside, or of a file's error."""
    try:
        yield
    except (RfcubeError, OSError) as error:
        message = re.sub(r"(\S{150})\S{50,}(\S{50})", r"\1…\2", f"{place}: {error}")
        raise RfcubeError(message) from None


def keyed(value: Any, keys: Collection[str], required: Iterable[str] = ()) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise RfcubeError(f"expected a table with keys from {', '.join(keys)}, not {value!r}")
    for key in value:
        if key not in keys:
            raise RfcubeError(f"unknown key '{key}'; {nearest(key, keys)}")
    for key in required:
        if key not in value:
            raise RfcubeError(f"the key '{key}' is missing")
    return value


def flag(settings: Mapping[str, Any], key: str) -> bool:
    if not isinstance(value := settings.get(key, False), bool):
        raise RfcubeError(f"{key} must be true or false, not {value!r}")
    return value


def check_label(label: Any) -> None:
    if not (isinstance(label, str) and label.strip() and label.isprintable()):
        raise RfcubeError(f"a dataset's label must be printable text, not {label!r}")


def check_count(name: str, count: int) -> None:
    if not 0 < count <= MAX_AXIS_LABELS:
        raise RfcubeError(f"{name} needs from 1 to {MAX_AXIS_LABELS:,} values, not {count:,}")


def listed(name: str, value: Any) -> list[Any]:
    """One value, or a list, range or array of them, as a list."""
    value = value.to_numpy() if hasattr(value, "to_numpy") else value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | Mapping) or not isinstance(value, Collection):
        return [value]
    check_count(name, len(value))
    return list(value)


BACKSLASH = (
    "between double quotes a backslash starts an escape, so write a path with / or in single quotes"
)


_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_OTHER_VARIABLE = re.compile(r"\$\{[^/]*|(?<![^/\\])(\$\w+|%\w+%)(?![^/\\])")


def expanded(name: str, value: Any) -> str:
    """A path or URL with each ${VARIABLE} or ${VARIABLE:-default} filled in."""
    if not isinstance(value, str | os.PathLike):
        raise RfcubeError(f"{name} must be a path, not {value!r}")
    if re.search(r"[\x00-\x1f]", text := os.fspath(value)):
        raise RfcubeError(f"{name}: {text!r} holds a control character; {BACKSLASH}")
    if other := _OTHER_VARIABLE.search(_VARIABLE.sub("_", text)):  # or it would name a folder
        raise RfcubeError(f"{name}: write {other[0]} as ${{NAME}} or ${{NAME:-default}}")

    def lookup(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1]) or match[2]) is None:
            raise RfcubeError(f"{name}: the environment variable {match[1]} is not set")
        return found

    if not (text := _VARIABLE.sub(lookup, text)).strip():
        raise RfcubeError(f"{name} must be a path, but {value!r} gives none")
    return text


def location(name: str, value: Any, folder: Path) -> str:
    """A URL, or a path with ~ expanded that is taken from `folder` if it is relative."""
    text = expanded(name, value)
    try:
        return text if "://" in text else str(folder / Path(text).expanduser())
    except RuntimeError:
        raise RfcubeError(f"{name}: cannot find the home folder that {text!r} names") from None
