"""The `rfcube` command: arguments in, text out. Each command imports what it needs."""

import argparse
import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from rfcube import __version__
from rfcube.errors import RfcubeError

_ROWS_SHOWN = 60


def _print_json(figures: Any) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False))


def _records(frame: Any) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _print_table(frame: Any, limit: int = _ROWS_SHOWN) -> None:
    formats = {"alpha": "{:g}".format, "stderr": "{:.1e}".format}
    shown = frame.head(limit)
    print(
        shown.to_string(index=False, float_format="{:.4g}".format, formatters=formats, na_rep="-")
    )
    if len(frame) > len(shown):
        print(f"... and {len(frame) - len(shown):,} more rows: --json has them all.")


def _client(args: argparse.Namespace) -> AbstractContextManager[Any]:
    if args.scheduler is None:
        return nullcontext()
    from rfcube.cube.cluster import connect

    return connect(args.scheduler)


def _plan(args: argparse.Namespace) -> None:
    from rfcube.cube.filling import plan

    with _client(args) as client:
        planned = plan(args.study, args.store, client, workers=args.workers, device=args.device)
    _print_json(planned.summary()) if args.json else print(planned)


def _fill(args: argparse.Namespace) -> dict[str, Any]:
    """Run the study. Prints the plan and the table, or with --json returns them to be printed."""
    from rfcube.cube.filling import plan, run
    from rfcube.cube.summary import seed_means

    with _client(args) as client:
        planned = plan(args.study, args.store, client, workers=args.workers, device=args.device)
        if not args.json:
            print(planned, end="\n\n", flush=True)
        means = seed_means(run(planned, client, progress=True))
    if not args.json:
        _print_table(means)
    return {**planned.summary(), "table": _records(means) if args.json else None}


def _run(args: argparse.Namespace) -> None:
    figures = _fill(args)
    if args.json:
        _print_json(figures)


def _demo(args: argparse.Namespace) -> None:
    args.study, args.store = Path(args.folder).expanduser() / "demo.toml", None
    if not args.study.exists():  # the user may have edited it
        args.study.parent.mkdir(parents=True, exist_ok=True)
        args.study.write_bytes(Path(__file__).with_name("demo.toml").read_bytes())
    figures = _fill(args)
    from rfcube.views.report import write_report

    report = write_report(figures["store"], args.study.with_name("report.html"))
    if args.json:
        return _print_json({**figures, "report": str(report)})
    print(f"\nThe study is {args.study}: edit it, and pass it to `rfcube run`.")
    print(f"The report is {report}")


def _info(args: argparse.Namespace) -> None:
    from rfcube.cube.summary import describe

    info = describe(args.store)
    if args.json:
        return _print_json(info)

    def listing(settings: dict[str, Any]) -> str:
        return ", ".join(f"{key} {value}" for key, value in settings.items())

    print(f"{info['store']} (format {info['format']})")
    for dim, labels in info["labels"].items():
        shown = labels if len(labels) <= 12 else [*labels[:8], "...", *labels[-3:]]
        print(f"  {dim:<8}{len(labels):>6}: {', '.join(map(str, shown))}")
    for name, cells in {"regret": info["cells"], **info["measures"]}.items():
        print(f"Cells of {name}: " + ", ".join(f"{n:,} {status}" for status, n in cells.items()))
    if info["damaged_chunks"]:
        print(f"Damaged chunks: {info['damaged_chunks']:,}. Run the study again to recompute them.")
    for label, recipe in info["recipes"].items():
        print(f"Dataset {label}: {listing({**recipe.get('source', {}), **recipe['settings']})}")
    for versions in info["versions"]:
        print(f"Filled with {listing(versions)}")
    for failure in info["failures"][:_ROWS_SHOWN]:
        cause = failure.pop("cause")
        print(f"Failed: {listing(failure)}: {cause}")


def _export(args: argparse.Namespace) -> None:
    from rfcube.cube.export import export

    print(f"Wrote {export(args.store, args.output):,} cells to {args.output}")


def _check(args: argparse.Namespace) -> None:
    from rfcube.cube.opening import open_sound
    from rfcube.inference.regimes import check_regimes
    from rfcube.inference.verdicts import tally

    rows = check_regimes(open_sound(args.store), args.tolerance)
    if args.json:
        return _print_json(_records(rows))
    print(tally(rows).to_string(index=False), end="\n\n")
    if not args.all:
        rows = rows[rows["verdict"] == "disagrees"].drop(columns="reason")
        print(f"{len(rows):,} rows disagree. Pass --all to see every row.")
    if len(rows):
        _print_table(rows, limit=len(rows) if args.all else _ROWS_SHOWN)


def _exponents(args: argparse.Namespace) -> None:
    from rfcube.cube.opening import open_sound
    from rfcube.inference.law_fit import compare_exponents

    rows = compare_exponents(open_sound(args.store))
    _print_json(_records(rows)) if args.json else _print_table(rows)


def _report(args: argparse.Namespace) -> None:
    from rfcube.views.report import write_report

    print(f"Wrote the report to {write_report(args.store, args.output)}")


def _explore(args: argparse.Namespace) -> None:
    from rfcube.views.explorer import serve

    with suppress(KeyboardInterrupt):
        serve(args.store, args.port, not args.no_browser)


def _predict(args: argparse.Namespace) -> None:
    from rfcube.prediction import predict

    figures = predict(
        _read_corpus(args) if args.files else None,
        d=args.d or "all",
        N=args.N and (args.N[0] if len(args.N) == 1 else args.N),
        **{key: vars(args)[key] for key in ("relative_regret", "n", "alpha", "A", "verify")},
    )
    if args.json:
        return _print_json({key: x if key == "law" else x.tolist() for key, x in figures.items()})
    print(f"By {figures.pop('law')}:")
    for row in [
        figures,
        *zip(*(values.ravel().tolist() for values in figures.values()), strict=True),
    ]:
        cells = (f"{x:.6g}" if isinstance(x, float) else str(x) for x in row)
        print(
            "".join(x.rjust(max(12, len(key) + 2)) for x, key in zip(cells, figures, strict=True))
        )


def _vocabulary(text: str) -> float | None:
    return None if text.lower() == "all" else float(text)


def _read_corpus(args: argparse.Namespace) -> Any:
    from rfcube.data.reading import read_corpus

    settings = {
        key: vars(args)[key]
        for key in ("context", "field", "encoding", "dtype", "eos_id", "workers")
    }
    return read_corpus(args.files, args.tokenizer, args.d, **settings)


def _corpus(args: argparse.Namespace) -> None:
    figures = _read_corpus(args).summary(args.d and int(args.d))
    if args.json:
        return _print_json({key: None if x != x else x for key, x in figures.items()})
    lines = [
        "Tokens:         {tokens:,}, with one <eos> a record",
        "Words:          {types:,}",
        "Distinct pairs: {distinct_pairs:,} at d = {d:,}",
        "alpha:          {alpha:.4f}",
        "A:              {collision:.6g} at d = {d:,}",
        "Zipf's fit:     cumulative shares differ by at most {zipf_distance:.1%}; "
        "divergence {zipf_bits:.3f} bits",
    ]
    print("\n".join(lines).format_map(figures))
    if figures["null_records"]:
        print(f"Skipped:        {figures['null_records']:,} records whose text is null")
    if figures["passed_over"]:
        print(f"Not read:       {', '.join(figures['passed_over'])}")


def _add_corpus_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tokenizer",
        default="whitespace",
        help="whitespace (default), characters, bpe:SIZE, a tokenizer.json or a Hub model",
    )
    parser.add_argument("--context", type=int, default=1, help="words in a context")
    parser.add_argument("--field", default="text", help="the key or column with the text")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--dtype", help="of the token ids in a .bin file, such as uint16")
    parser.add_argument("--eos-id", type=int, help="the token id that ends a record")
    parser.add_argument("--workers", type=int, metavar="K", help="cores to use; default: all")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rfcube", description="Measure the regret of a random-features bigram model."
    )
    parser.add_argument("--version", action="version", version=f"rfcube {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(action: Callable[..., None], text: str, figures: bool = True) -> Any:
        sub = commands.add_parser(action.__name__[1:], help=text, description=text)
        sub.set_defaults(action=action)
        if figures:
            sub.add_argument("--json", action="store_true", help="print the figures as JSON")
        return sub

    demo = command(_demo, "fill a small synthetic cube and show it beside the laws")
    demo.add_argument("folder", nargs="?", default="rfcube-demo", help="default: %(default)s")
    plan = command(_plan, "check a study, and show its fibres, time and memory")
    run = command(_run, "compute the cells of a study that its cube lacks")
    for sub in (plan, run):
        sub.add_argument("study", help="a TOML study file")
        sub.add_argument("--store", help="the cube's folder, in place of the study's")
    for sub in (demo, plan, run):
        where = sub.add_mutually_exclusive_group()
        where.add_argument("--workers", type=int, metavar="K", help="cores to use; default: all")
        where.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
        sub.add_argument("--device", type=str.lower, choices=["auto", "cpu", "gpu"], default="auto")
    info = command(_info, "show a cube's labels, progress, recipes and failures")
    export = command(_export, "write a cube's filled cells as a table", figures=False)
    export.add_argument("-o", "--output", required=True, help="a .csv or .parquet file")
    check = command(_check, "test each prediction against a cube")
    check.add_argument("--tolerance", type=float, default=0.05, help="default: %(default)s")
    check.add_argument("--all", action="store_true", help="show every row")
    exponents = command(_exponents, "fit the exponent along N in three ways")
    report = command(
        _report, "write findings, verdicts and figures as one HTML file", figures=False
    )
    report.add_argument("-o", "--output", default="report.html", help="default: %(default)s")
    explore = command(_explore, "explore a cube in a browser, served on loopback", figures=False)
    explore.add_argument("--port", type=int, default=0, help="default: any free one")
    explore.add_argument("--no-browser", action="store_true", help="only print the address")
    for sub in (info, export, check, exponents, report, explore):
        sub.add_argument("store", help="the cube's folder")
    corpus = command(_corpus, "count a corpus, and show its sizes, alpha and A")
    corpus.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs")
    predict = command(_predict, "give the regret at some widths, or the width for a regret, by law")
    predict.add_argument(
        "files", nargs="*", metavar="FILE", help="a corpus; or give --n and --alpha"
    )
    goal = predict.add_mutually_exclusive_group(required=True)
    goal.add_argument("--N", type=float, nargs="+", help="widths")
    goal.add_argument("--relative-regret", type=float, metavar="R", help="regret over baseline")
    for name, text in (("n", "pairs"), ("alpha", "Zipf exponent"), ("A", "collision probability")):
        predict.add_argument(f"--{name}", type=float, help=f"{text}, with no corpus")
    predict.add_argument("--verify", action="store_true", help="also fit, and show both")
    for sub in (corpus, predict):
        sub.add_argument("--d", type=_vocabulary, help="vocabulary size; default: all")
        _add_corpus_options(sub)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels, in an ASCII locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's Ctrl-C
    try:
        args.action(args)
    except BrokenPipeError:  # as in `rfcube info STORE | head`
        sys.stdout = io.StringIO()
        return 141
    except (RfcubeError, OSError) as error:
        print(f"rfcube: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rfcube: interrupted; what was finished is kept", file=sys.stderr)
        return 130
    return 0
