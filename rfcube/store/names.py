"""The names of a store's parts. docs/format.md describes the format."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from rfcube.errors import RfcubeError
from rfcube.schema import DIMS, SUMMARY_COLUMNS, Family

type Chunk = tuple[int, ...]  # its number along each axis

FORMAT_VERSION = 2
FORMAT_KEY = "rfcube_format"
# Attributes of the root that `drop` and `rename` leave.
DROPPED = "dropped"  # for each axis, the labels that keep their places but are not shown
DROPS = "drops"  # how many there have been
SEALED_AS = "sealed_as"  # for each renamed dataset, its first label
UNFINISHED = "unfinished"  # the former dataset labels, and the arrays still to be cleared away
BOOKKEEPING = "labels", DROPPED, DROPS, SEALED_AS, UNFINISHED

ROOT = "zarr.json"
STATUS = "regret_status"

HIDDEN = "fibres"  # a group, of what only a later run needs
FINGERPRINT = f"{HIDDEN}/fingerprint"
CURVE = f"{HIDDEN}/curve"
CURVE_WIDTH = f"{HIDDEN}/curve_width"

NOTES = STATUS  # files that are not Zarr's go in an array's folder, which Zarr never lists
FAILURES = f"{NOTES}/failures.json"
ROOT_COPY = f"{NOTES}/root.json"
MERGING = f"{NOTES}/merging"  # is there until a merge has written the root

_LONGEST = 100


def stored_name(dim: str) -> str:
    """Arrays named n and N would be one folder on macOS and Windows."""
    return "width" if dim == "N" else dim


def chunk_key(name: str, chunk: Chunk) -> str:
    return f"{name}/{_file_of(chunk)}"


@lru_cache(64)  # a family's arrays are read one after another
def _file_of(chunk: Chunk) -> str:
    return f"c.{'.'.join(map(str, chunk))}"


def chunk_of(file: str) -> Chunk | None:
    """The chunk that a file in an array's folder holds, if it is a chunk."""
    is_chunk = re.fullmatch(r"c(\.(0|[1-9][0-9]*))+", file)
    return tuple(map(int, file.split(".")[1:])) if is_chunk else None


def is_portable(name: str) -> bool:
    """Whether a name can be a folder on any system, and a Zarr array."""
    reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)[0-9]|__.*", _folded(name))
    return name.isidentifier() and len(name) <= _LONGEST and not reserved


def is_lease(file: str) -> bool:
    return bool(re.fullmatch(r"writer(\.[0-9a-f]+)?\.json", file))


def arrays_of(family: Family) -> list[str]:
    """The arrays that a family's status vouches for."""
    return [*family.variables, *[FINGERPRINT] * (family.status == STATUS)]


def check_names(families: Iterable[Family]) -> None:
    """Refuse variables and axes that could not be stored side by side in one cube.

    Parameters
    ----------
    families : iterable of Family
        Those of a study, and of its cube if it has one. A name that comes again is the same family.
    """
    own = {*DIMS, *map(stored_name, DIMS), HIDDEN}
    taken = {_folded(name): (name, "a part of every cube") for name in sorted(own)}
    taken |= {name: (name, "a column of every summary") for name in SUMMARY_COLUMNS}
    kinds: dict[str, Any] = {}
    for family in families:
        axes = [axis.name for axis in family.axes]
        if len(set(axes)) < len(axes):
            raise RfcubeError(f"'{family.name}' has two axes of one name: {', '.join(axes)}")
        uses = [(name, f"a variable of '{family.name}'") for name in family.variables]
        uses += [(family.status, f"the status of '{family.name}'"), *((x, "an axis") for x in axes)]
        for name, use in uses:
            if not is_portable(name):
                raise RfcubeError(
                    f"{name!r} cannot name {use}: use at most {_LONGEST} letters, digits and "
                    "underscores, start with no digit and no '__', and avoid Windows' device names"
                )
            if (first := taken.setdefault(_folded(name), (name, use))) != (name, use):
                case = "" if first[0] == name else ", as some disks ignore letter case"
                raise RfcubeError(
                    f"'{name}', {use}, clashes with '{first[0]}', {first[1]}{case}; rename it"
                )
        for axis in family.axes:
            if kinds.setdefault(axis.name, axis.type) is not axis.type:
                raise RfcubeError(
                    f"the axis '{axis.name}' of '{family.name}' has {axis.type.__name__} labels, "
                    f"but elsewhere {kinds[axis.name].__name__} labels; rename it"
                )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
