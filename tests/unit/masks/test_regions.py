import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brushcam.masks.regions import compute_region_masks


@given(st.integers(2, 5), st.integers(1, 40), st.integers(1, 40), st.integers(0, 9))
def test_region_masks_sum_to_one(region_count, width, height, seed):
    levels = np.random.default_rng(seed).integers(0, 256, (height, width), np.uint8)
    assert sum(compute_region_masks(levels, region_count, (width, height))) == pytest.approx(1, abs=0.015)
