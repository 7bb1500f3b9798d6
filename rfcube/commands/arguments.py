"""The arguments that commands share."""

import argparse
from collections.abc import Callable
from typing import Any

type Action = Callable[[argparse.Namespace], None]


def add(commands: Any, action: Action, text: str, figures: bool = True) -> argparse.ArgumentParser:
    """Add the command that is named as `action` is. One that prints figures takes --json."""
    parser = commands.add_parser(action.__name__, help=text, description=text)
    parser.set_defaults(action=action)
    if figures:
        parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    return parser


def add_for_store(
    commands: Any, action: Action, text: str, figures: bool = True
) -> argparse.ArgumentParser:
    """`add`, for a command that reads a cube."""
    parser = add(commands, action, text, figures)
    parser.add_argument("store", help="the cube's folder; to read it, also its .zip or .nc")
    return parser
