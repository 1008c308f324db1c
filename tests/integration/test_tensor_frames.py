import numpy as np
import pytest
import torch
from fakes import create_fake_stylizer

from brushcam import BrushcamError
from brushcam.imaging.scene import draw_scene


def convert_to_tensor(image, dtype):
    tensor = torch.tensor(image).movedim(-1, -3)
    return tensor if dtype == torch.uint8 else (tensor / 255).to(dtype)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("channel_count", [3, 4])
def test_chw_tensor_equals_the_array_result(scene, half_mask, dtype, channel_count):
    frame = np.dstack([scene, half_mask])[..., :channel_count]
    output = create_fake_stylizer()(convert_to_tensor(frame, dtype))
    torch.testing.assert_close(output, convert_to_tensor(create_fake_stylizer()(frame), dtype), rtol=0, atol=0)
    assert output.is_contiguous()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("frame_count", [1, 3])
@pytest.mark.parametrize("bgr", [False, True])
def test_nchw_batch_is_consecutive_frames(dtype, frame_count, bgr):
    frames = np.stack([draw_scene(index / 25, (96, 64)) for index in range(frame_count)])
    expected = np.stack(list(map(create_fake_stylizer(bgr=bgr), frames)))
    output = create_fake_stylizer(bgr=bgr)(convert_to_tensor(frames, dtype))
    torch.testing.assert_close(output, convert_to_tensor(expected, dtype), rtol=0, atol=0)


def test_tensor_that_requires_grad_is_detached():
    assert not create_fake_stylizer()(torch.rand(3, 8, 8, requires_grad=True)).requires_grad


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.zeros(8, 8, 3), r"\(8, 8, 3\)"),
        (torch.zeros(0, 3, 8, 8), r"\(0, 3, 8, 8\)"),
        (torch.zeros(3, 8, 8, dtype=torch.int64), "int64"),
        (torch.full((3, 8, 8), 255.0), "255"),
        (torch.full((3, 8, 8), torch.nan), "nan"),
    ],
)
def test_invalid_tensor_is_rejected(tensor, message):
    with pytest.raises(BrushcamError, match=f"frame .* not .*{message}"):
        create_fake_stylizer()(tensor)
