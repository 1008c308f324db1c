from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest
import torch

from brushcam import Stylizer
from brushcam.backends.devices import has_nvidia_gpu
from brushcam.imaging.scene import draw_scene
from brushcam.media.reader import VideoReader

pytestmark = pytest.mark.skipif(not has_nvidia_gpu(), reason="needs an NVIDIA GPU")


@pytest.fixture(params=["onnx", "torch"])
def backend(request):
    if request.param == "torch" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    return request.param


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_cuda_matches_cpu_at_4k_and_on_flat_frames(style_path, backend, precision):
    for frame in (draw_scene(0, (3840, 2160)), np.full((2160, 3840, 3), 255, np.uint8)):
        expected = Stylizer(style_path, size=2160, device="cpu", precision="fp32")(frame)
        actual = Stylizer(style_path, size=2160, device="cuda", backend=backend, precision=precision)(frame)
        assert cv2.PSNR(actual, expected) > 35


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA build of torch")
@pytest.mark.parametrize("model", ["fast", "paper"])
def test_a_stream_survives_changes_of_size_style_and_mask(model):
    on_gpu, on_cpu = (Stylizer(model=model, backend="torch", device=name, precision="fp32") for name in ("cuda", "cpu"))
    for index, size in enumerate([(320, 192)] * 3 + [(200, 120)] * 3):
        frame, mask = draw_scene(index / 25, size), np.eye(2) if index > 3 else None
        on_gpu.style = on_cpu.style = ["udnie", "the-kiss"][index % 2 :]
        assert cv2.PSNR(on_gpu(frame, mask=mask), on_cpu(frame, mask=mask)) > 35


def test_queued_frames_come_out_as_they_do_one_at_a_time(backend, caplog):
    frames = [draw_scene(index / 25, (1920, 1080) if index < 8 else (640, 360)) for index in range(12)]
    queued, single = (Stylizer(device="cuda", backend=backend) for _ in range(2))
    pending = [queued.begin(frame) for frame in frames]
    assert all(cv2.PSNR(get_result(), single(frame)) > 50 for get_result, frame in zip(pending, frames, strict=True))
    assert "without a CUDA graph" not in caplog.text


def test_threads_that_share_a_model_get_their_own_streams(backend):
    model = Stylizer(device="cuda", backend=backend).model

    def stylize_stream(width):
        stylizer = Stylizer(model=model)
        return [stylizer(draw_scene(index / 25, (width, 180))) for index in range(8)][-1]

    widths = [320, 320, 300, 280]
    with ThreadPoolExecutor(len(widths)) as executor:
        outputs = list(executor.map(stylize_stream, widths))
    assert all(cv2.PSNR(output, stylize_stream(width)) > 45 for output, width in zip(outputs, widths, strict=True))


def test_hardware_decoding_gives_the_same_frames():
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=320, height=192)
        for index in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(draw_scene(index / 5, (320, 192)), "rgb24")))
        container.mux(stream.encode())
    with VideoReader("clip.mp4", device="cuda") as actual, VideoReader("clip.mp4") as expected:
        for actual_frame, expected_frame in zip(actual.read_frames(), expected.read_frames(), strict=True):
            assert (actual_frame.timestamp, actual_frame.duration) == (
                expected_frame.timestamp,
                expected_frame.duration,
            )
            assert cv2.PSNR(actual_frame.image, expected_frame.image) > 35
