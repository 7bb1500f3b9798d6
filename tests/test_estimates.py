"""Which estimate leads, in Python and the command."""

import json

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from studies import study

import rfcube
from rfcube.cli import main


@pytest.fixture(scope="module")
def cube(client, tmp_path_factory):
    sweep = {"d": 500, "n": 1e12, "N": [16, 32, 64, 128, 256], "alpha": [0.75, 1.5]}
    store = tmp_path_factory.mktemp("estimates") / "cube.zarr"
    return rfcube.fill(study(sweep, seeds=6), store, client, progress=False)


def test_on_zipf_data_the_law_leads_and_each_fit_meets_its_like(cube):
    fits = rfcube.compare_exponents(cube)
    assert (fits.best.tolist(), fits.note.tolist()) == (["law"] * 2, [""] * 2)
    assert_allclose([fits.estimate, fits.expected], [[0.75, 1.5]] * 2, atol=0.02)
    assert_allclose(fits.slope, fits.slope_expected, atol=0.02)
    assert_allclose(fits.offset, fits.offset_expected, atol=0.06)
    assert set(fits.slope_form) == set(fits.offset_form) == {"fails"}


def test_a_further_dimension_makes_rows_and_each_gets_the_form_that_holds(cube):
    one = cube.sel(alpha=[1.5]).compute()
    noise = one.regret / one.regret.mean("seed")
    regrets = {
        "a zipf": one.regret,
        "b doubled": 2 * one.regret,  # the law fits it, but with an A that is not the data's
        "c power": noise * one.N**-0.3,
        "d floor": noise * (8 / one.N + 0.05),
    }
    both = xr.concat([one.assign(regret=x) for x in regrets.values()], "variant", data_vars="all")
    both = both.assign_coords(variant=list(regrets))
    fits = rfcube.compare_exponents(both)
    assert fits.variant.tolist() == list(regrets)
    assert fits.best.tolist() == ["law", "none", "slope", "offset"]
    assert_allclose(fits.estimate, [1.5, np.nan, 0.3, 1], atol=0.02)
    assert "at the data's own α and A" in fits.note[1]
    assert fits.seeds.tolist() == [6] * 4
    assert_allclose(rfcube.fit_law(both).A.squeeze()[:2], [0.1, 0.2], rtol=0.05)


def test_a_width_that_two_ratios_share_counts_once(cube):
    along = cube.rf.along(gamma=[0.032, 0.0321, 0.064, 0.128, 0.256, 0.512])
    assert rfcube.compare_exponents(along).equals(rfcube.compare_exponents(cube))


def test_the_command_sets_alpha_beside_alpha(cube, capsys):
    assert main(["exponents", cube.encoding["source"], "--json"]) == 0
    row = json.loads(capsys.readouterr().out)[0]
    assert main(["exponents", cube.encoding["source"]]) == 0
    lines = capsys.readouterr().out.splitlines()
    interval = "{estimate:.3f} [{estimate_low:.3f}, {estimate_high:.3f}]".format(**row)
    assert " ".join(lines[3].split()).endswith(f"α, through the law {interval} 0.750")
    assert "no decaying power law" in "".join(lines)


def test_no_form_holds_for_real_text(wikitext_file, fill):
    files = str(wikitext_file.with_name("wiki.valid.tokens"))
    datasets = {"words": {"files": files}, "letters": {"files": files, "tokenizer": "characters"}}
    sweep = {"alpha": None, "n": "all"}
    cube = fill(
        sweep | {"dataset": "letters", "d": "all", "N": [4, 8, 16, 32, 64]},
        sweep | {"dataset": "words", "d": 2000, "N": [8, 32, 128, 256, 512]},
        datasets=datasets,
        seeds=6,
    )
    fits = rfcube.compare_exponents(cube)
    assert (fits.best.tolist(), fits.law_form.tolist()) == (["none"] * 2, ["fails"] * 2)
    assert fits.estimate.isna().all()
    letters = rfcube.fit_law(cube.rf.sel(dataset="letters")).compute()
    assert (letters.form.item(), "misses" in letters.note.item()) == ("fails", True)
