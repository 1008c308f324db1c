"""The frame path's own threads."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from fakes import create_fake_stylizer

from brushcam import BrushcamError
from brushcam.engine.state import StreamState
from brushcam.imaging.scene import draw_scene

FRAMES = [draw_scene(index / 5, (400, 240)) for index in range(8)]


def test_queued_frames_equal_those_of_single_calls():
    queued, single = create_fake_stylizer(), create_fake_stylizer()
    pending = [queued.begin(frame) for frame in FRAMES]
    assert all(np.array_equal(get_result(), single(frame)) for get_result, frame in zip(pending, FRAMES, strict=True))


def test_begin_returns_while_the_network_runs(monkeypatch):
    stylizer, has_returned = create_fake_stylizer(), threading.Event()
    run_step = stylizer.model.run_step
    monkeypatch.setattr(stylizer.model, "run_step", lambda inputs: has_returned.wait(10) and run_step(inputs))
    get_result = stylizer.begin(FRAMES[0])
    has_returned.set()
    assert get_result().shape == FRAMES[0].shape


def test_stream_continues_after_a_frame_fails(monkeypatch):
    def fail_step(inputs):
        raise BrushcamError("out of memory")

    stylizer = create_fake_stylizer()
    expected = stylizer(FRAMES[0])
    with monkeypatch.context() as patch, pytest.raises(BrushcamError, match="out of memory"):
        patch.setattr(stylizer.model, "run_step", fail_step)
        stylizer(FRAMES[3])
    stylizer.state = StreamState.from_bytes(stylizer.state.to_bytes())
    assert stylizer(FRAMES[0]).mean() == pytest.approx(expected.mean(), abs=3)


def test_thread_can_stylize_after_the_main_thread_has_returned():
    script = """
import threading, brushcam
from brushcam.imaging.scene import draw_scene
def stylize_frames():
    threading.main_thread().join()
    print(len([stylizer(draw_scene(index, (640, 360))) for index in range(5)]))
stylizer = brushcam.Stylizer(device="cpu")
threading.Thread(target=stylize_frames).start()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "5\n"


def test_state_can_be_pickled():
    original, restored = create_fake_stylizer(), create_fake_stylizer()
    original(FRAMES[0])
    restored.state = pickle.loads(pickle.dumps(original.state))
    assert np.array_equal(restored(FRAMES[1]), original(FRAMES[1]))


def test_state_without_smoothing_holds_no_output():
    stylizer = create_fake_stylizer(steady=0)
    stylizer(FRAMES[0], 0)
    assert len(stylizer.state.to_bytes()) < FRAMES[0].nbytes / 2
