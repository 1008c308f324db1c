from itertools import groupby

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from brushcam.media.audio.loudness import BANDS, STEP_SECONDS, EnvelopeFollower, LoudnessMeter
from brushcam.media.audio.pcm import SAMPLE_RATE


def create_tone(frequency, seconds, amplitude=0.5):
    return amplitude * np.sin(2 * np.pi * frequency * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE)


@pytest.mark.parametrize(("frequency", "expected"), [(60, "bass"), (1000, "mid"), (8000, "treble")])
def test_tone_raises_only_its_band(frequency, expected):
    levels = LoudnessMeter().add_samples(create_tone(frequency, 2))[-1]
    assert dict(zip(BANDS, levels.round(1), strict=True)) == {band: float(band in ("all", expected)) for band in BANDS}


def test_attack_is_fast_and_release_is_slower():
    levels = LoudnessMeter().add_samples(np.concatenate([create_tone(1000, 0.5), np.zeros(SAMPLE_RATE)]))[:, 0]
    assert levels[3] > 0.9 and levels[60] > 0.5 and levels[-1] < 0.02


def test_quiet_noise_is_not_amplified():
    noise = np.random.default_rng(0).normal(0, 0.0005, SAMPLE_RATE)
    assert LoudnessMeter().add_samples(noise).max() < 0.1


@given(st.lists(st.integers(0, 20_000), max_size=8))
def test_levels_do_not_depend_on_the_block_sizes(boundaries):
    samples, meter = (
        np.random.default_rng(0).normal(0, 0.1, 20_000) * create_tone(5, 20_000 / SAMPLE_RATE),
        LoudnessMeter(),
    )
    actual = np.concatenate([meter.add_samples(block) for block in np.split(samples, sorted(boundaries))])
    np.testing.assert_allclose(actual, LoudnessMeter().add_samples(samples), atol=1e-5)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 30)), min_size=2, max_size=20), st.sampled_from([24, 30, 60]))
@example([(1, 2), (0, 8)], 60)
@example([(1, 1), (0, 32)], 24)
def test_no_second_of_frames_has_over_three_rises(pattern, frame_rate):
    follower = EnvelopeFollower()
    amplitudes = np.resize(np.repeat(*zip(*pattern, strict=True)), 600)
    levels = np.array([follower.add_amplitude(amplitude) for amplitude in amplitudes])
    changes = np.sign(np.diff(levels[(np.arange(5 * frame_rate) / frame_rate / STEP_SECONDS).round().astype(int)]))
    for start in range(len(changes)):
        directions = [sign for sign, _ in groupby(filter(None, changes[start : start + frame_rate]))]
        assert directions.count(1) <= 3
