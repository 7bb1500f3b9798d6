"""Changing the files of a cube while holding its lease."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rfcube.arrays import spans
from rfcube.errors import RfcubeError
from rfcube.schema import Family
from rfcube.store import names
from rfcube.store.catalogue import Array, Catalogue, empty_catalogue
from rfcube.store.chunks import Chunks
from rfcube.store.lease import Lease
from rfcube.store.names import Chunk
from rfcube.store.reader import Store

type Write = Callable[[], Any]

_WRITES_PER_CHECK = 256


class Editor(Store):
    def __init__(self, location: str, lease: Lease) -> None:
        super().__init__(location)
        self._lease, self.surveyed = lease, True
        self.tally = dict(self.catalogue.tally)

    def _open(self) -> None:
        if not self.files.is_vacant():
            return super()._open()
        self.root, self.root_is_bad = None, False
        self.chunks = Chunks(self.files, empty_catalogue())

    def check_ownership(self) -> None:
        """Stop if the cube is no longer the one that this writer opened, or no longer its own."""
        self._lease.check()
        if self.files.read([names.ROOT]) != [self.root]:
            raise RfcubeError(
                f"{self.location}/{names.ROOT} was replaced or deleted during this run, which "
                "therefore stopped; run again"
            )

    def run(self, writes: Sequence[Write]) -> None:
        """Make these writes in any order, for as long as the cube is this writer's."""
        for span in spans(len(writes), _WRITES_PER_CHECK):
            self.check_ownership()
            self.files.map(lambda write: write(), writes[span], writes=True)

    def commit(self, catalogue: Catalogue, all_nodes: bool = False) -> None:
        """Publish a catalogue to readers, in one write. The files that repeat it follow."""
        before = {} if all_nodes or not self.catalogue.nodes else self.catalogue.node_files
        self.check_ownership()
        if (root := catalogue.to_bytes()) == self.root and not all_nodes:
            return
        self.files.write(names.ROOT, root)
        self.root, self.root_is_bad, damaged = root, False, self.chunks.damaged
        self.chunks = Chunks(self.files, catalogue)
        self.chunks.damaged, self.tally = damaged, dict(catalogue.tally)
        self.files.flush([""])
        self.files.write(names.ROOT_COPY, root)
        changed = [item for item in catalogue.node_files.items() if before.get(item[0]) != item[1]]
        self.run([partial(self.files.write, *item, durable=False) for item in changed])

    def put(self, array: Array, chunk: Chunk, values: np.ndarray, held: np.ndarray) -> None:
        key = names.chunk_key(array.name, chunk)
        self.files.write(key, self.catalogue.chunk_file(array, chunk, values, held))
        self.chunks.damaged.discard(key)

    def put_status(self, family: Family, chunk: Chunk, status: np.ndarray) -> None:
        self.put(self.arrays[family.status], chunk, status, status != 0)

    def axis_writes(self, catalogue: Catalogue, dim: str, kept: int) -> list[Write]:
        """Those of an axis's chunks that have more than its first `kept` labels."""
        return [partial(self.files.write, *x) for x in catalogue.axis_files(dim, kept).items()]

    def end(self) -> None:
        """Note in the root how many cells are done, so that no loss of files can go unseen."""
        self.check_ownership()
        if self.tally != self.catalogue.tally:
            self.commit(replace(self.catalogue, tally=dict(self.tally)))
