import cv2
import numpy as np

from brushcam.imaging.scene import draw_scene
from brushcam.imaging.warp import warp_image


def test_warp_moves_only_what_the_flow_covers():
    image, flow = draw_scene(1.0, (160, 96)), np.zeros((24, 40, 2), np.float32)
    flow[8:16, 10:20] = (0.5, -1)
    warped = warp_image(image, flow)
    assert np.array_equal(warped[36:60, 44:76], image[32:56, 46:78])
    assert not cv2.rectangle(cv2.absdiff(warped, image), (38, 30), (81, 65), 0, cv2.FILLED).any()
