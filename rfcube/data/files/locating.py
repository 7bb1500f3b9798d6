"""Which files a user's paths, folders, globs and Hub names stand for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from rfcube.data.files.hub import HUB_PREFIX, dataset_file
from rfcube.errors import RfcubeError

_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e)(\.(md|txt|rst))?|dataset_infos?\.json|.*\.toml", re.I
)


def is_litter(name: str) -> bool:
    """Whether a name within a folder or an archive is hidden, like .DS_Store, or under __MACOSX."""
    parts = PurePosixPath(name).parts
    return any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in parts)


def is_description(name: str) -> bool:
    """Whether a file found beside the data only describes it. The summary lists these."""
    return bool(_DESCRIPTION.fullmatch(PurePosixPath(name).name))


def natural_order(name: object) -> list[str | int]:
    """Puts shard 2 before shard 10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _matches(pattern: Path) -> list[Path]:
    # Folders that exist are taken literally, brackets and all.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    rest = str(pattern.relative_to(root))
    if not glob.has_magic(rest):
        raise RfcubeError(f"{pattern}: no such file or folder")
    names = glob.glob(rest, root_dir=root, recursive=True)  # noqa: PTH207 (`**` takes files too)
    if not names:
        raise RfcubeError(f"{pattern} matches no file; check the pattern")
    return [root / name for name in names if not is_litter(name)]


def _walk(path: Path) -> Iterable[Path]:
    if not path.is_dir():
        yield path
        return
    if (path / "zarr.json").exists():  # a cube that is kept beside its corpus
        return
    for child in path.iterdir():
        leads_back = child.is_symlink() and path.resolve().is_relative_to(child.resolve())
        if not is_litter(child.name) and not leads_back:
            yield from _walk(child)


def locate(sources: Iterable[str | os.PathLike[str]]) -> tuple[list[Path], list[str]]:
    """The files to read, in order, and the names of those passed over."""
    files: dict[Path, None] = {}
    passed_over = []
    for source in map(str, sources):
        if "://" in source and not source.startswith(HUB_PREFIX):
            raise RfcubeError(f"{source}: download it first; only {HUB_PREFIX} names are fetched")
        path = dataset_file(source) if "://" in source else Path(source).expanduser().absolute()
        tops = [path] if path.exists() else _matches(path)
        for file in sorted({file for top in tops for file in _walk(top)}, key=natural_order):
            if file != path and is_description(file.name):
                passed_over.append(file.name)
            elif not file.is_file():
                raise RfcubeError(
                    f"{file} is not a regular file; pipes and dead links can't be read"
                )
            elif (plain := Path(os.path.normpath(file))) in files:
                raise RfcubeError(f"{file} is named twice, and would be counted twice")
            else:
                files[plain if plain.exists() and plain.samefile(file) else file] = None
    if not files:
        raise RfcubeError("the corpus is empty: there are no files to read")
    return list(files), passed_over
