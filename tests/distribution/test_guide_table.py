import numpy as np
import pytest
from numpy.testing import assert_array_equal

from leastbias.distribution.guide_table import GuideTable

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "keys", [np.arange(50), np.sort(RNG.standard_cauchy(300)), np.repeat([0.0, 1.0], 5), np.ones(1)]
)
def test_search_matches_searchsorted(keys, side):
    values = np.concatenate([RNG.normal(0, 30, 20_000), keys, [-np.inf, np.inf]])
    assert_array_equal(GuideTable(keys).search(values, side), keys.searchsorted(values, side))
