"""`study_of`: from a cube's cells and records back to a study."""

import json
import os
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rfcube.errors import RfcubeError
from rfcube.measures.built_in import BUILT_IN_MEASURES
from rfcube.schema import DIMS, Family
from rfcube.store.dataset import check_sound
from rfcube.store.joining import asked_cells, positions_of
from rfcube.store.reader import Store
from rfcube.store.sources import with_paths
from rfcube.study.blocks import rectangles

type Table = dict[str, Any]
_ORDER = "dataset", "alpha", "d", "n", "N"  # then a measure's own axes, and then seed


def _toml(value: Any) -> str:
    if isinstance(value, list):
        text = ", ".join(map(_toml, value))
        if len(text) > 80 and not isinstance(value[0], str):
            return (
                "[\n"
                + textwrap.indent(textwrap.fill(text, 90, break_on_hyphens=False), "    ")
                + ",\n]"
            )
        return f"[{text}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _section(head: str, table: Table) -> str:
    return "\n".join(
        [head, *(f"{_key(k)} = {_toml(x)}" for k, x in table.items() if x is not None)]
    )


def _dataset(label: str, record: Mapping[str, Any], unknown: list[str]) -> Table:
    source = record.get("source", {})
    table = {**record["settings"], **source}
    for key, code in record["settings"].items():
        if "@" in str(code) and key not in source:
            table[key] = f"FILE.py:{code.partition('@')[0]}"
            unknown.append(f"the {key} of {_toml(label)}, which is {_toml(code)}")
    if "test_content" in record and "test_files" not in source:
        table["test_files"] = "TEST_FILES"
        unknown.append(f"the test files of {_toml(label)}")
    return dict(sorted(table.items()))


def _sweeps_of(cube: Store, family: Family) -> Iterator[Table]:
    """Products of labels, which together are the cells that a family was asked for."""
    at = positions_of(cube.arrays[family.status], asked_cells(cube, family)[0])
    dims = [*_ORDER, *family.dims[len(DIMS) :], "seed"]
    order = np.argsort(
        np.ravel_multi_index([at[x] for x in dims], [len(cube.labels[x]) for x in dims])
    )
    for parts in rectangles(np.column_stack([at[x][order] for x in dims])) if len(order) else ():
        sweep = {
            x: sorted(cube.labels[x][own].tolist()) for x, own in zip(dims, parts, strict=True)
        }
        corpora = [x for x in sweep["dataset"] if "content" in cube.recipes[x]]
        if corpora:  # each brings its own alpha
            yield {**sweep, "dataset": corpora, "alpha": None}
        if others := [x for x in sweep["dataset"] if x not in corpora]:
            yield {**sweep, "dataset": others}


def _comes_with_a_measure(cube: Store, family: Family) -> bool:
    variable = family.variables[family.name]
    if family.code == "rfcube":
        return variable.role != "measure"
    owner = cube.families.get(variable.predicts)  # a built-in one brings no law of a user's
    return owner is not None and owner.code != "rfcube" and family.name == f"law_{owner.name}"


def _reference(
    cube: Store, family: Family, sources: Mapping[str, str], unknown: list[str]
) -> str | None:
    """How a study asks for a family; None for a law or a detail that comes with its measure."""
    if family.name in sources or family.name in BUILT_IN_MEASURES:
        return sources.get(family.name, family.name)
    if _comes_with_a_measure(cube, family):
        return None
    unknown.append(f"the measure {_toml(family.name)}, which is {_toml(family.code)}")
    is_law = family.variables[family.name].role == "law"
    return f"FILE.py:{family.code.partition('@')[0] if is_law else family.name}"


def _sweeps(cube: Store, sources: Mapping[str, str], unknown: list[str]) -> list[Table]:
    """Measures that have the same cells share a sweep."""
    alike: dict[str, list[Table]] = {}
    for family in cube.families.values():
        reference = _reference(cube, family, sources, unknown)
        for sweep in _sweeps_of(cube, family) if reference else ():
            peers = alike.setdefault(repr([sweep[dim] for dim in DIMS]), [])
            found = next(
                (x for x in peers if all(x.get(k, at) == at for k, at in sweep.items())), None
            )
            if found is None:
                peers.append(found := {})
            measures = found.pop("measures", []) + [reference] * (family.name != "regret")
            found |= sweep | ({"measures": measures} if measures else {})
    return [sweep for peers in alike.values() for sweep in peers]


def study_of(store: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None) -> str:
    """A study, as TOML, that asks for exactly the cells that a cube was asked for.

    No code that the cube names is run. Where the cube does not know the file of a function, as
    when it was passed in Python, the study has a placeholder and a comment, and a warning is given.

    Parameters
    ----------
    store : path or URL
    folder : path, optional
        Where the study will be kept, so that its paths can be relative. By default they are
        absolute.
    """
    check_sound(cube := Store(store))

    def moved(path: str) -> str:
        whole = os.path.normpath(cube.files.home / path)
        return whole if folder is None else os.path.relpath(whole, os.path.realpath(folder))

    records, unknown = (
        {label: with_paths(x, moved) for label, x in cube.recipes.items()},
        list[str](),
    )
    sources = {name: at for x in records.values() for name, at in x.get("measures", {}).items()}
    if not (sweeps := _sweeps(cube, sources, unknown)):
        raise RfcubeError(f"{cube.location} has no cells, so there is no study to print")
    sections = [
        _section(f"[datasets.{_key(label)}]", _dataset(label, records[label], unknown))
        for label in sorted({label for sweep in sweeps for label in sweep["dataset"]})
    ]
    sections += [_section("[[sweep]]", sweep) for sweep in sweeps]
    if unknown:
        note = "Replace FILE.py or TEST_FILES below. The cube does not record where to find"
        sections.insert(0, "\n".join([f"# {note}:", *(f"#   {x}" for x in unknown)]))
        warnings.warn(f"the study has placeholders for {'; '.join(unknown)}", stacklevel=2)
    return "\n\n".join(sections) + "\n"
