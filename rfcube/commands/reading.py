"""The commands that check and show a cube."""

import argparse
from contextlib import suppress
from typing import Any

import rfcube
from rfcube.commands.arguments import add_for_store
from rfcube.commands.printing import ROWS_SHOWN, print_json, print_table, records
from rfcube.errors import whole_number
from rfcube.inference import TOLERANCE


def check(args: argparse.Namespace) -> None:
    from rfcube.inference.verdicts import tally
    from rfcube.query.opening import open_sound

    rows = rfcube.check_regimes(open_sound(args.store), args.tolerance)
    if args.json:
        return print_json(records(rows))
    if rows.empty:
        return print("There is nothing to test yet.")
    print(tally(rows).to_string(index=False), end="\n\n")
    if not args.all:
        rows = rows[rows["verdict"] == "disagrees"].drop(columns=["reason", "seeds_needed"])
        print(f"{len(rows):,} rows disagree. Pass --all to see every row.")
    if len(rows):
        rows = rows.dropna(axis=1, how="all")  # the axes of other measures
        print_table(rows, limit=len(rows) if args.all else ROWS_SHOWN)


def report(args: argparse.Namespace) -> None:
    from rfcube.views.report import write_report

    print(f"Wrote the report to {write_report(args.store, args.output)}")


def explore(args: argparse.Namespace) -> None:
    port = whole_number("--port", args.port, 0, 65535)
    from rfcube.views.explorer.serving import serve

    with suppress(KeyboardInterrupt):
        serve(args.store, port, not args.no_browser)


def add_commands(commands: Any) -> None:
    parser = add_for_store(commands, check, "test each prediction against a cube")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="default: %(default)s")
    parser.add_argument("--all", action="store_true", help="show every row")
    text = "write findings, verdicts and figures as one HTML file"
    parser = add_for_store(commands, report, text, figures=False)
    parser.add_argument("-o", "--output", default="report.html", help="default: %(default)s")
    text = "explore a cube in a browser, served on loopback"
    parser = add_for_store(commands, explore, text, figures=False)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
