"""The commands that write a cube out: as a file, as a table, or as its study."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import rfcube
from rfcube.commands.arguments import add_for_store
from rfcube.errors import RfcubeError


def _labels(dim: str, text: str) -> Any:
    """A dataset's label may hold a comma, so several datasets take a --where each."""
    if dim == "dataset":
        return [text]
    try:
        numbers = [float(x) for x in text.split(",")]
    except ValueError:
        raise RfcubeError(f"--where {dim} takes numbers, not {text!r}") from None
    return [int(x) if x.is_integer() else x for x in numbers]


def _slice(conditions: list[str]) -> dict[str, Any]:
    where: dict[str, Any] = {}
    for condition in conditions:
        dim, equals, text = condition.partition("=")
        if not equals:
            raise RfcubeError(f"--where takes AXIS=LABELS, as in N=16,64, not {condition!r}")
        if (dim := dim.strip()) != "dataset" and text.strip().lower() == "max":
            where[dim] = "max"
        elif where.get(dim) != "max":
            where[dim] = list(dict.fromkeys([*where.get(dim, ()), *_labels(dim, text)]))
    return where


def _headings(columns: list[str]) -> dict[str, str]:
    """A heading may hold a comma, so a column with one takes a --columns of its own."""
    headings: dict[str, str] = {}
    for text in columns:
        names, equals, heading = text.partition("=")
        *plain, last = (name.strip() for name in names.split(","))
        headings |= {name: name for name in plain} | {last: heading if equals else last}
    return headings


def export(args: argparse.Namespace) -> None:
    from rfcube.store.one_file import is_cube_file

    count = rfcube.export(
        args.store,
        args.output,
        summary=args.summary,
        variables=[name.strip() for names in args.variables for name in names.split(",")],
        columns=_headings(args.columns),
        where=_slice(args.where),
        long=args.long,
        confidence=args.confidence,
        overwrite=args.overwrite,
    )
    unit = "cells" if is_cube_file(Path(args.output)) else "rows"
    print(f"Wrote {count:,} {unit} to {args.output}")


def study(args: argparse.Namespace) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        text = rfcube.study_of(args.store, args.folder)
    sys.stdout.buffer.write(text.encode())  # a study is UTF-8 in any locale
    for warning in caught:
        print(f"rfcube: {warning.message}", file=sys.stderr)


def add_commands(commands: Any) -> None:
    text = "write a cube as one file, or its cells or means as a table"
    parser = add_for_store(commands, export, text, figures=False)
    text = "a .zip, .nc, .csv or .parquet file; with --summary a .csv, .parquet, .tex or .md"
    parser.add_argument("-o", "--output", required=True, help=text)
    parser.add_argument("--summary", action="store_true", help="write the means over seeds")
    repeated: Any = {"action": "append", "default": []}
    text = "a table's variables; default: all, or for a summary the regret and its laws"
    parser.add_argument("--variables", metavar="NAME,NAME", help=text, **repeated)
    text = "the columns of a .tex or .md, in order; repeat it, as the last name may take a heading"
    parser.add_argument("--columns", metavar="NAME,NAME=HEADING", help=text, **repeated)
    text = "a table's slice, as in N=16,64 or n=max; give it once for each axis or dataset"
    parser.add_argument("--where", metavar="AXIS=LABELS", help=text, **repeated)
    text = "a row, not a column, for each label of a measure's axes; default: if one has several"
    parser.add_argument("--long", action=argparse.BooleanOptionalAction, help=text)
    parser.add_argument("--confidence", type=float, default=0.95, help="default: %(default)s")
    text = "replace a file even if it holds something else"
    parser.add_argument("--overwrite", action="store_true", help=text)
    parser = add_for_store(commands, study, "print a study that fills a cube again", figures=False)
    parser.add_argument("--folder", help="give paths from this folder; default: absolute ones")
