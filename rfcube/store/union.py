"""The catalogue of several cubes together, which does not depend on their order."""

import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rfcube.errors import RfcubeError
from rfcube.limits import check_span
from rfcube.schema import DIMS, Family
from rfcube.store import layout
from rfcube.store.catalogue import Catalogue, empty_catalogue
from rfcube.store.growth import family_parts, grown
from rfcube.store.reader import Store
from rfcube.store.sources import with_paths


def distinct(values: Iterable[Any]) -> list[Any]:
    """Each JSON value once, in an order of their own."""
    return list(map(json.loads, sorted({json.dumps(x, sort_keys=True) for x in values})))


def _check_alike(what: str, meanings: Mapping[str, Mapping[str, Any]], cure: str) -> None:
    """`meanings` says, for each cube, what a name stands for there."""
    for (first, one), (second, other) in itertools.pairwise(meanings.items()):
        if keys := [key for key in {**one, **other} if one.get(key) != other.get(key)]:
            values = (f"{x} is {one.get(x, 'unset')} against {other.get(x, 'unset')}" for x in keys)
            raise RfcubeError(
                f"{what} is not the same in {first} and {second}: {'; '.join(values)}. "
                f"Use {cure} on one of them"
            )


def _recipe(label: str, cubes: Sequence[Store], home: Path | None) -> dict[str, Any]:
    records, what = {x.location: x.recipes[label] for x in cubes}, f"dataset '{label}'"
    corpora = {
        at: {"its corpus": x.get("content", "none"), **x["settings"]} for at, x in records.items()
    }
    tests = {
        at: {"its test corpus": x["test_content"]}
        for at, x in records.items()
        if "test_content" in x
    }
    for meanings in (corpora, tests):
        _check_alike(what, meanings, "`rfcube rename` or `rfcube drop`")
    if home is None:
        return cubes[0].recipes[label]
    lost: list[str] = []

    def moved(cube: Store) -> dict[str, Any]:
        def from_home(path: str) -> str:
            whole = cube.files.home / path
            new = os.path.relpath(whole, home)
            lost.extend([] if whole.parent.is_dir() else [json.dumps(new)[1:-1]])
            return new

        return with_paths(cube.recipes[label], from_home)

    # The last has its say: one with test files, and with folders that are on this machine.
    ranked = distinct(map(moved, cubes))
    ranked.sort(key=lambda x: ("test_content" in x, not any(y in json.dumps(x) for y in lost)))
    measures = {name: at for x in ranked for name, at in x.get("measures", {}).items()}
    return ranked[-1] | ({"measures": dict(sorted(measures.items()))} if measures else {})


def _family(name: str, cubes: Sequence[Store]) -> Family:
    parts = {cube.location: family_parts(cube.families[name]) for cube in cubes}
    _check_alike(f"the measure '{name}'", parts, "`rfcube drop`")
    return max(((x.catalogue.version, x.families[name]) for x in cubes), key=repr)[1]


def united(cubes: Sequence[Store], home: Path | None) -> Catalogue:
    """With sorted labels, and paths from `home`. With no `home`, one cube's paths are kept."""
    datasets = sorted({label for cube in cubes for label in cube.recipes})
    recipes = {x: _recipe(x, [cube for cube in cubes if x in cube.recipes], home) for x in datasets}
    names = sorted({name for cube in cubes for name in cube.families})
    families = [_family(x, [cube for cube in cubes if x in cube.families]) for x in names]
    labels = {
        dim: sorted({x for cube in cubes for x in cube.catalogue.shown.get(dim, ())})
        for dim in {dim for cube in cubes for dim in cube.labels}
    }
    sizes = {dim: len(x) for dim, x in labels.items()}
    check_span(sizes[dim] for dim in DIMS)
    made = grown(empty_catalogue(), labels, families, recipes, layout.chunk_shape(sizes))
    versions = distinct(x for cube in cubes for x in cube.attrs["versions"])
    return replace(made, attrs={**made.attrs, "versions": versions})
