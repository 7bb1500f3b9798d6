"""The catalogue of a cube once it has further labels, families and recipes."""

import copy
import json
import platform
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from rfcube import __version__
from rfcube.cures import cures
from rfcube.errors import RfcubeError
from rfcube.schema import AXES, Family
from rfcube.store import layout, names
from rfcube.store.catalogue import MEANING, Catalogue


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "zarr", "xarray", "dask")}
    return {"rfcube": __version__, "python": platform.python_version(), **libraries}


def _merged_recipe(label: str, stored: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """A recipe may gain test files, and change what only describes it."""
    merged = {**stored, **json.loads(json.dumps(given))}
    if "measures" in stored:  # where the users' measures of earlier studies came from
        merged["measures"] = stored["measures"] | merged["measures"]
    if "test_content" not in given and (files := stored.get("source", {}).get("test_files")):
        merged["source"] = {**merged["source"], "test_files": files}
    for key in MEANING:
        if (
            stored
            and stored.get(key) != merged.get(key)
            and (key in stored or key != "test_content")
        ):
            raise RfcubeError(
                f"dataset '{label}' is already in the cube, with other {key}. "
                + cures("dataset", label)
            )
    return merged | {key: stored[key] for key in MEANING if key in stored}  # 1.0 must not become 1


def family_parts(family: Family) -> dict[str, str]:
    """All that two families of one name must share."""
    names = sorted(name + " (per fibre)" * x.per_fibre for name, x in family.variables.items())
    return {
        "code": family.code,
        "variables": ", ".join(names),
        "dimensions": ", ".join(family.dims),
    }


def _check_same(stored: Family, given: Family) -> None:
    for key, before in family_parts(stored).items():
        if before != (now := family_parts(given)[key]):
            raise RfcubeError(
                f"'{given.name}' is already in the cube, with the {key} {before} and "
                f"not {now}. {cures('measure', given.name)}"
            )


def grown(
    old: Catalogue,
    labels: Mapping[str, Sequence[Any]],
    families: Sequence[Family],
    recipes: Mapping[str, Any],
    chunk: Mapping[str, int],
) -> Catalogue:
    """`chunk` is the shape of a chunk of cells, in case the cube has none yet."""
    names.check_names([*old.families.values(), *families])
    nodes, all_labels = copy.deepcopy(old.nodes), dict(old.attrs["labels"])
    for axis in (*AXES.values(), *(axis for family in families for axis in family.axes)):
        node = layout.axis_node(axis)
        nodes.setdefault(names.stored_name(axis.name), node)["attributes"] = axis.attrs
        all_labels.setdefault(axis.name, [])
    for dim, known in all_labels.items():
        kind = {"string": str, "int64": int}.get(nodes[names.stored_name(dim)]["data_type"], float)
        given = [float(x) + 0.0 if kind is float else kind(x) for x in labels.get(dim, ())]
        all_labels[dim] = list(dict.fromkeys([*known, *given]))
    sizes = {dim: len(known) for dim, known in all_labels.items()}
    if status := old.arrays.get(names.STATUS):
        chunk = dict(zip(status.dims, status.chunks, strict=True))
    elif fibres := old.arrays.get(names.FINGERPRINT):  # regret's chunks must line up with these
        chunk = layout.chunk_over(dict(zip(fibres.dims, fibres.chunks, strict=True)))
    nodes = layout.hidden_nodes(chunk) | nodes
    for family in families:
        _check_same(old.families.get(family.name, family), family)
        for name, node in layout.family_nodes(family, chunk, sizes).items():
            stored = nodes[name] if name in old.arrays else node
            nodes[name] = {**stored, "attributes": node["attributes"]}
    attrs = {**old.attrs, "labels": all_labels}
    if taken := {*old.dropped.get("dataset", ())} & {*labels.get("dataset", ())}:
        raise RfcubeError(f"'{min(taken)}' marks a dropped dataset in this cube; use another label")
    if old.dropped:  # a label that is asked for again is shown again
        asked = {dim: {*labels.get(dim, ())} for dim in old.dropped}
        attrs[names.DROPPED] = {
            dim: [x for x in gone if x not in asked[dim]] for dim, gone in old.dropped.items()
        }
    attrs["recipes"] = {
        label: _merged_recipe(label, old.attrs["recipes"].get(label, {}), recipes.get(label, {}))
        for label in all_labels["dataset"]
        if label not in old.dropped.get("dataset", ())
    }
    attrs["versions"] = attrs["versions"] + [_versions()] * (_versions() not in attrs["versions"])
    return _resized(Catalogue(attrs, dict(sorted(nodes.items())), old.tally))


def without_labels(catalogue: Catalogue) -> Catalogue:
    attrs = {**catalogue.attrs, "labels": {dim: [] for dim in catalogue.labels}, "recipes": {}}
    return _resized(Catalogue(attrs, catalogue.nodes))


def _resized(catalogue: Catalogue) -> Catalogue:
    """With each array as long as its labels."""
    sizes, nodes = {dim: len(x) for dim, x in catalogue.attrs["labels"].items()}, {}
    for name, array in catalogue.arrays.items():
        nodes[name] = {
            **catalogue.nodes[name],
            "shape": list(map(sizes.get, array.dims, array.shape, strict=True)),
        }
    return Catalogue(catalogue.attrs, catalogue.nodes | nodes, catalogue.tally)
