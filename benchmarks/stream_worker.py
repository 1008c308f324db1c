"""A script that times `Stylizer` in any release of brushcam, so it uses only the interface of the first one.

Its argument is a NumPy file of frames. For each line of its input, it stylizes a few more and prints their frame rate.
"""

import sys
import time
from itertools import cycle, islice

import numpy as np

from brushcam import Stylizer

_WARMUP_FRAME_COUNT, _TURN_FRAME_COUNT = 12, 4

if __name__ == "__main__":
    frames, stylizer = np.load(sys.argv[1]), Stylizer("starry-night")
    stream = cycle([*frames, *frames[-2:0:-1]])
    for frame in islice(stream, _WARMUP_FRAME_COUNT):
        stylizer(frame)
    print(0, flush=True)
    for _ in sys.stdin:
        start_time = time.perf_counter()
        for frame in islice(stream, _TURN_FRAME_COUNT):
            stylizer(frame)
        print(_TURN_FRAME_COUNT / (time.perf_counter() - start_time), flush=True)
