"""The one writer of a cube. Values are written before the status that vouches for them."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import zarr

from rfcube import __version__
from rfcube.cube import layout, schema
from rfcube.cube.blocks import Block
from rfcube.cube.fibres import Failure, Result
from rfcube.cube.schema import DIMS, FIBRE_DIMS, Status
from rfcube.cube.store import Positions, Store, is_vacant, ordered
from rfcube.errors import RfcubeError

_FAILURES_KEPT = 1000


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "zarr", "xarray", "dask")}
    return {"rfcube": __version__, "python": platform.python_version(), **libraries}


class Writer(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(path, writable=True)

    def grow(self, labels: Mapping[str, list[Any]], recipes: Mapping[str, Any]) -> "Writer":
        """Append the labels that are new, and return a writer that sees them."""
        attrs = self.attrs
        versions = attrs["versions"] + [_versions()] * (_versions() not in attrs["versions"])
        self.root.attrs.update(recipes={**self.recipes, **recipes}, versions=versions)
        new = {dim: [x for x in labels[dim] if x not in self.labels[dim]] for dim in DIMS}
        if not any(new.values()):
            return self
        sizes = {schema.STORED_NAMES[dim]: len(self.labels[dim]) + len(new[dim]) for dim in DIMS}
        # Every array, changed or not: a run that died here may have left other shapes.
        for _, array in self.root.members(max_depth=None):
            if isinstance(array, zarr.Array):
                names = array.metadata.to_dict()["dimension_names"]
                array.resize(tuple(map(sizes.get, names, array.shape)))  # type: ignore
        for dim in filter(new.get, DIMS):
            axis = zarr.open_array(self.path / schema.STORED_NAMES[dim], mode="r+")
            axis[len(self.labels[dim]) :] = np.array(new[dim], dtype=axis.dtype)
        layout.commit(self.path)
        return Writer(self.path)

    def _write(self, name: str, positions: Positions, values: Any) -> None:
        index, array = ordered(positions), self.array(name)
        array.vindex[index] = np.broadcast_to(np.asarray(values, array.dtype), len(index[0]))

    def mark(self, blocks: Sequence[Block], status: Status) -> None:
        self._write(schema.STATUS, self.cells_of(blocks), status)

    def save(self, results: Sequence[Result]) -> None:
        blocks = [result.block for result in results]
        fibres, cells = self.fibres_of(blocks), self.cells_of(blocks)
        curves = [curve for result in results for curve in result.curves]
        if kept := [index for index, curve in enumerate(curves) if curve is not None]:
            widths = []
            for index, curve in enumerate(curves):
                if curve is not None:
                    where = (int(fibres[dim][index]) for dim in FIBRE_DIMS)
                    self.array(schema.CURVE)[(*where, slice(len(curve)))] = curve
                    widths.append(len(curve) - 1)
            self._write(schema.CURVE_WIDTH, {dim: at[kept] for dim, at in fibres.items()}, widths)
        for name in (schema.FINGERPRINT, *schema.FIBRE_VARIABLES, *schema.CELL_VARIABLES):
            values = np.concatenate([result.values[name].ravel() for result in results])
            self._write(name, cells if name in schema.CELL_VARIABLES else fibres, values)
        self._write(schema.STATUS, cells, Status.DONE)

    def record_failures(self, failures: Sequence[Failure], retried: Sequence[Block]) -> None:
        """Replace the recorded causes of the fibres that were tried again."""
        if not (failures or (self.failures and retried)):
            return
        tried = {(*block.point, seed) for block in retried for seed in block.seeds.tolist()}
        records = [f for f in self.failures if tuple(map(f.get, FIBRE_DIMS)) not in tried]
        for block, cause in failures:
            records.append({**block.point._asdict(), "seed": int(block.seeds[0]), "cause": cause})
        fibres = zarr.open_group(self.path / "fibres", mode="r+", use_consolidated=False)
        fibres.attrs["failures"] = records[-_FAILURES_KEPT:]
        if failures:
            self.mark([failure.block for failure in failures], Status.FAILED)


@contextmanager
def writing(path: Path, sizes: Mapping[str, int]) -> Iterator[Writer]:
    """Hold the cube at `path`, made first if the place is vacant, against other writers."""
    if is_vacant(path):
        layout.create(path, sizes)
    Store(path)  # refuses a folder that is not a cube, before the lock is put in it
    # The system frees the lock when its holder dies. Zarr does not list an array's folder.
    lock = filelock.FileLock(path / schema.STATUS / "writer.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RfcubeError(f"another rfcube run is writing to {path}") from None
    try:
        yield Writer(path)
    finally:
        lock.release()
