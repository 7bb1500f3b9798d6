"""Which files of a folder or an archive are the corpus. One that is a mixture is refused."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from rfcube.data.files.kinds import ARCHIVES, decompressed, suffix_of
from rfcube.errors import RfcubeError

_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e)(\.(md|txt|rst))?|dataset_infos?\.json|.*\.toml", re.I
)
# What Hugging Face's `datasets` and Dolma write beside each kind of data.
_COMPANIONS = {
    ".arrow": re.compile(r"(state|dataset_dict|dataset_info)\.json|cache-[0-9a-f]{16}\w*\.arrow"),
    ".npy": re.compile(r".*\.csv\.gz"),
}
_SUFFIX = re.compile(r"\.[a-z]{1,12}[0-9]?")  # and not the end of news.en-00001 or "Mr. Smith"
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|dev|test)(?![a-z])", re.I)
_BACKUP = re.compile(r"(~|\.(bak|orig|old))$", re.I)


class Entry(NamedTuple):
    name: str  # within its folder or archive
    size: int


def is_litter(name: str) -> bool:
    """Whether a name within a folder or an archive is hidden, like .DS_Store, or under __MACOSX."""
    return (name.startswith(".") or "/." in name or "__MACOSX" in name) and any(
        part == "__MACOSX" or (part.startswith(".") and part not in (".", ".."))
        for part in name.split("/")
    )


def is_companion(name: str, kinds: Collection[str]) -> bool:
    """Whether a file is one that is written along with data of these kinds."""
    base = name.rpartition("/")[2]
    return any(kind in kinds and pattern.fullmatch(base) for kind, pattern in _COMPANIONS.items())


def only_describes(name: str, kinds: Collection[str]) -> bool:
    """Whether a file found beside data of these kinds is no data itself. The summary lists it."""
    return bool(_DESCRIPTION.fullmatch(name.rpartition("/")[2])) or is_companion(name, kinds)


def natural_order(name: object) -> list[str | int]:
    """Puts shard 2 before shard 10."""
    parts = re.split(r"([0-9]{1,255})", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def named_kind(name: str) -> str:
    """The suffix under any compression, or "" if there is none."""
    suffix = suffix_of(plain := decompressed(name))
    return suffix if _SUFFIX.fullmatch(suffix) else "~" * plain.endswith("~")


def stated_kinds(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """The names of each kind. An empty file goes with any, and so does one named like 1.zst."""
    kinds = defaultdict(list)
    for name, size in entries:
        if size and ((kind := named_kind(name)) or decompressed(name) == name):
            kinds[kind].append(name)
    return kinds


def _globs(place: str, kind: str, names: list[str]) -> str:
    bases = [name.rpartition("/")[2] for name in names]
    if kind == "~":
        ends = {"*~"}
    elif kind:
        ends = {"*" + base[decompressed(base).rindex(".") :] for base in bases}
    else:
        start = os.path.commonprefix(bases)  # noqa: RUF071 (of names, not of paths)
        ends = {glob.escape(start) + "?" * (len(base) - len(start)) for base in bases}
    if place.endswith("*") and kind:  # the user's own glob, made narrower
        return " ".join(f"'{place}{end[1:]}'" for end in sorted(ends))
    place = os.path.dirname(place) if place.endswith("*") else place  # noqa: PTH120
    folders = "/**" * any("/" in name.removeprefix("./") for name in names)
    return " ".join(f"'{place}{folders}/{end}'" for end in sorted(ends))


def _split_globs(place: str, names: list[str]) -> dict[str, list[str]]:
    """The files for each split's glob, if all name a split and one of those is for training."""
    shared = os.path.commonprefix(names).rfind("/") + 1  # noqa: RUF071 (of names, not of paths)
    found = [_SPLIT.search(name, shared) for name in names]
    splits = {match[1].lower() for match in found if match}
    if not all(found) or len(splits) < 2 or not splits & {"train", "training"}:
        return {}
    place, globs = os.path.dirname(place) if place.endswith("*") else place, defaultdict(list)  # noqa: PTH120
    for match in filter(None, found):
        folders = "/**" * ("/" in match.string[: match.start()].removeprefix("./"))
        globs[f"'{place}{folders}/*{match[1]}*'"].append(match.string)
    return globs


def refuse_mixed(place: str, entries: Iterable[Entry]) -> None:
    """Refuse several kinds of file, or training data together with what is held out."""
    kinds = sorted(stated_kinds(entries).items(), key=lambda kind: -len(kind[1]))
    if len(kinds) > 1:
        problem = f"mixes {len(kinds)} kinds of file, and some may not be the corpus"
        globs = {_globs(place, kind, names): names for kind, names in kinds[:20]}
    else:
        problem = "holds several splits, which would be counted as one corpus"
        globs = _split_globs(place, kinds[0][1]) if kinds else {}
    if globs:
        lines = (
            f"\n  {pattern} for {names[0]}" + f" and {len(names) - 1:,} more" * (len(names) > 1)
            for pattern, names in globs.items()
        )
        raise RfcubeError(
            f"{place} {problem}. Choose with one or more of these globs:{''.join(lines)}"
        )


def refuse_copies(names: Iterable[str]) -> None:
    """Refuse a file beside its backup, or beside its compressed copy."""
    seen: dict[str, str] = {}
    for name in names:
        if (original := _BACKUP.sub("", decompressed(name))) in seen:
            first, place = seen[original], os.path.dirname(name)  # noqa: PTH120
            globs = " or ".join(
                _globs(place, named_kind(copy), [os.path.basename(copy)])  # noqa: PTH119
                for copy in (first, name)
            )
            raise RfcubeError(
                f"{first} and {name} look like copies of one file, which would be counted twice; "
                f"remove one, or choose with the glob {globs}"
            )
        seen[original] = name


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path, or a folder that it lies in, matches a glob."""
    if not (pattern and parts):
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    same = parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])
    return same and _matches(parts[1:], pattern[1:])


class Archive(NamedTuple):
    """Chooses among the members of an archive, which may lie within others."""

    name: str
    within: str  # its path inside the outermost archive, ending in a slash; or ""
    pattern: str | None  # the user's glob, for paths inside the outermost archive

    @property
    def may_mix(self) -> bool:
        """Whether the user has said how names end."""
        return bool(self.pattern and not self.pattern.endswith("*"))

    def offers(self, member: str) -> bool:
        if is_litter(member):
            return False
        if not self.pattern or named_kind(member) in ARCHIVES:
            return True
        parts = [part for part in (self.within + member).split("/") if part not in ("", ".")]
        return _matches(parts, self.pattern.split("/"))

    def choose(self, entries: list[Entry], passed_over: list[str]) -> set[str]:
        """The members to read, of those on offer. A link has the size -1, and is passed over."""
        kinds, data = stated_kinds(entries), []
        for entry in entries:
            if entry.size < 0 or only_describes(entry.name, kinds):
                passed_over.append(entry.name)
            else:
                data.append(entry)
        if ".bin" in kinds and ".idx" in kinds:
            raise RfcubeError(f"{self.name} holds a .bin with its index; unpack it first")
        if not self.may_mix:
            refuse_mixed(self.name, data)
        refuse_copies(f"{self.name}/{entry.name}" for entry in data if entry.size)
        return {entry.name for entry in data}
