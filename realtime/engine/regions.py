"""Which style covers which part of an image."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.masks.regions import compute_matte_regions, compute_region_masks
from brushcam.styles.settings import RenderSettings
from brushcam.styles.style import Style

MIN_OPAQUE_STRENGTH = 0.15  # below this the output also fades to the source, which a network cannot copy exactly
_MIN_COVERAGE = np.float32(1e-6)

type RegionKey = tuple[int, str]  # a region's index and the model's id; statistics carry over by this key


class FrameMasks(NamedTuple):
    """uint8 maps of any size, stretched over one image."""

    levels: tuple[np.ndarray | None, ...] = ()  # of each term's mask, as `MaskProvider.get_mask` returns them
    person_matte: np.ndarray | None = None  # 255 on people; present if the settings need segmentation

    def crop_to_box(self, box: Box, image_size: Size) -> Self:
        masks = (*self.levels, self.person_matte)
        *levels, matte = (None if mask is None else resize_image(mask, image_size)[box.slices] for mask in masks)
        if matte is not None and self.person_matte is not None:
            matte = resize_image(matte, scale_size(get_size(matte), len(self.person_matte) / image_size[1]))
        return self._replace(levels=tuple(levels), person_matte=matte)


class Layer(NamedTuple):
    """The part of one region's style that belongs to one model."""

    style: Style
    fraction: float  # of the region


class Region(NamedTuple):
    """A layer on one image."""

    style: Style
    strength: float
    match_color: bool
    mask: np.ndarray | None  # float32 in 0..1 at any size, including `fraction`; None is the whole image
    fraction: float
    scale: float  # of the inference size; below 1 if another region's model has a larger default


class _Part(NamedTuple):
    """An area with one style and one strength."""

    style: Style
    strength: float
    mask: np.ndarray
    weight: float = 1  # of its terms, and included in `mask`; temporal smoothing sees its change as a fade


def list_layers(settings: RenderSettings) -> list[Layer]:
    """Return the layers of every region of every term."""
    styles = (style for term, _ in settings.list_terms() for style in term.list_region_styles())
    return [Layer(*layer) for style in styles for layer in style.layers]


def plan_regions(
    layers: Sequence[Layer], scales: Sequence[float], masks: FrameMasks, mask_size: Size, settings: RenderSettings
) -> tuple[dict[RegionKey, Region], np.ndarray | float]:
    """Return the regions to stylize, and the opacity of the result over the source: a scalar or a map.

    Region masks have `mask_size`, or the size of the person matte if there is one. With no `masks`, there is one part.
    """
    model_scales = {layer.style.model_id: scale for layer, scale in zip(layers, scales, strict=True)}
    parts = _list_mixed_parts(settings, masks, mask_size)
    entries = [(index, part, *layer) for index, part in enumerate(parts) for layer in part.style.layers]
    regions: dict[RegionKey, Region] = {}
    opacities, layer_masks = [], []
    for index, part, style, fraction in entries:
        mask = part.mask if fraction == 1 else fraction * part.mask
        strength = part.strength * style.strength
        visible_strength = style.strength if style.model.manifest.spec.reconstructs_at_zero_strength else strength
        opacities.append(min(1, visible_strength / MIN_OPAQUE_STRENGTH))
        layer_masks.append(mask)
        if opacities[-1] and mask.any():
            region_mask, scale = mask if len(entries) > 1 else None, model_scales.get(style.model_id, 1)
            weight = fraction * part.weight
            regions[index, style.model_id] = Region(style, strength, settings.match_color, region_mask, weight, scale)
    if len(set(opacities)) == 1:
        return regions, opacities[0]
    weighted_masks = [mask * opacity for mask, opacity in zip(layer_masks, opacities, strict=True) if opacity]
    return regions, sum(weighted_masks[1:], weighted_masks[0])


def stack_mask(masks: list[np.ndarray], mask: np.ndarray | None) -> np.ndarray | float:
    """Append `mask` to `masks`, and return the weight of its image over the blend of theirs."""
    if mask is None:
        return 1.0
    masks.append(mask)
    return mask / sum(masks, _MIN_COVERAGE) if len(masks) > 1 else 1.0


def _list_mixed_parts(settings: RenderSettings, masks: FrameMasks, size: Size) -> list[_Part]:
    """In a `CrossFade`, the parts with the same style and strength are joined, so that they take one inference."""
    terms = settings.list_terms()
    size = size if masks.person_matte is None else get_size(masks.person_matte)
    if len(terms) == 1 or not masks.levels:
        return list(_list_parts(settings, next(iter(masks.levels), None), masks.person_matte, size))
    parts: dict[tuple[Style, float], _Part] = {}
    for (term, weight), levels in zip(terms, masks.levels, strict=True):
        for style, strength, mask, _ in _list_parts(term, levels, masks.person_matte, size):
            part = parts.get((style, strength)) or _Part(style, strength, np.zeros(size[::-1], np.float32), 0)
            parts[style, strength] = _Part(style, strength, part.mask + weight * mask, part.weight + weight)
    return list(parts.values())


def _list_parts(
    settings: RenderSettings, levels: np.ndarray | None, person_matte: np.ndarray | None, size: Size
) -> Iterator[_Part]:
    """Yield the mask's regions. With `person_strength`, the people in each are a part of their own."""
    styles, person_index = settings.list_region_styles(), settings.person_region_index
    if levels is None:
        styles, masks = [settings.style], [np.ones((1, 1), np.float32)]
    elif person_index is None:
        masks = compute_region_masks(levels, len(styles), size)
    else:
        masks = compute_matte_regions(resize_image(levels, size), len(styles))
    for index, (style, mask) in enumerate(zip(styles, masks, strict=True)):
        if settings.person_strength is None or person_matte is None or person_index not in (None, index):
            yield _Part(style, settings.strength, mask)
        elif person_index is None:
            person_mask, background_mask = compute_matte_regions(person_matte, 2)
            yield _Part(style, settings.strength, mask * background_mask)
            yield _Part(style, settings.person_strength, mask * person_mask)
        else:  # a mode that leaves people unstylized yields to `person_strength`; a mask file's region does not
            person_style = next((candidate for candidate in (style, *styles) if candidate.strength), style)
            yield _Part(person_style, settings.person_strength, mask)
