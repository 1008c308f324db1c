import pytest

from brushcam.training.loss_weights import FAST_WEIGHTS, TUNING_WEIGHTS, apply_emphasis, override_weights
from brushcam.training.options import compute_rate_factor


def test_inverse_square_root_is_flat_and_then_falls():
    factors = [compute_rate_factor("inverse-sqrt", step, 10**6, 100) for step in (1, 100, 400, 10_000)]
    assert factors == [1, 1, 0.5, 0.1]


@pytest.mark.parametrize("schedule", ["cooldown", "cosine"])
def test_schedule_warms_up_and_ends_near_zero(schedule):
    first, peak, last = (compute_rate_factor(schedule, step, 1000, 10) for step in (1, 10, 1000))
    assert first == pytest.approx(0.1) and peak > 0.99 and 0 < last < 0.01


def test_overrides_use_public_names():
    weights = override_weights(FAST_WEIGHTS, {"realism": 0, "likeness": 0.24, "content": 9})
    assert weights == FAST_WEIGHTS | {"adversarial": 0, "skin_detail": 0.24, "content": 9}


def test_emphasis_scales_only_content_terms():
    faithful, bolder = (apply_emphasis(TUNING_WEIGHTS, emphasis) for emphasis in ("faithful", "bolder"))
    assert faithful["content"] > TUNING_WEIGHTS["content"] > bolder["content"]
    assert faithful["gram"] == bolder["gram"] and faithful["temporal"] == bolder["temporal"]
