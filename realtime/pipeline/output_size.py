"""`output_size`. The source is resized before it is stylized, so the texture layer is drawn at the final size."""

from dataclasses import replace
from typing import Any

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Frame, Size
from brushcam.core.validation import check_number
from brushcam.imaging.resize import MIN_SHORT_EDGE, resize_image
from brushcam.media.formats import MAX_FRAME_PIXELS, MAX_IMAGE_PIXELS, check_pixel_count

type OutputSize = int | Size  # a short edge, or a box to fit in

_MAX_EDGE = 65_500  # of a JPEG
_MAX_STRETCH = 0.01  # so that 854x480 fills 1920x1080


def check_output_size(value: Any) -> OutputSize | None:
    """`value` may also be text, such as 1080 or 1920x1080. Raises `InvalidArgumentError`."""
    if value is None:
        return None
    edges = value if isinstance(value, tuple | list) else [value]
    if isinstance(value, str):
        edges = [
            int(edge) if edge.isdecimal() and len(edge) < 10 else value
            for edge in value.lower().removesuffix("p").split("x")
        ]
    if len(edges) not in (1, 2) or any(isinstance(edge, str) for edge in edges):
        message = f"output_size must be a short edge such as 1080, or a size such as 1920x1080, not {value!r:.60}"
        raise InvalidArgumentError(message, "output_size")
    edges = [check_number("output_size", edge, MIN_SHORT_EDGE, _MAX_EDGE, is_integer=True) for edge in edges]
    return edges[0] if len(edges) == 1 else (edges[0], edges[1])


def compute_output_size(size: Size, output_size: OutputSize | None, is_video: bool = True) -> Size:
    """Keep the aspect ratio. A video's derived edge is even, for its codec. Raises `BrushcamError` if too large."""
    if output_size is None:
        return size
    if isinstance(output_size, tuple):
        box, scale = output_size, min(output_size[0] / size[0], output_size[1] / size[1])
    else:
        box, scale = None, output_size / min(size)

    def scale_edge(axis: int) -> int:
        exact, step = scale * size[axis], 2 if is_video else 1
        if box and exact >= (1 - _MAX_STRETCH) * box[axis]:
            return box[axis]
        return round(exact) if round(exact) == output_size else step * max(1, round(exact / step))

    width, height = scale_edge(0), scale_edge(1)
    check_pixel_count("the output size", width, height, MAX_FRAME_PIXELS if is_video else MAX_IMAGE_PIXELS)
    return width, height


def resize_frame(frame: Frame, output_size: OutputSize | None, is_video: bool = True) -> Frame:
    size = compute_output_size(frame.size, output_size, is_video)
    if size == frame.size:
        return frame
    alpha = None if frame.alpha is None else resize_image(frame.alpha, size)
    return replace(frame, image=resize_image(frame.image, size), alpha=alpha)
