"""`CameraTracker`: the parts of a stream's state that need no network."""

from brushcam.core.frame import Frame
from brushcam.engine.processor import FrameProcessor
from brushcam.engine.regions import FrameMasks
from brushcam.engine.state import StreamState
from brushcam.styles.settings import RenderSettings


class CameraTracker:
    def __init__(self) -> None:
        self._processor = FrameProcessor()

    def track_frame(self, frame: Frame, settings: RenderSettings, state: StreamState) -> StreamState:
        """Return a state from which a `Stylizer` continues with its strokes where the whole stream has them."""
        return self._processor.preprocess_frame(frame, settings, FrameMasks(), state).state
