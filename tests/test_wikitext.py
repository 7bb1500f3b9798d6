"""Reference values on WikiText-2, from an independent implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rfcube
from rfcube import laws
from rfcube.counts import Contexts

# d: Â, baseline, and for each N: mean regret, its spread, law_context, law_counts, law_zipf
REFERENCE = {
    4096: (
        0.0942099,
        0.0959107,
        {
            16: (0.0788, 0.018, 0.0789473, 0.0717998, 0.0775802),
            256: (0.0468, 0.010, 0.0467918, 0.0381511, 0.0438943),
            2048: (0.01704, 0.010, 0.0170846, 0.0127819, 0.0131553),
        },
    ),
    33278: (
        0.0826276,
        0.0960572,
        {
            16: (0.0902, 0.008, 0.0901634, 0.0867885, 0.0854831),
            256: (0.0724, 0.004, 0.0723208, 0.0615780, 0.0626643),
            4096: (0.04399, 0.002, 0.0440437, 0.0343841, 0.0357549),
        },
    ),
}


def test_the_corpus(wikitext):
    assert (wikitext.tokens, wikitext.types) == (2_088_628, 33_278)
    assert wikitext.counts(33_278).nnz == 619_592
    assert round(wikitext.alpha, 4) == 1.0218
    assert round(wikitext.counts(4096).sum(axis=1)[-1] / wikitext.tokens, 2) == 0.15


@pytest.mark.parametrize("d", REFERENCE)
def test_regret_and_laws(wikitext, d):
    A, baseline, rows = REFERENCE[d]
    counts, widths = wikitext.counts(d), list(rows)
    mean, spread, *expected = np.transpose(list(rows.values()))
    contexts = Contexts.of(counts)
    assert_allclose([contexts.collision, contexts.baseline], [A, baseline], atol=6e-8)
    found = [
        laws.context_law(counts, widths),
        laws.counts_law(counts, widths),
        laws.zipf_law(d, wikitext.tokens, widths, 1.022, contexts.collision),
    ]
    assert_allclose(found, expected, atol=6e-8)
    quick = d * np.array(widths) < 10**7
    fitted = rfcube.regret_curve(counts, np.array(widths)[quick])
    assert (np.abs(fitted / mean[quick] - 1) < 3 * spread[quick]).all()


def test_a_study(wikitext_file, tmp_path):
    study = {
        "datasets": {"wikitext-2": {"files": [wikitext_file]}},
        "sweep": [{"dataset": "wikitext-2", "d": [4096, "all"], "n": "all", "N": [16, 256]}],
    }
    table = rfcube.fill(study, tmp_path / "cube").rf.table()
    assert (set(table.alpha), set(table.n)) == ({1.022}, {2_088_628})
    expected = [REFERENCE[d][2][N][2:] for d, N in zip(table.d, table.N, strict=True)]
    assert_allclose(table[["law_context", "law_counts", "law_zipf"]], expected, atol=6e-8)
