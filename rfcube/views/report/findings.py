"""What a dataset is and what it shows, in plain words."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from rfcube.schema import ASSUMPTIONS
from rfcube.views.report.results import Results, median
from rfcube.views.words import counted, extent, joined, label, percent, span

_MOST_FILES = 3


def _files(paths: list[str]) -> str:
    names = [PurePath(path).name for path in paths]
    more = len(names) - _MOST_FILES
    return joined(names[:_MOST_FILES] + [counted(more, "more file")] * (more > 0))


def description(record: Mapping[str, Any], results: Results) -> Iterator[str]:
    """Where a dataset's pairs come from, and how it differs from the theory's."""
    source, breaks = record.get("source", {}), record.get("breaks", [])
    if "content" in record:
        yield f"Real text, from {_files(source['files'])}." if "files" in source else "Real text."
    else:
        yield "Synthetic pairs, drawn at random."
    if "test_files" in source:
        yield f"Test pairs come from {_files(source['test_files'])}."
    if (context := source.get("context", 1)) > 1:
        yield f"Each context is {context} words long, so there can be more than d of them."
    if breaks:
        assumed = ", or ".join(ASSUMPTIONS.get(key, key) for key in breaks)
        yield f"Laws that assume {assumed} do not apply to it."
    regrets = results.means.get("regret", pd.DataFrame())
    if "merged_share" in regrets and (regrets["merged_share"] > 0).any():
        shares = regrets.groupby("d")["merged_share"].mean()
        ends = shares.iloc[sorted({0, len(shares) - 1})]
        listed = joined(
            f"{percent(share)} of the pairs at d = {label(d)}" for d, share in ends.items()
        )
        yield f"Words too rare for the vocabulary share one class, which accounts for {listed}."


def extents(results: Results) -> Iterator[str]:
    """The labels that were measured, along each axis."""
    means = results.means.values()
    for name, axis in results.names.axes.items():
        if labels := [own[name] for own in means if name in own]:
            yield extent(axis, np.concatenate(labels))
    if means:
        yield f"seeds at a setting: {span(np.unique(np.concatenate([x['seeds'] for x in means])))}"


def single_seeds(results: Results) -> Iterator[str]:
    seeds = np.concatenate([[], *(own["seeds"] for own in results.means.values())])
    if (alone := (seeds == 1).sum()) == len(seeds) > 0:
        yield "With one seed there are no intervals, so no law can be confirmed or refuted."
    elif alone:
        yield f"Of its {len(seeds):,} means, {alone:,} come from one seed and have no interval."


def closest_law(results: Results, measure: str) -> Iterator[str]:
    """How near a measure's closest law comes; its verdicts; and the seeds that would decide."""
    laws, law = results.names.laws_of(measure), results.closest_law(measure)
    if not law or not len((score := results.scores[law]).gaps):
        yield "No law applies at these settings." if laws else "It has no law."
        return
    gaps, (agree, disagree, undecided, _) = score.gaps, score.counts.values()
    which = "The closest law" if len(laws) > 1 else "Its law"
    what = "its excess over the floor" if results.names.laws[law].floor else "it"
    typical = f", and typically {percent(median(gaps))}" * (len(gaps) > 2)
    yield (
        f"{which}, “{results.names.titles[law]}”, misses {what} by at most {percent(gaps[-1])}"
        f"{typical}, over {counted(len(gaps), 'setting')} in its range."
    )
    yield f"It agrees at {agree:,}, disagrees at {disagree:,} and is undecided at {undecided:,}."
    if len(seeds := score.seeds):
        those = "that" if undecided == 1 else "those"
        those = those if len(seeds) == undecided else f"the {len(seeds):,} of those with intervals"
        half, whole = label(median(seeds)), label(seeds[-1])
        yield (
            f"About {whole} seeds would decide {those}"
            + f"; {half} would decide half" * (half != whole)
            + "."
        )


def disagreements(results: Results) -> Iterator[str]:
    """Each prediction that disagrees anywhere."""
    titles = results.names.titles
    listed = [
        f"“{titles.get(name, name)}” ({count:,} of {len(score.gaps):,})"
        for name, score in results.scores.items()
        if (count := score.counts["disagrees"])
    ]
    if listed:
        yield f"These disagree at some settings in their range: {joined(listed)}."
