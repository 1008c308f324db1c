"""The named masks, which come from person segmentation."""

from difflib import get_close_matches
from pathlib import Path
from typing import Literal, get_args

from brushcam.core.errors import BrushcamError
from brushcam.masks.providers import MaskProvider, MaskSource, create_mask_provider

MaskMode = Literal["background", "person"]  # the part that is white
MASK_MODES: tuple[MaskMode, ...] = get_args(MaskMode)
NO_MASK = "none"
MASK_NAMES = (NO_MASK, *MASK_MODES)

type Mask = MaskProvider | MaskMode


def load_mask(source: MaskSource | None) -> Mask | None:
    """A str in `MASK_NAMES` is that name, and any `Path` is a file. Raises `BrushcamError`."""
    if source is None or (isinstance(source, str) and source in MASK_NAMES):
        return next((mode for mode in MASK_MODES if mode == source), None)
    try:
        return create_mask_provider(source)
    except BrushcamError as error:
        # A suffix or a directory marks an intended file.
        is_bare_name = isinstance(source, str | Path) and Path(source).stem == str(source) not in MASK_NAMES
        if is_bare_name and (matches := get_close_matches(str(source).lower(), MASK_NAMES, 1, cutoff=0.5)):
            raise BrushcamError(f"{error}; did you mean {matches[0]}?") from error
        raise
