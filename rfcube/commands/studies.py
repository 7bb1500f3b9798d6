"""The commands that plan and run a study."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import rfcube
from rfcube.commands.arguments import add
from rfcube.commands.printing import ROWS_SHOWN, print_diverged, print_json, print_table, records


def _client(args: argparse.Namespace) -> AbstractContextManager[Any]:
    if args.scheduler is None:
        return nullcontext()
    from rfcube.run.cluster import connect

    return connect(args.scheduler)


def _planned(args: argparse.Namespace, client: Any) -> Any:
    options = {"workers": args.workers, "device": args.device, "shard": args.shard}
    return rfcube.plan(args.study, args.store, client, **options)


def plan(args: argparse.Namespace) -> None:
    with _client(args) as client:
        planned = _planned(args, client)
    print_json(planned.summary()) if args.json else print(planned)


def _fill(args: argparse.Namespace) -> dict[str, Any]:
    """Run the study. Prints the plan and the tables, or with --json returns them to be printed."""
    from rfcube.query.summary import mean_measures
    from rfcube.run import filling
    from rfcube.store.facts import diverged_cells
    from rfcube.store.reader import Store

    with _client(args) as client:
        planned = _planned(args, client)
        if not args.json:
            print(planned, end="\n\n", flush=True)
        cube = filling.run(planned, client, progress=True)
    means, diverged = mean_measures(cube), diverged_cells(Store(cube.encoding["source"]))
    regrets = means.pop("regret")
    if args.json:
        tables = {"table": records(regrets), "tables": {k: records(x) for k, x in means.items()}}
        return {**planned.summary(), **tables, "diverged": diverged}
    print_table(regrets)
    for table in filter(len, means.values()):
        print()
        print_table(table, max(4, ROWS_SHOWN // len(means)))
    print_diverged(diverged)
    return planned.summary()


def run(args: argparse.Namespace) -> None:
    figures = _fill(args)
    if args.json:
        print_json(figures)


def demo(args: argparse.Namespace) -> None:
    args.study, args.store = Path(args.folder).expanduser() / "demo.toml", None
    if not args.study.exists():  # the user may have edited it
        args.study.parent.mkdir(parents=True, exist_ok=True)
        args.study.write_bytes((Path(rfcube.__file__).parent / "demo.toml").read_bytes())
    figures = _fill(args)
    from rfcube.views.report import write_report

    report = write_report(figures["store"], args.study.with_name("report.html"))
    if args.json:
        return print_json({**figures, "report": str(report)})
    print(f"\nThe study is {args.study}: edit it, and pass it to `rfcube run`.")
    print(f"The report is {report}")


def add_commands(commands: Any) -> None:
    sample = add(commands, demo, "fill a small synthetic cube and show it beside the laws")
    sample.add_argument("folder", nargs="?", default="rfcube-demo", help="default: %(default)s")
    planner = add(commands, plan, "check a study, and show its fibres, time and memory")
    runner = add(commands, run, "compute the cells of a study that its cube lacks")
    for parser in (planner, runner):
        parser.add_argument("study", help="a TOML study file")
        parser.add_argument("--store", help="the cube's folder, in place of the study's")
        parser.add_argument("--shard", metavar="I/K", help="only the I-th of K shares, from 1")
    sample.set_defaults(shard=None)
    for parser in (sample, planner, runner):
        where = parser.add_mutually_exclusive_group()
        where.add_argument("--workers", type=int, metavar="K", help="cores to use; default: all")
        where.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
        devices = ["auto", "cpu", "gpu"]
        parser.add_argument("--device", type=str.lower, choices=devices, default="auto")
