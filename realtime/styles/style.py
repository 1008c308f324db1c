"""`Style`: encoded style images, and their blends."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from brushcam.core.errors import InvalidArgumentError
from brushcam.imaging.resize import resize_image
from brushcam.imaging.texture.atlas import Atlas
from brushcam.models.protocol import StyleModel
from brushcam.models.vectors import IDENTITY_NAME

NO_STYLE = IDENTITY_NAME
STYLE_IMAGE_SIDE = 512
_MIN_STYLE_SIDE, _EXTENDED_SIDE = 128, 256
_BLANK_TOLERANCE = 12  # 8-bit levels from the median color
_STRENGTH_BY_BLANK_FRACTION = (0.5, 0.9), (1.0, 0.8)


@dataclass(frozen=True, eq=False)
class StyleEmbedding:
    """One style vector, with the model that runs it."""

    model: StyleModel
    vector: np.ndarray  # float32
    style_image: np.ndarray | None = None  # square, if the style has a texture layer or is encoded again

    @cached_property
    def atlas(self) -> Atlas | None:
        has_layer = self.style_image is not None and self.model.manifest.spec.has_texture_layer
        return Atlas(self.style_image) if has_layer else None  # type: ignore[arg-type]

    @cached_property
    def digest(self) -> str:
        """Identifies the vector in a saved `StreamState`."""
        return hashlib.sha256(self.vector.tobytes()).hexdigest()


@dataclass(frozen=True, eq=False)
class Style:
    """A style that is ready to use. Components with one `model_id` blend as vectors, and others as pixels."""

    name: str
    components: Mapping[StyleEmbedding, float]  # weights that sum to 1
    files: tuple[Path, ...] = ()  # that it was read from, which no output may replace
    strength: float = 1.0  # 1 minus the weight of `none` in it
    region_styles: tuple[Style, ...] = ()  # of a list with no weights; a mask assigns them to its regions
    blended_styles: tuple[Style, ...] = ()  # of any list, so that a keyframe can change only the weights
    blend_weights: tuple[float, ...] | None = None  # of `blended_styles`, if they were given; they sum to 1

    @property
    def model(self) -> StyleModel:
        """The model of the largest component."""
        return max(self.components, key=self.components.__getitem__).model

    @property
    def model_id(self) -> str:
        return self.model.manifest.model_id

    @cached_property
    def vector(self) -> np.ndarray:
        """The blend of the components. Raises `InvalidArgumentError` if they belong to several models."""
        if len(self.layers) > 1:
            raise InvalidArgumentError(f"style {self.name} blends styles of different models, so it has no one vector")
        terms = (np.float32(weight) * embedding.vector for embedding, weight in self.components.items())
        return reduce(np.add, terms)  # np.sum would stack them first, which takes several times as long

    @property
    def layers(self) -> list[tuple[Style, float]]:
        """One style for each model, with its weight."""
        return self._layers_of_several_models or [(self, 1.0)]

    @cached_property
    def _layers_of_several_models(self) -> list[tuple[Style, float]]:
        groups: dict[str, dict[StyleEmbedding, float]] = defaultdict(dict)
        for embedding, weight in self.components.items():
            groups[embedding.model.manifest.model_id][embedding] = weight
        if len(groups) == 1:
            return []
        return [(replace(self, components=_normalize_weights(group)), sum(group.values())) for group in groups.values()]

    def get_region_styles(self) -> tuple[Style, ...]:
        """Return the style of each region of a mask, from white to black."""
        return self.region_styles or (self, replace(self, name=NO_STYLE, files=(), strength=0.0))


def prepare_style_image(image: np.ndarray, side: int = STYLE_IMAGE_SIDE) -> np.ndarray:
    """Return the center square at one size, so that neither the strokes nor the encoding time depend on the file."""
    short_edge = min(image.shape[:2])
    top, left = ((length - short_edge) // 2 for length in image.shape[:2])
    return resize_image(image[top : top + short_edge, left : left + short_edge], (side, side))


def extend_small_image(image: np.ndarray) -> np.ndarray:
    """Repeat a tiny or narrow style image by mirroring, since enlarged it would be a style of blur."""
    paddings = [(0, max(0, _EXTENDED_SIDE - side)) for side in image.shape[:2]]
    return np.pad(image, [*paddings, (0, 0)], "symmetric") if min(image.shape[:2]) < _MIN_STYLE_SIDE else image


def compute_max_strength(style_image: np.ndarray) -> float:
    """Return 1, or less for a mostly blank image, whose full style would erase the scene."""
    colors = style_image[::8, ::8].reshape(-1, 3)
    blank_fraction = (np.abs(colors - np.median(colors, 0)).max(1) < _BLANK_TOLERANCE).mean()
    return float(np.interp(blank_fraction, *_STRENGTH_BY_BLANK_FRACTION))


def blend_styles(styles: Sequence[Style], weights: Sequence[float] | None = None) -> Style:
    """Without `weights` the blend is equal, and a mask separates it again. Raises `InvalidArgumentError`."""
    fractions = _parse_weights(weights, len(styles))
    if len(styles) == 1:
        return styles[0]
    components: dict[StyleEmbedding, float] = defaultdict(float)
    for style, fraction in zip(styles, fractions, strict=True):
        if fraction * style.strength:
            for embedding, weight in style.components.items():
                components[embedding] += fraction * style.strength * weight
    return Style(
        "+".join(style.name for style in styles),
        _normalize_weights(components or styles[0].components),
        tuple(dict.fromkeys(file for style in styles for file in style.files)),
        round(sum(components.values()), 6),
        tuple(styles) if weights is None else (),
        tuple(styles),
        None if weights is None else tuple(fractions),
    )


def _parse_weights(weights: Sequence[float] | None, style_count: int) -> list[float]:
    try:
        values = np.ones(style_count) if weights is None else np.array(weights, float)
    except ValueError, TypeError, OverflowError:
        raise InvalidArgumentError(f"weights must be a list of numbers, not {weights!r}", "weights") from None
    if values.shape != (style_count,):
        raise InvalidArgumentError(
            f"weights must have one weight for each style: {style_count}, not {weights!r}", "weights"
        )
    if not (values.min() >= 0 and 0 < sum(values.tolist()) < np.inf):
        raise InvalidArgumentError(
            f"weights must be zero or more, with a finite sum above zero, not {weights!r}", "weights"
        )
    return (values / values.sum()).tolist()


def _normalize_weights(components: Mapping[StyleEmbedding, float]) -> dict[StyleEmbedding, float]:
    total = sum(components.values())
    return {embedding: weight / total for embedding, weight in components.items()}
