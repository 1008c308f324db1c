"""`VirtualCamera` through pyvirtualcam, with a stand-in for the driver."""

from contextlib import closing

import numpy as np
import pytest
from helpers import compute_rms
from live_fakes import StillSource, install_camera_driver, run_script, yield_until

from brushcam import Stylizer
from brushcam.core.clock import SYSTEM_CLOCK
from brushcam.live.controller import LiveController
from brushcam.live.virtual_camera import VirtualCamera

STYLE = "wood-engraving"  # monochrome, so that the output is far from the source


@pytest.mark.parametrize("failing_stage", ["source", "stylizer"])
def test_last_stylized_frame_is_held_after_an_error(monkeypatch, scene, failing_stage):
    images = install_camera_driver(monkeypatch)

    def fail_after_first_frame(stage):
        if stage == failing_stage and any(image.any() for image in images):
            raise OSError("injected failure")

    class FailingSource(StillSource):
        def read_chunks(self):
            for chunk in super().read_chunks():
                fail_after_first_frame("source")
                yield chunk

    class FailingStylizer(Stylizer):
        def submit_frame(self, frame):
            fail_after_first_frame("stylizer")
            return super().submit_frame(frame)

    def wait_past_error():
        yield from yield_until(lambda: controller.get_status().message == "injected failure")
        counts.append(len(images))
        yield from yield_until(lambda: len(images) > counts[0] + 5)

    counts = []
    with closing(VirtualCamera((320, 240), 30)) as camera, pytest.raises(OSError, match="injected failure"):
        controller = LiveController(FailingStylizer(STYLE), camera)
        run_script(controller, FailingSource(scene, SYSTEM_CLOCK), wait_past_error(), hold_on_error=True)
    assert len(images) > counts[0] + 5
    assert all(compute_rms(image[24:-24], scene) > 30 for image in images)
    assert compute_rms(images[-1], np.pad(Stylizer(STYLE)(scene), ((24, 24), (0, 0), (0, 0)))) < 2
