"""Color matching: moving a style's colors to the scene's.

The paper recolors the style image so that its color mean and covariance are the content's, then encodes it again. A
style vector ends with its color matrix, its color bias and those two statistics, so the same linear map can be applied
to the matrix and the bias instead. That needs no second encoding, so it can follow the scene frame by frame.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from brushcam.backends.step_arrays import sample_region_weights
from brushcam.imaging.color import (
    COLOR_STATISTICS_SIZE,
    compute_color_mapping,
    compute_color_moments,
    convert_moments_to_statistics,
)
from brushcam.imaging.resize import get_size
from brushcam.models.protocol import NoiseSource, StepInputs
from brushcam.styles.style import Style, StyleEmbedding

_REENCODING_DISTANCE = 0.3  # relative to the scene's own spread of color


@dataclass(frozen=True, eq=False)
class Reencoding:
    current_vector: np.ndarray  # eases toward latest_vector
    latest_vector: np.ndarray
    scene_statistics: np.ndarray  # when latest_vector was encoded


@dataclass(frozen=True, eq=False)
class ColorState:
    moments: np.ndarray  # the region's running color moments
    reencodings: dict[str, Reencoding] = field(default_factory=dict)  # by `StyleEmbedding.digest`


def match_colors(
    style: Style,
    image: np.ndarray,
    region_mask: np.ndarray | None,
    noise: NoiseSource,
    state: ColorState | None,
    update_rate: float,
) -> tuple[np.ndarray, ColorState]:
    """Return the vector of a single-model `style` in the colors of a region of `image`, and the next state.

    If the model's spec asks for it, each component is also encoded again on the first frame and whenever the scene's
    colors have moved far.
    """
    moments = compute_color_moments(image, sample_region_weights(region_mask, get_size(image)))
    spec = style.model.manifest.spec
    if state:
        moments = state.moments + update_rate * (moments - state.moments)
    statistics, reencodings, vectors = convert_moments_to_statistics(moments), {}, []
    for embedding, weight in style.components.items():
        vector = embedding.vector
        if spec.reencodes_for_color:
            previous = state.reencodings.get(embedding.digest) if state else None
            if previous and not _has_moved_far(previous.scene_statistics, statistics):
                latest, scene_statistics = previous.latest_vector, previous.scene_statistics
            else:
                latest, scene_statistics = _reencode_style(embedding, statistics, image, region_mask, noise), statistics
            vector = previous.current_vector + update_rate * (latest - previous.current_vector) if previous else latest
            reencodings[embedding.digest] = Reencoding(vector, latest, scene_statistics)
        vectors.append(np.float32(weight) * _recolor_vector(vector, statistics, spec.color_size))
    return sum(vectors[1:], vectors[0]), ColorState(moments, reencodings)


def _has_moved_far(previous: np.ndarray, current: np.ndarray) -> bool:
    return bool(np.linalg.norm(previous - current) > _REENCODING_DISTANCE * np.linalg.norm(current[:9]))


def _recolor_vector(vector: np.ndarray, statistics: np.ndarray, color_size: int) -> np.ndarray:
    recolored = vector.astype(np.float32)
    boundaries = -COLOR_STATISTICS_SIZE - 3, -COLOR_STATISTICS_SIZE
    color_matrix, color_bias, own_statistics = np.split(recolored[-color_size:], boundaries)
    matrix, shift = compute_color_mapping(own_statistics, statistics)
    parts = (matrix @ color_matrix.reshape(3, -1)).ravel(), matrix @ color_bias + shift, statistics
    recolored[-color_size:] = np.concatenate(parts)
    return recolored


def _reencode_style(
    embedding: StyleEmbedding, statistics: np.ndarray, image: np.ndarray, mask: np.ndarray | None, noise: NoiseSource
) -> np.ndarray:
    """A built-in style has no image, so a trial step measures the colors that it produces."""
    model, vector = embedding.model, embedding.vector
    if embedding.style_image is not None:
        matrix, shift = compute_color_mapping(vector[-COLOR_STATISTICS_SIZE:], statistics)
        vector = model.encode_style(cv2.transform(embedding.style_image, np.column_stack([matrix, 255 * shift])))
    else:
        inputs = StepInputs(image, model.prepare_style(vector[None]), noise, [mask])
        weights = sample_region_weights(mask, get_size(image))
        statistics = convert_moments_to_statistics(compute_color_moments(model.run_step(inputs).get_image(), weights))
    return np.append(vector[:-COLOR_STATISTICS_SIZE], statistics)
