"""The `rfcube` command: its arguments, and how it ends."""

import argparse
import io
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rfcube import __version__, commands
from rfcube.errors import RfcubeError


def _vocabulary(text: str) -> float | None:
    return None if text.lower() == "all" else float(text)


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
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(action: Callable[..., None], text: str, figures: bool = True) -> Any:
        sub = subparsers.add_parser(action.__name__, help=text, description=text)
        sub.set_defaults(action=action)
        if figures:
            sub.add_argument("--json", action="store_true", help="print the figures as JSON")
        return sub

    demo = command(commands.demo, "fill a small synthetic cube and show it beside the laws")
    demo.add_argument("folder", nargs="?", default="rfcube-demo", help="default: %(default)s")
    plan = command(commands.plan, "check a study, and show its fibres, time and memory")
    run = command(commands.run, "compute the cells of a study that its cube lacks")
    for sub in (plan, run):
        sub.add_argument("study", help="a TOML study file")
        sub.add_argument("--store", help="the cube's folder, in place of the study's")
    for sub in (demo, plan, run):
        where = sub.add_mutually_exclusive_group()
        where.add_argument("--workers", type=int, metavar="K", help="cores to use; default: all")
        where.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")
        sub.add_argument("--device", type=str.lower, choices=["auto", "cpu", "gpu"], default="auto")
    info = command(commands.info, "show a cube's labels, progress, recipes and failures")
    export = command(commands.export, "write a cube's filled cells as a table", figures=False)
    export.add_argument("-o", "--output", required=True, help="a .csv or .parquet file")
    check = command(commands.check, "test each prediction against a cube")
    check.add_argument("--tolerance", type=float, default=0.05, help="default: %(default)s")
    check.add_argument("--all", action="store_true", help="show every row")
    exponents = command(commands.exponents, "fit the exponent along N in three ways")
    report = command(
        commands.report, "write findings, verdicts and figures as one HTML file", figures=False
    )
    report.add_argument("-o", "--output", default="report.html", help="default: %(default)s")
    explore = command(
        commands.explore, "explore a cube in a browser, served on loopback", figures=False
    )
    explore.add_argument("--port", type=int, default=0, help="default: any free one")
    explore.add_argument("--no-browser", action="store_true", help="only print the address")
    for sub in (info, export, check, exponents, report, explore):
        sub.add_argument("store", help="the cube's folder")
    corpus = command(commands.corpus, "count a corpus, and show its sizes, alpha and A")
    corpus.add_argument("files", nargs="+", metavar="FILE", help="files, folders or globs")
    predict = command(
        commands.predict, "give the regret at some widths, or the width for a regret, by law"
    )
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
    except MemoryError as error:
        print(f"rfcube: out of memory. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rfcube: interrupted; what was finished is kept", file=sys.stderr)
        return 130
    return 0
