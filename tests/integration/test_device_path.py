"""The frame path as graphs, against the host path: on ONNX Runtime's CPU provider, and on CUDA if there is a GPU."""

from functools import cache

import cv2
import numpy as np
import pytest
import torch
from helpers import compute_rms, keep_only_sprites
from synthetic_frames import LETTERBOX, add_caption, add_inset, scale_image

from brushcam import Stylizer
from brushcam.backends.devices import has_nvidia_gpu
from brushcam.backends.onnx_graphs import FixedShapeGraph, get_frame_graph_path
from brushcam.backends.torch_graphs import open_torch_graph
from brushcam.benchmarks.flicker import measure_pan_flicker, measure_still_flicker
from brushcam.engine.state import StreamState
from brushcam.engine.tensor_frames import TensorFrame
from brushcam.export.frame_graphs import create_example_inputs
from brushcam.imaging.letterbox import Box
from brushcam.imaging.scene import draw_scene
from brushcam.networks.frame_graphs.registry import GRAPH_FUNCTIONS

STYLE = "starry-night"
SIZE = (200, 120)
SCENE = draw_scene(1.0, SIZE)
HALF_MASK = np.array([[255, 0]], np.uint8).repeat(8, 1)
RUNTIMES = [("cpu", "onnx")] + [("cuda", "onnx")] * has_nvidia_gpu() + [("cuda", "torch")] * torch.cuda.is_available()


@cache
def open_model(device, backend, name="fast", uses_graphs=True):
    model = Stylizer(model=name, device=device, backend=backend, precision="fp32").model
    if uses_graphs:
        model.operations = model.device_operations
    return model


def create_host_stylizer(style=STYLE, **settings):
    return Stylizer(style, model=open_model("cpu", "onnx", uses_graphs=False), **settings)


@pytest.fixture(params=RUNTIMES, ids="-".join)
def runtime(request):
    return request.param


@pytest.fixture
def create_stylizer(runtime):
    return lambda style=STYLE, **settings: Stylizer(style, model=open_model(*runtime), **settings)


def draw_pan(frame_count, speed=3):
    wide = draw_scene(1.0, (SIZE[0] + speed * frame_count, SIZE[1]))
    return [wide[:, speed * index : speed * index + SIZE[0]].copy() for index in range(frame_count)]


@pytest.mark.parametrize("name", GRAPH_FUNCTIONS)
def test_bundled_graph_equals_its_torch_definition(name):
    """After a failure, run `python -m brushcam.export.frame_graphs`."""
    inputs = create_example_inputs(GRAPH_FUNCTIONS[name])
    expected = open_torch_graph(GRAPH_FUNCTIONS[name], torch.device("cpu"), "")(*inputs)
    actual = FixedShapeGraph(get_frame_graph_path(name), "cpu", 1)(*inputs)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert actual_array.shape == expected_array.shape
        error = np.abs(actual_array.astype(float) - expected_array).mean()
        assert error <= 2e-3 * np.abs(expected_array).mean()


def add_lamp(frame):
    return cv2.circle(frame, (50, 40), 8, (255, 255, 255), cv2.FILLED)


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        pytest.param(SCENE, {}, id="default"),
        pytest.param(SCENE, {"steady": 0}, id="unsmoothed"),
        pytest.param(SCENE, {"size": 48}, id="reduced"),
        pytest.param(SCENE, {"size": 150}, id="enlarged"),
        pytest.param(SCENE, {"alpha": 0.08}, id="faint"),
        pytest.param(SCENE, {"alpha": 0}, id="unstylized"),
        pytest.param(SCENE, {"preserve_color": True}, id="preserve_color"),
        pytest.param(SCENE, {"preserve_color": 0.5}, id="half_color"),
        pytest.param(SCENE, {"match_color": True}, id="match_color"),
        pytest.param(SCENE, {"style": [STYLE, "udnie"], "mask": HALF_MASK}, id="regions"),
        pytest.param(SCENE, {"mask": HALF_MASK, "preserve_color": True}, id="masked"),
        pytest.param(add_lamp(scale_image(SCENE, 0.2)), {}, id="dark"),
        pytest.param(~add_lamp(scale_image(SCENE, 0.02)), {}, id="white"),
        pytest.param(np.dstack([SCENE, cv2.resize(HALF_MASK, SIZE)]), {}, id="transparent"),
        pytest.param(add_inset(LETTERBOX, Box(4, 20, 34, 80)), {}, id="letterbox"),
        pytest.param(SCENE[:1, :1], {}, id="one_pixel"),
    ],
)
def test_frames_look_as_on_the_host(create_stylizer, frame, settings):
    actual, expected = create_stylizer(**settings), create_host_stylizer(**settings)
    for _ in range(4):  # CUDA captures a graph after the second
        assert cv2.PSNR(actual(frame), expected(frame)) > 33


@pytest.mark.parametrize("measure_flicker", [measure_still_flicker, measure_pan_flicker])
def test_flicker_is_as_low_as_on_the_host(create_stylizer, scene, measure_flicker):
    assert measure_flicker(create_stylizer(), scene) < 1.1 * measure_flicker(create_host_stylizer(), scene)


def test_regions_that_share_a_step_look_as_on_the_host():
    actual, expected = (Stylizer([STYLE, "udnie"], model=open_model("cpu", "torch", "paper", flag)) for flag in (1, 0))
    assert cv2.PSNR(*(stylizer(SCENE[:40, :60], mask=HALF_MASK) for stylizer in (actual, expected))) > 40


def test_moving_object_leaves_no_trail(create_stylizer):
    stylizer = create_stylizer()
    for left in range(10, 170, 10):
        frame = SCENE.copy()
        frame[10:40, left : left + 20] = (250, 20, 20)
        output = stylizer(frame)
    assert compute_rms(output[10:40, :110], keep_only_sprites(stylizer)(frame)[10:40, :110]) < 8


def test_cut_forgets_the_previous_shot(create_stylizer):
    stylizer, next_shot = create_stylizer(), SCENE[::-1, :, ::-1]
    for frame in draw_pan(4):
        stylizer(frame)
    assert cv2.PSNR(stylizer(next_shot), create_stylizer()(next_shot)) > 45


def test_fade_follows_the_host_and_ends_on_its_style(create_stylizer):
    actual, expected = create_stylizer(), create_host_stylizer()
    for index in range(10):
        assert cv2.PSNR(output := actual(SCENE), expected(SCENE)) > 33
        if index == 1:
            for stylizer in (actual, expected):
                stylizer.fade_to("udnie", seconds=0.2)
    assert cv2.PSNR(output, create_stylizer("udnie")(SCENE)) > 45


def test_restored_state_continues_the_stream(create_stylizer):
    settings = {"style": [STYLE, "udnie"], "mask": HALF_MASK, "match_color": True}
    original, restored, frames = create_stylizer(**settings), create_stylizer(**settings), draw_pan(7)
    for frame in frames[:4]:
        original(frame)
    restored.state = StreamState.from_bytes(original.state.to_bytes())
    assert all(np.array_equal(restored(frame), original(frame)) for frame in frames[4:])


def test_state_moves_between_the_host_and_the_device(create_stylizer):
    on_device, on_host = create_stylizer(), create_host_stylizer()
    expected = on_host(SCENE)
    for source, target in ((on_host, on_device), (on_device, on_host)):
        target.state = StreamState.from_bytes(source.state.to_bytes())
        assert cv2.PSNR(target(SCENE), expected) > 33


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        pytest.param(SCENE, {"size": 48, "match_color": True, "bgr": True}, id="bgr"),
        pytest.param(np.dstack([SCENE, cv2.resize(HALF_MASK, SIZE)]), {"mask": HALF_MASK}, id="transparent"),
        pytest.param(LETTERBOX, {}, id="letterbox"),
        pytest.param(SCENE, {"alpha": 0}, id="unstylized"),
    ],
)
def test_tensor_stays_on_its_device(create_stylizer, runtime, monkeypatch, frame, settings):
    monkeypatch.setattr(TensorFrame, "image", None, raising=False)
    from_array, from_tensor = create_stylizer(**settings), create_stylizer(**settings)
    batch = torch.tensor(frame, device=runtime[0]).permute(2, 0, 1).expand(4, -1, -1, -1) / 255
    outputs = from_tensor(batch)
    assert (outputs.device, outputs.dtype, outputs.shape) == (batch.device, batch.dtype, batch.shape)
    for output in (255 * outputs).round().byte().permute(0, 2, 3, 1).cpu().numpy():
        assert cv2.PSNR(output, from_array(frame)) > 50


def test_content_in_a_tensors_bars_is_stylized(create_stylizer, runtime):
    frame = add_caption(LETTERBOX, "caption")
    output = create_stylizer()(torch.tensor(frame, device=runtime[0]).permute(2, 0, 1))
    assert compute_rms(output.permute(1, 2, 0).cpu().numpy()[-36:], frame[-36:]) > 10


def test_mask_provider_can_read_a_tensors_pixels(create_stylizer, runtime):
    class BrightnessMask:
        files = ()

        def get_mask(self, frame):
            return frame.image[..., 2] > 150

    output = create_stylizer(mask=BrightnessMask())(torch.tensor(SCENE, device=runtime[0]).permute(2, 0, 1))
    assert cv2.PSNR(output.permute(1, 2, 0).cpu().numpy(), create_stylizer(mask=SCENE[..., 2] > 150)(SCENE)) > 50
