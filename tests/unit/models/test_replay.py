from collections import Counter

import numpy as np
import pytest

from recallq.models.replay import earlier_count


@pytest.mark.parametrize("size", [0, 1, 500])
def test_earlier_items_are_counted_by_group(size):
    draw = np.random.default_rng(size)
    group, counted = draw.integers(0, 40, size), draw.random(size) < 0.6
    expected = [Counter(group[:i][counted[:i]])[group[i]] for i in range(size)]
    assert earlier_count(group, counted).tolist() == expected
