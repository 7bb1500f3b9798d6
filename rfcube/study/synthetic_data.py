"""Synthetic datasets: Zipf's law, or a user's own marginal, collision profile or generator."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfcube.data.synthetic import Rows
from rfcube.errors import RfcubeError
from rfcube.schema import Point
from rfcube.study.functions import NamedFunction, named_function
from rfcube.study.generator_sampler import GeneratedSampler
from rfcube.study.marginal_samplers import MarginalSampler, ProfileSampler, SyntheticSampler
from rfcube.study.samplers import Data, DataRecipe, Sampler
from rfcube.study.sweeps import ALL, Sweep
from rfcube.usercode.loading import Loader, is_reference

KEYS = ("collision", "rows", "marginal", "generator")


@dataclass(frozen=True)
class SyntheticData(DataRecipe, Data):
    """It has nothing to read, so it is ready as it is."""

    _sampler: SyntheticSampler | GeneratedSampler
    _settings: Mapping[str, Any]
    _functions: Mapping[str, NamedFunction]

    @classmethod
    def parse(cls, settings: Mapping[str, Any], loader: Loader) -> SyntheticData:
        if "generator" in settings and (others := [k for k in KEYS[:3] if k in settings]):
            raise RfcubeError(f"'{others[0]}' cannot be set with a generator, which draws it all")
        collision = settings.get("collision")
        keys = [key for key in KEYS[2:] if key in settings]
        keys += ["collision"] * (callable(collision) or is_reference(collision))
        named = {key: named_function(key, settings[key], loader) for key in keys}
        codes = {key: x.code for key, x in named.items()}
        if "generator" in named:
            return cls(GeneratedSampler(named["generator"].function), codes, named)
        kind = Rows.of(settings.get("rows"), 1 if "collision" in named else collision)
        marginal = named["marginal"].function if "marginal" in named else None
        sampler = MarginalSampler(kind, marginal) if marginal else SyntheticSampler(kind)
        if "collision" in named:
            sampler = ProfileSampler(kind, marginal, named["collision"].function)
        A = kind.collision
        rows = {"rows": "zipf"} if A is None else {"rows": "sparse", "collision": A}
        return cls(sampler, rows | codes, named)

    def check(self, label: str, sweep: Sweep) -> None:
        if not sweep.alphas:
            raise RfcubeError(f"the key 'alpha' is missing, and '{label}' is synthetic")
        if ALL in sweep.d.fixed + sweep.n.fixed:
            raise RfcubeError(f"d or n can be 'all' only for a corpus, and '{label}' is synthetic")

    def ready(self, max_d: int | None, workers: int | None = None, test: bool = False) -> Data:
        return self

    def sampler(self, d: int) -> Sampler:
        return self._sampler

    def smaller(self, point: Point, contexts: int) -> tuple[Sampler, Point]:
        least = self._sampler.fewest_words(point.d)
        return self._sampler, point._replace(d=min(point.d, max(contexts, least)))

    def record(self, home: Path) -> dict[str, Any]:
        """The settings have every default written out."""
        own = self._functions.keys()
        breaks = ["zipf_marginal"] * bool(own & {"marginal", "generator"})
        breaks += ["constant_collision"] * bool(own & {"collision", "generator"})
        source = {key: x.source(home) for key, x in self._functions.items() if x.reference}
        return {"settings": dict(self._settings), "source": source, "breaks": breaks}
