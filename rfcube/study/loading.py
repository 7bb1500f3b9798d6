"""A study, read from a TOML file or a mapping and checked before any work."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfcube.errors import RfcubeError, nearest
from rfcube.limits import MAX_CELLS
from rfcube.measures.parameters import KNOWN_AXES
from rfcube.study.measure_finder import MeasureFinder
from rfcube.study.recipes import BUILT_IN, Recipe, parse_recipe
from rfcube.study.settings import BACKSLASH, check_label, keyed, listed, located, location
from rfcube.study.sweeps import Sweep, asked_measures, axis_keys, axis_labels
from rfcube.usercode.loading import Loader

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Study:
    store: str
    recipes: dict[str, Recipe]  # of the datasets that the sweeps use
    sweeps: list[Sweep]
    references: dict[str, str]  # of the measures that it names by file or module
    notes: list[str]  # on what it sets but does not use


def load_study(study: PathLike | Mapping[str, Any], store: PathLike | None = None) -> Study:
    """Read a study. `store`, taken from the working folder, overrides the study's own."""
    override = {} if store is None else {"store": location("store", store, Path.cwd())}
    if isinstance(study, Mapping):
        return _parse({**study, **override}, Path.cwd())
    path = Path(study).expanduser()
    with located(str(path)):
        settings = {"store": f"{path.stem}.zarr", **_read(path), **override}
        return _parse(settings, path.absolute().parent)


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
        repr(settings)  # as a message may quote any value
    except OSError as error:
        raise RfcubeError(f"cannot read the study: {error.strerror}") from None
    except UnicodeError:
        raise RfcubeError("a study must be saved as UTF-8, and this file is not") from None
    except tomllib.TOMLDecodeError as error:
        lines = [text.split("\n")[int(x) - 1] for x in re.findall(r"at line (\d+)", str(error))]
        cause = f"; {BACKSLASH}" * ("\\" in "".join(lines or text))
        quoted = "".join(f" in {x[:200]!r}" for x in lines)  # which shows a no-break space too
        raise RfcubeError(f"not valid TOML: {error}{quoted}{cause}") from None
    except ValueError, RecursionError:
        raise RfcubeError("a number is far too long, or brackets are nested too deep") from None
    return settings


def _unused(settings: Mapping[str, Any], sweeps: list[Sweep]) -> list[str]:
    """Notes on settings that have no effect. A recipe that was meant for a built-in is refused."""
    labels = {label for sweep in sweeps for label in sweep.datasets}
    axes = {axis for sweep in sweeps for own in sweep.measures.values() for axis in own}
    keys, tables = [x for x in KNOWN_AXES if x in settings], settings.get("datasets", {})
    for key in keys:
        axis_labels(KNOWN_AXES[key], settings[key])
    for label in (spare := [x for x in tables if x not in labels]):
        if (
            meant := re.sub("[ _]", "-", label.lower())
        ) in BUILT_IN.keys() & labels - tables.keys():
            raise RfcubeError(f"no sweep uses [datasets.{label}]; did you mean [datasets.{meant}]?")
    notes = [f"'{x}' is set, but no measure has that axis." for x in keys if x not in axes]
    return notes + [f"No sweep uses these recipes: {', '.join(spare)}."] * bool(spare)


def _parse(settings: Mapping[str, Any], folder: Path) -> Study:
    finder, own = MeasureFinder(loader := Loader(folder)), ("store", "datasets", "sweep", "seeds")
    tables = [x for x in listed("sweep", settings.get("sweep")) if isinstance(x, Mapping)]
    named = []
    for number, table in enumerate([settings, *tables]):
        with located(f"sweep {number}") if number else nullcontext():
            named += asked_measures(table, finder)
    keyed(settings, (*own, "measures", *axis_keys(named)), required=("sweep", "store"))
    datasets = settings.get("datasets", {})
    if not isinstance(datasets, Mapping):
        raise RfcubeError("datasets must hold a table for each label, as in [datasets.my-text]")
    recipes = {}
    for label, recipe in {**{name: {} for name in BUILT_IN}, **datasets}.items():
        check_label(label)
        with located(f"datasets.{label}"):
            recipes[label] = parse_recipe(recipe, loader, BUILT_IN.get(label))
    sweeps, cells = [], 0
    for number, sweep in enumerate(listed("sweep", settings["sweep"]), 1):
        with located(f"sweep {number}"):
            sweeps.append(Sweep.parse(sweep, settings, finder))
            for label in sweeps[-1].datasets:
                if label not in recipes:
                    raise RfcubeError(
                        f"dataset '{label}' is not defined; {nearest(label, recipes)}"
                    )
                recipes[label].data.check(label, sweeps[-1])
                if (cells := cells + sweeps[-1].cells(recipes[label].data.is_bigram)) > MAX_CELLS:
                    raise RfcubeError(f"the study asks for more than {MAX_CELLS:,} cells; split it")
    used = {label: recipes[label] for sweep in sweeps for label in sweep.datasets}
    store = location("store", settings["store"], folder)
    return Study(store, used, sweeps, finder.references, _unused(settings, sweeps))
