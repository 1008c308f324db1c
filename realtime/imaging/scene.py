"""The demo's animated scene: a lighthouse, a bay and a boat, drawn procedurally."""

from functools import lru_cache

import cv2
import numpy as np

from brushcam.core.frame import Size

SCENE_SECONDS = 12.0  # the period of the animation
_HORIZON = 0.6
_SUBPIXEL_BITS = 4

Color = tuple[int, int, int]


def _fill_polygon(canvas: np.ndarray, points: np.ndarray | list[tuple[float, float]], color: Color) -> None:
    """`points` are in units of the image's height."""
    corners = np.round(np.asarray(points) * canvas.shape[0] * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(canvas, [corners], color, cv2.LINE_AA, _SUBPIXEL_BITS)


def _fill_ellipse(canvas: np.ndarray, x: float, y: float, radius_x: float, radius_y: float, color: Color) -> None:
    angles = np.linspace(0, 2 * np.pi, 40)
    _fill_polygon(canvas, np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)]), color)


def _create_fractal_noise(generator: np.random.Generator, row_count: int, column_count: int, size: Size) -> np.ndarray:
    octaves = (
        generator.standard_normal((row_count * 2**level, column_count * 2**level), np.float32) / 1.7**level
        for level in range(5)
    )
    return np.sum([cv2.resize(octave, size, interpolation=cv2.INTER_CUBIC) for octave in octaves], 0)


@lru_cache(2)
def _draw_background(size: Size) -> np.ndarray:
    generator, aspect_ratio = np.random.default_rng(4), size[0] / size[1]
    y = np.linspace(0, 1, size[1])[:, None, None]
    stops = [0, 0.4, _HORIZON, _HORIZON + 1e-3, 1]
    colors = np.array([(35, 80, 165), (130, 165, 215), (255, 200, 140), (80, 135, 170), (10, 45, 85)])
    image = np.dstack([np.interp(y, stops, channel) for channel in colors.T])
    is_sky = y < _HORIZON
    cloud = np.clip(_create_fractal_noise(generator, 7, 5, size) - 0.3, 0, 1)[..., None] * is_sky * 0.75
    image = (
        image
        + cloud * ((255, 238, 225) - image)
        + ~is_sky * 9 * _create_fractal_noise(generator, 40, 8, size)[..., None]
    )
    canvas = image.clip(0, 255).astype(np.uint8)
    _fill_ellipse(canvas, 0.74 * aspect_ratio, 0.24, 0.075, 0.075, (255, 245, 190))
    x = np.linspace(0, aspect_ratio, 90)
    for height, extent, color in ((0.2, 1.0, (105, 105, 150)), (0.13, 0.62, (60, 85, 95))):
        ridge = (
            (0.75 + 0.22 * _create_fractal_noise(generator, 1, 5, (90, 1))[0])
            * np.clip(3 * (extent - x / aspect_ratio), 0, 1)
            * height
        )
        _fill_polygon(
            canvas,
            np.vstack([np.column_stack([x, _HORIZON - ridge]), [(aspect_ratio, _HORIZON), (0, _HORIZON)]]),
            color,
        )
    _fill_polygon(
        canvas, [(0, 0.6), (0.2, 0.62), (0.44, 0.68), (0.52, 0.8), (0.47, 0.88), (0.62, 1), (0, 1)], (70, 55, 45)
    )
    _fill_polygon(canvas, [(0, 0.58), (0.22, 0.6), (0.45, 0.68), (0.36, 0.76), (0.18, 0.8), (0, 0.9)], (85, 130, 55))
    for stripe_index in range(5):
        top, half_width = 0.27 + 0.085 * stripe_index, 0.035 + 0.005 * stripe_index
        corners = [
            (-half_width, top),
            (half_width, top),
            (half_width + 0.005, top + 0.085),
            (-half_width - 0.005, top + 0.085),
        ]
        _fill_polygon(canvas, np.add(corners, (0.28, 0)), (200, 45, 40) if stripe_index % 2 else (245, 240, 230))
    _fill_polygon(canvas, [(0.252, 0.21), (0.308, 0.21), (0.308, 0.27), (0.252, 0.27)], (255, 225, 110))
    _fill_polygon(canvas, [(0.232, 0.212), (0.28, 0.155), (0.328, 0.212)], (45, 35, 45))
    for center_x, base, height in ((0.04, 0.76, 0.3), (0.11, 0.72, 0.2), (0.165, 0.74, 0.13)):
        _fill_ellipse(canvas, center_x, base - height / 2, height / 8, height / 2, (25, 65, 40))
    return cv2.add(canvas, (3 * generator.standard_normal(canvas.shape[:2]))[..., None].repeat(3, 2), dtype=cv2.CV_8U)


def draw_scene(timestamp: float, size: Size = (1280, 720)) -> np.ndarray:
    """Return the HxWx3 uint8 RGB frame at `timestamp`, in seconds."""
    canvas, aspect_ratio = _draw_background(size).copy(), size[0] / size[1]
    phase = 2 * np.pi * timestamp / SCENE_SECONDS
    for row in range(9):
        offset_x = 0.03 * np.sin(3 * phase + 2.1 * row)
        _fill_ellipse(
            canvas, 0.74 * aspect_ratio + offset_x, 0.62 + 0.04 * row, 0.04 + 0.008 * row, 0.004, (250, 220, 160)
        )
    roll = 0.06 * np.sin(4 * phase)
    rotation = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    position = aspect_ratio * (0.66 + 0.17 * np.sin(phase)), 0.83 + 0.008 * np.sin(6 * phase)
    for outline, color in (
        ([(-0.17, 0), (0.19, -0.01), (0.12, 0.065), (-0.13, 0.065)], (125, 45, 30)),
        ([(-0.004, 0), (-0.004, -0.42), (0.004, -0.42), (0.004, 0)], (40, 30, 25)),
        ([(-0.012, -0.03), (-0.012, -0.39), (-0.1, -0.2), (-0.16, -0.035)], (250, 245, 230)),
        ([(0.012, -0.03), (0.012, -0.34), (0.17, -0.03)], (240, 150, 45)),
    ):
        _fill_polygon(canvas, np.array(outline) @ rotation + position, color)
    for bird in range(3):
        wing_offset = 0.018 * np.sin(14 * phase + 2 * bird)
        center = (
            aspect_ratio * (0.48 + 0.14 * np.cos(phase + bird)),
            0.17 + 0.05 * bird + 0.03 * np.sin(2 * phase + bird),
        )
        _fill_polygon(
            canvas, np.add([(-0.04, wing_offset), (0, -0.004), (0.04, wing_offset), (0, 0.01)], center), (30, 30, 45)
        )
    return canvas
