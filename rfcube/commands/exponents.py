"""The command that fits a cube's exponents."""

import argparse
from typing import Any

import rfcube
from rfcube.commands.arguments import add_for_store
from rfcube.commands.printing import ROWS_SHOWN, print_json, print_table, records
from rfcube.inference import TOLERANCE


def exponents(args: argparse.Namespace) -> None:
    from rfcube.inference.estimates import FITS, every_estimate, leading_estimates
    from rfcube.query.opening import open_sound

    fits = rfcube.compare_exponents(open_sound(args.store), tolerance=args.tolerance)
    if args.json:
        print_json(records(fits))
    elif fits.empty:
        print("There is nothing to fit yet.")
    else:
        print("Along N, the estimate whose form holds, with its 95% interval:\n")
        print_table(leading_estimates(fits).drop(columns="note"))
        print("\nEvery fit, and why a form does not hold.")
        print("An exponent is expected to be that of law_averaged at the same widths.\n")
        print_table(every_estimate(fits), len(FITS) * ROWS_SHOWN)


def add_commands(commands: Any) -> None:
    parser = add_for_store(commands, exponents, "fit regret along N, and say which form holds")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        help="how far a form may miss a point (%(default)s)",
    )
