"""Test doubles for live streams."""

import time
from fractions import Fraction
from itertools import count

import pyvirtualcam
from fake_streams import FakeClock

from brushcam.core.cancellation import CancellationToken
from brushcam.core.frame import Frame
from brushcam.media.protocols import Chunk

FRAME_INTERVAL = Fraction(1, 25)


class YieldingClock(FakeClock):
    """Its `sleep` lets other threads run, so that an endless source does not starve them."""

    def sleep(self, seconds):
        super().sleep(seconds)
        time.sleep(0.001)


class StillSource:
    """Repeats one image at 25 fps on `clock`."""

    name = "the test source"
    can_reconnect = has_audio = False

    def __init__(self, image, clock):
        self._image = image
        self._clock = clock

    def read_chunks(self):
        for index in count():
            yield Chunk(Frame(self._image, index * FRAME_INTERVAL, FRAME_INTERVAL))
            self._clock.sleep(float(FRAME_INTERVAL))


class ScriptedView:
    """Advances the generator `script` at each update after the first frame, and stops the stream when it ends."""

    def __init__(self, script):
        self._script = script

    def update_view(self, controller, has_new_frame):
        if controller.latest_chunk and next(self._script, "end") == "end":
            controller.stop_stream()


def run_script(controller, source, script, **options):
    return controller.run_stream(source, CancellationToken(), ScriptedView(script), **options)


def yield_until(condition, timeout_seconds=60):
    """`wait_until` for a script: the stream continues meanwhile."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met in {timeout_seconds} s"
        yield


def install_camera_driver(monkeypatch, error=None):
    """Give pyvirtualcam a backend, because no test can load a kernel module. Return the images that it receives."""
    images = []

    class Driver:
        def __init__(self, *, width, height, **_):
            if error:
                raise error
            self._shape = (height, width, 3)

        def send(self, frame):
            images.append(frame.reshape(self._shape).copy())

        def device(self):
            return "test"

        def close(self):
            pass

    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {"test": Driver})
    return images
