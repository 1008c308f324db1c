"""A recording replaces a file only once it plays."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers import decode_frames, limit_file_size

from brushcam import BrushcamError
from brushcam.core.frame import Frame
from brushcam.live.recording_file import RecordingFile
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk


def write_recording(path, frame_count):
    generator = np.random.default_rng(0)
    with closing(VideoWriter(path, "out", (64, 64), Fraction(10), live=True)) as writer:
        for index in range(frame_count):
            image = generator.integers(0, 256, (64, 64, 3), np.uint8)
            writer.write(Chunk(Frame(image, Fraction(index, 10), Fraction(1, 10))))


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_write_error_at_the_end_leaves_a_playable_recording(name):
    write_recording(path := Path(name), 20)
    file = RecordingFile(path, overwrite=True)
    with pytest.raises(BrushcamError, match="File too large"), limit_file_size(path.stat().st_size - 10):
        write_recording(file.path, 20)
    file.close()
    assert len(decode_frames(path)) >= 15


def test_concurrent_recordings_are_both_kept():
    first, second = (RecordingFile(Path("out.mp4"), overwrite=True) for _ in range(2))
    write_recording(first.path, 3)
    write_recording(second.path, 5)
    second.commit_if_decodable()
    with pytest.raises(BrushcamError, match=r"the result is in out\.partial\.mp4"):
        first.close()
    second.close()
    assert [len(decode_frames(name)) for name in ("out.partial.mp4", "out.mp4")] == [3, 5]
