"""What a store holds, for `rfcube info` and the report."""

import os
from typing import Any

import numpy as np

from rfcube.store.damage import find_damage
from rfcube.store.names import FORMAT_KEY
from rfcube.store.reader import Store


def diverged_cells(store: Store) -> dict[str, int]:
    """For each measure that has any, its cells with an infinite value. Regret never has."""
    counts = {}
    for family in store.families.values():
        for name, variable in family.variables.items():
            if variable.role == "measure" and not variable.per_fibre and name != "regret":
                chunks = store.served(name, store.chunks.present(family))
                counts[name] = sum(int(np.isinf(x).sum()) for x in chunks if x is not None)
    return {name: count for name, count in counts.items() if count}


def facts_of(path: str | os.PathLike[str]) -> dict[str, Any]:
    store = Store(path)
    damage = find_damage(store)
    cells = {name: store.status_counts(x) for name, x in store.families.items()}
    return {
        "store": store.location,
        "format": store.attrs[FORMAT_KEY],
        "labels": {dim: labels.tolist() for dim, labels in store.catalogue.shown.items()},
        "cells": cells.pop("regret", dict.fromkeys(("pending", "done", "failed"), 0)),
        "measures": cells,
        "diverged": diverged_cells(store),
        "damaged_chunks": len(damage.faults),
        "damaged_files": damage.faults,
        "failures": store.failures,
        "recipes": store.recipes,
        "versions": store.attrs["versions"],
    }
