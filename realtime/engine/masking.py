"""`MaskResolver`: from the mask settings to the masks of one frame."""

import logging
from dataclasses import replace

import cv2
import numpy as np

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.engine.regions import FrameMasks
from brushcam.masks.modes import Mask
from brushcam.masks.person import PersonState, PersonTracker
from brushcam.masks.providers import VideoMask
from brushcam.masks.segmenter import PersonSegmenter
from brushcam.styles.settings import RenderSettings, mix_settings, needs_segmentation

_MAX_IDLE_VIDEO_MASKS = 3  # that stay open, since one that reopens decodes from its start

logger = logging.getLogger(__name__)


class MaskResolver:
    """Its results do not depend on earlier calls."""

    def __init__(self, segmenter: PersonSegmenter) -> None:
        self._tracker = PersonTracker(segmenter)
        self._has_reported_failure = False
        self._open_masks: list[VideoMask] = []  # the most recently used first

    def resolve_masks(
        self, frame: Frame, settings: RenderSettings, state: PersonState | None
    ) -> tuple[FrameMasks, RenderSettings, PersonState | None]:
        """Return the masks, the settings to render with, which differ if segmentation fails, and the next state."""
        person_matte = next_state = None
        terms = settings.list_terms()
        if any(needs_segmentation(vars(term)) for term, _ in terms):
            try:
                person_matte, next_state = self._tracker.compute_matte(
                    frame, state if settings.temporal_smoothing else None
                )
            except BrushcamError as error:
                if not self._has_reported_failure:
                    logger.warning("%s; such frames are stylized whole", error)
                self._has_reported_failure = True
                terms = [(_remove_person_settings(term), weight) for term, weight in terms]
        masks = [term.mask for term, _ in terms]
        self._close_idle_masks([mask for mask in masks if isinstance(mask, VideoMask)])
        levels = tuple(_compute_levels(mask, frame, person_matte) for mask in masks)
        return FrameMasks(levels, person_matte), mix_settings(terms), next_state

    def _close_idle_masks(self, active_masks: list[VideoMask]) -> None:
        self._open_masks = list(dict.fromkeys([*active_masks, *self._open_masks]))
        while len(self._open_masks) > len(active_masks) + _MAX_IDLE_VIDEO_MASKS:
            self._open_masks.pop().close()


def _compute_levels(mask: Mask | None, frame: Frame, person_matte: np.ndarray | None) -> np.ndarray | None:
    if not isinstance(mask, str):
        return None if mask is None else mask.get_mask(frame)
    assert person_matte is not None
    return person_matte if mask == "person" else cv2.bitwise_not(person_matte)


def _remove_person_settings(settings: RenderSettings) -> RenderSettings:
    """Return settings that expose no part that `settings` stylize. The background's style is preferred."""
    strength = max(settings.strength, settings.person_strength or 0)
    settings = replace(settings, strength=strength, person_strength=None, person_color=0)
    if not isinstance(settings.mask, str):
        return settings
    first, *_, last = settings.style.get_region_styles()
    candidates = (last, first) if settings.mask == "person" else (first, last)
    return replace(settings, mask=None, style=max(candidates, key=lambda style: style.strength))
