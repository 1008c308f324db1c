"""`CameraSource`: a camera, read through OpenCV."""

import os
import re
import sys
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from cv2_enumerate_cameras import enumerate_cameras

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame, Size
from brushcam.media.protocols import Chunk

_DEFAULT_API = {"win32": cv2.CAP_MSMF, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)
_PERMISSION_ADVICE = {
    "win32": "allow desktop apps to use the camera in Settings > Privacy",
    "darwin": "allow this terminal to use the camera in System Settings > Privacy, then run again",
}
_DIRECTSHOW_PREFIX = "dshow:"
_MAX_CONSECUTIVE_DECODE_ERRORS = 60
# The names of OBS's, Unity Capture's and v4l2loopback's devices.
_VIRTUAL_CAMERA_PATTERN = re.compile(r"virtual|loopback|obs-camera|unity video capture|dummy video", re.IGNORECASE)


def list_cameras(api: int = _DEFAULT_API) -> dict[int, str]:
    """Return each connected camera's name by index, in that order."""
    return dict(sorted((camera.index, camera.name) for camera in enumerate_cameras(api)))


def find_default_camera() -> int:
    """Return the index of the first physical camera, or else 0. macOS may sort a virtual camera first."""
    return next((index for index, name in list_cameras().items() if not _VIRTUAL_CAMERA_PATTERN.search(name)), 0)


def find_camera(name: str) -> int | None:
    """Return the index of the first camera whose name contains `name`, in any case."""
    return next((index for index, full_name in list_cameras().items() if name.lower() in full_name.lower()), None)


class CameraSource:
    """`device` is an index, a device path, or `dshow:INDEX` for Windows cameras that only DirectShow opens.

    `size` and `frame_rate` are requests, which the camera may ignore. Raises `BrushcamError` if it does not open.
    """

    can_reconnect = True
    has_audio = False

    def __init__(self, device: int | str, size: Size, frame_rate: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self.name = f"camera {device}"
        self._size = size
        self._frame_rate = frame_rate
        self._clock = clock
        self._device = device
        self._api = _DEFAULT_API
        self._excluded_device: str | None = None
        if isinstance(device, str) and device.startswith(_DIRECTSHOW_PREFIX):
            self._device = int(device.removeprefix(_DIRECTSHOW_PREFIX))
            self._api = cv2.CAP_DSHOW
        self._initial_capture: cv2.VideoCapture | None = self._open_capture()  # macOS requires the main thread

    def exclude_device(self, device: str) -> None:
        """Make `read_chunks` raise instead of reading the virtual camera `device`, which is a name or a path."""
        self._excluded_device = device

    def read_chunks(self) -> Generator[Chunk]:
        capture = self._initial_capture or self._open_capture()
        self._initial_capture = None
        try:
            self._check_not_excluded()  # on every connection, because unplugging a camera renumbers the others
            while True:
                image = self._read_image(capture)
                yield Chunk(Frame(image, Fraction(self._clock.get_time()), 1 / Fraction(self._frame_rate)))
        finally:
            capture.release()

    def _check_not_excluded(self) -> None:
        if self._excluded_device is None:
            return
        name = list_cameras(self._api).get(self._device) if isinstance(self._device, int) else None
        if self._excluded_device in (name, str(self._get_device_path().resolve())):
            raise BrushcamError(f"{self.name} is brushcam's own output, {self._excluded_device}: choose another source")

    def _get_device_path(self) -> Path:
        """It exists only on Linux."""
        return Path(f"/dev/video{self._device}" if isinstance(self._device, int) else self._device)

    def _read_image(self, capture: cv2.VideoCapture) -> np.ndarray:
        for _ in range(_MAX_CONSECUTIVE_DECODE_ERRORS):
            with suppress(cv2.error):  # raised for an empty MJPG buffer, which USB cameras send now and then
                has_image, image = capture.read()
                if not has_image:
                    break
                return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        raise BrushcamError(f"{self.name} sends no frames: it is unplugged, or in use by another program")

    def _open_capture(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(self._device, self._api)
        if not capture.isOpened():
            raise BrushcamError(f"cannot open {self.name}: {self._diagnose_failure()}")
        properties = [
            (cv2.CAP_PROP_FRAME_WIDTH, self._size[0]),
            (cv2.CAP_PROP_FRAME_HEIGHT, self._size[1]),
            (cv2.CAP_PROP_FPS, self._frame_rate),
        ]
        # Uncompressed 720p exceeds USB 2. DirectShow resets the format when the size or the rate is set after it.
        format_index = len(properties) if self._api == cv2.CAP_DSHOW else 0
        properties.insert(format_index, (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")))
        for property_id, value in properties:
            capture.set(property_id, value)
        return capture

    def _diagnose_failure(self) -> str:
        node = self._get_device_path()
        if node.exists() and not os.access(node, os.R_OK | os.W_OK):
            return "no permission; add yourself to the 'video' group"
        cameras = list_cameras()
        if node.exists() or self._device in cameras:
            advice = _PERMISSION_ADVICE.get(sys.platform)
            return "another program may be using it" + (f"; or {advice}" if advice else "")
        if not cameras:
            return "no camera is connected; try --source demo, or a video file"
        return "the connected cameras are " + ", ".join(f"{index} ({name})" for index, name in cameras.items())
