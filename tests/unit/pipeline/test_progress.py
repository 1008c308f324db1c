import pytest
from fake_streams import FakeClock, create_chunk

from brushcam.media.protocols import Chunk
from brushcam.pipeline.progress import ProgressSink, VideoProgress


@pytest.mark.parametrize(("total_seconds", "fractions"), [(0.16, [0.25, 0.5]), (0.05, [0.8, 1]), (None, [None, None])])
def test_progress_counts_frames_and_elapsed_time(total_seconds, fractions):
    clock = FakeClock(100)
    reports = []
    sink = ProgressSink(reports.append, total_seconds, clock)
    for chunk in (create_chunk(0), Chunk(), create_chunk(1)):
        clock.sleep(1)
        sink.write(chunk)
    assert [(report.frames, report.seconds) for report in reports] == [(1, 1), (2, 3)]
    assert [report.fraction for report in reports] == pytest.approx(fractions)
    assert sink.close() == VideoProgress(2, 3, 1)
