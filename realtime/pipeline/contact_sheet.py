"""A labeled grid of one image in several styles."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.resize import fit_size, get_size, resize_image
from brushcam.media.images.files import IMAGE_SUFFIXES, flatten_alpha, read_image
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.media.sequence_reader import open_video
from brushcam.pipeline.preview import read_frame_at
from brushcam.styles.style import Style

_MAX_TILE_SIZE = (640, 640)
_MIN_CELL_WIDTH = 240
_COLUMN_COUNT = 4
_LABEL_HEIGHT = 40
_GAP = 6


def read_sample_frame(path: Path, seconds: float | None = None) -> Frame:
    """Return an image, or the frame of a video at `seconds`: by default the middle one, as the first is often black."""
    if seconds is not None:
        return read_frame_at(path, seconds)
    if path.suffix.lower() in IMAGE_SUFFIXES and not parse_pattern(path):
        return Frame(read_image(path, min_short_edge=2 * max(_MAX_TILE_SIZE)))
    with open_video(path) as reader:
        first_frame = next(reader.read_frames())
        middle_seconds = (reader.expected_seconds or 0) / 2
    with suppress(BrushcamError):  # the declared duration may be wrong
        return read_frame_at(path, middle_seconds)
    return first_frame


def draw_contact_sheet(frame: Frame, stylizer: Stylizer, styles: Sequence[Style]) -> np.ndarray:
    """Return HxWx3 uint8. This changes the style of `stylizer`."""
    image = resize_image(flatten_alpha(frame.to_array()), fit_size(frame.size, _MAX_TILE_SIZE))
    tiles = {"original": image}
    for index, style in enumerate(styles, 1):
        stylizer.set_style(style)
        stylizer.reset()
        label = f"{style.name} ({index})" if style.name in tiles else style.name
        tiles[label] = stylizer(image, float(frame.timestamp))
    return draw_labeled_grid(tiles, min(_COLUMN_COUNT, len(tiles)))


def draw_labeled_grid(tiles: dict[str, np.ndarray], columns: int) -> np.ndarray:
    """`tiles` maps labels to HxWx3 uint8 images of one size. Returns HxWx3 uint8."""
    tile_width, tile_height = get_size(next(iter(tiles.values())))
    cell_width = max(tile_width, _MIN_CELL_WIDTH) + _GAP
    cell_height = tile_height + _LABEL_HEIGHT + _GAP
    row_count = ceil(len(tiles) / columns)
    sheet = Image.new("RGB", (columns * cell_width + _GAP, row_count * cell_height + _GAP), "#181818")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(26)
    for index, (label, tile) in enumerate(tiles.items()):
        row, column = divmod(index, columns)
        left = _GAP + column * cell_width
        top = _GAP + row * cell_height
        sheet.paste(Image.fromarray(tile), (left, top))
        draw.text((left + _GAP, top + tile_height + _LABEL_HEIGHT / 2), label, "white", font, anchor="lm")
    return np.asarray(sheet)
