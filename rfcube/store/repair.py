"""Mending a cube after an accident, and bringing one of format 1 up to date."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import filelock
import numpy as np

from rfcube.errors import RfcubeError
from rfcube.schema import Family
from rfcube.store import format1, names
from rfcube.store.catalogue import Array
from rfcube.store.damage import find_damage
from rfcube.store.editor import Editor, Write
from rfcube.store.files import Files
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk


def repair(cube: Editor) -> None:
    """Leave in each file only what belongs to its labels, and mark lost cells as pending.

    This also seals a cube of format 1, whose readers pass over seals until the root changes.
    """
    damage, is_old = find_damage(cube), cube.catalogue.version == 1
    bad, tally = {*damage.faults, *damage.untidy}, {}

    def mend_status(family: Family, chunk: Chunk) -> None:
        key = names.chunk_key(family.status, chunk)
        status = cube.chunks.progress(family, chunk).status
        if is_old or key in bad:
            cube.put_status(family, chunk, status)
        if done := int(np.count_nonzero(status == DONE)):
            tally[key] = done

    def mend(array: Array, chunk: Chunk) -> None:
        piece = cube.chunks.piece(array.name, chunk) if array.has(chunk) else None
        if piece and (held := piece.held()).any():
            return cube.put(array, chunk, piece.values(), held)
        cube.files.delete(key := names.chunk_key(array.name, chunk))
        cube.chunks.damaged.discard(key)

    families = cube.families.values()
    cube.run([partial(mend_status, x, at) for x in families for at in cube.chunks.present(x)])
    writes: list[Write] = []
    for name, array in cube.arrays.items():
        if name == names.stored_name(array.dims[0]):
            if any(key.startswith(f"{name}/c.") for key in bad):
                writes += cube.axis_writes(cube.catalogue, array.dims[0], 0)
            continue
        is_status = any(name == family.status for family in families)
        for chunk in cube.chunks.listed(name):
            is_mended = is_status and array.has(chunk)
            if not is_mended and (is_old or names.chunk_key(name, chunk) in bad):
                writes.append(partial(mend, array, chunk))
    cube.run(writes)
    cube.files.flush(cube.arrays)
    attrs = {**cube.attrs, names.FORMAT_KEY: names.FORMAT_VERSION}
    cube.commit(replace(cube.catalogue, attrs=attrs, tally=tally), all_nodes=True)


def prepare(cube: Editor) -> None:
    """Clear away what killed writers left, and bring the cube to the present format."""
    folders = sorted({"", names.HIDDEN, names.NOTES, *cube.arrays})
    drafts = cube.files.map(partial(cube.files.names, drafts=True), folders)
    keys = [f"{x}/{y}".lstrip("/") for x, own in zip(folders, drafts, strict=True) for y in own]
    cube.run([partial(cube.files.delete, key) for key in keys])
    if cube.catalogue.version == 1:
        with _lock_of_format_1(cube.files):
            repair(cube)
        cube.files.delete(format1.LOCK)
    finish_edit(cube)


def finish_edit(cube: Editor) -> None:
    """Bring the other files into line with a root that `drop` or `rename` has committed."""
    if not (before := cube.attrs.get(names.UNFINISHED)):
        return
    writes = cube.axis_writes(cube.catalogue, "dataset", 0)
    if cube.files.read([names.FAILURES]) != [None]:
        writes.append(partial(cube.files.write, names.FAILURES, json.dumps(cube.failures).encode()))
    cube.run(writes)
    # Anyone may have written the root, so only what is surely an array's is deleted.
    gone = [x for x in before["arrays"] if names.is_portable(x) and x not in cube.arrays]
    keys = [f"{name}/{names.ROOT}" for name in gone]
    keys += [names.chunk_key(name, x) for name in gone for x in cube.chunks.listed(name)]
    for name, array in cube.arrays.items():
        if array.vacated and len(array.dims) > 1:
            keys += [names.chunk_key(name, x) for x in cube.chunks.listed(name) if not array.has(x)]
    cube.files.flush(["dataset", names.NOTES])
    cube.run([partial(cube.files.delete, key) for key in keys])
    cube.files.flush([*cube.arrays, *gone])
    for name in gone:
        cube.files.prune(name)
    attrs = {key: value for key, value in cube.attrs.items() if key != names.UNFINISHED}
    cube.commit(replace(cube.catalogue, attrs=attrs), all_nodes=True)


def _lock_of_format_1(files: Files) -> AbstractContextManager[Any]:
    try:
        if files.path:
            return filelock.FileLock(files.path / format1.LOCK, blocking=False).acquire()
    except filelock.Timeout:
        raise RfcubeError(
            f"an older rfcube is writing to {files.location}, and a cube has one writer. "
            f"If none is running, delete {format1.LOCK} there"
        ) from None
    return nullcontext()
