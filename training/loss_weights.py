"""The loss terms' names and default weights. Importing this needs no torch."""

from collections.abc import Mapping
from typing import Literal

Emphasis = Literal["faithful", "balanced", "bolder"]

FAST_WEIGHTS = {
    "gram": 0.83,
    "mean_std": 0.72,
    "depth_tilt": 0.2,  # not a term: positive values weight the deep layers more, which gives larger motifs
    "nearest": 1.0,
    "adversarial": 0.08,
    "token_mean": 5.0,
    "token_nearest": 5.5,
    "token_content": 3.2,
    "palette": 1.5,
    "contrast": 0.1,
    "shallow_content": 0.02,
    "content": 0.09,
    "coarse_luminance": 0.05,
    "fine_luminance": 0.02,
    "chroma": 0.02,
    "skin_tone": 0.5,
    "skin_chroma": 0.0,
    "skin_detail": 0.7,
    "skin_marks": 25.0,
    "gate": 12.0,
    "flat_region": 0.0,
    "temporal": 0.7,
    "gamut": 2.0,
    "pixel": 3.0,
    "identity": 0.3,
}
TUNING_WEIGHTS = FAST_WEIGHTS | {
    "token_mean": 3.5,
    "token_nearest": 4.0,
    "token_content": 4.4,
    "shallow_content": 0.04,
    "content": 0.14,
    "coarse_luminance": 0.07,
    "fine_luminance": 0.03,
    "skin_tone": 1.5,
    "skin_chroma": 0.6,
    "skin_detail": 2.5,
}
PAPER_WEIGHTS = {"content": 1.0, "style": 2.0}

# The names in `--loss` and in losses.csv, where they differ.
_PUBLIC_NAMES = {
    "gram": "texture",
    "mean_std": "tone",
    "depth_tilt": "motif",
    "adversarial": "realism",
    "shallow_content": "edges",
    "coarse_luminance": "layout",
    "fine_luminance": "detail",
    "chroma": "regions",
    "skin_tone": "skin",
    "skin_chroma": "complexion",
    "skin_detail": "likeness",
    "skin_marks": "marks",
    "flat_region": "calm",
    "temporal": "steadiness",
    "pixel": "strength",
    "discriminator": "critic",
}
_CONTENT_TERMS = (
    "token_content",
    "shallow_content",
    "content",
    "coarse_luminance",
    "fine_luminance",
    "chroma",
    "skin_detail",
)
_CONTENT_FACTORS = {"faithful": 2.0, "balanced": 1.0, "bolder": 0.5}


def get_public_name(term: str) -> str:
    return _PUBLIC_NAMES.get(term, term)


def override_weights(weights: Mapping[str, float], overrides: Mapping[str, float]) -> dict[str, float]:
    """`overrides` is keyed by public name."""
    return {term: overrides.get(get_public_name(term), weight) for term, weight in weights.items()}


def apply_emphasis(weights: Mapping[str, float], emphasis: Emphasis) -> dict[str, float]:
    return {**weights} | {term: weights[term] * _CONTENT_FACTORS[emphasis] for term in _CONTENT_TERMS}
