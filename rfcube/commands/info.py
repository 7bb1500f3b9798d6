"""The command that says what a cube holds."""

import argparse
from typing import Any

from rfcube.commands.arguments import add_for_store
from rfcube.commands.printing import ROWS_SHOWN, print_diverged, print_json


def info(args: argparse.Namespace) -> None:
    from rfcube.store.facts import facts_of

    facts = facts_of(args.store)
    if args.json:
        return print_json(facts)

    def listing(settings: dict[str, Any]) -> str:
        return ", ".join(f"{key} {value}" for key, value in settings.items())

    print(f"{facts['store']} (format {facts['format']})")
    for dim, labels in facts["labels"].items():
        shown = labels if len(labels) <= 12 else [*labels[:8], "...", *labels[-3:]]
        print(f"  {dim:<8}{len(labels):>6}: {', '.join(map(str, shown))}")
    for name, cells in {"regret": facts["cells"], **facts["measures"]}.items():
        print(f"Cells of {name}: " + ", ".join(f"{n:,} {status}" for status, n in cells.items()))
    print_diverged(facts["diverged"])
    if damaged := facts["damaged_files"]:
        print(f"Damaged files: {len(damaged):,}. Run the study again to repair the cube.")
        print("\n".join(f"  {key} {problem}" for key, problem in damaged.items()))
    for label, recipe in facts["recipes"].items():
        print(f"Dataset {label}: {listing({**recipe.get('source', {}), **recipe['settings']})}")
    for versions in facts["versions"]:
        print(f"Filled with {listing(versions)}")
    for failure in facts["failures"][:ROWS_SHOWN]:
        cause = failure.pop("cause")
        print(f"Failed: {listing(failure)}: {cause}")


def add_commands(commands: Any) -> None:
    add_for_store(commands, info, "show a cube's labels, progress, recipes and failures")
