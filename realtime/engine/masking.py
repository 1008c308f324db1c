"""`MaskResolver`: from the mask settings to the masks of one frame."""

import logging
from dataclasses import replace

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.engine.regions import FrameMasks
from brushcam.masks.fading import compute_levels, has_mask_mode
from brushcam.masks.person import PersonState, PersonTracker
from brushcam.masks.segmenter import PersonSegmenter
from brushcam.styles.settings import RenderSettings, needs_segmentation

logger = logging.getLogger(__name__)


class MaskResolver:
    """Its results do not depend on earlier calls."""

    def __init__(self, segmenter: PersonSegmenter) -> None:
        self._tracker = PersonTracker(segmenter)
        self._has_reported_failure = False

    def resolve_masks(
        self, frame: Frame, settings: RenderSettings, state: PersonState | None
    ) -> tuple[FrameMasks, RenderSettings, PersonState | None]:
        """Return the masks, the settings to render with, which differ if segmentation fails, and the next state."""
        person_matte = next_state = None
        if needs_segmentation(vars(settings)):
            try:
                person_matte, next_state = self._tracker.compute_matte(
                    frame, state if settings.temporal_smoothing else None
                )
            except BrushcamError as error:
                if not self._has_reported_failure:
                    logger.warning("%s; such frames are stylized whole", error)
                self._has_reported_failure = True
                settings = _remove_person_settings(settings)
        levels = None if settings.mask is None else compute_levels(settings.mask, frame, person_matte)
        return FrameMasks(levels, person_matte), settings, next_state


def _remove_person_settings(settings: RenderSettings) -> RenderSettings:
    """Return settings that expose no part that `settings` stylize. The background's style is preferred."""
    settings = replace(settings, strength=max(settings.strength, settings.person_strength or 0), person_strength=None)
    if not has_mask_mode(settings.mask):
        return settings
    first, *_, last = settings.style.get_region_styles()
    candidates = (last, first) if settings.mask == "person" else (first, last)
    return replace(settings, mask=None, style=max(candidates, key=lambda style: style.strength))
