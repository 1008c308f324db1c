import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from synthetic_frames import LETTERBOX, PILLARBOX, add_caption, add_inset

from brushcam.imaging.boxes import Box
from brushcam.imaging.letterbox import detect_letterbox, render_bars
from brushcam.imaging.scene import draw_scene


def test_captions_in_both_bars_do_not_move_the_active_area():
    frame = add_caption(add_caption(LETTERBOX, "Subtitle"), "Title", position=(100, 10))
    letterbox = detect_letterbox(frame)
    assert (letterbox.active_area, len(letterbox.captions), letterbox.insets) == (Box(40, 0, 152, 256), 2, ())


@given(st.integers(0, 80), st.integers(0, 30), st.integers(12, 60), st.integers(12, 60), st.floats(0.02, 1))
def test_no_pixel_of_an_inset_is_copied(top, left, height, width, brightness):
    frame = add_inset(PILLARBOX, Box(top, left, top + height, left + width), brightness)
    for previous in (None, detect_letterbox(PILLARBOX)):
        letterbox = detect_letterbox(frame, previous)
        assert letterbox.active_area == Box(0, 64, 144, 192)
        assert render_bars(frame, letterbox).max() == 0


def test_dark_inset_with_a_thin_highlight_is_not_a_caption():
    frame = add_inset(PILLARBOX, box := Box(10, 8, 50, 56), 0.1)
    frame[20:22, 20:40] = 255
    letterbox = detect_letterbox(frame)
    assert (letterbox.insets, letterbox.captions) == ((box,), ())


def test_inset_box_is_stable_while_its_border_is_dark():
    frame = add_inset(PILLARBOX, box := Box(10, 8, 50, 56))
    previous = detect_letterbox(frame)
    frame[10:14, :64] = 0
    assert detect_letterbox(frame, previous).insets == (box,)


def test_bars_end_when_the_image_fills_the_frame():
    assert not detect_letterbox(draw_scene(1.0, (256, 192)), detect_letterbox(LETTERBOX)).has_bars


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 1000))
def test_boxes_are_nonempty_and_inside_any_frame(height, width, seed):
    generator, letterbox = np.random.default_rng(seed), None
    for _ in range(4):
        frame = np.zeros((height, width, 3), np.uint8)
        margin = generator.integers(0, 10)
        frame[margin : height - margin] = generator.integers(0, 256)
        frame[generator.random((height, width)) < 0.03] = 255
        letterbox = detect_letterbox(frame, letterbox)
        for box in (letterbox.active_area, *letterbox.insets, *letterbox.captions):
            assert 0 <= box.top < box.bottom <= height and 0 <= box.left < box.right <= width
