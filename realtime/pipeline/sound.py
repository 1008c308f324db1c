"""Giving a stylizer the sound of the file that it renders."""

from collections.abc import Iterator
from contextlib import contextmanager

from brushcam.core.cancellation import CancellationToken
from brushcam.engine.stylizer import Stylizer
from brushcam.media.audio.soundtrack import measure_soundtrack
from brushcam.pipeline.outputs import Reader


@contextmanager
def attach_soundtrack(stylizer: Stylizer, reader: Reader, token: CancellationToken) -> Iterator[None]:
    """If any of its settings reacts, measure the sound up to the end of the range. Raises `BrushcamError`."""
    previous_loudness = stylizer.loudness
    is_reacting = any(fields.get("react") for fields in stylizer.timeline.list_setting_fields())
    stylizer.loudness = measure_soundtrack(reader, token) if is_reacting else None
    try:
        yield
    finally:
        stylizer.loudness = previous_loudness
