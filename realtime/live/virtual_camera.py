"""`VirtualCamera`: a sink that other programs open as a camera."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import BrushcamError, format_error, require_extra, wrap_errors
from brushcam.core.frame import Size
from brushcam.imaging.resize import letterbox_image
from brushcam.media.protocols import Chunk

_INSTALL_ADVICE = {
    "win32": "install OBS Studio, and stop its own virtual camera",
    "darwin": "install OBS Studio 30 or later, start and stop its virtual camera once, and close it",
}.get(sys.platform, "install v4l2loopback (v4l2loopback-dkms), then run: sudo modprobe v4l2loopback exclusive_caps=1")


class VirtualCamera:
    """Sends at a constant `size` and `frame_rate` on its own thread: black at first, then the last frame written.

    Raises `BrushcamError` if no device is available.
    """

    def __init__(self, size: Size, frame_rate: float) -> None:
        with require_extra("virtual-cam", "--virtual-cam"):
            import pyvirtualcam
        try:
            self._camera = pyvirtualcam.Camera(*size, frame_rate)
        except RuntimeError as error:
            if "permission" in str(error):  # the driver is installed, and pyvirtualcam's message gives the fix
                raise BrushcamError(f"cannot open the virtual camera: {format_error(error)}") from error
            raise BrushcamError(f"there is no free virtual camera: {_INSTALL_ADVICE}") from error
        self.device: str = self._camera.device
        self._size = size
        self._image = np.zeros((size[1], size[0], 3), np.uint8)
        self._token = CancellationToken()
        self._executor = ThreadPoolExecutor(1)
        self._sender = self._executor.submit(self._send_frames)

    def write(self, chunk: Chunk) -> None:
        """Never blocks. Raises `BrushcamError` if the device has failed."""
        if self._sender.done():
            self._sender.result()
        if chunk.frame:
            self._image = chunk.frame.image

    def close(self) -> None:
        self._token.cancel()
        self._executor.shutdown()
        self._camera.close()

    def _send_frames(self) -> None:
        with wrap_errors("the virtual camera has failed", RuntimeError):
            while not self._token.is_cancelled:
                self._camera.send(letterbox_image(self._image, self._size))
                self._camera.sleep_until_next_frame()
