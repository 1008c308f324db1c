from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, create_test_pattern
from live_fakes import install_camera_driver

from brushcam import BrushcamError
from brushcam.core.cancellation import CancellationToken
from brushcam.live.cameras import CameraSource, find_default_camera
from brushcam.live.controller import LiveController
from brushcam.live.virtual_camera import VirtualCamera


@pytest.fixture
def capture(monkeypatch):
    capture = Mock()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)
    return capture


@pytest.mark.parametrize(("device", "expected_index"), [(0, 0), ("dshow:0", 3)])
def test_pixel_format_is_set_last_only_for_directshow(capture, device, expected_index):
    CameraSource(device, (320, 240), 30)
    property_ids = [call.args[0] for call in capture.set.call_args_list]
    assert len(property_ids) == 4
    assert property_ids.index(cv2.CAP_PROP_FOURCC) == expected_index


def test_undecodable_frame_is_skipped(capture):
    image = create_test_pattern()
    capture.read.side_effect = [cv2.error("empty buffer"), (True, image)]
    chunk = next(CameraSource(0, (96, 64), 30).read_chunks())
    assert (chunk.frame.image == image[..., ::-1]).all()


def test_camera_with_only_undecodable_frames_fails_and_is_released(capture):
    capture.read.side_effect = cv2.error("empty buffer")
    with pytest.raises(BrushcamError, match="camera 0 sends no frames"):
        next(CameraSource(0, (96, 64), 30).read_chunks())
    capture.release.assert_called_once()


@pytest.fixture
def camera_names(monkeypatch):
    """The connected cameras by index, which are enumerated in no particular order."""
    names = {}
    monkeypatch.setattr(
        "brushcam.live.cameras.enumerate_cameras",
        lambda api: [SimpleNamespace(index=index, name=name) for index, name in reversed(names.items())],
    )
    return names


@pytest.mark.parametrize(
    ("names", "expected_index"),
    [
        ({0: "OBS Virtual Camera", 1: "FaceTime HD Camera", 2: "iPhone Camera"}, 1),
        ({0: "Dummy video device (0x0000)", 2: "HD Pro Webcam C920"}, 2),
        ({0: "OBS Virtual Camera"}, 0),
        ({}, 0),
    ],
)
def test_default_camera_is_the_first_physical_one(camera_names, names, expected_index):
    camera_names.update(names)
    assert find_default_camera() == expected_index


def test_live_opens_the_default_camera(camera_names, capture, fake_model):
    camera_names.update({0: "OBS Virtual Camera", 1: "FaceTime HD Camera"})
    capture.isOpened.return_value = False
    assert_rejected(invoke_cli("live", "--no-window"), "cannot open camera 1")


@pytest.mark.parametrize(
    ("device", "output_device"),
    [(0, "OBS Virtual Camera"), ("dshow:0", "OBS Virtual Camera"), (7, "/dev/video7"), ("/dev/video7", "/dev/video7")],
)
def test_own_virtual_camera_is_rejected_as_the_source(camera_names, capture, monkeypatch, device, output_device):
    camera_names[0] = "OBS Virtual Camera"
    install_camera_driver(monkeypatch)
    with closing(VirtualCamera((96, 64), 30)) as output, pytest.raises(BrushcamError, match="own output"):
        output.device = output_device
        controller = LiveController(create_fake_stylizer(), output)
        controller.run_stream(CameraSource(device, (96, 64), 30), CancellationToken(), hold_on_error=True)
    capture.read.assert_not_called()
    capture.release.assert_called_once()


def test_reconnection_rejects_an_index_that_now_names_the_virtual_camera(camera_names, capture):
    camera_names.update({0: "HD Pro Webcam C920", 1: "OBS Virtual Camera"})
    capture.read.return_value = True, create_test_pattern()
    source = CameraSource(0, (96, 64), 30)
    source.exclude_device("OBS Virtual Camera")
    assert next(source.read_chunks()).frame
    camera_names[0] = camera_names.pop(1)
    with pytest.raises(BrushcamError, match="own output"):
        next(source.read_chunks())
