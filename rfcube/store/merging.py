"""`merge`: several cubes as a new one, which appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from rfcube.errors import RfcubeError, real_number
from rfcube.store import names
from rfcube.store.files import Files, cause_of
from rfcube.store.joining import Joined
from rfcube.store.lease import Lease, exclusive
from rfcube.store.reader import Store

PathLike = str | os.PathLike[str]


def _check_free(place: Files) -> None:
    """It must be vacant, or hold only what a merge that was stopped has left."""
    if place.is_vacant():
        return
    *roots, marker = place.read([names.ROOT, names.ROOT_COPY, names.MERGING])
    if marker is None or roots != [None, None]:
        raise RfcubeError(f"{place.location} exists already, and a merge makes only new cubes")


def _clear(place: Files) -> None:
    """Delete what a merge wrote. The marker stays, and so does the lease."""
    folders = [f"{names.HIDDEN}/{x}" for x in place.names(names.HIDDEN) if x != names.ROOT]
    for folder in [*folders, *place.names()]:
        own = [x for x in place.names(folder) if names.chunk_of(x) or x == names.ROOT]
        keys = [f"{folder}/{x}" for x in own + place.names(folder, drafts=True)]
        place.map(place.delete, keys, writes=True)
        place.prune(folder)
    for key in (names.ROOT, names.ROOT_COPY, names.FAILURES, *place.names(drafts=True)):
        place.delete(key)


def _write(place: Files, lease: Lease, batches: Iterable[Mapping[str, bytes]]) -> None:
    folders = {""}
    for batch in batches:
        lease.check()
        if names.ROOT in batch:
            place.flush(folders)
        place.map(lambda item: place.write(*item), batch.items(), writes=True)
        folders |= {key.rpartition("/")[0] for key in batch}
    place.write(names.ROOT_COPY, batch[names.ROOT])
    place.flush(["", names.NOTES])


def _into_folder(joined: Joined, path: Path) -> None:
    """By way of a draft beside it. The next merge there clears a draft that a kill has left."""
    draft = Files(folder := path.with_name(f".{path.name}.merging"))
    with exclusive(draft) as lease:
        try:
            _clear(draft)
            _write(draft, lease, joined.files())
            _check_free(Files(path))
            with suppress(FileNotFoundError):
                path.rmdir()  # only if it is empty
            folder.rename(path)
        except BaseException:
            _clear(draft)
            draft.delete(lease.key)
            draft.prune(names.NOTES)
            draft.prune("")
            raise
    Files(path).delete(lease.key)
    Files(path.parent).flush([""])


def _into_bucket(joined: Joined, place: Files) -> None:
    """A bucket has no renaming. So the cube is made locally, and its root is sent last."""
    with tempfile.TemporaryDirectory() as folder:
        draft, batches = Files(folder), []
        for batch in joined.files():
            draft.map(lambda item: draft.write(*item, durable=False), batch.items())
            batches.append(list(batch))
        with exclusive(place) as lease:
            _check_free(place)
            place.write(names.MERGING, b"")
            _clear(place)
            read = (
                {k: x or b"" for k, x in zip(keys, draft.read(keys), strict=True)}
                for keys in batches
            )
            _write(place, lease, read)
            place.delete(names.MERGING)


def merge(
    stores: PathLike | Iterable[PathLike], output: PathLike, tolerance: float | None = None
) -> None:
    """Join cubes into a new one, which can be run and grown like any other.

    Parameters
    ----------
    stores : list of paths or URLs
        Cubes, or .zip or .nc files of them, in any order. They are only read.
    output : path or URL
        A folder that does not exist yet, or is empty.
    tolerance : float, optional
        Lets the cubes differ on a value by this share of it. By default they must agree to
        each measure's own `Variable.tolerance`.

    Raises
    ------
    RfcubeError
        If a label or a measure means different things in two cubes, or if they disagree on a
        cell. Nothing is written then.
    """
    given = [stores] if isinstance(stores, str | os.PathLike) else stores
    cubes, place = list({x.location: x for x in map(Store, given)}.values()), Files(output)
    if not cubes:
        raise RfcubeError("there are no cubes to merge")
    for cube in cubes:
        if place.location.startswith((f"{cube.location}/", cube.location + os.sep)):
            raise RfcubeError(f"{place.location} lies inside the cube {cube.location}")
    _check_free(place)
    place.check_writable()
    joined = Joined(cubes, place.home, real_number("tolerance", tolerance or 0, 0, 1))
    try:
        _into_folder(joined, place.path) if place.path else _into_bucket(joined, place)
    except OSError as error:
        raise RfcubeError(f"cannot write to {place.location}: {cause_of(error)}") from None
