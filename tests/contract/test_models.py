from pathlib import Path

import numpy as np
import pytest
from fakes import FakeModel
from helpers import compute_rms

from brushcam import BrushcamError, Stylizer
from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.selection import open_model, open_tuned_model
from brushcam.engine.state import StreamState
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.scene import draw_scene
from brushcam.models.archive import read_tuned_file
from brushcam.models.protocol import StepInputs, StyleModel
from brushcam.styles.style import Style, StyleEmbedding

FILES = Path(__file__).parents[1] / "files"
IMAGE = draw_scene(1.0, (64, 48))


def open_cpu_model(model, **options):
    return open_model(model, RuntimeOptions("cpu", **options))


def open_tuned_file():
    manifest = read_tuned_file(FILES / "version-1.brush")
    return open_tuned_model(manifest, FakeModel(), RuntimeOptions("cpu"))


FACTORIES = {
    "fake": FakeModel,
    "onnx-fp32": lambda: open_cpu_model("fast", precision="fp32"),
    "onnx-fp16": lambda: open_cpu_model("fast", precision="fp16"),
    "onnx-int8": lambda: open_cpu_model("fast", precision="int8"),
    "torch": lambda: open_cpu_model("fast", backend="torch", precision="fp32"),
    "version-1-directory": lambda: open_cpu_model(FILES / "version-1-model"),
    "version-1-tuned-file": open_tuned_file,
    "paper": lambda: open_cpu_model("paper", precision="fp32"),
}
WITHOUT_STYLE_GRAPH = ("version-1-directory", "version-1-tuned-file")


@pytest.fixture(scope="module", params=FACTORIES)
def model_name(request):
    return request.param


@pytest.fixture(scope="module")
def model(model_name):
    return FACTORIES[model_name]()


@pytest.fixture(scope="module")
def vector(model):
    vectors = model.manifest.builtin_vectors
    return vectors["udnie" if "udnie" in vectors else next(iter(vectors))]


def run_step(model, vector, image=IMAGE, **inputs):
    outputs = model.run_step(StepInputs(image, model.prepare_style(vector[None]), NoiseTransform(), **inputs))
    return outputs.get_image(), np.asarray(outputs.statistics)


def test_manifest_and_runtime_describe_the_model(model, vector):
    assert isinstance(model, StyleModel)
    assert model.manifest.model_id and model.runtime.device == "cpu"
    assert (vector.dtype, vector.shape) == (np.float32, model.manifest.identity_vector.shape)
    assert len(vector) > model.manifest.spec.color_size


@pytest.mark.parametrize("shape", [(1, 1), (33, 50), (64, 32)])
def test_step_takes_any_size_and_does_not_modify_its_input(model, vector, shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    original = image.copy()
    output, statistics = run_step(model, vector, image)
    assert (output.shape, output.dtype) == (image.shape, np.uint8)
    assert statistics.shape == (1, 2, model.manifest.spec.statistics_size)
    assert np.isfinite(statistics).all()
    assert np.array_equal(image, original)


def test_step_does_not_depend_on_earlier_steps(model, vector):
    style = model.prepare_style(vector[None])
    inputs = StepInputs(IMAGE, style, NoiseTransform())
    first = model.run_step(inputs)
    expected = first.get_image().copy()
    for _ in range(5):  # enough for a backend to specialize its session
        model.run_step(StepInputs(255 - IMAGE, style, NoiseTransform((3, 5)))).get_image()
    assert np.array_equal(first.get_image(), expected)
    assert np.array_equal(model.run_step(inputs).get_image(), expected)


def test_identity_vector_is_closer_to_the_content_than_a_style(model, vector):
    identity_output, _ = run_step(model, model.manifest.identity_vector)
    assert compute_rms(identity_output, IMAGE) < compute_rms(run_step(model, vector)[0], IMAGE)


def test_update_rate_moves_the_statistics(model, vector):
    expected, current = run_step(model, vector)
    _, previous = run_step(model, vector, IMAGE[::-1] // 2)
    held_output, held = run_step(model, vector, statistics=previous, update_rate=0)
    replaced_output, replaced = run_step(model, vector, statistics=previous, update_rate=1)
    np.testing.assert_allclose(held, previous, rtol=1e-3, atol=1e-3)
    assert np.linalg.norm(replaced - current) < 0.01 * np.linalg.norm(previous - current)
    assert compute_rms(replaced_output, expected) < 1 < compute_rms(held_output, expected)


def test_region_mask_selects_the_statistics(model, vector):
    _, whole = run_step(model, vector)
    _, full = run_step(model, vector, region_masks=[np.ones((2, 2), np.float32)])
    _, top = run_step(model, vector, region_masks=[np.array([[1], [0]], np.float32)])
    assert np.linalg.norm(full - whole) < 0.1 * np.linalg.norm(top - whole)


def test_encoded_style_ends_with_the_mean_color(model_name, model, vector):
    style_image = draw_scene(3.0, (64, 64))
    if model_name in WITHOUT_STYLE_GRAPH:
        with pytest.raises(BrushcamError, match=r"has no style\.onnx"):
            model.encode_style(style_image)
        return
    encoded = model.encode_style(style_image)
    assert (encoded.dtype, encoded.shape) == (vector.dtype, vector.shape)
    assert encoded[-3:] == pytest.approx(style_image.mean((0, 1)) / 255, abs=0.02)


def test_saved_stream_state_continues_bit_for_bit(model, vector):
    style = Style("test", {StyleEmbedding(model, vector): 1})
    original, restored = (Stylizer(style, model=model, match_color=True) for _ in range(2))
    frames = [draw_scene(index / 25, (72, 48))[:, index : index + 64] for index in range(5)]
    for frame in frames[:3]:
        original(frame)
    restored.state = StreamState.from_bytes(original.state.to_bytes())
    assert all(np.array_equal(restored(frame), original(frame)) for frame in frames[3:])
