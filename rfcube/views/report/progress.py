"""What became of the cells that a cube was asked for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import xarray as xr

from rfcube.views.report.results import Results
from rfcube.views.report.tables import Table
from rfcube.views.words import joined, setting


class Counts(NamedTuple):
    named: tuple[str, str]  # a variable's title and name
    asked: int
    finite: int
    diverged: int
    undefined: int
    pending: int
    failed: int


def counts_of(cube: xr.Dataset, results: Results, facts: Mapping[str, Any]) -> Iterator[Counts]:
    """For each measure, and for anything else that is not finished, such as a law."""
    families = {"regret": facts["cells"], **facts["measures"]}
    by_status = {cube[name].attrs["status"]: cells for name, cells in families.items()}
    unfinished = [name for name, cells in families.items() if cells["pending"] or cells["failed"]]
    for name in dict.fromkeys([*results.means, *unfinished]):
        cells, means = by_status[cube[name].attrs["status"]], results.means.get(name)
        valued = cells["done"] if means is None else int(means["seeds"].sum())
        infinite = 0 if means is None else int(means["infinite"].sum())
        done = valued - infinite, infinite, cells["done"] - valued
        named = results.names.variables[name].title, name
        yield Counts(named, sum(cells.values()), *done, cells["pending"], cells["failed"])


def unfinished(counts: Sequence[Counts]) -> Iterator[str]:
    for state, lead, cure in (
        ("pending", "Some values are still pending", " Running the study again computes them."),
        ("failed", "Some values have failed", " The causes are near the end of this report."),
        ("diverged", "Some fits diverged, so their values are infinite", ""),
    ):
        each = [
            f"{k:,} of {x.asked:,} for {x.named[0]}" for x in counts if (k := getattr(x, state))
        ]
        if each:
            yield f"{lead}: {joined(each)}.{cure}"


def count_table(counts: Sequence[Counts]) -> Table:
    head = "Quantity", "Asked for", "Finite", "Diverged", "No value", "Pending", "Failed"
    return Table(head, counts)


def failure_table(results: Results, failures: list[dict[str, Any]], most: int) -> Table:
    rows = [
        (
            x["dataset"],
            f"{setting(results.names.axes, x)}, seed {x['seed']}",
            x.get("measure", "regret"),
            x["cause"],
        )
        for x in failures[:most]
    ]
    head = "Dataset", "Setting", "Quantity", "Cause"
    return Table(head, rows, len(failures), "failure", "rfcube info --json")
