"""A cube's root, which says what the cube holds: labels, recipes, arrays and their shapes."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rfcube.arrays import spans
from rfcube.errors import RfcubeError
from rfcube.schema import DIMS, Axis, Family, Variable
from rfcube.store import codec, format1, layout, names
from rfcube.store.layout import Node
from rfcube.store.names import Chunk

MEANING = "settings", "content", "test_content"  # of a recipe; its other keys only describe it
_EDITS = names.DROPPED, names.SEALED_AS, names.UNFINISHED


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Array(NamedTuple):
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    fill: Any
    attrs: dict[str, Any]
    owner: bytes  # as its seals have it
    vacated: frozenset[int]  # along its first axis, the places of dropped datasets

    def has(self, chunk: Chunk) -> bool:
        if chunk[0] in self.vacated:
            return False
        sizes = zip(chunk, self.chunks, self.shape, strict=False)
        return len(chunk) == len(self.dims) and all(at * size < end for at, size, end in sizes)

    def chunk_under(self, other: Array, chunk: Chunk) -> Chunk:
        """This array's chunk for the cells of another's chunk, whose dimensions include its own."""
        return (
            chunk
            if self.dims == other.dims
            else tuple(chunk[other.dims.index(x)] for x in self.dims)
        )


def _array(name: str, node: Node, vacated: frozenset[int]) -> Array:
    dims = tuple("N" if dim == names.stored_name("N") else dim for dim in node["dimension_names"])
    kind, attrs = node["data_type"], node["attributes"]
    dtype = np.dtype(object if kind == "string" else kind)
    chunks = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
    owner = json.dumps([name, attrs.get("code", "")]).encode()
    fill = dtype.type(node["fill_value"])
    return Array(name, dims, tuple(node["shape"]), chunks, dtype, fill, attrs, owner, vacated)


@dataclass(frozen=True)
class Catalogue:
    attrs: dict[str, Any]
    nodes: dict[str, Node]
    # For each chunk of a status, the cells that were done when a run last ended.
    tally: dict[str, int] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return self.attrs[names.FORMAT_KEY]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """Those that rfcube made."""
        described = {name: x.get("attributes", {}).get("status") for name, x in self.nodes.items()}
        own = {name for name, status in described.items() if status in self.nodes}
        own |= {described[name] for name in own} | set(map(names.stored_name, self.attrs["labels"]))
        own |= {names.FINGERPRINT, names.CURVE, names.CURVE_WIDTH}
        gone = self.dropped.get("dataset", ())
        vacated = frozenset(self.attrs["labels"]["dataset"].index(x) for x in gone)
        return {x: _array(x, self.nodes[x], vacated) for x in sorted(own & self.nodes.keys())}

    @property
    def dropped(self) -> dict[str, list[Any]]:
        return self.attrs.get(names.DROPPED, {})

    @cached_property
    def shown(self) -> dict[str, pd.Index]:
        """The labels that readers see, in order."""
        return {
            dim: labels[~labels.isin(self.dropped.get(dim, ()))].sort_values()
            for dim, labels in self.labels.items()
        }

    @cached_property
    def labels(self) -> dict[str, pd.Index]:
        """In the order they were added."""
        dtypes = {dim: self.arrays[names.stored_name(dim)].dtype for dim in self.attrs["labels"]}
        return {
            dim: pd.Index(labels, dtype=str if dtypes[dim].kind == "O" else dtypes[dim])
            for dim, labels in self.attrs["labels"].items()
        }

    @cached_property
    def families(self) -> dict[str, Family]:
        """By name, regret first."""
        members: dict[str, dict[str, Variable]] = {}
        for name, array in self.arrays.items():
            if status := array.attrs.get("status"):
                variable = Variable.from_attrs(name, array.dims, array.attrs)
                members.setdefault(status, {})[name] = variable
        families = {}
        for status in sorted(members, key=lambda status: (status != names.STATUS, status)):
            further = [self.arrays[dim] for dim in self.arrays[status].dims[len(DIMS) :]]
            axes = tuple(Axis.from_attrs(axis.name, axis.dtype, axis.attrs) for axis in further)
            name = status.removesuffix("_status")
            variables = dict(sorted(members[status].items(), key=lambda item: item[0] != name))
            code = self.arrays[next(iter(variables))].attrs["code"]
            families[name] = Family(name, variables, axes, code)
        return families

    @cached_property
    def family_of(self) -> dict[str, Family]:
        """By the name of a variable or a status."""
        return {name: x for x in self.families.values() for name in (*x.variables, x.status)}

    @cached_property
    def sealed_labels(self) -> dict[str, list[Any]]:
        """The labels as seals have them. A dataset is a digest, and another of its test files."""
        datasets = []
        for label in self.attrs["labels"].get("dataset", ()):
            *training, test = map(self.attrs["recipes"].get(label, {}).get, MEANING)
            name = self.attrs.get(names.SEALED_AS, {}).get(label, label)
            datasets.append(_digest([name, *training]) + (f"+{_digest(test)}" if test else ""))
        return {**self.attrs["labels"], "dataset": datasets}

    def labels_in(self, array: Array, chunk: Chunk) -> list[list[Any]]:
        """What a chunk's seal says of each dimension: its name, its size and its labels."""
        return [
            [dim, size, self.sealed_labels.get(dim, [])[at * size : (at + 1) * size]]
            for dim, size, at in zip(array.dims, array.chunks, chunk, strict=True)
        ]

    def chunk_file(self, array: Array, chunk: Chunk, values: np.ndarray, held: np.ndarray) -> bytes:
        labels = json.dumps(self.labels_in(array, chunk)).encode()
        seal = codec.Seal(array.owner, labels, codec.pack(held))
        return codec.encode(np.ascontiguousarray(values), seal)

    def axis_files(self, dim: str, kept: int = 0) -> dict[str, bytes]:
        """Those of an axis's chunks that have more than its first `kept` labels."""
        axis, labels, files = self.arrays[names.stored_name(dim)], self.attrs["labels"][dim], {}
        for at, span in enumerate(spans(len(labels), axis.chunks[0])):
            if span.stop > kept:
                values = np.full(axis.chunks, axis.fill, axis.dtype)
                values[: span.stop - span.start] = labels[span]
                files[names.chunk_key(axis.name, (at,))] = codec.encode(values)
        return files

    def tallied(self, status: str) -> list[Chunk]:
        keys = (key.partition("/") for key in self.tally)
        return [names.chunk_of(file) or () for name, _, file in keys if name == status]

    @cached_property
    def checksum(self) -> str:
        """Of all that decides which chunks belong to the cube."""
        arrays = [(x.owner.decode(), x.dims, x.shape, x.chunks) for x in self.arrays.values()]
        edits = [self.attrs[x] for x in _EDITS if x in self.attrs]
        return _digest([self.sealed_labels, arrays, *edits])

    def to_bytes(self) -> bytes:
        nodes = {
            **self.nodes,
            names.HIDDEN: layout.group_node({"done": dict(sorted(self.tally.items()))}, {}),
        }
        root = layout.group_node({**self.attrs, "checksum": self.checksum}, nodes)
        return json.dumps(root).encode()

    @cached_property
    def node_files(self) -> dict[str, bytes]:
        """Each array's own metadata, for readers that do not use the root's."""
        nodes = {name: self.nodes[name] for name in self.arrays}
        nodes[names.HIDDEN] = {"attributes": {}, "zarr_format": 3, "node_type": "group"}
        return {f"{name}/{names.ROOT}": json.dumps(x).encode() for name, x in nodes.items()}


def empty_catalogue() -> Catalogue:
    attrs: dict[str, Any] = {"recipes": {}, "versions": [], "labels": {}}
    return Catalogue({names.FORMAT_KEY: names.FORMAT_VERSION, **attrs}, {})


def root_of(data: bytes | None) -> Mapping[str, Any]:
    """The JSON of a root that names a format of rfcube's, or else nothing."""
    with suppress(ValueError, KeyError, TypeError):
        if names.FORMAT_KEY in (root := json.loads(data or ""))["attributes"]:
            return root
    return {}


def parse(data: bytes | None, location: str) -> Catalogue | None:
    """None if the root is damaged, or is not a cube's."""
    if not (root := root_of(data)):
        return None
    attrs = root["attributes"]
    if (version := attrs[names.FORMAT_KEY]) not in (1, names.FORMAT_VERSION):
        raise RfcubeError(
            f"{location} has format {version}, but this rfcube reads formats up to "
            f"{names.FORMAT_VERSION}; upgrade rfcube"
        )
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        nodes = root["consolidated_metadata"]["metadata"]
        tally, checksum = (
            nodes.pop(names.HIDDEN)["attributes"].get("done"),
            attrs.pop("checksum", 0),
        )
        if version == 1:
            format1.complete(attrs, nodes)
        catalogue = Catalogue(attrs, nodes, tally or {})
        if catalogue.checksum == checksum or version == 1:
            return catalogue
    return None
