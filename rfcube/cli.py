"""The `rfcube` command: arguments in, text out. Each command imports what it needs."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from rfcube import __version__
from rfcube.errors import RfcubeError

_ROWS_SHOWN = 60


def _print_json(figures: Any) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False))


def _records(frame: Any) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _print_table(frame: Any) -> None:
    formats = {"alpha": "{:g}".format, "stderr": "{:.1e}".format}
    shown = frame.head(_ROWS_SHOWN)
    print(
        shown.to_string(index=False, float_format="{:.4g}".format, formatters=formats, na_rep="-")
    )
    if len(frame) > len(shown):
        print(f"... and {len(frame) - len(shown):,} more rows: use --json, or `rfcube export`.")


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


def _run(args: argparse.Namespace) -> None:
    from rfcube.cube.filling import plan, run
    from rfcube.cube.summary import seed_means

    with _client(args) as client:
        planned = plan(args.study, args.store, client, workers=args.workers, device=args.device)
        if not args.json:
            print(planned, end="\n\n", flush=True)
        means = seed_means(run(planned, client, progress=True))
    _print_json({**planned.summary(), "table": _records(means)}) if args.json else _print_table(
        means
    )


def _demo(args: argparse.Namespace) -> None:
    args.study, args.store = Path(args.folder).expanduser() / "demo.toml", None
    if not args.study.exists():  # the user may have edited it
        args.study.parent.mkdir(parents=True, exist_ok=True)
        args.study.write_bytes(Path(__file__).with_name("demo.toml").read_bytes())
    _run(args)
    if not args.json:
        print(f"\nThe study is {args.study}. Edit it, and pass it to `rfcube run`.")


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
    print("Cells: " + ", ".join(f"{count:,} {name}" for name, count in info["cells"].items()))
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


def _read_corpus(args: argparse.Namespace) -> Any:
    from rfcube.data.reading import read_corpus

    settings = {key: vars(args)[key] for key in ("field", "encoding", "dtype", "eos_id", "workers")}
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
    for sub in (info, export):
        sub.add_argument("store", help="the cube's folder")
    corpus = command(_corpus, "count a corpus, and show its sizes, alpha and A")
    corpus.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs")
    corpus.add_argument("--d", type=float, help="count pairs at this vocabulary size; default: all")
    _add_corpus_options(corpus)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels, in an ASCII locale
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
