"""A script that times `Stylizer` in any release of brushcam, so it uses only the interface of the first one.

Its arguments are two NumPy files of frames, from a moving and a fixed camera. It prints each case's frame rate as JSON.
"""

import json
import sys
import time

import cv2
import numpy as np

from brushcam import Stylizer

STYLES = ["starry-night", "udnie"]
WARMUP_FRAME_COUNT = 8
_FADE_FRAME_COUNT = 10  # of the default fade


def _measure_frame_rate(stylizer: Stylizer, frames: np.ndarray, is_fading: bool = False) -> float:
    end_times = []
    for index, frame in enumerate(frames):
        if is_fading and index % _FADE_FRAME_COUNT == 0:
            stylizer.fade_to(STYLES[index // _FADE_FRAME_COUNT % 2])
        stylizer(frame)
        end_times.append(time.perf_counter())
    return (len(frames) - WARMUP_FRAME_COUNT) / (end_times[-1] - end_times[WARMUP_FRAME_COUNT - 1])


if __name__ == "__main__":
    moving_frames, fixed_frames = map(np.load, sys.argv[1:])
    person_mask = cv2.ellipse(np.zeros((90, 160), np.uint8), (80, 90), (40, 80), 0, 0, 360, 255, cv2.FILLED)
    frame_rates = {
        "moving": _measure_frame_rate(Stylizer(STYLES[0]), moving_frames),
        "fixed": _measure_frame_rate(Stylizer(STYLES[0]), fixed_frames),
        "regions": _measure_frame_rate(Stylizer(STYLES, mask=person_mask), moving_frames),
        "fade": _measure_frame_rate(Stylizer(STYLES[1]), moving_frames, is_fading=True),
    }
    print(json.dumps(frame_rates))
