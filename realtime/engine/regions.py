"""Which style covers which part of an image."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.masks.fading import has_mask_mode
from brushcam.masks.regions import compute_matte_regions, compute_region_masks
from brushcam.styles.settings import RenderSettings
from brushcam.styles.style import Style

MIN_OPAQUE_STRENGTH = 0.15  # below this the output also fades to the source, which a network cannot copy exactly

type RegionKey = tuple[int, str]  # a region's index and the model's id; statistics carry over by this key


class FrameMasks(NamedTuple):
    """uint8 maps of any size, stretched over one image."""

    levels: np.ndarray | None = None  # as `MaskProvider.get_mask` returns them
    person_matte: np.ndarray | None = None  # 255 on people; present if the settings need segmentation

    def crop_to_box(self, box: Box, image_size: Size) -> Self:
        levels, matte = (None if mask is None else resize_image(mask, image_size)[box.slices] for mask in self)
        if matte is not None and self.person_matte is not None:
            matte = resize_image(matte, scale_size(get_size(matte), len(self.person_matte) / image_size[1]))
        return self._replace(levels=levels, person_matte=matte)


class Layer(NamedTuple):
    """The part of one region's style that belongs to one model."""

    region_index: int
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


def list_layers(style: Style, has_mask: bool) -> list[Layer]:
    region_styles = style.get_region_styles() if has_mask else [style]
    return [Layer(index, *layer) for index, region in enumerate(region_styles) for layer in region.layers]


def plan_regions(
    layers: Sequence[Layer], scales: Sequence[float], masks: FrameMasks, mask_size: Size, settings: RenderSettings
) -> tuple[dict[RegionKey, Region], np.ndarray | float]:
    """Return the regions to stylize, and the opacity of the result over the source: a scalar or a map.

    Region masks have `mask_size`, or the size of the person matte if there is one.
    """
    parts = list(_list_parts(layers, masks, mask_size, settings))
    entries = [
        (index, part, layer, scale)
        for index, part in enumerate(parts)
        for layer, scale in zip(layers, scales, strict=True)
        if layer.region_index == part.style_index
    ]
    regions: dict[RegionKey, Region] = {}
    opacities, layer_masks = [], []
    for index, part, (_, style, fraction), scale in entries:
        mask = part.mask if fraction == 1 else fraction * part.mask
        strength = part.strength * style.strength
        visible_strength = style.strength if style.model.manifest.spec.reconstructs_at_zero_strength else strength
        opacities.append(min(1, visible_strength / MIN_OPAQUE_STRENGTH))
        layer_masks.append(mask)
        if opacities[-1] and mask.any():
            region_mask = mask if len(entries) > 1 else None
            regions[index, style.model_id] = Region(style, strength, settings.match_color, region_mask, fraction, scale)
    if len(set(opacities)) == 1:
        return regions, opacities[0]
    weighted_masks = [mask * opacity for mask, opacity in zip(layer_masks, opacities, strict=True) if opacity]
    return regions, sum(weighted_masks[1:], weighted_masks[0])


class _Part(NamedTuple):
    """An area with one style and one strength."""

    style_index: int  # a `Layer.region_index`
    mask: np.ndarray
    strength: float


def _list_parts(layers: Sequence[Layer], masks: FrameMasks, size: Size, settings: RenderSettings) -> Iterator[_Part]:
    """Yield the mask's regions. With `person_strength`, the people in each are a part of their own."""
    region_masks = _compute_masks(masks, layers[-1].region_index + 1, size, settings)
    if settings.person_strength is None or masks.person_matte is None:
        yield from (_Part(index, mask, settings.strength) for index, mask in enumerate(region_masks))
        return
    stylized_indices = [layer.region_index for layer in layers if layer.style.strength]
    person_mask, background_mask = compute_matte_regions(masks.person_matte, 2)
    for index, mask in enumerate(region_masks):
        # A mode that leaves people unstylized yields to `person_strength`. A mask file's protected region does not.
        takes_other_style = has_mask_mode(settings.mask) and index not in stylized_indices
        person_style_index = stylized_indices[0] if takes_other_style and stylized_indices else index
        if settings.person_region_index is None:
            yield _Part(index, mask * background_mask, settings.strength)
            yield _Part(person_style_index, mask * person_mask, settings.person_strength)
        elif settings.person_region_index == index:
            yield _Part(person_style_index, mask, settings.person_strength)
        else:
            yield _Part(index, mask, settings.strength)


def _compute_masks(masks: FrameMasks, region_count: int, size: Size, settings: RenderSettings) -> list[np.ndarray]:
    if masks.levels is None:
        return [np.ones((1, 1), np.float32)]
    if masks.person_matte is None:
        return compute_region_masks(masks.levels, region_count, size)
    matte_size = get_size(masks.person_matte)
    if has_mask_mode(settings.mask):
        return compute_matte_regions(resize_image(masks.levels, matte_size), region_count)
    return compute_region_masks(masks.levels, region_count, matte_size)
