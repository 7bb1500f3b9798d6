"""Where the plan sends fibres when there is a GPU. The card here is only its figures."""

import numpy as np
import pytest
from studies import study

import rfcube
from rfcube.model.device import Device
from rfcube.run import fibres, hosts
from rfcube.run.planning import Plan
from rfcube.study.loading import load_study
from rfcube.study.request import Request

FAST, SLOW = (hosts.Card(None, "card", 2**36, rate) for rate in (5e13, 3e11))
WIDE = {"d": 50_000, "n": 1e9, "N": 8000}


STEPWISE = {"measures": "sgd_regret", "steps": 10**5, "rate": 0.1, "batch": 32}


def planned(sweep, card, tmp_path):
    host = hosts.Host((), (), 16, 16, 2**37, 2**33, card)
    return Plan(Request(load_study(study(sweep, seeds=64), tmp_path / "cube"), 1), [host], "auto")


@pytest.mark.parametrize(
    ("sweep", "card", "device"),
    [
        (WIDE, FAST, "GPU for 64 fibres"),
        (WIDE, SLOW, "CPU, since the GPU would be no faster"),
        (WIDE, FAST._replace(memory=2**30), "CPU, since the GPU would be no faster or has too"),
        ({"d": 1e6, "n": 1e9, "N": 64}, FAST, "CPU, since the GPU would be no faster"),
        ({"d": 2000, "n": 1e6, "N": 256, **STEPWISE}, FAST, "CPU, since the GPU would be no"),
        (WIDE, hosts.Card("CuPy cannot compute (no cuBLAS)"), "CPU, since CuPy cannot compute"),
    ],
)
def test_a_gpu_never_makes_a_study_slower(sweep, card, device, tmp_path):
    plan, without = (planned(sweep, x, tmp_path) for x in (card, hosts.Card("none")))
    assert f"Device: {device}" in str(plan)
    assert plan.summary()["seconds"] <= without.summary()["seconds"]


def test_a_card_is_priced_with_its_own_tiles_and_precision(tmp_path):
    sweep = {"d": 50_257, "n": 1e9, "N": 16_384}
    (double,), (single,) = (
        planned(sweep, FAST._replace(favours_single=x), tmp_path).jobs for x in (False, True)
    )
    x, factor, block = 8 * 16_384 * np.array([50_257, 16_384 / 2, 8192])
    assert double.on_card.memory > x + factor + 2 * block
    assert x / 3 < double.on_card.memory - single.on_card.memory < x / 2


def test_a_full_card_falls_back_to_the_cpu_unless_it_was_asked_for(tmp_path, monkeypatch):
    class OutOfMemoryError(MemoryError):
        pass

    class Full(Device):
        def to_host(self, array):
            raise OutOfMemoryError

    monkeypatch.setattr(fibres, "select_device", lambda on, _: Device() if on == "cpu" else Full())
    plan = rfcube.plan(study({"d": 2000, "n": 1e7, "N": 200}), tmp_path / "cube")
    task = plan.jobs, list(plan.request.makers.values())
    assert [fibres.compute(*task, on, 1)[0].done["regret"].all() for on in ("auto", "gpu")] == [
        1,
        0,
    ]
