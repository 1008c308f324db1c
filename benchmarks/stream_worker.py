"""A script that times `Stylizer` in any installation of brushcam, so it uses only the interface of release 0.1.0.

Each line of standard input is JSON: a case's name, a NumPy file of frames, and a count. It answers with the seconds
that the next `count` frames of that case's stream take.
"""

import json
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice

import cv2
import numpy as np

from brushcam import Stylizer

STYLES = ["starry-night", "udnie"]
_FADE_FRAME_COUNT = 10  # of the default fade


def _time_frames(case: str, frames: np.ndarray) -> Iterator[float]:
    if case == "regions":  # the outline of a person at a desk
        mask = cv2.ellipse(np.zeros((90, 160), np.uint8), (80, 90), (40, 80), 0, 0, 360, 255, cv2.FILLED)
        stylizer = Stylizer(STYLES, mask=mask)
    else:
        stylizer = Stylizer(STYLES[0])
    for index, frame in enumerate(cycle([*frames, *frames[-2:0:-1]])):
        start_time = time.perf_counter()
        if case == "fade" and index % _FADE_FRAME_COUNT == 0:
            stylizer.fade_to(STYLES[index // _FADE_FRAME_COUNT % 2])
        stylizer(frame)
        yield time.perf_counter() - start_time


if __name__ == "__main__":
    streams: dict[str, Iterator[float]] = {}
    for name, path, count in map(json.loads, sys.stdin):
        if name not in streams:
            streams[name] = _time_frames(name, np.load(path))
        print(sum(islice(streams[name], count)), flush=True)
