import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from rfcube import embedding
from rfcube.model.device import Device
from rfcube.model.embeddings import RandomEmbedding
from rfcube.model.streams import ziggurat_edges
from rfcube.splitmix import splitmix


def test_splitmix_gives_its_published_outputs():
    found = splitmix(np.array([1234567], np.uint64), np.arange(3, dtype=np.uint64))
    assert found.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_the_ziggurat_closes_at_the_mode():
    edges = ziggurat_edges()
    areas = edges[1:-1] * np.diff(np.exp(-(edges[1:] ** 2) / 2))
    assert_allclose(areas, edges[0] * np.exp(-(edges[1] ** 2) / 2), rtol=1e-10)


def test_the_stream_is_pinned():
    # Stored cubes depend on these. The sum covers the ziggurat's rare branches too.
    assert_allclose(
        embedding(4, 2, seed=7)[0], [0.36482358188177066, -0.24708650778927876], rtol=1e-12
    )
    sums = [embedding(1000, 500, 7, name).sum() for name in ("gaussian", "rademacher", "uniform")]
    assert_allclose(sums, [11.876931174543737, 12.649110640673506, 14.176501692691506], rtol=1e-9)


def test_an_entry_depends_only_on_seed_d_and_position():
    whole = embedding(3000, 300, seed=2)
    rows, columns = np.array([2999, 5, 1700]), np.array([0, 128, 299])
    block = RandomEmbedding(3000, 2, "gaussian").block(rows, columns, Device())
    assert_array_equal(block, whole[np.ix_(rows, columns)])
    for other in (embedding(3000, 300, seed=3), embedding(3001, 300, seed=2)[:3000]):
        assert abs(np.corrcoef(whole.ravel(), other.ravel())[0, 1]) < 4 / whole.size**0.5


def test_gaussian_entries_are_normal_into_the_tails():
    values = embedding(10_000, 2000).ravel() * 100
    edges = np.concatenate([[-np.inf], np.linspace(-4.6, 4.6, 185), [np.inf]])
    expected = np.diff(stats.norm.cdf(edges)) * len(values)
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > 0.01


def test_the_other_distributions():
    signs = embedding(400, 400, distribution="rademacher") * 20
    assert set(signs.ravel()) == {-1, 1}
    assert abs(signs.mean()) < 0.01
    values = embedding(400, 400, distribution="uniform").ravel() * 20
    assert stats.kstest(values, stats.uniform(-(3**0.5), 12**0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("distribution", ["gaussian", "rademacher", "uniform"])
def test_singular_values_fill_the_marchenko_pastur_range(distribution):
    values = np.linalg.svd(embedding(2000, 500, distribution=distribution), compute_uv=False)
    assert_allclose([values.min(), values.max()], [0.5, 1.5], atol=0.015)
