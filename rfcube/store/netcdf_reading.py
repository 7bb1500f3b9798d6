"""A netCDF file of a cube, shown as the files of a stored one. Each is made when it is read."""

import itertools
import json
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from rfcube.errors import RfcubeError
from rfcube.schema import DIMS, Axis, Family, Variable
from rfcube.store import layout, names
from rfcube.store.catalogue import Array, Catalogue, empty_catalogue
from rfcube.store.growth import grown
from rfcube.store.layout import DONE
from rfcube.store.names import Chunk


def _check_self_contained(group: h5py.Group, path: Path, depth: int = 0) -> None:
    """HDF5 can stand for data in other files, which opening a stranger's cube must not reach."""
    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            member = group[name]
            if isinstance(member, h5py.Dataset) and not (member.external or member.is_virtual):
                continue
            if isinstance(member, h5py.Group) and (depth, name) == (0, names.HIDDEN):
                _check_self_contained(member, path, 1)
                continue
        raise RfcubeError(
            f"{path} is not a cube: its '{name}' is a link, a group or kept elsewhere"
        )


def _catalogue_of(root: h5netcdf.File) -> Catalogue:
    """Raises a LookupError, TypeError or ValueError unless the file has a whole cube."""
    variables = dict(root.variables)
    labels, axes = {}, {}
    for dim in dict.fromkeys([*DIMS, *root.dimensions]):
        axis = variables.pop(dim)
        labels[dim] = [x.decode() if isinstance(x, bytes) else x for x in axis[...].tolist()]
        axes[dim] = Axis.from_attrs(dim, axis[...].dtype, axis.attrs)
    members: dict[str, dict[str, Variable]] = {}
    for name, x in variables.items():
        if "flag_values" not in x.attrs:
            members.setdefault(x.attrs["status"], {})[name] = Variable.from_attrs(
                name, x.dimensions, x.attrs
            )
    families = []
    for status in dict.fromkeys([names.STATUS, *members]):
        name, further = status.removesuffix("_status"), variables[status].dimensions[len(DIMS) :]
        code = variables[name].attrs["code"]
        families.append(Family(name, members[status], tuple(axes[x] for x in further), code))
    recipes, versions = (json.loads(root.attrs[key]) for key in ("recipes", "versions"))
    shape = layout.chunk_shape({dim: len(x) for dim, x in labels.items()})
    made = grown(
        empty_catalogue(), labels, families, {x: recipes[x] for x in labels["dataset"]}, shape
    )
    for name in made.family_of:
        if (made.arrays[name].dims, made.arrays[name].shape) != (
            variables[name].dimensions,
            variables[name].shape,
        ):
            raise ValueError(name)
    return replace(made, attrs={**made.attrs, "versions": versions})


class NetcdfCube:
    def __init__(self, path: Path) -> None:
        self._path, self._file = path, h5py.File(path, "r")
        _check_self_contained(self._file, path)
        if (version := np.ravel(self._file.attrs.get(names.FORMAT_KEY, 0))[0]) not in range(
            names.FORMAT_VERSION + 1
        ):
            raise RfcubeError(f"{path} has format {version}; upgrade rfcube")
        try:
            with h5netcdf.File(self._file, "r") as root:
                self._catalogue = _catalogue_of(root)
        except LookupError, TypeError, ValueError, AttributeError:
            raise RfcubeError(
                f"{path} is not a whole cube with its recipes. If it is a selection of one, or has "
                "a law from `rf.with_law`, open it with xarray.open_dataset, and `.rf` will "
                "work on that"
            ) from None
        self._status = lru_cache(256)(self._block)
        self._present = lru_cache(None)(self._allocated)

    def __reduce__(self) -> tuple[Any, ...]:
        return NetcdfCube, (self._path,)

    @cached_property
    def _small_files(self) -> dict[str, bytes]:
        catalogue, hidden = self._catalogue, self._file.get(names.HIDDEN)
        files = dict.fromkeys([names.ROOT, names.ROOT_COPY], catalogue.to_bytes())
        files |= {k: x for dim in catalogue.labels for k, x in catalogue.axis_files(dim).items()}
        failures = hidden.attrs.get("failures", "[]") if hidden else "[]"
        files[names.FAILURES] = failures if isinstance(failures, bytes) else str(failures).encode()
        return files | catalogue.node_files

    def _status_of(self, name: str) -> Array | None:
        family = self._catalogue.family_of.get("regret" if name == names.FINGERPRINT else name)
        return self._catalogue.arrays[family.status] if family else None

    def _allocated(self, name: str) -> set[Chunk]:
        """An array's chunks that meet a part of its status which takes room in the file."""
        array, status = self._catalogue.arrays[name], self._status_of(name)
        if status is None:
            return set()
        if name != status.name:
            return {array.chunk_under(status, x) for x in self._present(status.name)}
        stored, corners = self._file[name], [(0,) * len(array.dims)]
        if stored.chunks:
            corners = []
            stored.id.chunk_iter(lambda part: corners.append(part.chunk_offset))
        found: set[Chunk] = set()
        for corner in corners:
            axes = zip(corner, stored.chunks or array.shape, array.shape, array.chunks, strict=True)
            found.update(
                itertools.product(
                    *(range(at // n, -(-min(at + size, end) // n)) for at, size, end, n in axes)
                )
            )
        return {chunk for chunk in found if self._status(name, chunk).any()}

    def _block(self, name: str, chunk: Chunk) -> np.ndarray:
        array = self._catalogue.arrays[name]
        values = np.full(array.chunks, array.fill, array.dtype)
        if name in self._file:  # plain xarray writes no fingerprints
            box = tuple(
                slice(at * n, (at + 1) * n) for at, n in zip(chunk, array.chunks, strict=True)
            )
            found = self._file[name][box]
            values[tuple(map(slice, found.shape))] = found
        return values

    def _chunk_file(self, name: str, chunk: Chunk, with_values: bool) -> bytes:
        array, status = self._catalogue.arrays[name], self._status_of(name)
        assert status
        if name == status.name:
            held = self._status(name, chunk) != 0
        elif array.dims == status.dims:
            held = self._status(status.name, chunk) == DONE
        else:
            held = np.ones(array.chunks, bool)
        values = self._block(name, chunk) if with_values else np.empty(0)
        return self._catalogue.chunk_file(array, chunk, values, held)

    def names(self, folder: str) -> list[str]:
        if folder not in self._catalogue.arrays:
            return [] if folder else [names.ROOT]
        return [names.chunk_key(folder, x).rpartition("/")[2] for x in self._present(folder)]

    def read(self, keys: list[str], tail: int) -> list[bytes | None]:
        """Whoever asks for a tail wants only the seal."""
        return [self._small_files.get(key) or self._read(key, not tail) for key in keys]

    def _read(self, key: str, whole: bool) -> bytes | None:
        name, _, file = key.rpartition("/")
        chunk = names.chunk_of(file)
        if chunk and name in self._catalogue.arrays and chunk in self._present(name):
            return self._chunk_file(name, chunk, whole)
        return None
