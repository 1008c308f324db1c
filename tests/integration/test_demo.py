from pathlib import Path

import pytest
from fakes import create_fake_stylizer
from helpers import compute_rms, decode_frames

from brushcam.imaging.scene import draw_scene
from brushcam.live import demo


@pytest.mark.parametrize("cycle_styles", [False, True])
def test_demo_file_has_every_frame_and_changes_style_every_two_seconds(monkeypatch, cycle_styles):
    monkeypatch.setattr(demo, "DEMO_SIZE", (128, 72))
    names = create_fake_stylizer().builtin_style_names
    demo.render_demo(Path("out.mp4"), create_fake_stylizer(names[1], steady=0), 52, cycle_styles=cycle_styles)
    images = decode_frames("out.mp4")
    assert len(images) == 52

    def find_closest_style(index):
        source = draw_scene(index / 25, (128, 72))
        return min(names, key=lambda name: compute_rms(create_fake_stylizer(name)(source), images[index]))

    assert [find_closest_style(49), find_closest_style(50)] == [names[1], names[0] if cycle_styles else names[1]]
