"""The `rfcube` command: how it starts and how it ends."""

import argparse
import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence

from rfcube import __version__
from rfcube.commands import corpus, exponents, exporting, info, predict, reading, sharing, studies
from rfcube.errors import RfcubeError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rfcube", description="Measure the regret of a random-features bigram model."
    )
    parser.add_argument("--version", action="version", version=f"rfcube {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in (studies, info, reading, exporting, sharing, exponents, corpus, predict):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels, in an ASCII locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's Ctrl-C
    gc.set_threshold(50_000)  # loading the libraries makes many objects and little garbage
    atexit.register(gc.freeze)  # nor is it worth going through them at the end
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
