"""Finding the files of a cube that are lost, damaged or out of step with the rest."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rfcube.arrays import spans
from rfcube.schema import Family
from rfcube.store import codec, names
from rfcube.store.chunks import DAMAGED, FOREIGN, LOST
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk
from rfcube.store.reader import Store

_READ_AT_ONCE = 64


@dataclass
class Damage:
    """It is true if a run has something to repair."""

    faults: dict[str, str] = field(default_factory=dict)  # what is wrong, by file
    # Files that cost a reader nothing, but would mislead plain Zarr. A kill can leave some.
    untidy: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.faults or self.untidy)


def label_faults(store: Store) -> dict[str, str]:
    """Those of the root and of the axes' own arrays. Neither kind hides a cell from rfcube."""
    faults, expected = {}, {}
    if store.root_is_bad:
        faults[names.ROOT] = LOST if store.root is None else "is damaged"
    for dim, labels in store.attrs["labels"].items():
        if dim == "dataset" and names.UNFINISHED in store.attrs:  # it may have the former labels
            continue
        axis = store.arrays[names.stored_name(dim)]
        for at, span in enumerate(spans(len(labels), axis.chunks[0])):
            expected[names.chunk_key(axis.name, (at,))] = axis.dtype, labels[span]
    for key, data in zip(expected, store.files.read(expected), strict=True):
        dtype, labels = expected[key]
        if data is None or not codec.is_sound(data):
            faults[key] = LOST if data is None else DAMAGED
        elif codec.decode(data, dtype)[: len(labels)].tolist() != labels:
            faults[key] = "does not have the cube's labels"
    return faults


def _check_chunks(store: Store, damage: Damage) -> None:
    """Read every chunk of values, for what its seal alone cannot show."""
    axes, wanted = set(map(names.stored_name, store.labels)), []
    arrays = [array for name, array in store.arrays.items() if name not in axes]
    listings = store.files.map(store.chunks.listed, [array.name for array in arrays])
    for array, listed in zip(arrays, listings, strict=True):
        wanted += [(array.name, chunk) for chunk in listed if array.has(chunk)]
        damage.untidy |= {names.chunk_key(array.name, x) for x in listed if not array.has(x)}
    for span in spans(len(wanted), _READ_AT_ONCE):
        for piece in store.chunks.pieces(wanted[span]):
            if piece.problem in (DAMAGED, FOREIGN):
                damage.faults[piece.key] = piece.problem
            elif piece.fit and store.catalogue.version > 1:
                damage.untidy.add(piece.key)
    store.chunks.damaged = {key for key, problem in damage.faults.items() if problem == DAMAGED}


def _check_family(store: Store, damage: Damage, family: Family, chunk: Chunk) -> None:
    status, stored, faults = store.chunks.progress(family, chunk)
    damage.faults |= faults
    key, done = names.chunk_key(family.status, chunk), status == DONE
    is_counted = store.catalogue.version == 1 or (
        np.count_nonzero(done) == store.catalogue.tally.get(key, 0)
    )
    if status is not stored or not is_counted:
        damage.untidy.add(key)


def find_damage(store: Store) -> Damage:
    """Check every file. From then on the store reads what is bad as missing, and says nothing."""
    damage = Damage(label_faults(store))
    store.chunks.damaged = set()
    _check_chunks(store, damage)
    for family in store.families.values():
        store.files.map(partial(_check_family, store, damage, family), store.chunks.present(family))
    if store.catalogue.version > 1:
        copies = {names.ROOT_COPY: store.root, **store.catalogue.node_files}
        found = zip(copies.items(), store.files.read(copies), strict=True)
        damage.untidy |= {key for (key, expected), data in found if data != expected}
    if names.UNFINISHED in store.attrs:
        damage.untidy.add(names.ROOT)
    damage.faults, store.surveyed = dict(sorted(damage.faults.items())), True
    return damage
