"""Exposure estimation, so that the output is as dark as an underexposed source, and follows a fade to black or white.

AdaIN normalizes brightness away. A frame is therefore modeled as a normally exposed image times a gain in 0..1:
`normalize_exposure` divides by the gain before inference and `restore_exposure` multiplies by it afterwards. A fade to
white is the same on the inverted frame. Images are HxWx3 uint8, and levels are 8-bit values of the largest channel.
"""

from dataclasses import dataclass, replace
from math import exp

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.color import compute_levels
from brushcam.imaging.resize import get_size, scale_size

_THUMBNAIL_SIZE = (128, 72)
_TILE_SIDE = 8  # thumbnail pixels
# The highlight level is the mean of the tiles' peaks between these quantiles, which excludes a compact light.
_HIGHLIGHT_QUANTILES = (0.75, 0.9)
_SHADOW_QUANTILES = (0.75, 1.0)  # the same when inverted; a small subject on white is all that shows its fade
_MIN_TILE_COVERAGE = 0.25  # of the most visible tile; a tile with less is transparent
_BLACK_LEVEL = 3.0
_NORMAL_LEVEL = 112.0  # a frame with this highlight level is normally exposed
_FADE_THRESHOLD = 0.88  # fraction of the reference levels below which a shot is fading
# Decay of the reference levels per second: slow enough to outlast a fade, and fast once the mean level is stable.
_FADING_DECAY_RATE, _STABLE_DECAY_RATE = 0.04, 0.4
_STABLE_TOLERANCE, _MIN_STABLE_SECONDS = 0.03, 0.75
_NEAR_BLACK_RANGE = (16.0, 48.0)  # highlight levels over which the assumption of a fade-in ends
_NEAR_WHITE_RANGE = (4.0, 14.0)  # the same for the inverted peak level; narrow, because a bright wall is no fade
_MAX_FADE_STEP = 48.0  # levels per frame; a larger increase is a cut
_LOCAL_RISE_RATE = 8.0  # levels per second, for a highlight level that rises while most tiles do not
_MAX_HIGHLIGHT_RATIO = 8.0  # increase of the highlight level that one level of the median tile accounts for
_LIGHT_LEVEL = 255 * _FADE_THRESHOLD  # local gain is 1 here, so a fading highlight never exceeds the global gain
_LIGHT_MAP_SIDE = 180
_LIGHT_WINDOW_SIDE = 5
MIN_DIVISOR = 1 / 24  # a lower gain would amplify only noise and quantization error


@dataclass(frozen=True, eq=False)
class ExposureState:
    """What `estimate_exposure` needs from earlier frames."""

    tile_means: np.ndarray  # float32, one level for each tile; NaN if it is transparent
    highlight_level: float
    reference_highlight: float  # decaying maximum of the shot's highlight level
    reference_mean: float  # decaying maximum of the shot's mean level
    stable_mean: float  # the mean level has stayed close to this value for stable_seconds
    stable_seconds: float
    peak_level: float = 0.0
    inverted: ExposureState | None = None  # the same for the inverted frames


@dataclass(frozen=True, eq=False)
class Exposure:
    """One frame's gain in 0..1: a scalar, or a float32 map that is stretched over the frame if it contains lights."""

    gain: float | np.ndarray = 1.0
    black_level: float = 0.0  # the output level at a gain of 0
    is_inverted: bool = False  # the other fields describe the inverted frame

    @property
    def is_normal(self) -> bool:
        return not isinstance(self.gain, np.ndarray) and self.gain == 1


def estimate_exposure(
    image: np.ndarray,
    state: ExposureState | None = None,
    elapsed_seconds: float = 0.0,
    visibility: np.ndarray | None = None,
) -> tuple[Exposure, ExposureState]:
    """Return the exposure of `image` and the next state. `state` is None for a still image or a first frame.

    `visibility` is each pixel's weight: float32 in 0..1 at any size and not all 0, or None if all are 1.
    """
    samples = _sample_image(image, _THUMBNAIL_SIZE if image.shape[1] >= image.shape[0] else _THUMBNAIL_SIZE[::-1])
    tiles = _measure_tiles(compute_levels(samples), visibility, _HIGHLIGHT_QUANTILES)
    # Without the border, where a letterbox leaves a dark line.
    inverted = cv2.copyMakeBorder(compute_levels(~samples)[2:-2, 2:-2], 2, 2, 2, 2, cv2.BORDER_REPLICATE)
    inverted_tiles = _measure_tiles(inverted, visibility, _SHADOW_QUANTILES)
    black = _update_state(state, *tiles, elapsed_seconds, is_inverted=False)
    white = _update_state(state and state.inverted, *inverted_tiles, elapsed_seconds, is_inverted=True)
    absolute_gain = (black.highlight_level - _BLACK_LEVEL) / (_NORMAL_LEVEL - _BLACK_LEVEL)
    black_gain, white_gain = max(0.0, min(absolute_gain, _compute_fade_gain(black))), _compute_fade_gain(white)
    # A fade from black raises the levels as a fade to white does, and the reverse, so one at a time keeps its history.
    was_white = state is not None and state.inverted is not None and _compute_fade_gain(state.inverted) < 1
    is_white = white_gain < 1 and (was_white or black_gain == 1)
    if is_white:
        black = _update_state(None, *tiles, 0, is_inverted=False)
    elif black_gain < 1:
        white = _update_state(None, *inverted_tiles, 0, is_inverted=True)
    state, gain = replace(black, inverted=white), white_gain if is_white else black_gain
    if gain == 1:
        return Exposure(), state
    black_level = min(float(_drop_nan((white if is_white else black).tile_means).min()), _BLACK_LEVEL)
    return Exposure(_add_lights(~image if is_white else image, gain), black_level, is_white), state


def normalize_exposure(image: np.ndarray, exposure: Exposure) -> np.ndarray:
    """Return `image` divided by the gain. A normally exposed image is returned without a copy."""
    if exposure.is_inverted:
        return ~normalize_exposure(~image, replace(exposure, is_inverted=False))
    if isinstance(exposure.gain, np.ndarray):
        return cv2.divide(image, _expand_map(np.maximum(exposure.gain, MIN_DIVISOR), image), scale=255)
    return image if exposure.gain == 1 else cv2.convertScaleAbs(image, alpha=1 / max(exposure.gain, MIN_DIVISOR))


def restore_exposure(image: np.ndarray, exposure: Exposure) -> np.ndarray:
    """Return `image` faded toward a uniform level, never toward the source, which would show it unstylized."""
    if exposure.is_inverted:
        return ~restore_exposure(~image, replace(exposure, is_inverted=False))
    gain, black_level = exposure.gain, exposure.black_level
    if isinstance(gain, np.ndarray):
        offset = round((1 - float(gain.min())) * black_level)
        return cv2.add(cv2.multiply(image, _expand_map(gain, image), scale=1 / 255), (offset, offset, offset, 0))
    return image if gain == 1 else cv2.convertScaleAbs(image, alpha=gain, beta=(1 - gain) * black_level)


def _measure_tiles(
    levels: np.ndarray, visibility: np.ndarray | None, quantiles: tuple[float, float]
) -> tuple[np.ndarray, float, float]:
    """Return each tile's mean level, which is NaN if it is transparent; the highlight level; and the peak level."""
    peaks = cv2.dilate(levels, np.ones((_TILE_SIDE,) * 2, np.uint8), anchor=(0, 0))[::_TILE_SIDE, ::_TILE_SIDE]
    if visibility is None:
        means = _average_tiles(levels.astype(np.float32))
    else:
        weights = cv2.resize(visibility, get_size(levels), interpolation=cv2.INTER_AREA)
        coverage = _average_tiles(weights)
        coverage[coverage < _MIN_TILE_COVERAGE * coverage.max()] = np.nan
        means = _average_tiles(levels * weights) / coverage
    peaks = np.sort(peaks[~np.isnan(means)])
    start, stop = (round(quantile * peaks.size) for quantile in quantiles)
    return means.flatten(), float(peaks[min(start, stop - 1) : stop].mean()), float(peaks[-1])


def _average_tiles(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=1 / _TILE_SIDE, fy=1 / _TILE_SIDE, interpolation=cv2.INTER_AREA)


def _drop_nan(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _sample_image(image: np.ndarray, size: Size) -> np.ndarray:
    # 16 samples per output pixel suppress sensor noise, at a cost that is independent of the frame size.
    return cv2.resize(cv2.resize(image, scale_size(size, 2)), size, interpolation=cv2.INTER_AREA)


def _update_state(
    state: ExposureState | None,
    tile_means: np.ndarray,
    highlight_level: float,
    peak_level: float,
    elapsed_seconds: float,
    is_inverted: bool,
) -> ExposureState:
    reference_highlight = reference_mean = 0.0
    mean_level = float(_drop_nan(tile_means).mean())
    stable_mean, stable_seconds = mean_level, 0.0
    if state is not None:
        if abs(mean_level - state.stable_mean) <= _STABLE_TOLERANCE * state.stable_mean:
            stable_mean, stable_seconds = state.stable_mean, state.stable_seconds + elapsed_seconds
        median_rise = _compute_median(tile_means - state.tile_means)
        decay_rate = _STABLE_DECAY_RATE if stable_seconds > _MIN_STABLE_SECONDS else _FADING_DECAY_RATE
        decay = exp(-decay_rate * elapsed_seconds)
        if median_rise < _MAX_FADE_STEP and _is_same_shot(state.tile_means, tile_means):
            reference_highlight = decay * state.reference_highlight
            reference_mean = decay * state.reference_mean
            if is_inverted:
                # Only what most tiles share counts, or a person who leaves a bright room would be a fade to white.
                factor = _compute_factor(state.tile_means, tile_means)
                if _compute_median(state.tile_means) < _NEAR_WHITE_RANGE[0]:  # pure white cannot get any whiter
                    factor = (peak_level + 1) / (state.peak_level + 1)
                reference_mean *= (mean_level + 1) / (float(_drop_nan(state.tile_means).mean()) + 1) / factor
            elif state.highlight_level < _NORMAL_LEVEL:
                # A light too large for the quantiles to exclude must not flash the rest of the frame either.
                max_rise = _MAX_HIGHLIGHT_RATIO * max(median_rise, 0) + _LOCAL_RISE_RATE * elapsed_seconds
                highlight_level = min(highlight_level, state.highlight_level + max_rise)
        elif _compute_fade_gain(state) < 1 and highlight_level - state.highlight_level < _MAX_FADE_STEP:
            # A fade continues through a cut or fast motion.
            reference_highlight = decay * state.reference_highlight
            reference_mean = mean_level * reference_highlight / max(highlight_level, 1)
    # The level at which a fade-in ends is unknown, so near black it is assumed to be the full range.
    min_reference = float(np.interp(highlight_level, _NEAR_BLACK_RANGE, (255, 1)))
    if is_inverted:  # only where a shot starts, since a white wall that has emptied is no fade
        min_reference = 1.0 if reference_highlight else float(np.interp(peak_level, _NEAR_WHITE_RANGE, (255, 1)))
    return ExposureState(
        tile_means,
        highlight_level,
        max(reference_highlight, highlight_level, min_reference),
        max(reference_mean, mean_level, min_reference),
        stable_mean,
        stable_seconds,
        peak_level,
    )


def _compute_fade_gain(state: ExposureState) -> float:
    """A fade lowers both the highlight level and the mean level; a change of content seldom does."""
    highlight_ratio = state.highlight_level / state.reference_highlight
    mean_ratio = float(_drop_nan(state.tile_means).mean()) / state.reference_mean
    return min(1.0, max(highlight_ratio, mean_ratio) / _FADE_THRESHOLD)


def _compute_factor(previous_means: np.ndarray, tile_means: np.ndarray) -> float:
    return _compute_median((tile_means + 1) / (previous_means + 1))


def _is_same_shot(previous_means: np.ndarray, tile_means: np.ndarray) -> bool:
    """Return whether one common factor explains the change of most tiles."""
    factor = _compute_factor(previous_means, tile_means)
    residual = _compute_median(np.abs(tile_means + 1 - factor * (previous_means + 1)))
    return residual < 4 + 0.05 * _compute_median(tile_means)


def _compute_median(values: np.ndarray) -> float:
    """NaN is ignored, and sorts last. If all values are NaN the result is too, which compares as a cut."""
    return float(np.sort(values)[_drop_nan(values).size // 2])  # np.median has several times this overhead


def _add_lights(image: np.ndarray, gain: float) -> float | np.ndarray:
    """Return `gain`, raised around anything too bright for it: a lamp, a title, or a small subject on black."""
    scale = min(1.0, _LIGHT_MAP_SIDE / min(image.shape[:2]))
    levels = compute_levels(_sample_image(image, scale_size(get_size(image), scale)))
    if levels.max() <= _BLACK_LEVEL + gain * _LIGHT_LEVEL:
        return gain
    window = _LIGHT_WINDOW_SIDE, _LIGHT_WINDOW_SIDE
    envelope = cv2.blur(cv2.dilate(levels, np.ones(window, np.uint8)).astype(np.float32), window)
    return np.clip((envelope - _BLACK_LEVEL) / _LIGHT_LEVEL, gain, 1)


def _expand_map(gain: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return 255 * `gain` with the shape and dtype of `image`; float32 at that size is several times slower."""
    return cv2.cvtColor(cv2.resize(cv2.convertScaleAbs(gain, alpha=255), image.shape[1::-1]), cv2.COLOR_GRAY2RGB)
