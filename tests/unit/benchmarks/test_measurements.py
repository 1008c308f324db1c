from types import SimpleNamespace

import numpy as np
import pytest
from fakes import create_fake_stylizer
from matplotlib.colors import to_rgb

from brushcam.benchmarks.flicker import measure_pan_flicker, measure_still_flicker
from brushcam.benchmarks.plot import plot_frame_rates
from brushcam.benchmarks.speed import measure_stages


def test_flicker_of_the_identity_is_the_input_noise(scene):
    assert measure_still_flicker(np.copy, scene) == pytest.approx(2 * 2**0.5, abs=0.1)
    assert measure_pan_flicker(np.copy, scene) == 0


def test_stage_table_reports_the_engine_timers(monkeypatch):
    stylizer, clock = create_fake_stylizer(), SimpleNamespace(seconds=0)
    run_step = stylizer.model.run_step

    def run_slow_step(inputs):
        clock.seconds += 0.25
        return run_step(inputs)

    stylizer.model.run_step = run_slow_step
    monkeypatch.setattr("time.perf_counter", lambda: clock.seconds)
    row = measure_stages(stylizer, (96, 64), 1, None)
    assert row == {"network_ms": 250, "motion_ms": 0, "blend_ms": 0, "layer_ms": 0, "compose_ms": 0, "other_ms": 0}
    assert len(stylizer.processor.stage_seconds) == 5  # reading a stage that the engine lacks would add an entry


def test_chart_has_a_bar_whose_length_is_the_log_of_each_rate():
    rows = [{"frame": "96x64", "stylizer": name, "fps": rate} for name, rate in (("a", 2), ("b", 20), ("c", 200))]
    chart = plot_frame_rates(rows, "title")
    colors = (np.round(255 * np.array(to_rgb(f"C{index}"))) for index in range(3))
    first, second, third = ((chart == color).all(2).sum(1).max() for color in colors)
    assert 0 < first < second - 100
    assert third - second == pytest.approx(second - first, abs=2)
