import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brushcam import BrushcamError
from brushcam.imaging.scene import draw_scene
from brushcam.imaging.warp import blend_warped, warp_image


def test_warp_moves_only_what_the_flow_covers():
    image, flow = draw_scene(1.0, (160, 96)), np.zeros((24, 40, 2), np.float32)
    flow[8:16, 10:20] = (0.5, -1)
    warped = warp_image(image, flow)
    assert np.array_equal(warped[36:60, 44:76], image[32:56, 46:78])
    assert not cv2.rectangle(cv2.absdiff(warped, image), (38, 30), (81, 65), 0, cv2.FILLED).any()


@pytest.mark.parametrize(("channel_count", "dtype"), [(1, np.uint8), (4, np.uint8), (3, np.float32)])
def test_image_of_a_damaged_state_is_never_read(channel_count, dtype):
    previous, current = np.zeros((8, 8, channel_count), dtype), np.zeros((8, 8, 3), np.uint8)
    with pytest.raises(BrushcamError, match="state is damaged"):
        blend_warped(previous, current, np.zeros((2, 2, 2), np.float32), np.ones((2, 2), np.float32))


@given(st.integers(4, 90), st.integers(1, 60), st.floats(-40, 40), st.floats(-40, 40), st.floats(0, 1))
def test_blend_equals_opencvs_at_any_size_and_beyond_the_border(width, height, x, y, retention):
    previous, current = np.random.default_rng(0).integers(60, 196, (2, height, width, 3), np.uint8)
    flow = np.full((6, 10, 2), (x * 10 / width, y * 6 / height), np.float32)
    positions = np.dstack(np.meshgrid(np.arange(width) + x, np.arange(height) + y)).astype(np.float32)
    warped = cv2.remap(previous, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    actual = blend_warped(previous, current, flow, np.full((6, 10), retention, np.float32))
    assert cv2.absdiff(actual, cv2.addWeighted(warped, retention, current, 1 - retention, 0)).max() <= 2
