"""Output planning, and recognizing finished outputs for `resume`."""

from pathlib import Path

import pytest
from helpers import (
    create_test_pattern,
    write_frames,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError
from brushcam.pipeline.batch.planning import plan_jobs


def write_media(name, frame):
    if name.endswith(".png"):
        Image.fromarray(frame).save(name)
        return Path(name)
    return write_frames(Path(name), [frame] * 25, range(0, 1000, 40))


def plan_default_outputs(names, resume=False):
    return plan_jobs(names, None, "udnie", [".png", ".mkv"], lambda path: path.suffix, resume)


@pytest.mark.parametrize("suffix", [".png", ".mkv"])
@pytest.mark.parametrize("resume", [False, True])
def test_input_with_the_name_of_an_output_is_not_replaced(suffix, resume):
    paths = (
        write_media("a" + suffix, create_test_pattern()),
        write_media("a-udnie" + suffix, create_test_pattern(32, 32)),
    )
    with pytest.raises(BrushcamError, match="never replaced"):
        plan_default_outputs([str(path) for path in paths], resume)


def test_named_partial_file_is_an_input():
    names = ["a.png", "x.partial.png"]
    assert [str(job.source) for job in plan_default_outputs(names)] == names


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["x", "y"]), st.sampled_from("aAé"), st.sampled_from(["mp4", "avi", "MP4"]))))
def test_two_inputs_never_share_an_output(parts):
    inputs = ["first.mp4", "second.mp4", *("{}/{}.{}".format(*item) for item in parts)]
    try:
        jobs = plan_jobs(inputs, "out", "style", [".mp4"], lambda _: ".mp4")
    except BrushcamError as error:
        assert "would both be written" in str(error)
    else:
        assert len({str(job.output).lower() for job in jobs}) == len(set(inputs))


def test_checkpoint_files_are_not_reported_as_skipped(caplog):
    Path("in/out.mkv.checkpoint").mkdir(parents=True)
    for name in ("a.mkv", "notes.txt", "out.mkv.checkpoint/video.packets", "out.mkv.checkpoint/result.partial.mkv"):
        Path("in", name).touch()
    with caplog.at_level("INFO", "brushcam"):
        jobs = plan_default_outputs(["in"])
    assert [job.source for job in jobs] == [Path("in/a.mkv")]
    assert caplog.messages == ["in: skipping files that end in .txt"]
