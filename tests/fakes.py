"""A `StyleModel` for unit tests: AdaIN on RGB in NumPy, with no weights and no inference library."""

import zlib
from pathlib import Path

import cv2
import numpy as np

from brushcam import Stylizer
from brushcam.backends.step_arrays import build_step_arrays, build_step_outputs
from brushcam.imaging.color import compute_color_moments, convert_moments_to_statistics
from brushcam.imaging.operations import HOST_OPERATIONS
from brushcam.models.manifest import Manifest
from brushcam.models.protocol import Runtime
from brushcam.models.spec import ModelSpec
from brushcam.styles.catalog import DEFAULT_STYLE

FAKE_STYLE_NAMES = tuple(dict.fromkeys([DEFAULT_STYLE, "starry-night", "great-wave", "udnie", "the-kiss"]))
_NOISE_GAIN = 0.4


def _create_vector(color_statistics):
    """The strength; the color matrix and bias, which equal the color statistics; and those statistics."""
    return np.concatenate([[1], color_statistics, color_statistics]).astype(np.float32)


def _create_builtin_vector(name):
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    return _create_vector(np.append(np.diag(generator.uniform(0.08, 0.2, 3)), generator.uniform(0.2, 0.8, 3)))


class FakeModel:
    """Like a network, it uses the noise field, the regions and the running statistics. It counts its calls."""

    operations = HOST_OPERATIONS

    def __init__(self, model_id="fake", **spec_fields):
        identity_vector = _create_vector(np.append(np.eye(3), np.zeros(3)))
        identity_vector[0] = 0
        vectors = {name: _create_builtin_vector(name) for name in FAKE_STYLE_NAMES}
        spec = ModelSpec(statistics_size=3, color_basis_size=3, precisions=("fp32",), **spec_fields)
        self.manifest = Manifest(Path(model_id), "fake", spec, model_id, identity_vector, vectors)
        self.runtime = Runtime("cpu", "fake", "fp32")
        self.encode_count = self.prepare_count = self.step_count = self.pixel_count = 0

    def encode_style(self, style_image):
        self.encode_count += 1
        moments = compute_color_moments(style_image, np.ones((32, 32), np.float32))
        return _create_vector(convert_moments_to_statistics(moments))

    def prepare_style(self, vectors):
        self.prepare_count += 1
        return vectors.copy()

    def run_step(self, inputs):
        self.step_count += 1
        self.pixel_count += inputs.image.size // 3
        arrays = build_step_arrays(inputs, self.manifest.spec)
        image, size = arrays.image / np.float32(255), arrays.image.shape[1::-1]
        weights = arrays.region_weights
        samples = cv2.resize(image, weights.shape[:0:-1], interpolation=cv2.INTER_AREA)
        moments = np.einsum("khw,mhwc->kmc", weights / weights.sum((1, 2), keepdims=True), [samples, samples**2])
        statistics = arrays.statistics + arrays.update_rate * (moments - arrays.statistics)
        noise = _NOISE_GAIN * cv2.resize(arrays.noise_field, size)[..., :3]
        output = np.zeros_like(image)
        for vector, (mean, mean_square), mask in zip(inputs.style, statistics, weights / weights.sum(0), strict=True):
            normalized = (image - mean) / np.sqrt(np.abs(mean_square - mean**2) + 1e-4) + noise
            features = image + vector[0] * (normalized - image)
            color_transform = np.column_stack([vector[1:10].reshape(3, 3), vector[10:13]])
            output += cv2.resize(mask, size)[..., None] * cv2.transform(features, color_transform)
        return build_step_outputs(inputs, cv2.convertScaleAbs(output.clip(0, 1), alpha=255), statistics)


def create_fake_stylizer(style="starry-night", **options):
    """Return a `Stylizer` on a new `FakeModel`. The `fake_model` fixture serves code that creates its own."""
    return Stylizer(style, **{"model": FakeModel()} | options)
