"""Which files a user's paths, folders, globs and Hub names stand for."""

import glob
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rfcube.data.files import choosing
from rfcube.data.files.choosing import Entry, is_litter, named_kind, natural_order
from rfcube.data.files.hub import HUB_PREFIX, dataset_file
from rfcube.data.files.kinds import ARCHIVES, suffix_of
from rfcube.data.files.shards import index_of
from rfcube.errors import RfcubeError


@dataclass(frozen=True)
class Located:
    """A file of the corpus."""

    path: Path
    index: Path | None = None  # Megatron's
    members: str | None = None  # a glob within an archive

    def __str__(self) -> str:
        return str(self.path / self.members if self.members else self.path)


def _root_of(path: Path) -> Path:
    return next(parent for parent in path.parents if parent.is_dir())


def _glob(pattern: Path) -> list[Path]:
    if pattern.exists() or pattern.is_symlink():
        return [pattern]
    root = _root_of(pattern)  # folders that exist are taken literally, brackets and all
    rest = str(pattern.relative_to(root))
    names = glob.glob(rest, root_dir=root, recursive=True)  # noqa: PTH207 (`**` takes files too)
    return [root / name for name in names if not is_litter(Path(name).as_posix())]


def _matches(pattern: Path) -> tuple[list[Path], str | None]:
    """What a path or a glob names; and if that goes on inside archives, the rest of it."""
    if found := _glob(pattern):
        return found, None
    if index_of(shard := pattern.with_name(f"{pattern.name}.bin")):  # Megatron names a prefix
        return [shard], None
    for outer in reversed(pattern.parents):
        could_hold = outer.is_file() or named_kind(outer.name) in ARCHIVES
        if could_hold and (found := list(filter(Path.is_file, _glob(outer)))):
            return found, pattern.relative_to(outer).as_posix()
    if glob.has_magic(str(pattern.relative_to(_root_of(pattern)))):
        raise RfcubeError(f"{pattern} matches no file; check the pattern")
    raise RfcubeError(f"{pattern}: no such file or folder")


def _saved_shards(folder: Path) -> set[str] | None:
    """The Arrow files that `datasets.save_to_disk` says it wrote here, if it did."""
    try:
        state = json.loads((folder / "state.json").read_bytes())
        names = {file["filename"] for file in state["_data_files"]}
    except OSError, ValueError, LookupError, TypeError:
        return None
    if lost := sorted(name for name in names if not (folder / name).exists()):
        raise RfcubeError(f"{folder / lost[0]} is missing, though state.json lists it")
    return names


def _walk(path: Path, passed_over: list[str]) -> Iterable[Path]:
    if not path.is_dir():
        yield path
        return
    if (path / "zarr.json").exists():  # a cube that is kept beside its corpus
        return
    shards = _saved_shards(path)
    for child in sorted(path.iterdir(), key=str):
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if shards and child.suffix == ".arrow" and child.name not in shards:
            passed_over.append(child.name)
        elif not is_litter(child.name) and not leads_back:
            yield from _walk(child, passed_over)


def _files_of(path: Path, passed_over: list[str]) -> list[Located]:
    tops, members = _matches(path)
    found = sorted({file for top in tops for file in _walk(top, passed_over)}, key=natural_order)
    kinds, data = {named_kind(file.name) for file in found}, []
    for file in found:
        if file != path and choosing.only_describes(file.name, kinds):
            passed_over.append(file.name)
        elif not file.is_file():
            raise RfcubeError(f"{file} is not a regular file; pipes and dead links can't be read")
        else:
            data.append(Located(file, index_of(file), members))
    indexes = {file.index for file in data}
    data = [file for file in data if file.path not in indexes]
    # A glob that says how names end has chosen their kinds.
    if (folders := any(map(Path.is_dir, tops))) or path.name.endswith("*"):
        root = path if path.is_dir() else _root_of(path)
        paths = (file.path for file in data)
        depth = len(root.parts)
        entries = (Entry("/".join(p.parts[depth:]), p.stat().st_size) for p in paths)
        choosing.refuse_mixed(str(root if folders else path), entries)
    return data


def _without_companions(files: list[Located], passed_over: list[str]) -> list[Located]:
    """A shell's `*` names an index or metadata too. An index alone stands for its .bin."""
    paths, data = {file.path for file in files}, []
    kinds = {named_kind(path.name) for path in paths}
    for file in files:
        path = file.path
        if suffix_of(path.name) == ".idx" and index_of(shard := path.with_suffix(".bin")):
            data += [] if shard in paths else [Located(shard, path)]
        elif len(files) > 1 and choosing.is_companion(path.name, kinds):
            passed_over.append(path.name)
        else:
            data.append(file)
    return data


def locate(sources: Iterable[str | os.PathLike[str]]) -> tuple[list[Located], list[str]]:
    """The files to read, in order, and the names of those passed over."""
    files: dict[Located, None] = {}
    passed_over: list[str] = []
    for source in map(str, sources):
        if "://" in source and not source.startswith(HUB_PREFIX):
            raise RfcubeError(f"{source}: download it first; only {HUB_PREFIX} names are fetched")
        path = dataset_file(source) if "://" in source else Path(source).expanduser().absolute()
        for file in _files_of(path, passed_over):
            plain = Path(os.path.normpath(file.path))
            if plain != file.path and plain.exists() and plain.samefile(file.path):
                file = Located(plain, index_of(plain), file.members)
            if file in files:
                raise RfcubeError(f"{file} is named twice, and would be counted twice")
            files[file] = None
    if not (data := _without_companions(list(files), passed_over)):
        raise RfcubeError("the corpus is empty: there are no files to read")
    choosing.refuse_copies(map(str, data))
    return data, passed_over
