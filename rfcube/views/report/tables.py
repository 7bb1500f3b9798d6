"""The report's tables of verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfcube.inference.meanings import MEANINGS
from rfcube.inference.verdicts import VERDICTS
from rfcube.views.report.results import Results, median
from rfcube.views.words import BLANK, capital, interval, label, number, percent, setting

_VERDICTS = tuple(map(capital, VERDICTS))
_EVERY_ROW = "rfcube check --all"
Entry = int | str | tuple[str, str]  # a count, words, or words with the name that code uses


@dataclass(frozen=True)
class Table:
    """If there are `total` such rows in all, the page counts the rest and names their `command`."""

    head: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    total: int = 0
    noun: str = "row"
    command: str = ""


def _named(results: Results, prediction: str) -> Entry:
    return results.names.titles.get(prediction, ""), prediction


def _middle_and_most(ordered: np.ndarray, text: Any) -> str:
    return f"{text(median(ordered))}\xa0/ {text(ordered[-1])}" if len(ordered) else BLANK


def law_table(results: Results) -> Table:
    """Each law of each measure that the dataset has."""
    rows: list[list[Entry]] = []
    for measure, means in results.means.items():
        for law in results.names.laws_of(measure):
            row: list[Entry] = [_named(results, law), results.names.variables[measure].title]
            if score := results.scores.get(law):
                row += [*score.counts.values(), len(means) - sum(score.counts.values())]
                row += [_middle_and_most(score.gaps, percent), _middle_and_most(score.seeds, label)]
            else:
                row += [0] * len(VERDICTS) + [len(means), BLANK, BLANK]
            rows.append(row)
    head = (
        "Law",
        "Predicts",
        *_VERDICTS,
        "No value",
        "Gap, median / most",
        "Seeds to decide half / all",
    )
    return Table(head, rows)


def prediction_table(results: Results) -> Table:
    """The predictions that are no law of the cube."""
    rows: list[list[Entry]] = [
        [(meaning, name), *score.counts.values(), _middle_and_most(score.seeds, label)]
        for name, meaning in MEANINGS.items()
        if (score := results.scores.get(name))
    ]
    return Table(("Prediction", *_VERDICTS, "Seeds to decide half / all"), rows)


def reason_table(results: Results, most: int) -> Table:
    """Why tests are undecided or out of range, from the commonest cause."""
    groups = results.verdicts[results.verdicts["reason"] != ""].groupby(["verdict", "reason"])
    names, titles = (
        results.verdicts["prediction"][results.verdicts["reason"] != ""].to_numpy(),
        results.names.titles,
    )
    causes = sorted(groups.indices.items(), key=lambda cause: -len(cause[1]))
    rows: list[list[Entry]] = [
        [*cause, len(at), ", ".join(titles.get(x, x) for x in dict.fromkeys(names[at]))]
        for cause, at in causes[:most]
    ]
    return Table(
        ("Verdict", "Reason", "Tests", "Predictions"), rows, len(causes), "reason", _EVERY_ROW
    )


def disagreement_table(results: Results, most: int) -> Table:
    """From the largest gap."""
    found = results.verdicts[results.verdicts["verdict"] == "disagrees"]
    rows: list[list[Entry]] = [
        [
            _named(results, x["prediction"]),
            "; ".join(filter(None, [setting(results.names.axes, x), x["detail"]])),
            interval(x["measured"], x["low"], x["high"], 4),
            number(x["predicted"], 4),
            percent(x["gap"]) if x["predicted"] else BLANK,
        ]
        for x in found.sort_values("gap", key=lambda gaps: -gaps.abs())[:most].to_dict("records")
    ]
    head = "Prediction", "Setting", "Measured", "Predicted", "Gap"
    return Table(head, rows, len(found), "row", _EVERY_ROW)
