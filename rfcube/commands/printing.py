"""Figures as text or as JSON."""

import json
from typing import Any

ROWS_SHOWN = 60


def print_json(figures: Any) -> None:
    """JSON has no such numbers, so NaN is null, and infinities are "Infinity" and "-Infinity"."""
    valid = json.loads(json.dumps(figures), parse_constant=lambda x: None if x == "NaN" else x)
    print(json.dumps(valid, indent=2))


def print_diverged(cells: dict[str, int]) -> None:
    for name, count in cells.items():
        print(f"Diverged, and stored as infinite: {count:,} of the done cells of {name}")


def records(frame: Any) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def print_table(frame: Any, limit: int = ROWS_SHOWN) -> None:
    formats = {"alpha": "{:g}".format, "stderr": "{:.1e}".format}
    shown = frame.head(limit)
    whole = [name for name in shown if shown[name].dtype == "Int64"]  # pandas prints <NA> in these
    shown = shown.astype(dict.fromkeys(whole, "string")).fillna(dict.fromkeys(whole, "-"))
    print(
        shown.to_string(index=False, float_format="{:.4g}".format, formatters=formats, na_rep="-")
    )
    if len(frame) > len(shown):
        print(f"... and {len(frame) - len(shown):,} more rows: --json has them all.")
