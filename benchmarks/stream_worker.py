"""A script that times `Stylizer` in any release of brushcam, so it uses only the interface of the first one.

Its arguments are two NumPy files of frames, from a moving and a fixed camera. It prints each case's frame rate as JSON.
"""

import json
import sys
import time

import numpy as np

from brushcam import Stylizer

WARMUP_FRAME_COUNT = 12


def _measure_frame_rate(stylizer: Stylizer, frames: np.ndarray) -> float:
    end_times = []
    for frame in frames:
        stylizer(frame)
        end_times.append(time.perf_counter())
    return (len(frames) - WARMUP_FRAME_COUNT) / (end_times[-1] - end_times[WARMUP_FRAME_COUNT - 1])


if __name__ == "__main__":
    moving_frames, fixed_frames = map(np.load, sys.argv[1:])
    frame_rates = {
        "moving": _measure_frame_rate(Stylizer("starry-night"), moving_frames),
        "fixed": _measure_frame_rate(Stylizer("starry-night"), fixed_frames),
    }
    print(json.dumps(frame_rates))
