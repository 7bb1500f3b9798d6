"""What the plan expects of users' own functions, and what a run sends to the workers."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from studies import study

import rfcube
from rfcube.run import dispatch, fibres

WIDE = {"d": 6000, "n": 1e7, "N": 200}


def relu(d, N, rng):
    hidden = np.maximum(rng.standard_normal((d, 8 * N)), 0)
    return hidden.reshape(d, 8, N).sum(axis=1)


def one_hot(d, N, rng):
    return sparse.csr_array((np.ones(d), (np.arange(d), rng.integers(N, size=d))), (d, N))


def job_of(sweep, embedding):
    plan = rfcube.plan(study(sweep, datasets={"zipf": {"embedding": embedding}}, seeds=1), "x")
    return *plan.jobs, *plan.request.makers.values()


def test_the_temporaries_of_a_user_s_embedding_are_planned_for():
    job, maker = job_of(WIDE, relu)
    tracemalloc.start()
    (result,) = fibres.compute([job], [maker], "cpu", 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.done["regret"].all()
    assert 8 * 6000 * 1600 < peak < job.price.memory < 3 * peak


def test_a_user_s_one_hot_embedding_is_priced_as_hashing_is():
    sweep = {"d": 10**5, "n": 1e7, "N": 30_000}
    own, built_in = (job_of(sweep, x)[0].price.memory for x in (one_hot, "hashing"))
    assert built_in < own < 1.2 * built_in < 1e9


@pytest.mark.parametrize("user", ["measure", "marginal", "embedding"])
def test_a_function_s_large_arrays_are_sent_once(fill, monkeypatch, user):
    table = np.random.default_rng(0).random((60, 2000))

    def looked_up(fibre, widths):
        return table[0, widths]

    settings = {
        "measure": {"measures": looked_up},
        "marginal": {"datasets": {"zipf": {"marginal": lambda d, alpha: table[:d, 0]}}},
        "embedding": {"datasets": {"zipf": {"embedding": lambda d, N: table[:d, :N]}}},
    }[user]
    sent, send = [], dispatch.Dispatcher._send

    def watched(self, *call, **options):
        sent.append(sum(len(x) if type(x) is bytes else getattr(x, "nbytes", 0) for x in call))
        return send(self, *call, **options)

    monkeypatch.setattr(dispatch.Dispatcher, "_send", watched)
    cube = fill({"d": [50, 60]}, seeds=6, **settings)
    assert len(sent) > 6
    assert table.nbytes < sum(sent) < 1.5 * table.nbytes
    if user == "measure":
        assert_allclose(cube.looked_up.sel(d=60, seed=5).squeeze(), table[0, [4, 16]])


def test_a_reason_to_skip_is_given_once():
    @rfcube.fitter(skip=lambda effort: "it needs more" if effort < 3 else None)
    def fussy(fibre, N, effort):
        return np.zeros((N, fibre.d))

    asked = study(measures=[fussy.regret, fussy.accuracy], effort=[1, 2, 3], k=[1, 2])
    plan = rfcube.plan(asked, "x").summary()
    assert [x for x in plan["notes"] if "empty" in x] == [
        "The measures of fussy are left empty at effort = 1 and 1 more: it needs more."
    ]
    assert plan["cells"] == 2 * 2 * (1 + 1 + 2)
